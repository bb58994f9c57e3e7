"""Every format that users bring, as they save it."""

import gzip
import io
import json
import tracemalloc

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from benchmarks.datasets import DATA
from producer import readers, writers
from producer.formats.markup import joined
from slotstream.errors import BadEvent, SlotstreamError
from slotstream.events import Event, Skipped, decode
from slotstream.utterance import Utterance
from tests.support.helpers import cli, cli_json, marked, read, write_events
from tests.support.samples import HARD_TEXTS

SEQ = {"seq.in": "to  oslo \nhello\n", "seq.out": "O B-city\nO\n", "label": "book\ngreet\n"}


def seq_folder(folder, files=SEQ, save=str.encode):
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(save(content))
    return folder


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\n\n").encode(),
        lambda text: text.rstrip().encode(),
    ],
)
def test_a_seq_folder_as_people_save_it(tmp_path, save):
    expected = [Event(marked("to [oslo](city)", "book")), Event(marked("hello", "greet"))]
    assert read(seq_folder(tmp_path / "data", save=save)) == expected


def test_seq_files_of_different_lengths_are_refused(tmp_path):
    with pytest.raises(SlotstreamError, match="label has 1 lines"):
        read(seq_folder(tmp_path / "data", SEQ | {"label": "greet\n"}))


def test_a_folder_of_splits_gives_only_those_asked_for(tmp_path):
    for split in ("train", "valid", "test"):
        seq_folder(tmp_path / split, {"seq.in": split, "seq.out": "O"})
    assert [event.utterance.text for event in read(tmp_path, splits=["train", "dev"])] == ["train", "valid"]


def test_one_text_with_two_labellings_is_two_examples(tmp_path):
    time, people = Event(marked("[6](time)")), Event(marked("[6](people)"))
    keys = [event.key for event in read(write_events(tmp_path / "data.jsonl", [time, people, time, people]))]
    assert keys[:2] == keys[2:]
    assert keys[0] != keys[1]


def lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def task(text, *results, **more):
    return {
        "id": 1,
        "data": {"utterance": text},
        "annotations": [{"result": [{"value": r} for r in results]}],
    } | more


