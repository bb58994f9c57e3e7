"""Read datasets as rows of events. A bad row is yielded with its cause, and never ends the reading."""

import gzip
import io
import json
import os
import re
import sqlite3
import sys
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import chain, islice
from pathlib import Path
from stat import S_ISREG
from typing import Any

from producer import datasets, formats
from producer.demo_data import demo_events
from producer.formats import seq
from producer.formats.source import Found, Reading, Source, Unread, split_named
from slotstream.errors import SlotstreamError
from slotstream.events import MAX_EVENT_BYTES, Event, Row, Skipped, decode_row, id_by_content
from slotstream.utterance import digest

STANDARD_INPUT = "-"
_GZIP = b"\x1f\x8b"
_ROWS_TO_JUDGE_IDS_BY = 10
_SECONDS_A_ROW = 1e-6
_SEQ_FILES = ("seq.in", "seq.out", "label")


def read(sources: Sequence[str], **how: Any) -> Iterator[Row]:
    """Each source is a file, a folder, "-", a named dataset or "demo". `how` makes a `Reading`."""
    reading = Reading(**how)
    if reading.format not in (None, *formats.READERS):
        raise SlotstreamError(
            f"unknown --format {reading.format!r}; choose from {', '.join(formats.READERS)}"
        )
    # A list, so that a mistyped source fails before any row is used.
    readers = [_reader(source, reading) for source in sources]
    return chain.from_iterable(map(_with_distinct_ids, readers))


def _reader(source: str, reading: Reading) -> Iterable[Row]:
    path = Path(source)
    if source == "demo" and not path.is_file():
        rows = (Row(source, number, event) for number, event in enumerate(demo_events(), 1))
        return _timed(rows, Path(__file__).stat())
    if source in datasets.NAMED and not path.exists():
        path = datasets.locate(source, reading.data)
    if source != STANDARD_INPUT and not path.exists():
        names = ", ".join(datasets.NAMED)
        raise SlotstreamError(f"{path} does not exist; name a file, a folder, or one of {names}")
    return chain.from_iterable(_read_part(part, reading) for part in _parts(path, reading.splits))


def _parts(path: Path, splits: Sequence[str]) -> list[Path]:
    """Files or `seq.in` folders. In a folder of splits, those named like `train` or `train_0.json`."""
    if not path.is_dir() or (path / "seq.in").exists():
        return [path.parent if path.name == "seq.in" else path]
    entries = sorted(entry for entry in path.iterdir() if entry.is_file() or (entry / "seq.in").exists())
    entries = [entry for entry in entries if entry.is_dir()] or entries
    names = {entry: split_named(re.sub(r"([_-]\d+)?(\..*)?$", "", entry.name)) for entry in entries}
    if parts := [entry for split in splits for entry in entries if names[entry] == split_named(split)]:
        return parts
    raise SlotstreamError(f"{path} holds no seq.in, and nothing named {' or '.join(splits)}; name its files")


def _read_part(path: Path, reading: Reading) -> Iterator[Row]:
    if path.is_dir():
        newest = max(
            (file.stat() for file in path.iterdir() if file.name in _SEQ_FILES), key=lambda s: s.st_mtime
        )
        yield from _timed(_decoded(str(path / "seq.in"), seq.read(path)), newest)
        return
    is_input = str(path) == STANDARD_INPUT
    name = "standard input" if is_input else str(path)
    with ExitStack() as stack:
        file: Any = io.BufferedReader(sys.stdin.buffer) if is_input else stack.enter_context(path.open("rb"))
        if file.peek(2).startswith(_GZIP):
            file = gzip.GzipFile(fileobj=file)
        # A byte that is not UTF-8 gets its own row rejected.
        text = io.TextIOWrapper(file, "utf-8-sig", errors="surrogateescape")
        try:
            rows = _decoded(name, formats.read(Source(name, text, reading)))
            rows = _timed(rows, _about_input() if is_input else path.stat())
            yield from rows if reading.format == "events" else _with_row_numbers_marked(rows)
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise SlotstreamError(f"{name} is damaged: {error}") from error


def _about_input() -> os.stat_result | None:
    with suppress(OSError):  # It need not be a file at all.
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
            yield Row(name, number, content.error, _as_json({"unread": content.row})[: MAX_EVENT_BYTES + 1])
        else:
            yield decode_row(name, number, content if isinstance(content, bytes) else _as_json(content))


def _as_json(fields: object) -> bytes:
    return json.dumps(fields, ensure_ascii=False).encode(errors="surrogatepass")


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
    """In a dataset, the same text with other labels ("6": a time, a party size) is not a correction."""
    # This database moves to a temporary file as it grows. It holds only hashes.
    with closing(sqlite3.connect("")) as seen:
        seen.execute("PRAGMA cache_size = -65536")
        seen.execute("CREATE TABLE firsts (text BLOB PRIMARY KEY, version BLOB) WITHOUT ROWID")
        for row in rows:
            event = row.content
            if isinstance(event, Event) and event.id is None and not event.deleted:
                hashes = digest(event.utterance.text), id_by_content(event.utterance)
                is_first = seen.execute("INSERT OR IGNORE INTO firsts VALUES (?, ?)", hashes).rowcount
                if (
                    not is_first
                    and seen.execute(
                        "SELECT 1 FROM firsts WHERE text = ? AND version != ?", hashes
                    ).fetchone()
                ):
                    row = row._replace(content=event._replace(id=hashes[1]))
            yield row
