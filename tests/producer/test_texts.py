import csv
import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from producer import texts
from slotstream.errors import SlotstreamError
from slotstream.utterance import Query

TWO = [Query("wake me, at 7"), Query("play [Hello]")]


def read(folder, name, content, column=None):
    (path := folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return list(texts.read(str(path), column))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\ufeffwake me, at 7\r\n\r\n play [Hello]"),
        ("a.txt.gz", gzip.compress(b"wake me, at 7\nplay [Hello]\n")),
        ("a.jsonl", '{"text": "wake me, at 7", "user": 3}\n{"Utterance": "play [Hello]"}\n'),
        ("a.json", '[\n  "wake me, at 7",\n  {"text": "play [Hello]"}\n]'),
        ("a.csv", 'time,message\n1,"wake me, at 7"\n,\n2,play [Hello]\n'),
        ("a.csv", "Monday\n\ntime;Text\n1;wake me, at 7\n2;play [Hello]\n"),
        ("a", "text\nwake me, at 7\nplay [Hello]\n"),
    ],
)
def test_each_shape_gives_its_texts(tmp_path, name, content):
    assert read(tmp_path, name, content) == TWO


def test_parquet_gives_its_texts(tmp_path):
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.table({"text": [each.text for each in TWO]}), tmp_path / "a")
    assert list(texts.read(str(tmp_path / "a"))) == TWO


def test_what_was_expected_comes_along(tmp_path):
    asked = [Query("6", ("people", "time"))]
    assert read(tmp_path, "a.csv", 'said,expects\n6,"time, people"\n', "said") == asked
    assert read(tmp_path, "a", '{"said": "6", "expects": ["time", "people"]}\n', "said") == asked


def test_a_bad_row_does_not_end_the_reading(tmp_path):
    bad = [b"{oops", b'{"text": 7}', b'{"text": "\xff"}', b'{"text": "a", "expects": 1}', b"[" * 9000]
    bad += [b'{"text": "a", "deleted": true}', b'{"text": "%b"}' % (b"a" * 30_000)]
    assert read(tmp_path, "a", b"\n".join([*bad, b'{"text": "b"}'])) == [*[None] * len(bad), Query("b")]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "time,said\n1,hello\n", "--column"),
        ("a.csv", 'text\n"hello\n', "must end with one"),
        ("a", "hello".encode("utf-16"), "UTF-16"),
        ("a", gzip.compress(b"hello\n" * 999)[:-9], "damaged"),
        ("a", '[{"text": "a"},', "not JSON"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, name, content, cause):
    with pytest.raises(SlotstreamError, match=cause):
        read(tmp_path, name, content)


def test_a_message_is_json_or_the_text_itself():
    values = [b'{"text": "a b"}', b'"a b"', b"a b\n", b'"a" b', b"\xff", b"\0\0\0\0\1a", b""]
    assert list(map(texts.in_message, values)) == [*[Query("a b")] * 3, Query('"a" b'), None, None, None]


@given(st.lists(st.text('ab ,;"\n{}é😀', min_size=1).map(str.strip).filter(bool), min_size=1, max_size=5))
def test_texts_come_back_as_they_were_written(tmp_path_factory, written):
    folder, sheet = tmp_path_factory.mktemp("texts"), io.StringIO()
    csv.writer(sheet).writerows([("id", "text"), *enumerate(written)])
    lines = "".join(json.dumps({"text": text}) + "\n" for text in written)
    assert read(folder, "a.csv", sheet.getvalue()) == read(folder, "a", lines) == list(map(Query, written))