TEXT, CITY = "🚕 to New York", {"start": 5, "end": 13, "label": "city"}
TOKENS, TAGS = TEXT.split(), ["O", "O", "B-city", "I-city"]
EXPECTED = [Event(marked("🚕 to [New York](city)", "book")), Event(marked("hi", "greet"))]
SNIPS = {
    "book": [{"data": [{"text": "🚕 to"}, {"text": " New York", "entity": "city"}]}],
    "greet": [{"data": [{"text": "hi"}]}],
}
TASKS = [
    task(TEXT, {"start": 6, "end": 14, "text": "New York", "labels": ["city"]}, {"choices": ["book"]}),
    task("no", predictions=[{"result": []}], annotations=[{"was_cancelled": True, "result": []}]),
    {"data": {"text": "hi"}, "completions": [{"result": [{"value": {"choices": ["greet"]}}]}]},
]
WITH_INTENTS = {
    "events": lines(
        {"text": TEXT, "spans": [CITY], "intent": "book"},
        {"tokens": ["hi"], "tags": ["O"], "intent": "greet", "label": [[0, 1, "x"]]},
    ),
    "an array of events": json.dumps(
        [{"text": TEXT, "spans": [CITY], "intent": "book"}, {"text": "hi", "spans": [], "intent": "greet"}],
        indent=1,
    ),
    "xsid": "# text: 🚕 to New York\n# intent: book\n1\t🚕\tbook\tO\n2\tto\tbook\tO\n3\tNew\tbook\tb-city\n4\tYork\tbook\tL-CITY\n\n# intent = greet\n1\thi\tgreet\to",
    "rasa": 'version: "3.1"\nnlu:\n- intent: book\n  examples: |\n    - 🚕 to [New York](city)\n- intent: greet\n  examples:\n  - text: hi\n',
    "rasa json": json.dumps(
        {
            "rasa_nlu_data": {
                "common_examples": [
                    {
                        "text": TEXT,
                        "intent": "book",
                        "entities": [{"start": 5, "end": 13, "entity": "city", "value": "New York"}],
                    },
                    {"text": "hi", "intent": "greet"},
                ]
            }
        }
    ),
    "snips benchmark": json.dumps(SNIPS, indent=2),
    "snips": json.dumps(
        {"entities": {}, "intents": {name: {"utterances": each} for name, each in SNIPS.items()}}
    ).replace('"entity"', '"entity": "place", "slot_name"'),
    "doccano": lines(
        {
            "id": 1,
            "data": TEXT,
            "entities": [{"start_offset": 5, "end_offset": "13", "label": "city"}],
            "intent": "book",
        },
        {"id": 2, "text": "hi", "label": [], "intent": "greet"},
    ),
    "spacy": lines(
        {"text": TEXT, "ents": [CITY], "tokens": [{"id": 0}], "cats": {"book": 1.0, "greet": 0.0}},
        {"text": "hi", "ents": [], "cats": {"greet": 1}},
    ),
    "label studio": json.dumps(TASKS, indent=2),
    "label studio on one line": json.dumps(TASKS),
    "massive": lines(
        {"utt": "x", "annot_utt": "🚕 to [city : New York]", "intent": "book", "partition": "train"},
        {"annot_utt": "no", "partition": "test"},
        {"sentence_annotation": "hi", "tokens": [{}], "entities": [], "intent": "greet"},
    ),
    "mit": "🚕:O to:O New:B-city York:I-city <=> book\nhi:O <=> greet\n",
    "csv": 'Intent,Text\nbook,"🚕 to [New York](city)"\ngreet, hi\n',
    "semicolons under a title": "Examples;;\n;;\n UTTERANCE ;Intent;Notes\n🚕 to [New York](city);book;a, b\n;;\nhi;greet\n",
    "tags beside the text": "id\tutterance\tslot_labels\tintent\n1\t🚕 to New York\tO O B-city I-city\tbook\n2\thi\tO\tgreet\n",
    "tags under any name": 'Sentence,Gold,Class\n🚕 to New York,"O,O,B-city,I-city",book\nhi,O,greet\n',
    "lists from a data frame": ",tokens,ner_tags,intent\n0,['🚕' 'to' 'New' 'York'],\"['O', 'O', 'B-city', 'I-city']\",book\n1,['hi'],['O'],greet\n",
    "offsets from a data frame": "text,spans,intent\n🚕 to New York,\"[(5, 13, 'city')]\",book\nhi,[],greet\n",
    "a token to a row": "sentence_id,words,labels,intent\n7,🚕,O,book\n7,to,O,book\n7,New,B-city,book\n7,York,I-city,book\n8,hi,O,greet\n",
    "label studio's csv": 'annotation_id,id,intent,my_slots,utterance\n7,1,book,"[{""start"": 6, ""end"": 14, ""text"": ""New York"", ""labels"": [""city""]}]",🚕 to New York\n,2,,,no\n8,3,greet,,hi\n',
    "label studio's json-min": json.dumps(
        [
            {
                "id": 4,
                "said": TEXT,
                "ner": [{"start": 5, "end": 13, "text": "New York", "labels": ["city"]}],
                "intent": "book",
                "annotation_id": 1,
            },
            {"id": 5, "said": "hi", "intent": {"choices": ["greet"]}, "annotation_id": 2},
        ]
    ),
    "label studio's paragraphs": json.dumps(
        [
            task(
                "",
                {
                    "start": "0",
                    "end": "0",
                    "startOffset": 6,
                    "endOffset": 14,
                    "text": "New York",
                    "paragraphlabels": ["city"],
                },
                {"choices": ["book"]},
                data={"talk": [{"author": "a", "text": TEXT}], "channel": "web"},
            ),
            task("", {"choices": ["greet"]}, data={"talk": [{"text": "hi"}]}),
        ]
    ),
    "spacy's span groups": lines(
        {"text": TEXT, "ents": [], "spans": {"other": [], "sc": [CITY]}, "cats": {"book": True}},
        {"text": "hi", "spans": {"sc": []}, "cats": {"greet": 1}},
    ),
    "spacy's pairs": json.dumps(
        [
            [TEXT, {"entities": [[5, 13, "city"]], "cats": {"book": 1}}],
            ["hi", {"entities": [], "cats": {"greet": 1}}],
        ],
        indent=1,
    ),
    "prodigy's blocks": lines(
        {"text": TEXT, "spans": [CITY], "accept": ["book"], "_view_id": "blocks", "answer": "accept"},
        {"text": "hi", "tokens": [{}], "accept": ["greet"], "_view_id": "blocks", "answer": "accept"},
    ),
    "tsv": "text\tlabel\n🚕 to [city : New York]\tbook\nhi\tgreet\n",
}
WITHOUT_INTENTS = {
    "conll 2003": "-DOCSTART- -X- O\n\n🚕 SYM B-NP O\nto TO B-PP O\nNew NNP B-NP I-city\nYork NNP I-NP I-city\n\nhi UH B-INTJ O\n",
    "a sentence's number on its first row": "Sentence #,Word,POS,Tag\nSentence: 1,🚕,SYM,O\n,to,TO,O\n,New,NNP,B-city\n,York,NNP,I-city\nSentence: 2,hi,UH,O\n",
    "sentence numbers without a header": "0\t🚕\tO\n0\tto\tO\n0\tNew\tB-city\n0\tYork\tI-city\n1\thi\tO\n",
    "token numbers without blank lines": "1 🚕 O\n2 to O\n3 New B-city\n4 York I-city\n1 hi O\n",
    "two layers": "1\t🚕\tO\tO\n2\tto\tO\tO\n3\tNew\tB-city\tO\n4\tYork\tI-city\tB-name\n\n1\thi\tO\tO\n",
    "tags without prefixes": "🚕\tO\nto\tO\nNew\tcity\nYork\tcity\n\nhi\tO\n",
    "doccano's repeated span": lines(
        {"text": TEXT, "labels": [[5, 13, "city"], [4, 13, "city"]]}, {"text": "hi", "spans": []}
    ),
    "tags first": "O\t🚕\nO\tto\nB-city\tNew\nE-city\tYork\n\n\nO\thi\n",
    "columns from a spreadsheet": "Token;Tag\n🚕;O\nto;O\nNew;B-city\nYork;I-city\n;\nhi;O\n",
    "prodigy": lines(
        {"text": TEXT, "spans": [CITY], "answer": "accept"},
        {"text": "no", "spans": [], "answer": "reject"},
        {"text": "hi", "answer": "accept"},
    ),
    "hugging face": lines(
        {"id": "0", "words": TOKENS, "tags": TAGS}, {"id": "1", "tokens": ["hi"], "ner_tags": ["O"]}
    ),
    "restaurants-8k": json.dumps(
        [
            {
                "userInput": {"text": TEXT},
                "labels": [{"slot": "city", "valueSpan": {"startIndex": 5, "endIndex": 13}}],
            },
            {"userInput": {"text": "hi"}},
        ],
        indent=4,
    ),
    "markup": '🚕 to [New York][{"entity": "city"}]\nhi\n',
}
SAVES = {
    "plainly": str.encode,
    "on Windows": lambda text: ("\n" + text + "\n\n").replace("\n", "\r\n").encode("utf-8-sig"),
    "on an old Mac": lambda text: text.replace("\n", "\r").encode(),
    "gzipped": lambda text: gzip.compress(text.encode()),
}


