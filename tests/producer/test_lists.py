"""Rasa's and Snips' lists, synonyms and patterns, from a file to the store and back."""

import io
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from producer import writers
from slotstream.entries import Entry
from slotstream.events import Event
from slotstream.utterance import Utterance
from tests.support.helpers import cli, cli_json, marked, read

PROJECT = {
    "config.yml": "language: en\n",
    "domain.yml": "intents:\n- book\n",
    "tests/test_nlu.yml": "nlu:\n- intent: greet\n  examples: |\n    - held back\n",
    "data/stories.yml": "stories:\n- story: one\n  steps:\n  - intent: book\n",
    "data/chat/hello.yaml": "nlu:\n- intent: greet\n  examples: |\n    - hello\n",
    "data/lists.yml": r"""nlu:
- synonym: Copenhagen
  examples: |
    - København
- regex: class
  examples: |
    - [A-Z]\d{4}
- lookup: station
  examples: |
    - Lund
""",
    "data/train.yml": """nlu:
- intent: book
  examples: |
    - to [CPH]{"entity": "station", "role": "to", "value": "Copenhagen"}
    - in [first](class:1 (quiet))
""",
}
EXAMPLES = [
    marked("hello", "greet"),
    marked("to [CPH](station.to)", "book")._replace(canonicals=((3, "Copenhagen"),)),
    marked("in [first](class)", "book")._replace(canonicals=((3, "1 (quiet)"),)),
]
ENTRIES = [
    Entry("station", "Copenhagen", synonyms=("København",)),
    Entry("station", "Lund"),
    Entry("class", r"[A-Z]\d{4}", is_pattern=True),
]


def meanings(events):
    return {each.entry or each.utterance for each in events}


@pytest.fixture
def project(tmp_path):
    for name, content in PROJECT.items():
        (tmp_path / "bot" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "bot" / name).write_text(content)
    return tmp_path / "bot"


@pytest.mark.parametrize("folder", [".", "data"])
def test_a_project_is_read_whole(project, folder):
    assert meanings(read(project / folder)) == {*EXAMPLES, *ENTRIES}
    assert "stories.yml" in cli("convert", project / folder).stderr


def test_it_is_produced_stored_and_exported_without_loss(project, tmp_path):
    state = "--state", tmp_path / "state"
    cli("produce", project, "--to", tmp_path / "sent")
    assert cli_json("train", tmp_path / "sent", "--tagger", "linear", *state)["examples"] == 3
    for to in "events", "rasa":
        (tmp_path / to).write_text(cli("export", "--to", to, *state).stdout)
        assert meanings(read(tmp_path / to)) == {*EXAMPLES, *ENTRIES}
    assert '"role": "to"' in (tmp_path / "rasa").read_text()
    assert "3 list values or patterns" in cli("evaluate", project, *state).stderr
    assert cli_json("forget", "--text", "Lund", "--yes", *state)["entries"] == 1
    assert "Lund" not in cli("export", *state).stdout


def test_a_synonym_of_no_known_slot_is_rejected_with_the_way_out(project):
    assert "add its value to a lookup" in cli("convert", project / "data/lists.yml").stderr


def test_a_regex_or_lookup_that_names_no_entity_finds_no_span(project):
    features = "nlu:\n- regex: greet\n  examples: |\n    - hey.*\n- lookup: rude\n  examples: |\n    - drat\n"
    (project / "data/features.yml").write_text(features)
    assert meanings(each for each in read(project) if isinstance(each, Event)) == {*EXAMPLES, *ENTRIES}
    assert "2 in a regex or lookup whose name" in cli("convert", project).stderr


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", b"\xef\xbb\xbfname\r\n\r\n Paris, Texas \r\n", [("name", None), ("Paris, Texas", None)]),
        (
            "a.csv",
            b'Our stops\n\nCity,aka\n"Paris, Texas", PTX,\nOslo\n',
            [("Paris, Texas", ("PTX",)), ("Oslo", ())],
        ),
        ("a.tsv", 'Ås\t"A"\tB'.encode("utf-16"), [("Ås", ('"A"', "B"))]),
        ("a.txt", b"\xc5s\nOslo", [("Oslo", None)]),
    ],
)
def test_a_plain_list(tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content)
    cli("produce", "--list", f"city={tmp_path / name}", "--to", tmp_path / "sent")
    assert [(each.entry.text, each.entry.synonyms) for each in read(tmp_path / "sent")] == expected


def test_a_list_that_is_named_wrongly_is_refused(tmp_path):
    assert "city=cities.txt" in cli("convert", "--list", "cities.txt", status=2).stderr
    assert "is not a file" in cli("convert", "--list", f"city={tmp_path}", status=1).stderr
    assert "give a SOURCE" in cli("convert", status=2).stderr


def test_rasas_older_json(tmp_path):
    entity = {"start": 3, "end": 6, "entity": "station", "role": "to", "value": "Copenhagen"}
    data = {
        "common_examples": [
            {"text": "to CPH", "intent": "book", "entities": [entity]},
            {"text": "hello", "intent": "greet"},
        ],
        "entity_synonyms": [{"value": "Copenhagen", "synonyms": ["København"]}],
        "regex_features": [{"name": "station", "pattern": r"[A-Z]\d{4}"}],
        "lookup_tables": [{"name": "station", "elements": ["Lund", "København"]}],
    }
    (tmp_path / "data").write_text(json.dumps({"rasa_nlu_data": data}))
    assert meanings(read(tmp_path / "data")) == {
        *EXAMPLES[:2],
        *ENTRIES[:2],
        ENTRIES[2]._replace(slot="station"),
    }


def test_a_snips_entity_goes_to_each_slot_that_it_fills(tmp_path):
    chunks = [{"text": "a", "entity": "city", "slot_name": slot} for slot in ("from", "to")]
    entities = {"city": {"data": [{"value": "Oslo", "synonyms": ["OSL"]}]}, "snips/date": {}}
    (tmp_path / "data").write_text(
        json.dumps({"intents": {"book": {"utterances": [{"data": chunks}]}}, "entities": entities})
    )
    assert [each.entry for each in read(tmp_path / "data")[1:]] == [
        Entry(slot, "Oslo", synonyms=("OSL",)) for slot in ("from", "to")
    ]


@pytest.mark.parametrize("other", [Utterance("bye", None, "leave"), marked("bye"), marked("[bye](word)")])
def test_rasa_gets_unknown_slots_only_where_they_read_back_as_unknown(tmp_path, other):
    unknown = Utterance("hi", None, "greet")
    with (tmp_path / "nlu").open("wb") as file:
        writers.write([Event(unknown), Event(other)], "rasa", file)
    assert meanings(read(tmp_path / "nlu")) == ({other} if other.spans else {other, unknown})


_texts = st.text("a Ø#:-[\\'\"", min_size=1, max_size=5).map(str.strip).filter(bool)


@settings(max_examples=40)
@given(
    slot=_texts,
    value=_texts,
    synonyms=st.lists(_texts, unique=True, max_size=3),
    pattern=_texts.map(re.escape),
)
def test_entries_read_back_the_same_through_rasa(tmp_path_factory, slot, value, synonyms, pattern):
    entries = {Entry(slot, value, synonyms=tuple(synonyms) or None), Entry(slot, pattern, is_pattern=True)}
    writers.write([Event(Utterance(""), entry=each) for each in entries], "rasa", written := io.BytesIO())
    (path := tmp_path_factory.getbasetemp() / "lists").write_bytes(written.getvalue())
    assert meanings(read(path)) == entries
