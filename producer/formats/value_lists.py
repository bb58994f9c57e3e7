"""A plain list for one slot: a value on each line, and in a CSV or TSV file its synonyms after it."""

import codecs
import csv
import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from producer.formats.reading import Reading
from producer.formats.source import Cells, Found, Source, Unread
from slotstream.errors import BadEvent
from slotstream.events import Skipped

_HEADINGS = {"value", "values", "canonical", "name"}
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
        is_table, is_first = suffix in (".csv", ".tsv"), True
        for number, cells in _rows(source, suffix):
            value, *synonyms = [cell.strip() for cell in cells] or [""]
            if not (value or any(synonyms)):
                continue
            if is_first and is_table and value.casefold() in {*_HEADINGS, slot.casefold()}:
                yield number, Skipped("headings")
            elif any("\ufffd" in cell for cell in cells):
                yield number, Unread(BadEvent("bad_utf8", "it is not UTF-8; save the file as that"), cells)
            else:  # A table says what a value's synonyms are, even if none. A bare line leaves them be.
                given = list(filter(None, synonyms)) if is_table or synonyms else None
                yield number, {"slot": slot, "value": value, "synonyms": given}
            is_first = False


def _rows(source: Source, suffix: str) -> Iterator[Cells]:
    if suffix != ".csv":
        yield from ((number, line.split("\t")) for number, line in source.lines())
        return
    delimiter = max(",;\t", key=lambda each: sum(each in line for line in source.head))
    for number, line in source.lines():  # Line by line, so that a stray quote spoils no other row.
        try:
            yield number, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise source.error(number, str(error)) from None