@pytest.fixture
def read_text(tmp_path):
    def read_text(text, save=str.encode, **how):
        (tmp_path / "data").write_bytes(save(text))
        return [each for each in read(tmp_path / "data", **how) if not isinstance(each, Skipped)]

    return read_text


@pytest.mark.parametrize("saved", SAVES)
@pytest.mark.parametrize("name", WITH_INTENTS | WITHOUT_INTENTS)
def test_every_format_gives_the_same_events(read_text, name, saved):
    expected = EXPECTED if name in WITH_INTENTS else [Event(u._replace(intent=None)) for u, *_ in EXPECTED]
    assert read_text((WITH_INTENTS | WITHOUT_INTENTS)[name], SAVES[saved]) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# O\n1 B-number\n# O\n", marked("# [1](number) #")),
        ("去 O\n上 B-city\n海 M-city\n市 E-city\n", marked("去[上海市](city)")),
        ("去 O\n上海 S-city\nby O\ntaxi O\n", marked("去[上海](city) by taxi")),
        ("text,tags\n去上海,O B-city I-city\n", marked("去[上海](city)")),
        ("text,tags\nOslo,B-city\n", marked("[Oslo](city)")),
        ("text,label\nturn around,U-turn\n", Utterance("turn around", None, "U-turn")),
        ('text,spans\n to Oslo,"[[4, 8, ""city""]]"\n', marked(" to [Oslo](city)")),
        ('text\n[cash]("account")\n', marked("[cash](account)")),
        (lines({"text": "a", "entities": [[0, 1, "b"]], "cats": ["d", "c"]}), marked("[a](b)", "c#d")),
        ("a O\nb B-to-city\n", marked("a [b](to-city)")),
        ("at:O 6:30:B-time <=> <NULL>", marked("at [6:30](time)")),
        (lines({"annot_utt": "at [time : 6 : 30]"}), marked("at [6 : 30](time)")),
        (
            'nlu:\n- intent: no\n  examples: |\n    - [Rome]{"entity": "city", "role": "from"}\n',
            marked("[Rome](city.from)", "no"),
        ),
        ("text\nhello, [you](name)\n", marked("hello, [you](name)")),
        ('text\n"two\n[lines](a)"\n', marked("two\n[lines](a)")),
        (
            json.dumps([task(TEXT, {"start": 5, "end": 13, "text": "New York", "labels": ["city"]})]),
            marked("🚕 to [New York](city)"),
        ),
        (
            json.dumps(
                [{"userInput": {"text": "6"}, "labels": [{"slot": "n", "valueSpan": {"endIndex": 1}}]}]
            ),
            marked("[6](n)"),
        ),
    ],
)
def test_a_trap_of_a_format(read_text, text, expected):
    assert read_text(text) == [Event(expected)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("text\nto [Oslo](city\n", "broken markup"),
        ("text\nto [Oslo] (city)\n", "broken markup"),
        ("text\nat [time: six]\n", "broken markup"),
        ("text,labels\nto Oslo,O O B-city\n", "2 tokens but 3 tags"),
        ('text,label\nto Oslo,"[{broken"\n', "spans or tags"),
        ("text,intent\nhello, you,greet\n", "3 cells"),
        ("a O\nb O\nc O\nd\n", "tag number 4"),
        ('text\n[a][{"entity": "x"}, {"entity": "y"}]\n', "2 slots"),
        (
            json.dumps([task("to Oslo", {"start": 2, "end": 6, "text": "Oslo", "labels": ["city"]})]),
            "own `text`",
        ),
        (json.dumps([task(TEXT + "!", {"start": 6, "end": 14, "labels": ["city"]})]), "UTF-16"),
        (
            json.dumps(
                [task("a", annotations=[{"result": []}, {"result": [{"value": {"choices": ["x"]}}]}])]
            ),
            "disagree",
        ),
        (lines({"text": "a", "label": [[0, None, "x"]]}), "wrong type"),
    ],
)
def test_a_row_that_cannot_be_read_surely_is_rejected(read_text, text, cause):
    (error,) = read_text(text)
    assert isinstance(error, BadEvent)
    assert cause in str(error)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lines({"tokens": ["a"], "ner_tags": [0]}), "data:1: .*--tag-names"),
        ("to [Oslo](city),book\nhi,greet\n", "data:1: .*header"),
        ("text,Text\nhi,x\n", "data:1: two columns"),
        ("word,tag\nto,0\nOslo,1\n", "--tag-names"),
        (lines({"text": "a", "annotations": [{"label": 2, "start_offset": 0, "end_offset": 1}]}), "2=city"),
        ('text,intent\nhi,a\n"to Oslo,b\nhi,c\n', "data:3: .*quote"),
        ('[\n{"text": "a", "spans": []},\n{"text" 5}]', "data:3: not JSON"),
        ('[\n{"text": "a", "spans": []},\n', "ends before"),
        ("nlu:\n- intent: a\n examples: [", "data:3: not YAML"),
        ("a\0b\0", "UTF-16"),
    ],
)
def test_a_file_that_cannot_be_read_surely_names_its_line_and_the_cause(read_text, text, message):
    with pytest.raises(SlotstreamError, match=message):
        read_text(text)


