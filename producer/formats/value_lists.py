"""A plain list for one slot: a value on each line, and in a CSV or TSV file its synonyms after it."""

import codecs
import csv
import io
import sys
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from producer.formats.reading import Reading
from producer.formats.source import Cells, Found, Source, Unread
from slotstream.errors import BadEvent
from slotstream.events import Skipped

_HEADINGS = {"value", "values", "canonical", "name"}
_MOST_TITLE_ROWS = 10
_NOT_PLAIN = {".gz", ".zip", ".xlsx", ".xls", ".ods", ".parquet", ".json", ".jsonl", ".yml", ".yaml"}


def read(slot: str, path: Path | None, reading: Reading) -> Iterator[Found]:
    """From standard input if there is no `path`."""
    reading.notes.formats.add("list")
    suffix = path.suffix.lower() if path else ""
    stream: Any = path.open("rb") if path else sys.stdin.buffer
    with io.BufferedReader(stream) as file:
        is_wide = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = io.TextIOWrapper(file, "utf-16" if is_wide else "utf-8-sig", "replace")
        source = Source(str(path or "standard input"), text, reading)
        if suffix in _NOT_PLAIN or any("\0" in line for line in source.first_lines):
            raise source.error(1, "--list takes plain text, CSV or TSV, with a value on each line")
        is_table, rows = suffix in (".csv", ".tsv"), _rows(source, suffix)
        top = list(islice(rows, _MOST_TITLE_ROWS))
        headings = _row_of_headings(top, slot) if is_table else 0
        for number, cells in chain(top, rows):
            value, *synonyms = [cell.strip() for cell in cells] or [""]
            if not (value or any(synonyms)):
                continue
            if number <= headings:
                yield number, Skipped("headings")
            elif any("\ufffd" in cell for cell in cells):
                yield number, Unread(BadEvent("bad_utf8", "it is not UTF-8; save the file as that"), cells)
            else:  # A table says what a value's synonyms are, even if none. A bare line leaves them be.
                given = list(filter(None, synonyms)) if is_table or synonyms else None
                yield number, {"slot": slot, "value": value, "synonyms": given}


def _row_of_headings(top: list[Cells], slot: str) -> int:
    """0 if there is none. Under a title, it must be the first row with several cells."""
    filled = [
        (number, names) for number, cells in top if (names := list(filter(None, map(str.strip, cells))))
    ]
    for number, names in filled[:1] + [row for row in filled if len(row[1]) > 1][:1]:
        if names[0].casefold() in {*_HEADINGS, slot.casefold()}:
            return number
    return 0


def _rows(source: Source, suffix: str) -> Iterator[Cells]:
    if suffix != ".csv":
        yield from ((number, line.split("\t")) for number, line in source.lines())
        return
    delimiter = max(",;\t", key=lambda each: sum(each in line for line in source.head))
    for number, line in source.lines():
        try:
            yield number, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
        except csv.Error as error:
            raise source.error(number, f"{error}; a quoted cell must end on its own line") from None
