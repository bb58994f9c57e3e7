"""A reader teaches "no slots" only where the source says so, and says what it made of the source."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slotstream.events import Event, decode
from slotstream.utterance import Utterance
from tests.producer.test_readers import lines, task
from tests.support.helpers import cli, cli_json, marked, read

HI = {"text": "hi", "answer": "accept"}
OSLO, BERN = {"start": 0, "end": 4, "label": "city"}, {"start": 8, "end": 12, "label": "city"}
INTENTS_ONLY = {
    "a sheet": "text,intent\nhi,greet\n",
    "a sheet with a column of other labels": "text,intent,city\nhi,greet,Oslo\n",
    "a sheet with an empty cell of tags": "text,tags,intent\nhi,,greet\n",
    "rasa": "nlu:\n- intent: greet\n  examples: |\n    - hi\n",
    "rasa's json": json.dumps(
        {"rasa_nlu_data": {"common_examples": [{"text": "hi", "intent": "greet", "entities": []}]}}
    ),
    "snips": json.dumps({"greet": [{"data": [{"text": "hi"}]}]}),
    "label studio": json.dumps([task("hi", {"choices": ["greet"]})]),
    "label studio's csv": "annotation_id,intent,text\n1,greet,hi\n",
    "doccano's classes": lines({"id": 1, "text": "hi", "label": ["greet"]}),
    "doccano's intents": lines({"id": 1, "text": "hi", "cats": ["greet"], "entities": []}),
    "prodigy's classification": lines(HI | {"label": "greet", "_view_id": "classification"}),
    "prodigy's highlight": lines(HI | {"label": "greet", "_view_id": "classification", "spans": [OSLO]}),
    "prodigy's choice": lines(HI | {"accept": ["greet"], "_view_id": "choice"}),
    "prodigy's review": lines(HI | {"accept": ["greet"], "_view_id": "review", "view_id": "choice"}),
    "early prodigy": lines(HI | {"label": "greet"}),
    "spacy": lines({"text": "hi", "cats": {"greet": 1}, "spans": {}, "tokens": [{"id": 0}]}),
    "hugging face": lines({"text": "hi", "label": 4, "label_text": "greet"}),
    "clinc150": json.dumps({"train": [["hi", "greet"]]}),
}


@pytest.fixture
def convert(tmp_path):
    def convert(content, *options, status=0):
        (tmp_path / "data").write_text(content)
        result = cli("convert", tmp_path / "data", *options, status=status)
        return [decode(line).utterance for line in result.stdout_bytes.splitlines()], result.stderr

    return convert


@pytest.mark.parametrize("name", INTENTS_ONLY)
def test_a_source_of_intents_says_nothing_of_slots(convert, name):
    found, summary = convert(INTENTS_ONLY[name])
    assert found == [Utterance("hi", None, "greet")]
    assert "0 with slots and an intent, 0 with slots only, 1 with an intent only, 0 with neither" in summary


def test_a_link_is_no_markup(convert):
    assert convert("text,intent\nsee [this](https://a.example),ask\n")[0][0].spans is None


@settings(max_examples=15)
@given(size=st.integers(1, 450), marked_at=st.none() | st.integers(0, 449))
def test_one_row_with_markup_anywhere_shows_that_a_sheet_was_annotated(tmp_path_factory, size, marked_at):
    texts = [f"[row {n}](a)" if n == marked_at else f"row {n}" for n in range(size)]
    (path := tmp_path_factory.getbasetemp() / "sheet").write_text("text,intent\n" + ",b\n".join([*texts, ""]))
    expected = [marked(text, "b") for text in texts]
    if not any(each.spans for each in expected):
        expected = [each._replace(spans=None) for each in expected]
    assert read(path) == list(map(Event, expected))


@pytest.mark.parametrize(
    "content",
    [
        lines({"text": "Oslo", "label": [[0, 4, "city"]]}, {"text": "Bern", "label": []}),
        'text,entities\nOslo,"[[0, 4, ""city""]]"\nBern,\n',
        "text,slots\nOslo,B-city\nBern,\nBern or so,\n",
    ],
)
def test_a_row_that_nobody_may_have_looked_at_teaches_nothing_unless_it_is_finished(convert, content):
    found, summary = convert(content)
    assert found == [marked("[Oslo](city)")]
    assert "not annotated" in summary
    assert "--finished" in summary
    assert convert(content, "--finished")[0][:2] == [marked("[Oslo](city)"), marked("Bern")]


def test_answers_of_yes_or_no_make_one_partial_example(convert):
    asked = {"text": "Oslo to Bern", "_view_id": "ner", "answer": "accept"}
    content = lines(
        asked | {"spans": [BERN]},
        HI | {"_view_id": "ner_manual"},
        asked | {"spans": [{"start": 5, "end": 7, "label": "city"}], "answer": "reject"},
        {"text": asked["text"], "spans": [OSLO | {"score": 0.5}], "answer": "accept"},
        asked | {"_view_id": "classification", "label": "book"},
        asked | {"text": "nothing shown"},
    )
    assert convert(content)[0] == [
        marked("[Oslo](city) to [Bern](city)", "book")._replace(partial=True),
        marked("hi"),
    ]


def test_rows_that_only_add_to_each_other_are_one_example(tmp_path):
    (tmp_path / "data").write_text(
        lines({"text": "Oslo", "spans": [OSLO]}, {"text": "Oslo", "intent": "book"})
    )
    assert (
        cli_json("train", tmp_path / "data", "--state", tmp_path / "s", "--tagger", "linear")["examples"] == 1
    )


def test_several_choices_are_not_run_together(convert):
    results = [{"from_name": name, "value": {"choices": [name]}} for name in ("mood", "intent")]
    found, summary = convert(json.dumps([task("hi", annotations=[{"result": results}])]))
    assert found[0].intent == "intent"
    assert "Not read: `mood`." in summary


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("text,intent,city\nto Oslo,book,Oslo\n", "city"),
        ("text,intent,slots\nto Oslo,book,city=Oslo\n", "slots"),
        ("text,intent,category\nhi,greet,small talk\n", "category"),
        ("text,intent,\nhi,greet,x\n", "column 3"),
        (lines({"text": "to Oslo", "intent": "book", "slots": {"city": "Oslo"}}), "slots"),
        (lines({"text": "hi", "spans": [], "label": "greet"}), "label"),
        (lines({"tokens": ["hi"], "chunk_tags": ["B-NP"], "ner_tags": ["O"]}), "chunk_tags"),
        (lines({"text": "Oslo", "entities": [[0, 4, "city"]], "relations": [{"id": 1}]}), "relations"),
        (lines({"text": "Oslo", "ents": [OSLO], "spans": {"sc": [OSLO]}}), "spans.sc"),
        ("Oslo\tB-city\tB-name\n", "column 3"),
        ('nlu:\n- intent: a\n  examples: |\n    - [b]{"entity": "c", "group": "1"}\n', "group"),
    ],
)
def test_what_is_not_read_is_named(convert, content, name):
    assert f"Not read: `{name}`." in convert(content)[1]


def test_numbers_take_the_names_that_the_user_gives(convert):
    content = lines({"text": "Oslo", "annotations": [{"label": 2, "start_offset": 0, "end_offset": 4}]})
    assert convert(content, "--tag-names", "2=city,5=date")[0] == [marked("[Oslo](city)")]
