from contextlib import closing

import pytest

from consumer.sources.file import FileSource
from consumer.store.records import file_cursor
from slotstream.events import MAX_EVENT_BYTES, encode
from tests.support.helpers import DEMO, wait_for, write_events


@pytest.fixture
def path(tmp_path):
    return write_events(tmp_path / "events.jsonl", DEMO[:3])


@pytest.fixture
def source(path):
    with closing(FileSource(path)) as source:
        yield source


def append(path, content):
    with path.open("ab") as file:
        file.write(content)


def polled(source, limit=100):
    return [(row.offset, row.content) for row in source.poll(limit, 0)]


def test_it_resumes_from_its_cursor(path, source, store):
    assert polled(source, 2) == [(1, DEMO[0]), (2, DEMO[1])]
    assert not source.is_caught_up()
    with closing(FileSource(path)) as resumed:
        source.save_cursor(store)
        resumed.resume(store)
        assert polled(resumed) == [(3, DEMO[2])]
        assert resumed.is_caught_up()


def test_half_a_line_waits_and_a_whole_event_needs_no_newline(path, source):
    polled(source)
    line = encode(DEMO[3])
    append(path, line[:20])
    assert polled(source) == []
    append(path, line[20:])
    assert polled(source) == [(4, DEMO[3])]
    append(path, b"\r\n\r\n" + encode(DEMO[4]) + b"\r\n")
    assert polled(source) == [(6, DEMO[4])]


def test_an_oversized_line_is_rejected_alone(path, source):
    polled(source)
    append(path, b"x" * (3 * MAX_EVENT_BYTES) + b"\n" + encode(DEMO[3]) + b"\n")
    (_, error), after = polled(source)
    assert (error.code, after) == ("too_large", (5, DEMO[3]))


@pytest.mark.parametrize("count", [1, 9])
def test_a_rewritten_file_is_read_from_the_start(path, source, count):
    polled(source)
    path.write_bytes(b"")
    write_events(path, DEMO[10 : 10 + count])
    assert polled(source) == list(enumerate(DEMO[10 : 10 + count], 1))


def test_a_rotated_file_is_finished_before_the_new_one(path, source):
    polled(source)
    write_events(path.rename(path.with_suffix(".1")), DEMO[3:4])
    write_events(path, DEMO[4:5])
    assert polled(source) + polled(source) == [(4, DEMO[3]), (1, DEMO[4])]


@pytest.mark.parametrize("running", [False, True], ids=["while stopped", "while running"])
def test_an_edit_in_the_middle_that_keeps_the_length_is_seen(path, source, store, running):
    write_events(path, DEMO[3:60])
    polled(source, 20), polled(source)
    source.save_cursor(store)
    text = DEMO[30].utterance.text
    with path.open("r+b") as file:
        file.seek(path.read_bytes().index(encode(DEMO[30])))
        file.write(encode(DEMO[30]).replace(text.encode(), text.swapcase().encode()))
    with closing(FileSource(path)) as resumed:
        resumed.resume(store)
        found = wait_for(lambda: polled(source), 30) if running else polled(resumed)
    assert (len(found), found[30][1].utterance.text) == (60, text.swapcase())


def test_a_file_that_only_grew_is_not_read_again_from_a_cursor_of_either_format(path, source, store):
    polled(source)
    source.save_cursor(store)
    record = file_cursor(str(path.resolve()))
    write_events(path, DEMO[3:4])
    for cursor in (record.read(store), record.read(store)[:3]):
        record.write(store, cursor)
        source.resume(store)
        assert polled(source) == [(4, DEMO[3])]
