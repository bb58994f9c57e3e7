"""Whatever happens to annotations, the store ends with the labels that they call for."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from consumer.store.ledger import Vote, open_ledger
from slotstream.errors import SlotstreamError
from slotstream.events import Event
from tests.support.helpers import marked

STEP = st.tuples(
    st.integers(0, 3),  # The annotation.
    st.sampled_from(["a", "b", "c", "skip", "delete"]),
    st.booleans(),
)


def vote(annotation, intent, is_truth=False, was_stored=False):
    return Vote(Event(marked("hello", intent), f"e{annotation % 2}"), annotation, is_truth, was_stored)


def intents_after(ledger):
    events = list(ledger.undelivered().values())
    times = [event.updated_at for event in events]
    assert times == sorted(set(times))
    last = {event.id: event for event in events}
    return {name: event.utterance.intent for name, event in last.items() if not event.deleted}


@settings(max_examples=60)
@given(st.lists(STEP, max_size=10), st.randoms())
def test_the_ground_truth_or_the_newest_wins_in_whatever_order_the_webhooks_come(steps, random):
    standing, deleted = {}, {annotation for annotation, what, _ in steps if what == "delete"}
    for at, (annotation, what, is_truth) in enumerate(steps):
        standing[annotation] = is_truth, at, what, f"e{annotation % 2}"
    ranked = sorted(each for number, each in standing.items() if number not in deleted and each[2] != "skip")
    arriving = list(enumerate(steps)) * 2
    random.shuffle(arriving)
    with tempfile.TemporaryDirectory() as folder, open_ledger(Path(folder) / "ledger") as ledger:
        for at, (annotation, what, is_truth) in arriving:
            if what == "delete":
                ledger.withdraw("p", [annotation])
            else:
                ledger.record("p", [(annotation, at, [vote(annotation, what, is_truth)] * (what != "skip"))])
        assert intents_after(ledger) == {example: what for _, _, what, example in ranked}


def test_labels_that_no_annotation_accounts_for_are_never_deleted(tmp_path):
    with open_ledger(tmp_path / "ledger") as ledger:
        ledger.record("p", [(0, 1, [vote(0, "audited", was_stored=True)]), (1, 1, [vote(1, "cleared")])])
        ledger.release("p", [1])
        ledger.record("p", [(3, 2, [vote(3, "again")])])
        ledger.withdraw("p", [0, 1, 3])
        assert intents_after(ledger) == {"e0": "audited", "e1": "again"}


def test_another_installations_numbers_are_its_own(tmp_path):
    with open_ledger(tmp_path / "ledger") as ledger:
        ledger.record("old", [(0, 1, [vote(0, "a")])])
        ledger.withdraw("new", [0])
        assert intents_after(ledger) == {"e0": "a"}


def test_a_deleted_annotations_text_leaves_the_ledger(tmp_path):
    with open_ledger(tmp_path / "ledger") as ledger:
        ledger.record("p", [(0, 1, [vote(0, "a")])])
        assert b"hello" in (tmp_path / "ledger").read_bytes()
        ledger.withdraw("p", [0])
        ledger.delivered(max(ledger.undelivered()))
        assert not any(b"hello" in file.read_bytes() for file in tmp_path.iterdir())
    assert (tmp_path / "ledger").stat().st_mode & 0o077 == 0


def test_a_ledger_that_is_in_use_or_is_none_is_refused(tmp_path):
    def refusal(path):
        with pytest.raises(SlotstreamError) as raised, open_ledger(path):
            pass
        return str(raised.value)

    with open_ledger(tmp_path / "ledger"):
        assert "another process" in refusal(tmp_path / "ledger")
    (tmp_path / "events").write_text("{}\n" * 100)
    assert "not a database" in refusal(tmp_path / "events")
    assert (tmp_path / "events").read_text() == "{}\n" * 100