def test_a_rejected_row_keeps_its_content_and_is_no_event_on_a_retry(tmp_path):
    (tmp_path / "data").write_text(lines({"text": "hi", "intent": "greet", "label": [[0, None, "x"]]}))
    (row,) = readers.read([str(tmp_path / "data")])
    assert json.loads(row.payload)["unread"]["text"] == "hi"
    with pytest.raises(BadEvent):
        decode(row.payload)


def test_a_bad_byte_costs_only_its_own_row(read_text):
    for text in ("text\ncafé\nhi\n", lines({"text": "café", "label": []}, {"text": "hi", "label": []})):
        error, event = read_text(text, lambda text: text.encode("latin-1"), finished=True)
        assert (error.code, event) == ("bad_utf8", Event(marked("hi")))


def test_standard_input_with_named_tags_and_the_count_at_the_end():
    rows = lines(
        {"tokens": ["Oslo"], "ner_tags": [1]}, {"tokens": ["a"], "ner_tags": [2]}, {"answer": "ignore"}
    )
    result = cli("convert", "-", "--tag-names", "O,B-city", input=gzip.compress(rows.encode()))
    assert decode(result.stdout_bytes) == Event(marked("[Oslo](city)"))
    assert "Rejected standard input:2" in result.stderr
    assert "Read 3 rows; skipped 1 (1 not accepted); rejected 1 (1 bad_tag)." in result.stderr


