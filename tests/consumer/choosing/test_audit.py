import json
import shutil
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from consumer.choosing.auditing import audit
from consumer.choosing.conflicts import conflicts
from consumer.choosing.findings import findings, mended
from consumer.choosing.habits import Habits
from slotstream import taggers
from slotstream.events import Event, checked
from slotstream.scoring import is_right
from slotstream.taggers.recipe import DEFAULTS
from slotstream.utterance import PredictedSpan, Prediction, Span, Utterance, text_key
from tests.support.folder import Folder
from tests.support.helpers import DEMO, cli, cli_json, marked, read, rows, write_events
from tests.support.loop import Loop

CLEAN = list({text_key(u.text): u for u, *_ in DEMO[:900] if u.spans and u.spans[0].start > 3}.values())
INTENTS = sorted({each.intent for each in CLEAN})


def spoil(number, each):
    first, *rest = each.spans
    wider = first._replace(start=each.text.rfind(" ", 0, first.start - 1) + 1)
    return [
        each.with_spans(rest),
        each.with_spans([wider, *rest]),
        each.with_spans([first._replace(label="task" if first.label == "city" else "city"), *rest]),
        each._replace(intent=INTENTS[INTENTS.index(each.intent) - 1]),
    ][number % 4]


SPOILED = {each.text: spoil(number, each) for number, each in enumerate(CLEAN[:40])}


def lines(result):
    return list(map(json.loads, result.stdout.splitlines()))


@pytest.fixture(scope="module")
def spoiled(tmp_path_factory):
    """Every other example has an id. The spoiled ones are half of one labeller's."""
    folder = tmp_path_factory.mktemp("spoiled")
    events = [
        Event(
            SPOILED.get(each.text, each),
            f"e{n}" if n % 8 < 4 else None,
            labeller="ann" if n >= 80 else "vendor",
        )
        for n, each in enumerate(CLEAN)
    ]
    cli(
        "train",
        write_events(folder / "events.jsonl", events),
        "--state",
        folder / "state",
        "--tagger",
        "linear",
    )
    return folder / "state"


def test_it_finds_each_kind_of_mistake_and_who_made_them(spoiled, tmp_path):
    result = cli("audit", "--state", spoiled, "--count", 40, "--report", tmp_path / "report.json")
    found, (vendor, ann) = lines(result), json.loads((tmp_path / "report.json").read_text())["labellers"]
    assert sum(each["text"] in SPOILED for each in found) >= 37
    assert all(one["doubt"] >= other["doubt"] for one, other in pairwise(found))
    assert (vendor["labeller"], vendor["examples"]) == ("vendor", 80) and "vendor" in result.stderr
    assert vendor["doubtful"] >= 34 and ann["doubtful"] < 0.03 * ann["examples"]


def test_its_output_changes_nothing_as_it_is_and_corrects_once_it_is_edited(spoiled, tmp_path):
    state, path = shutil.copytree(spoiled, tmp_path / "state"), tmp_path / "audit.jsonl"
    path.write_text((result := cli("audit", "--state", state, "--count", 40)).stdout)
    with (loop := Loop(state)).stack:
        loop.start()
        assert dict(loop.learner.curator.receive(rows(read(path))).outcomes) == {"duplicate": 40}
        path.write_text("".join(json.dumps(each | each["proposed"]) + "\n" for each in lines(result)))
        assert dict(loop.learner.curator.receive(rows(edited := read(path))).outcomes) == {"corrected": 40}
    assert sum(each.utterance in CLEAN for each in edited) >= 35
    path.write_text(cli("audit", "--state", spoiled, "--count", 40, "--as-labels").stdout)
    assert read(path) == [each._replace(labeller="audit") for each in edited]
    assert cli_json("status", "--state", state)["examples"] == len(CLEAN)


