import json
import sqlite3
from contextlib import ExitStack

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from consumer.status import read_status
from consumer.store import intake, rejections
from consumer.store.database import open_for_reading, open_for_writing
from consumer.store.selection import Selection
from slotstream.errors import SlotstreamError
from slotstream.events import Event, decode_row, encode, id_by_content
from slotstream.utterance import Utterance, text_key
from tests.support.folder import Folder
from tests.support.helpers import marked, rows

OSLO, WRONG = marked("to [Oslo](city)", "book"), marked("to [Oslo](name)", "book")


def numbered(first, stop, label="n"):
    return [marked(f"item [{number}]({label})") for number in range(first, stop)]


@pytest.fixture
def folder(tmp_path):
    with open_for_writing(tmp_path) as store:
        yield Folder(store)


def test_the_same_example_again_changes_nothing(folder):
    assert folder.send(OSLO, OSLO) == {"added": 1, "duplicate": 1}
    assert folder.examples.position == 1


def test_a_replay_does_not_undo_a_correction_unless_told_to(folder):
    folder.send_file(1, WRONG, OSLO)
    assert folder.send_file(1, WRONG, OSLO) == {"superseded": 1, "duplicate": 1}
    assert folder.logged() == [OSLO]
    assert folder.send(Event(WRONG, restore=True)) == {"corrected": 1}
    assert folder.logged() == [WRONG]


def test_a_replay_does_not_undo_a_deletion(folder):
    folder.send_file(1, Event(OSLO, "a"), Event(Utterance(""), "a", deleted=True))
    assert folder.send_file(1, Event(OSLO, "a")) == {"superseded": 1}
    assert folder.for_training() == []


def test_a_replayed_deletion_spares_what_came_after_it_and_a_new_one_does_not(folder):
    deletion = Event(Utterance(""), "a", deleted=True)
    story = Event(WRONG, "a"), deletion, Event(OSLO, "a")
    folder.send_file(1, *story)
    assert folder.send_file(1, *story) == {"superseded": 2, "duplicate": 1}
    assert folder.logged() == [OSLO]
    assert folder.send(deletion) == {"deleted": 1}


_versions = [Event(u, "a") for u in (OSLO, WRONG, OSLO._replace(spans=None, intent="ask"), marked("hi"))]


@given(st.permutations(_versions), st.lists(st.integers(1, 4), max_size=3))
def test_replaying_a_whole_story_changes_nothing(tmp_path_factory, story, deletions):
    for place in sorted(deletions, reverse=True):
        story.insert(place, Event(Utterance(""), "a", deleted=True))
    with open_for_writing(tmp_path_factory.mktemp("state")) as store:
        folder = Folder(store)
        folder.send_file(1, *story)
        before = folder.logged(), folder.examples.position
        folder.send_file(1, *story)
        assert (folder.logged(), folder.examples.position) == before


def test_texts_that_share_a_row_number_are_kept_corrected_and_deleted_apart(folder):
    hello = marked("hi")
    story = [Event(each, "1", numbered=True) for each in (hello, WRONG, OSLO)]
    assert folder.send_file(1, *story) == {"added": 2, "corrected": 1}
    assert folder.send_file(1, *story) == {"duplicate": 2, "superseded": 1}
    assert folder.for_training() == [hello, OSLO]
    folder.send(Event(Utterance(""), "1", deleted=True))
    assert folder.send_file(1, *story) == {"duplicate": 1, "superseded": 2}
    assert folder.for_training() == [OSLO]


def test_an_absent_field_keeps_its_value_and_its_replay_is_skipped(folder):
    first, second = OSLO._replace(spans=None, intent="ask"), OSLO._replace(intent=None)
    folder.send_file(1, first, second)
    assert folder.logged() == [OSLO._replace(intent="ask")]
    folder.send(OSLO._replace(spans=None))
    folder.send_file(1, first, second)
    assert folder.logged() == [OSLO]


@pytest.mark.parametrize(
    ("story", "ending"),
    [("ABA", "A"), ("A-A", "A"), ("A-BA-", ""), ("A-BA-B", "B"), ("-A-", ""), ("ABAB--A", "A")],
)
@pytest.mark.parametrize("identifier", ["a", None])
@pytest.mark.parametrize("sent_at", [None, 5.0], ids=["one by one", "at one time"])
def test_the_newest_revision_wins(folder, story, ending, identifier, sent_at):
    versions = {"A": OSLO, "B": WRONG, "-": OSLO}
    events = [Event(versions[each], identifier, deleted=each == "-") for each in story]
    folder.editor.accept(row.at(sent_at) for row in rows(events))
    assert folder.logged() == [versions[each] for each in ending]


