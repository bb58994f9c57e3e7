"""The same examples, as other people and tools lay them out."""

import json

import pytest

from slotstream.errors import BadEvent, SlotstreamError
from slotstream.utterance import Utterance
from tests.producer.test_readers import lines, task
from tests.support.helpers import marked, read

OSLO, ROME = marked("fly to [Oslo](city)", "book"), marked("fly to [Rome](city)", "book")
CITY = {"start": 7, "end": 11, "text": "Oslo"}
RECORD = {"text": OSLO.text, "intent": "book", "entities": [[7, 11, "city"]]}
A_ROW_EACH = [["id", "utterance", "slot_labels", "intent"]] + [
    [str(number), each.text, "O O B-city", "book"] for number, each in enumerate((OSLO, ROME))
]
A_TOKEN_EACH = [["sentence_id", "words", "labels", "intent"]] + [
    [str(number), word, tag, "book"]
    for number, each in enumerate((OSLO, ROME))
    for word, tag in zip(each.text.split(), ("O", "O", "B-city"), strict=True)
]


@pytest.fixture
def contents(tmp_path):
    def contents(text):
        (tmp_path / "data").write_text(text)
        return [getattr(each, "utterance", each) for each in read(tmp_path / "data")]

    return contents


@pytest.mark.parametrize("between", ["\t", ",", ";", "|", ", ", "; "])
@pytest.mark.parametrize("table", [A_ROW_EACH, A_TOKEN_EACH])
def test_a_table_of_tags_reads_the_same_with_any_delimiter(contents, table, between):
    assert contents("\n".join(map(between.join, table))) == [OSLO, ROME]


@pytest.mark.parametrize("empty", [[], [""] * 4])
def test_an_empty_row_does_not_split_a_numbered_sentence(contents, empty):
    assert contents("\n".join(map(",".join, [*A_TOKEN_EACH[:2], empty, *A_TOKEN_EACH[2:]]))) == [OSLO, ROME]


def test_an_empty_row_ends_a_sentence_of_a_numbered_document(contents):
    assert len(contents("doc_id,word,tag\n1,to,O\n1,Oslo,B-city\n\n1,hi,O\n")) == 2


@pytest.mark.parametrize(
    "document",
    [
        {"version": "1", "data": [RECORD]},
        {"train": [RECORD], "test": [RECORD | {"intent": "other"}]},
        {
            "classes": ["city"],
            "annotations": [[OSLO.text, {"entities": [[7, 11, "city"]], "cats": {"book": 1}}]],
        },
        {"utterance": OSLO.text, "intent": "book", "entities": [CITY | {"label": "city"}]},
    ],
)
def test_records_are_found_within_a_document(contents, document):
    assert [each for each in contents(json.dumps(document)) if isinstance(each, Utterance)] == [OSLO]


def test_label_studios_taxonomy_labels_a_region(contents):
    result = task(OSLO.text, CITY | {"taxonomy": [["place", "city"]]})
    assert contents(json.dumps([result]))[0].spans == ((7, 11, "place/city"),)


def test_a_region_that_is_not_read_leaves_the_other_words_unknown(contents):
    other, labelled = {"start": 0, "end": 3, "labels": []}, CITY | {"labels": ["city"]}
    tasks = [
        task(OSLO.text, labelled, other),
        task("fly home", other, {"choices": ["book"]}),
        task("fly to Oslo now", labelled, CITY | {"choices": ["sure"]}),
    ]
    assert contents(json.dumps(tasks)) == [
        OSLO._replace(intent=None, partial=True),
        Utterance("fly home", None, "book"),
        marked("fly to [Oslo](city) now"),
    ]


def test_entities_without_offsets_are_not_taken_for_none(contents):
    bare = {"text": ROME.text, "intent": "book", "entities": [{"entity": "city", "value": "Rome"}]}
    sheet = 'text,intent,slots\nfly to [Oslo](city),book,\nfly to Rome,book,"{""city"": ""Rome""}"\n'
    for text in json.dumps({"rasa_nlu_data": {"common_examples": [RECORD, bare]}}), sheet:
        assert contents(text) == [OSLO, ROME._replace(spans=None)]


def test_damaged_spans_in_label_studios_csv_reject_their_row(contents):
    (error,) = contents('annotation_id,label,text\n1,"[{""start"": 7, ""en",fly to Oslo\n')
    assert isinstance(error, BadEvent)
    assert "`label`" in str(error)


def test_a_synonym_finds_its_slot_whatever_its_spaces(tmp_path):
    blocks = "- intent: go\n  examples: |\n    - to [New York](city)\n- synonym: New\xa0York\n  examples: |\n"
    (tmp_path / "nlu.yml").write_text(f"nlu:\n{blocks}    - NYC\n")
    assert read(tmp_path / "nlu.yml")[1].entry.slot == "city"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("__label__book fly to Oslo\n", "fastText"),
        ("to|ADP|O Oslo|PROPN|B-city\n", "spacy convert"),
        ("BOS to oslo EOS\tO O B-city book\n", "ATIS"),
        (lines({"text": {"0": "hi"}, "intent": {"0": "greet"}}), "orient='records'"),
        (lines({"columns": ["text"], "data": [["hi"]]}), "orient='records'"),
    ],
)
def test_what_is_not_read_is_named(contents, text, named):
    with pytest.raises(SlotstreamError, match=named):
        contents(text)
