"""Folders, archives, workbooks, Parquet and spaCy's files, and the kinds of file that are refused."""

import gzip
import json
import os
import pickle
import sys
import tarfile
import zipfile

import pytest

from producer import readers
from producer.containers import archives
from slotstream.errors import SlotstreamError
from slotstream.events import Event, decode
from slotstream.utterance import Utterance
from tests.support.helpers import cli, marked, read
from tests.support.workbook import write_workbook

OSLO, HI = Event(marked("to [Oslo](city)", "book")), Event(marked("hi", "greet"))
SHEET = "text,intent\nto [Oslo](city),book\nhi,greet\n"
ROWS = [line.split(",") for line in SHEET.splitlines()]


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def as_folder(path, files):
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(content)
    return path


@pytest.mark.parametrize("packed", [zipped, as_folder])
@pytest.mark.parametrize(
    "files",
    [
        {"all.csv": SHEET, "README.txt": "About it", "__MACOSX/._all.csv": "\0", "notes.txt": "no labels"},
        {"export/a.csv": SHEET, "export/logo.png": ""},
        {
            "data/train-00000-of-00001.csv": SHEET,
            "data/test-00000-of-00001.csv": "text\n[no](a)",
            "README.md": "",
        },
        {"atis.train.csv": SHEET, "atis.test.csv": "text\n[no](a)", "vocab.txt": "a O"},
        {"train/0.csv": SHEET, "test/0.csv": "text\n[no](a)"},
        {"x/train/seq.in": "to Oslo\nhi", "x/train/seq.out": "O B-city\nO", "x/train/label": "book\ngreet"},
        {
            "bot/config.yml": "",
            "bot/data/a.yml": "nlu:\n- intent: book\n  examples: |\n    - to [Oslo](city)",
            "bot/data/b/c.yml": "nlu:\n- intent: greet\n  examples: |\n    - hi",
        },
    ],
)
def test_a_folder_or_an_archive_gives_its_training_data(tmp_path, packed, files):
    assert read(packed(tmp_path / "source", files)) == [OSLO, HI]


def test_files_that_are_passed_over_are_named_and_a_missing_split_is_refused(tmp_path):
    source = zipped(tmp_path / "a.zip", {"train.csv": SHEET, "extra.csv": SHEET})
    assert "a.zip/extra.csv" in cli("convert", source).stderr.partition("Left out:")[2]
    assert "only train" in cli("convert", source, "--split", "test", status=1).stderr


def test_an_archive_has_one_time_and_may_come_gzipped_through_a_pipe(tmp_path):
    os.utime(source := zipped(tmp_path / "a.zip", {"all.csv": SHEET}), (5, 5))
    assert [round(row.time) for row in readers.read([str(source)])] == [5, 5]
    result = cli("convert", "-", input=gzip.compress(source.read_bytes()))
    assert list(map(decode, result.stdout_bytes.splitlines())) == [OSLO, HI]


def test_an_archive_past_the_limit_or_damaged_is_refused(tmp_path, monkeypatch):
    source = zipped(tmp_path / "a.zip", {"all.csv": SHEET * 100})
    (tmp_path / "cut.zip").write_bytes(source.read_bytes()[:60])
    assert "cut.zip is damaged" in cli("convert", tmp_path / "cut.zip", status=1).stderr
    monkeypatch.setattr(archives, "MAX_BYTES", 1000)
    assert "unpacks to over 1000 bytes" in cli("convert", source, status=1).stderr


def test_each_sheet_of_a_workbook_is_read_on_its_own(tmp_path):
    sheets = {
        "About": [["Filled in last week"]],
        "Slots": [[], [None, "Examples"], *([None, *row] for row in ROWS)],
        "Intents": [["Intent", "Utterance"], ["count", 6], [None, "seven"], ["count", 0.25]],
        "Tokens": [["sentence_id", "word", "tag"], [1, "Bern", "B-city"], [2, "no", "O"]],
        "Old": ROWS,
    }
    path = write_workbook(tmp_path / "book", sheets, hidden=["Old"], merged=[("Intents", "A2:A3")])
    *found, time, bern, no = read(path)
    assert found == [OSLO, HI, *(Event(Utterance(text, None, "count")) for text in ("6", "seven"))]
    assert (bern.utterance, no.utterance) == (marked("[Bern](city)"), marked("no"))
    assert "format the column as Text" in str(time)
    summary = cli("convert", path).stderr
    assert all(words in summary for words in ("book[Intents]:4", "book[About]", "book[Old] (hidden)"))


