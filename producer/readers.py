"""Read datasets as rows of events. A bad row is yielded with its cause, and never ends the reading."""

import gzip
import io
import os
import sqlite3
import sys
import time
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from stat import S_ISREG
from typing import Any

from producer import datasets, formats
from producer.containers import files, folders
from producer.containers.files import Part
from producer.demo_data import demo_events
from producer.formats import seq, unmarked, value_lists
from producer.formats.reading import Notes, Reading
from producer.formats.records import as_json
from producer.formats.source import Found, Unread
from slotstream.errors import SlotstreamError
from slotstream.events import MAX_EVENT_BYTES, Event, Row, Skipped, checked_name, decode_row, id_by_content

STANDARD_INPUT = "-"
_ROWS_TO_JUDGE_IDS_BY = 10
_SECONDS_A_ROW = 1e-6
_AGREES = (
    "INSERT INTO firsts VALUES (?1, ?2, ?3) "
    "ON CONFLICT DO UPDATE SET spans = coalesce(spans, ?2), intent = coalesce(intent, ?3) "
    "WHERE coalesce(spans = ?2, 1) AND coalesce(intent = ?3, 1)"
)
_DAMAGE = gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError


@dataclass
class Rows:
    """The notes are complete once the rows have been taken."""

    rows: Iterator[Row]
    notes: Notes

    def __iter__(self) -> Iterator[Row]:
        return self.rows


def read(sources: Sequence[str], lists: Sequence[tuple[str, str]] = (), **how: Any) -> Rows:
    """Each source is a file, a folder, "-", a named dataset or "demo". `how` makes a `Reading`.

    Each of the `lists` is a slot, and a file of its values.
    """
    reading = Reading(**how)
    if reading.format not in (None, *formats.READERS):
        raise SlotstreamError(
            f"unknown --format {reading.format!r}; choose from {', '.join(formats.READERS)}"
        )
    # A list, so that a mistyped source fails before any row is used.
    readers = [_reader(source, reading) for source in sources]
    listed = [_list_reader(slot, file, reading) for slot, file in lists]
    return Rows(chain(*map(_with_distinct_ids, readers), *listed), reading.notes)


def _list_reader(slot: str, name: str, reading: Reading) -> Iterator[Row]:
    path = None if name == STANDARD_INPUT else Path(name).expanduser()  # No shell expands it after `=`.
    if path and (path.is_dir() or not path.exists()):
        raise SlotstreamError(f"{path} is not a file; --list takes SLOT=FILE")
    return _timed(_decoded(name, value_lists.read(checked_name(slot, "slot"), path, reading)), _about(path))


def _reader(source: str, reading: Reading) -> Iterable[Row]:
    path = Path(source)
    if source == "demo" and not path.is_file():
        reading.notes.formats.add("events")
        rows = (Row(source, number, event) for number, event in enumerate(demo_events(), 1))
        return _timed(rows, Path(__file__).stat())
    if source == STANDARD_INPUT:
        name = "standard input"
        return _rows(name, files.read_file(name, io.BufferedReader(sys.stdin.buffer), reading), reading)
    if source in datasets.NAMED and not path.exists():
        path = datasets.locate(source, reading.data)
    if not path.exists():
        names = ", ".join(datasets.NAMED)
        raise SlotstreamError(f"{path} does not exist; name a file, a folder, or one of {names}")
    path = path.parent if path.name == "seq.in" else path
    chosen = folders.parts(path, reading) if path.is_dir() else [path]
    return _rows(str(path), files.read(chosen, reading, is_named=not path.is_dir()), reading)


def _rows(name: str, parts: Iterable[Part], reading: Reading) -> Iterator[Row]:
    try:
        for name, found, place in parts:
            rows = _timed(_decoded(name, unmarked.settled(found, reading)), _about(place))
            yield from rows if reading.format == "events" else _with_row_numbers_marked(rows)
    except _DAMAGE as error:
        raise SlotstreamError(f"{name} is damaged: {error}") from error
    except NotImplementedError as error:
        raise SlotstreamError(
            f"{name} cannot be unpacked ({error}); unpack it, and name its folder"
        ) from error


def _about(place: object) -> os.stat_result | None:
    """A file in an archive has the archive's time."""
    if isinstance(place, Path):
        paths = [place / name for name in seq.FILES] if place.is_dir() else [place]
        return max((path.stat() for path in paths if path.exists()), key=lambda each: each.st_mtime)
    with suppress(OSError):  # Standard input need not be a file at all.
        return os.fstat(sys.stdin.fileno())
    return None


def _timed(rows: Iterator[Row], file: os.stat_result | None) -> Iterator[Row]:
    """Each row is a moment later than the one before, so a file that is sent again changes nothing."""
    began = file.st_mtime if file and S_ISREG(file.st_mode) else time.time()
    return (row.at(began + number * _SECONDS_A_ROW) for number, row in enumerate(rows))


def _decoded(name: str, found: Iterable[Found]) -> Iterator[Row]:
    for number, content in found:
        if isinstance(content, Skipped):
            yield Row(name, number, content)
        elif isinstance(content, Unread):  # Wrapped, so that a retry cannot take it for an event.
            yield Row(name, number, content.error, as_json({"unread": content.row})[: MAX_EVENT_BYTES + 1])
        else:
            yield decode_row(name, number, content if isinstance(content, bytes) else as_json(content))


def _with_row_numbers_marked(rows: Iterator[Row]) -> Iterator[Row]:
    """Ids that count the rows from 0 or 1 begin again in the next file. A repeat is a correction."""
    head = list(islice(rows, _ROWS_TO_JUDGE_IDS_BY))
    if sum(_number_of(row) in (place, place + 1) for place, row in enumerate(head)) < 2:
        yield from chain(head, rows)
        return
    highest = -1
    for row in chain(head, rows):
        if isinstance(row.content, Event) and (number := _number_of(row)) > highest:
            highest, row = number, row._replace(content=row.content._replace(numbered=True))
        yield row


def _number_of(row: Row) -> int:
    event = row.content
    if isinstance(event, Event) and event.id and event.id.isdecimal() and not event.deleted:
        return int(event.id)
    return -1


def _with_distinct_ids(rows: Iterable[Row]) -> Iterator[Row]:
    """In a dataset, the same text with other labels ("6": a time, a party size) is not a correction.

    A row that only adds to the first, as an intent does to slots, is about the same example.
    """
    # This database moves to a temporary file as it grows. It holds only hashes, good for this process.
    with closing(sqlite3.connect("")) as seen:
        seen.execute("PRAGMA cache_size = -65536")
        seen.execute("CREATE TABLE firsts (text INTEGER PRIMARY KEY, spans INTEGER, intent INTEGER)")
        for row in rows:
            event = row.content
            if isinstance(event, Event) and event.id is None and not (event.deleted or event.entry):
                text, spans, intent, is_partial, _, expects = event.utterance
                slots = None if spans is None or is_partial else hash(spans)
                if not seen.execute(
                    _AGREES, (hash((text, expects)), slots, intent and hash(intent))
                ).rowcount:
                    row = row._replace(content=event._replace(id=id_by_content(event.utterance)))
            yield row
