"""Read texts that have no labels: plain lines, JSON Lines, or a column of a sheet."""

import csv
import gzip
import io
import re
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import dropwhile
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from producer.containers import files
from producer.formats import jsons, names, refusals, sheets
from producer.formats.cells import value_in
from producer.formats.reading import Reading
from producer.formats.source import Found, Source, is_json_line
from producer.readers import STANDARD_INPUT
from slotstream.errors import BadEvent, SlotstreamError
from slotstream.events import MAX_EVENT_BYTES, check_text, checked_expects
from slotstream.utterance import Query

_CONTAINERS = b"PK\3\4", b"\xd0\xcf\x11\xe0", b"PAR1"
_DELIMITERS = "\t,;|"  # With a single column, a tab leaves a text's commas alone.


def read(name: str, column: str | None = None) -> Iterator[Query | None]:
    """None stands for a row that has no usable text. `column` names the text's column or field."""
    with ExitStack() as stack:
        file: Any = sys.stdin.buffer if name == STANDARD_INPUT else stack.enter_context(Path(name).open("rb"))
        try:
            yield from _read_file(name, io.BufferedReader(file), column)
        except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise SlotstreamError(f"{name} is damaged: {error}") from error


def in_message(value: bytes, column: str | None = None) -> Query | None:
    """A JSON object or string, or else the text itself."""
    if value.startswith(b"\0"):  # A registry's frame that could not be read.
        return None
    text = value.decode("utf-8-sig", "surrogateescape").strip()
    return _in_json(text, column) if text.startswith(("{", '"')) and not _is_prose(text) else _query(text)


def _is_prose(text: str) -> bool:
    return text[0] == '"' and (text.count('"') - text.count('\\"') != 2 or text[-1] != '"')


def _read_file(name: str, file: "io.BufferedReader[Any]", column: str | None) -> Iterator[Query | None]:
    if file.peek(2).startswith(b"\x1f\x8b"):
        file = io.BufferedReader(gzip.GzipFile(fileobj=file))
    start, reading = file.peek(512)[:512], Reading(splits=names.SPLITS)
    if start.startswith(_CONTAINERS):
        _refuse_column(name, column)
        parts = files.read_file(name, file, reading)
        return (query for part in parts for query in _in_dataset(part.found))
    if what := refusals.of_bytes(start):
        raise SlotstreamError(f"{name} is {what}")
    source = Source(name, io.TextIOWrapper(file, "utf-8-sig", errors="surrogateescape"), reading)
    lines = (line for _, line in source.lines() if line.strip())
    if not (head := source.head):
        return iter(())
    if is_json_line(head[-1]) and (head[0].startswith("{") or _in_json(head[-1], column)):
        return (_in_json(line, column) for line in lines)
    if jsons.opens_a_document(head) or re.match(r'\s*\[\s*"', "".join(head[:2])):
        return (_in_record(record, column) for record in _array(source))
    is_sheet = bool(column) or name.lower().removesuffix(".gz").endswith((".csv", ".tsv"))
    for line in head[: sheets.TITLE_ROWS if is_sheet else 1]:
        if header := _header(line, column, is_sheet=is_sheet):
            return _in_sheet(source, line, *header)
    if is_sheet:
        raise source.error(
            1, f"no header with a column named `{column or 'text'}`; name the texts' with --column"
        )
    return (_query(line.strip()) for line in lines)


def _array(source: Source) -> list[Any]:
    try:
        found = from_json(source.whole().encode(errors="surrogateescape"))
    except ValueError as error:
        raise SlotstreamError(f"{source.name} is not JSON: {error}") from None
    return found if isinstance(found, list) else [found]


def _refuse_column(name: str, column: str | None) -> None:
    if column:
        raise SlotstreamError(f"--column is for CSV and JSON; in {name}, call that column `text`")


def _text_key(keys: Iterable[str], column: str | None, *, may_be_vague: bool = True) -> str | None:
    known = (names.plain(column),) if column else names.TEXTS + names.VAGUE_TEXTS * may_be_vague
    plain_ones = [key for key in keys if column or names.plain(key) not in names.MARKED_TEXTS]
    return next(iter(names.among(plain_ones, known)), None)


def _header(line: str, column: str | None, *, is_sheet: bool) -> tuple[str, int, int | None] | None:
    """The delimiter, and the places of the text and of `expects`."""
    for delimiter in _DELIMITERS:
        with suppress(csv.Error):
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if key := _text_key(cells, column, may_be_vague=is_sheet):
                expects = _text_key(cells, "expects")
                return delimiter, cells.index(key), cells.index(expects) if expects else None
    return None


def _in_sheet(
    source: Source, header: str, delimiter: str, text: int, expects: int | None
) -> Iterator[Query | None]:
    lines = dropwhile(lambda numbered: numbered[1] != header, source.lines())
    top, _ = next(lines)
    rows = csv.reader((line + "\n" for _, line in lines), delimiter=delimiter, strict=True)
    try:
        for row in filter(lambda cells: "".join(cells).strip(), rows):
            asked = value_in(row[expects].strip()) if expects is not None and expects < len(row) else None
            slots = asked.split(",") if isinstance(asked, str) else asked
            yield _query(row[text].strip(), slots) if text < len(row) else None
    except csv.Error as error:
        raise source.error(
            top + rows.line_num, f"{error}; a cell that begins with a quote must end with one"
        ) from None


def _in_dataset(found: Iterable[Found]) -> Iterator[Query | None]:
    for _, content in found:
        yield in_message(content) if isinstance(content, bytes) else _in_record(content, None)


def _in_json(line: str, column: str | None) -> Query | None:
    try:
        return _in_record(from_json(line), column) if len(line) <= MAX_EVENT_BYTES else None
    except (ValueError, TypeError):
        return None


def _in_record(record: Any, column: str | None) -> Query | None:
    if not isinstance(record, dict):
        return _query(record)
    key = column or "text"
    text = record.get(key if key in record else _text_key(record, column))
    return None if record.get("deleted") is True else _query(text, record.get("expects"))


def _query(text: Any, expects: Any = None) -> Query | None:
    try:
        if isinstance(text, str) and text.strip():
            check_text(text)
            return Query(text, checked_expects(expects) if expects else ())
    except (BadEvent, TypeError, AttributeError):
        pass
    return None