def test_exports_whose_ids_both_begin_at_one_add_up_and_a_replay_changes_nothing(tmp_path):
    for name, examples in ("a", 1), ("b", 2), ("a", 2):
        (tmp_path / name).write_text(lines({"id": 1, "text": f"to {name}", "label": [[3, 4, "city"]]}))
        assert (
            cli_json("train", tmp_path / name, "--state", tmp_path / "s", "--tagger", "linear")["examples"]
            == examples
        )


def numbered_file(path, ids, city):
    spans = [{"start": 3, "end": 4, "label": "city"}]
    path.write_text(lines(*({"id": each, "text": f"to {city} {each}", "spans": spans} for each in ids)))
    return path


@pytest.mark.parametrize("ids", [(1, 2, 3), ("0", "1", "2"), (1, 2, 9)])
def test_files_of_events_that_number_their_rows_add_up(tmp_path, ids):
    first, second = numbered_file(tmp_path / "a", ids, "a"), numbered_file(tmp_path / "b", ids, "b")
    for source in first, second, first, second:
        cli("produce", source, "--to", tmp_path / "sent")
    options = "--tagger", "linear", "--state"
    assert cli_json("train", tmp_path / "sent", *options, tmp_path / "streamed")["examples"] == 6
    assert cli_json("train", first, second, *options, tmp_path / "added")["examples"] == 6
    assert cli_json("train", first, second, "--format", "events", *options, tmp_path / "s")["examples"] == 3


@pytest.mark.parametrize(
    ("ids", "marks"),
    [
        ((1,), [False]),
        ((1, 7, 30), [False] * 3),
        (("a1", "a2"), [False] * 2),
        ((1, 2, 1), [True, True, False]),
    ],
)
def test_other_ids_still_make_corrections(tmp_path, ids, marks):
    assert [event.numbered for event in read(numbered_file(tmp_path / "a", ids, "a"))] == marks


@pytest.mark.parametrize(
    "row",
    ["word{} O\n\n", "utterance,intent\nword{},a\n", '{{"text": "word{}", "label": []}}\n', "[word{}](a)\n"],
)
def test_a_line_format_streams(tmp_path, row):
    (tmp_path / "data").write_text("".join(map(row.format, range(10_000))))
    tracemalloc.start()
    count, (_, peak) = sum(1 for _ in readers.read([str(tmp_path / "data")])), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 10_000
    assert peak < 1_000_000


_letters = st.characters(codec="utf-8", exclude_categories=["Cc", "Zl", "Zp"]) | st.sampled_from(
    "# :-\"'[]()O"
)
_names = st.text(_letters, min_size=1, max_size=4).map(str.strip).filter(bool)
_utterances = st.sampled_from(HARD_TEXTS).map(marked) | st.builds(
    lambda chunks, intent: (
        decode(
            json.dumps(
                joined((text, slot and {"label": slot}) for text, slot in chunks) | {"intent": intent}
            ).encode()
        ).utterance
    ),
    st.lists(st.tuples(_names, st.none() | _names) | st.just((" ", None)), min_size=1).filter(
        lambda c: c[0][0] != " " != c[-1][0]
    ),
    st.none() | _names,
)


@pytest.mark.parametrize("to", ["events", "conll", "rasa"])
@given(utterances=st.lists(_utterances, max_size=4))
@example(utterances=[marked("yes,"), marked("[Oslo,](city)")])
def test_what_is_written_reads_back_the_same_or_is_counted_as_left_out(tmp_path_factory, to, utterances):
    path, kept = tmp_path_factory.getbasetemp() / "written", []
    for utterance in utterances:
        written = writers.write([Event(utterance)], to, io.BytesIO())["written"]
        assert written or (to == "rasa" and set("[]") & set(utterance.text))
        kept += [utterance] * written
    with path.open("wb") as file:
        assert writers.write(map(Event, utterances), to, file).total() == len(utterances)
    assert [event.utterance for event in read(path)] == kept


@pytest.mark.skipif(not DATA.exists(), reason=f"no samples in {DATA}; set SLOTSTREAM_DATA")
@pytest.mark.parametrize(
    ("name", "utterances", "spans"),
    [
        ("spacy-conll2003.iob", 2, 7),
        ("doccano.jsonl", 1, 1),
        ("snips-lights.json", 14, 19),
        ("snips-benchmark.json", 100, 321),
        ("prodigy.jsonl", 372, 303),
        ("xsid-en.conll", 300, 581),
    ],
)
def test_real_exports(name, utterances, spans):
    events = [each for each in read(DATA / "formats" / name) if isinstance(each, Event) and not each.entry]
    assert (len(events), sum(len(event.utterance.spans) for event in events)) == (utterances, spans)