def test_a_text_finds_the_examples_that_were_stored_with_ids(folder):
    assert folder.send(Event(WRONG, "a"), OSLO, OSLO) == {"added": 1, "corrected": 1, "duplicate": 1}
    folder.send(Event(OSLO, "b"))
    ((_, error),) = folder.editor.accept(rows([WRONG])).rejected
    assert (error.code, folder.logged()) == ("ambiguous", [OSLO, OSLO])
    assert folder.send(Event(OSLO, deleted=True)) == {"deleted": 1}
    assert (folder.logged(), folder.store.value("SELECT count(*) FROM revisions")) == ([], 0)


def test_the_readings_of_one_text_in_a_dataset_stay_apart_in_any_order(folder):
    assert folder.send(Event(WRONG, id_by_content(WRONG)), OSLO) == {"added": 2}


def test_a_recency_limit_counts_examples_whatever_was_corrected_or_forgotten(folder):
    folder.restart(reservoir=0)
    folder.send(*numbered(0, 100), *numbered(90, 100, "m"), *numbered(100, 200))
    folder.editor.forget(Selection(first_offset=110, last_offset=208))
    assert folder.for_training(31) == numbered(70, 90) + numbered(90, 100, "m") + numbered(199, 200)


def test_a_reservoir_that_was_emptied_fills_at_its_first_pace(folder):
    folder.restart("always")
    folder.send(*numbered(0, 3000))
    folder.restart(reservoir=20)
    folder.send(*numbered(3000, 3400))
    assert len(folder.held()) == 20


def test_a_bad_event_is_kept_with_its_place_and_its_neighbours_are_stored(folder):
    sent = [*rows([OSLO]), decode_row("t[2]", 41, b"{oops"), *rows(numbered(0, 1))]
    assert folder.editor.accept(sent).outcomes == {"added": 2, "rejected": 1}
    stored = folder.store.execute("SELECT source, offset, code, payload FROM rejections").fetchall()
    assert stored == [("t[2]", 41, "bad_json", b"{oops")]


def test_labels_past_the_limit_are_rejected_until_there_is_room(folder, monkeypatch):
    monkeypatch.setattr(intake, "MAX_LABELS", 2)
    assert folder.send(OSLO, *numbered(0, 1)) == {"added": 1, "rejected": 1}
    assert folder.send(Event(OSLO, deleted=True), *numbered(0, 1)) == {"deleted": 1, "added": 1}


def test_what_is_never_held_out(folder):
    assert folder.send(*numbered(0, 200)) == {"added": 200}
    assert folder.send(*[u for n in range(40) for u in numbered(1000 + 5 * n, 1005 + 5 * n, f"l{n}")]) == {
        "added": 200
    }
    assert folder.send(*[Event(u, holdout=False) for u in numbered(200, 400)]) == {"added": 200}
    assert folder.send(*[marked(f"ITEM  [{number}](n)") for number in range(200)]) == {"added": 200}
    assert folder.send(*numbered(0, 200, "l0")) == {"corrected": 200}
    assert 25 < folder.send(*numbered(400, 900))["held_out"] < 75


def test_a_held_text_is_held_under_any_id_and_through_a_correction(folder):
    folder.send(*numbered(0, 400))
    held = folder.held()[0]
    shouted = held._replace(text=held.text.upper() + " ")
    assert folder.send(Event(shouted, "other")) == {"held_out": 1}
    assert folder.send(held._replace(spans=())) == {"corrected": 1}
    assert held._replace(spans=()) in folder.held()
    folder.send(Event(shouted, "other", holdout=False))
    assert {shouted, held._replace(spans=())} <= set(folder.logged())
    assert text_key(held.text) not in {text_key(each.text) for each in folder.held()}


def test_the_stored_reservoir_is_uniform_over_texts_across_restarts_however_often_they_repeat(tmp_path):
    counts = dict.fromkeys(numbered(200, 300), 0)
    repeats = [Event(u, f"{u.text} {n}") for u in numbered(200, 210) for n in range(4)]
    for seed in range(150):
        with open_for_writing(tmp_path / str(seed)) as store:
            folder = Folder(store, reservoir=6, seed=seed)
            for events in (numbered(0, 230), repeats, numbered(230, 300)):
                folder.restart(reservoir=6, seed=seed)
                folder.send(*events)
            for held in folder.held():
                counts[held] += 1
    tens = [sum(list(counts.values())[start : start + 10]) for start in range(0, 100, 10)]
    assert sum(tens) == 150 * 6
    assert chisquare(tens).pvalue > 0.001