def test_a_task_is_about_its_stored_example_and_a_pin_is_not_doubted(spoiled, tmp_path):
    state = shutil.copytree(spoiled, tmp_path / "state")
    pins = [Event(each, pin=True) for each in list(SPOILED.values())[4:8]]
    cli("train", write_events(tmp_path / "pins.jsonl", pins), "--state", state)
    tasks = json.loads(cli("audit", "--state", state, "--count", 40, "--to", "label-studio").stdout)
    notes = {each["data"]["text"]: each["data"]["slotstream"] for each in tasks}
    assert notes[CLEAN[3].text] == {"stored": True, "id": "e3"}
    assert notes.keys().isdisjoint(each.utterance.text for each in pins)


def test_no_model_has_seen_the_text_that_it_judges(tmp_path):
    """So a mistake that is stored many times does not vouch for itself."""
    wrong = spoil(3, CLEAN[0])
    examples = [wrong._replace(text=wrong.text + " " * n) for n in range(9)] + CLEAN[1:300]
    found = audit(examples, [None] * len(examples), taggers.create(DEFAULTS["linear"], tmp_path), 20)
    assert {each.number for each in found.doubted} >= set(range(9))


@pytest.mark.slow
def test_it_works_with_the_default_tagger(tmp_path):
    source = write_events(tmp_path / "events.jsonl", map(Event, [spoil(3, CLEAN[0]), *CLEAN[1:200]]))
    cli("train", source, "--state", tmp_path / "state", "--epochs", 4)
    reasons = {each["text"]: each["reason"] for each in lines(cli("audit", "--state", tmp_path / "state"))}
    assert f"the intent may be {CLEAN[0].intent}" in reasons[CLEAN[0].text]


def test_too_few_examples_are_refused(tmp_path):
    cli(
        "train", write_events(tmp_path / "few", DEMO[:5]), "--state", tmp_path / "state", "--tagger", "linear"
    )
    assert "needs 30 distinct texts" in cli("audit", "--state", tmp_path / "state", status=1).stderr


@pytest.mark.parametrize(
    ("other", "is_conflict"),
    [
        (marked("fly to [Oslo](city) [today](day)", "weather"), True),
        (marked("fly to [Oslo](city) today", "book"), True),
        (marked("fly [to Oslo](city) today")._replace(partial=True), True),
        (marked("Fly  to [OSLO](city) [today](day)", "book"), False),
        (marked("fly to [Oslo](city) today")._replace(partial=True), False),
        (Utterance("fly to Oslo today", None, "book"), False),
        (marked("fly to [Oslo](name) today")._replace(expects=("name",)), False),
    ],
)
def test_two_labellings_conflict_only_if_one_denies_the_other(store, other, is_conflict):
    Folder(store).send(Event(marked("fly to [Oslo](city) [today](day)", "book"), "a"), Event(other, "b"))
    assert [[each.id for each in ways] for ways in conflicts(store)] == [["a", "b"]] * is_conflict


TEXT = "a b c d e f g h"
SPANS = st.tuples(st.sets(st.integers(0, 8)), st.lists(st.sampled_from(["", "x", "y"]), min_size=8)).map(
    lambda drawn: tuple(
        Span(2 * start, 2 * end - 1, label)
        for (start, end), label in zip(pairwise(sorted(drawn[0])), drawn[1], strict=False)
        if label
    )
)


@given(SPANS, SPANS, st.booleans(), st.randoms())
def test_every_difference_is_found_and_any_mends_give_a_valid_example(labelled, guessed, partial, draw):
    example = Utterance(TEXT, labelled, partial=partial and bool(labelled))
    guess = Prediction(TEXT, [PredictedSpan(*span, "", draw.random()) for span in guessed])
    found = findings(example, guess, Habits([example]))
    assert bool(found) is not is_right(example, guess)
    result = mended(example, draw.sample(found, draw.randint(0, len(found))))
    assert checked(TEXT, result.spans, "intent").spans == result.spans
