"""What the assistant had asked for: in the store, in pins and in every tagger."""

import json

import pytest

import slotstream
from slotstream import Query, taggers
from slotstream.errors import BadEvent
from slotstream.events import Event, decode, encode
from slotstream.taggers import Recipe
from tests.support.folder import Folder
from tests.support.helpers import DEMO, cli, marked, read, write_events


def asked(slot, markup):
    return marked(markup)._replace(expects=(slot,))


TIME, PEOPLE = asked("time", "[13](time)"), asked("people", "[13](people)")
REPLIES = [asked(slot, f"[{number}]({slot})") for number in range(1, 13) for slot in ("time", "people")]


def slots(answers):
    return [[span.label for span in each.spans] for each in answers]


def test_expects_is_a_set_of_names():
    event = decode(b'{"text": "13", "spans": [], "expects": ["time", " date", "", "time"]}')
    assert event.utterance.expects == ("date", "time") and decode(encode(event)) == event
    for wrong in "time", [1], [str(number) for number in range(101)]:
        with pytest.raises(BadEvent, match="expects"):
            decode(json.dumps({"text": "13", "spans": [], "expects": wrong}).encode())


def test_it_is_part_of_an_examples_identity(store):
    folder, bare = Folder(store), marked("13")
    assert folder.send(TIME, PEOPLE, bare, TIME) == {"added": 3, "duplicate": 1}
    assert folder.send(mended := asked("time", "[13](hour)")) == {"corrected": 1}
    assert folder.for_training() == [PEOPLE, bare, mended]
    folder.send(Event(PEOPLE, deleted=True))
    assert folder.for_training() == [bare, mended]
    folder.send(Event(bare, deleted=True))
    assert folder.for_training() == []


def test_a_correction_by_id_keeps_it(store):
    folder = Folder(store)
    folder.send(Event(TIME, "a"), Event(marked("[13](hour)"), "a"))
    assert folder.for_training() == [asked("time", "[13](hour)")]


def test_it_follows_a_rename_and_its_undoing(store):
    folder, unanswered = Folder(store), asked("time", "no idea")
    folder.send(TIME, unanswered)
    folder.editor.rename("slot", "time", "hour")
    assert folder.for_training() == [asked("hour", "[13](hour)"), asked("hour", "no idea")]
    assert folder.send(TIME, asked("hour", "no idea")) == {"duplicate": 2}
    folder.editor.undo_rename(0)
    assert set(folder.for_training()) == {TIME, unanswered}


def test_a_file_keeps_each_context_apart(tmp_path):
    rows = [
        {
            "userInput": {"text": "13"},
            "context": {"requestedSlots": [slot]},
            "labels": [{"slot": slot, "valueSpan": {"endIndex": 2}}],
        }
        for slot in ("time", "people")
    ]
    (path := tmp_path / "rows.json").write_text(json.dumps(rows))
    assert read(path) == [Event(TIME), Event(PEOPLE)]
    (path := tmp_path / "rows.csv").write_text("text,expects\n[13](time),time\n[13](people),people\n")
    assert read(path) == [Event(TIME), Event(PEOPLE)]


@pytest.mark.parametrize("is_taught", [True, False])
@pytest.mark.parametrize(
    "choice",
    [
        {"tagger": "linear"},
        {"epochs": 40},
        pytest.param({"tagger": "transformer", "encoder_layers": 1, "epochs": 30}, marks=pytest.mark.slow),
    ],
    ids=["linear", "rnn", "transformer"],
)
def test_every_tagger_reads_a_bare_number_by_it(trained, choice, is_taught):
    tagger = taggers.create(Recipe().changed(choice), trained)
    tagger.train(REPLIES if is_taught else [each._replace(expects=()) for each in REPLIES])
    queries = [Query("7", ("time",)), Query("7", ("people", "unheard of")), Query("hi, 7", ("time",))]
    assert slots(tagger.tag(queries)) == [["time"], ["people"], ["time"]]


def test_a_model_that_never_met_a_bare_reply_gives_it_the_slot_that_was_asked_for(trained_linear):
    names = ["origin", "destination", "city"]
    answers = slotstream.load(trained_linear).tag(
        [*(Query("Bergen", (each,)) for each in names), Query("to", ("city",))]
    )
    assert slots(answers) == [*([each] for each in names), []]


def test_it_reaches_the_served_model_and_pins_go_by_it(tmp_path):
    source = write_events(tmp_path / "events.jsonl", [*DEMO[:200], *map(Event, REPLIES)])
    state = "--state", tmp_path / "state"
    cli("train", source, *state, "--tagger", "linear")
    queries = ["7", Query("7", ("time",)), Query("7", ("count",))]
    assert slots(slotstream.load(state[1]).tag(queries[:2], expects=["people"])) == [["people"], ["time"]]
    cli("fix", "[7](any)", *state)
    cli("fix", "[7](hour)", "--expects", "time", *state)
    assert slots(slotstream.load(state[1]).tag(queries)) == [["any"], ["hour"], ["any"]]
    assert sorted(cli("pins", *state).stdout.splitlines()) == ["[7](any)", "[7](hour)  (expects time)"]
    with pytest.raises(TypeError, match="list of slots"):
        slotstream.load(state[1]).tag(["7"], expects="time")