def test_the_paper_trains_on_its_reservoir_which_is_dropped_on_leaving_it(folder):
    folder.restart("paper")
    assert folder.send(*numbered(0, 500)) == {"added": 500}
    assert len(folder.held()) == 100
    folder.restart()
    assert folder.held() == []


def test_a_recency_limit_bounds_training_and_the_reservoir(folder):
    folder.send(*numbered(0, 1000))
    folder.restart(recent=300)
    folder.send(*numbered(1000, 1100))
    held, trained = folder.held(), folder.for_training(300)
    assert held
    assert sorted(held + trained) == sorted(numbered(800, 1100))


_events = st.builds(
    lambda number, shout, label, identifier, flags: Event(
        marked(f"{'ITEM' if shout else 'item'} [{number}]({label})"), identifier, **flags
    ),
    st.integers(195, 230),
    st.booleans(),
    st.sampled_from(["n", "n", "m"]),
    st.sampled_from([None, None, "a", "b"]),
    st.sampled_from([{}, {}, {}, {"deleted": True}, {"holdout": False}, {"restore": True}]),
)
_restarts = st.sampled_from(
    [{"reservoir": 3}, {"reservoir": 1}, {"name": "paper"}, {"reservoir": 3, "recent": 20}]
)


@settings(max_examples=60)
@given(st.lists(st.tuples(_restarts, st.lists(_events, min_size=10, max_size=40)), max_size=5))
def test_every_example_is_learned_or_held_out_and_no_text_is_both(tmp_path_factory, steps):
    with open_for_writing(tmp_path_factory.mktemp("state")) as store:
        folder = Folder(store)
        folder.send(*numbered(0, 200))
        ever_learned = set()
        for chosen, events in steps:
            folder.restart(**chosen)
            folder.send(*events)
            assert folder.logged() == folder.for_training()
            ever_learned |= {text_key(example.text) for example in folder.logged()}
            held = {key for (key,) in store.execute("SELECT text_key FROM examples WHERE held_out")}
            assert not held & ever_learned
            if "name" not in chosen:
                assert held == {text_key(example.text) for example in folder.held()}
            assert read_status(store.state)["examples"] == store.value("SELECT count(*) FROM examples")


def test_a_second_writer_is_refused(folder):
    with pytest.raises(SlotstreamError, match="another slotstream process"), ExitStack() as stack:
        stack.enter_context(open_for_writing(folder.store.state))


def test_a_newer_format_is_refused(folder):
    sqlite3.connect(folder.store.state / "store.sqlite").execute(
        "PRAGMA user_version = 99"
    ).connection.close()
    with pytest.raises(SlotstreamError, match="format 99"), ExitStack() as stack:
        stack.enter_context(open_for_reading(folder.store.state))


def bad(offset, **fields):
    return decode_row("t", offset, json.dumps({"spans": 1} | fields).encode())


def test_rejections_are_pruned_by_count_and_size_and_still_counted(folder, monkeypatch):
    monkeypatch.setattr(rejections, "MOST_KEPT", 5)
    monkeypatch.setattr(rejections, "MOST_BYTES", 1000)
    folder.editor.accept([bad(offset) for offset in range(8)])
    assert [each.offset for each in rejections.read(folder.store)] == [3, 4, 5, 6, 7]
    folder.editor.accept([bad(8, text="a" * 960)])
    assert [each.offset for each in rejections.read(folder.store)] == [7, 8]
    assert read_status(folder.store.state)["rejected"] == 9


def test_a_deletion_takes_the_rejections_of_its_example_and_a_replay_brings_none_back(folder):
    sent = [bad(0, id="a", text="secret"), bad(1, id="b")]
    folder.editor.accept(sent)
    folder.send(Event(Utterance(""), "a", deleted=True))
    assert folder.editor.accept(sent).outcomes == {"superseded": 1, "rejected": 1}
    assert [each.offset for each in rejections.read(folder.store)] == [1]


def test_a_retry_stores_what_now_fits_and_undoes_nothing_newer(folder, monkeypatch):
    events = Event(OSLO, "a"), Event(WRONG, "b"), Event(marked("hi"), "b")
    with monkeypatch.context() as patch:
        patch.setattr(intake, "MAX_LABELS", 1)
        folder.editor.accept([bad(9), *(decode_row("t", n, encode(e)) for n, e in enumerate(events))])
    assert folder.editor.retry_rejections().outcomes == {"rejected": 1, "added": 1, "superseded": 1}
    assert folder.logged() == [marked("hi"), OSLO]
    assert [each.offset for each in rejections.read(folder.store)] == [9]