def test_a_workbooks_sheets_may_be_splits_and_it_may_be_zipped(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", {"Train": ROWS[:2], "Test": ROWS[::2]})
    assert read(path, splits=["test"], finished=True) == [HI]
    assert read(zipped(tmp_path / "a.zip", {"a.xlsx": path.read_bytes()})) == [OSLO]


def test_an_opendocument_workbook_is_read(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in ROWS)
    files = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f'<office:body><table:table table:name="A">{rows}</table:table></office:body>',
    }
    assert read(zipped(tmp_path / "a.ods", files)) == [OSLO, HI]


def test_a_far_cell_is_refused_before_the_sheet_is_laid_out_in_memory(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", {"A": [*ROWS, *[[]] * 4000, {"XFD": "stray"}]})
    assert "stray cells" in cli("convert", path, status=1).stderr


def write_parquet(path, columns, features=None):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    metadata = features and {"huggingface": json.dumps({"info": {"features": features}})}
    parquet.write_table(arrow.table(columns).replace_schema_metadata(metadata), path)
    return path


TOKENS = {"id": ["0", "1"], "tokens": [["to", "Oslo"], ["hi"]], "ner_tags": [[0, 1], [0]], "intent": [1, 0]}
TAGS, INTENTS = ({"names": names, "_type": "ClassLabel"} for names in (["O", "B-city"], ["greet", "book"]))


@pytest.mark.parametrize(
    ("columns", "features"),
    [
        (TOKENS, {"ner_tags": {"feature": TAGS, "_type": "Sequence"}, "intent": INTENTS}),
        (TOKENS | {"audio": [b"\xff", b""]}, {"ner_tags": [TAGS], "intent": INTENTS}),
        ({"annot_utt": ["to [city : Oslo]", "hi"], "intent": [1, 0]}, {"intent": INTENTS}),
        (
            {
                "text": ["to Oslo", "hi"],
                "spans": [[{"start": 3, "end": 7, "label": "city"}], []],
                "intent": ["book", "greet"],
            },
            None,
        ),
        (
            {
                "sentence_id": [0, 0, 1],
                "words": ["to", "Oslo", "hi"],
                "labels": ["O", "B-city", "O"],
                "intent": ["book", "book", "greet"],
            },
            None,
        ),
    ],
)
def test_parquet_with_its_label_names(tmp_path, columns, features):
    assert read(write_parquet(tmp_path / "data", columns, features)) == [OSLO, HI]


def test_parquet_whose_labels_are_withheld_or_have_no_names(tmp_path):
    path = write_parquet(tmp_path / "a", {"text": ["hi", "bye"], "label": [0, -1]}, {"label": INTENTS})
    assert [each for each in read(path) if isinstance(each, Event)] == [Event(Utterance("hi", None, "greet"))]
    with pytest.raises(SlotstreamError, match="--tag-names"):
        read(write_parquet(tmp_path / "b", TOKENS))


def test_spacys_binary_format_knows_which_tokens_were_annotated(tmp_path, monkeypatch):
    tokens, vocab = pytest.importorskip("spacy.tokens"), pytest.importorskip("spacy.vocab").Vocab()
    docs = [tokens.Doc(vocab, ["to", "Oslo"], [True, False]) for _ in range(3)]
    for doc, default in zip(docs, ("outside", "missing"), strict=False):
        doc.set_ents([tokens.Span(doc, 1, 2, "city")], default=default)
    for doc in docs:
        doc.cats = {"book": 1.0, "greet": 0.0}
    tokens.DocBin(docs=docs).to_disk(path := tmp_path / "train.spacy")
    whole = OSLO.utterance
    assert [each.utterance for each in read(path)] == [
        whole,
        whole._replace(partial=True),
        whole.with_spans(None),
    ]
    monkeypatch.setitem(sys.modules, "spacy.tokens", None)
    assert "pip install spacy" in cli("convert", path, status=1).stderr


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (SHEET.encode("utf-16"), "UTF-16"),
        (b"%PDF-1.7\n", "a PDF"),
        (b"SQLite format 3\0", "db-out"),
        (pickle.dumps([]), "pickle"),
        (gzip.compress(tarfile.TarInfo("a").tobuf(), mtime=0), "tar archive"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"PAR1 and nothing more", "damaged|parquet"),
        (b"\xd0\xcf\x11\xe0 and nothing more", "no workbook"),
        (b"## intent:book\n- to [Oslo](city)\n", "Markdown"),
        (b"type: intent\nname: book\nutterances:\n- to [city](Oslo)\n", "Snips YAML"),
        (b'version: "3.1"\nstories:\n- story: a\n  steps:\n  - intent: b\n', "without examples"),
        (b'{"luis_schema_version": "7.0.0", "utterances": []}', "LUIS"),
        (b'[{"id": 0, "paragraphs": [{"sentences": []}]}]', "spacy convert"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, content, words):
    (tmp_path / "data").write_bytes(content)
    with pytest.raises(SlotstreamError, match=words):
        read(tmp_path / "data")
