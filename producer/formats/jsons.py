"""JSON Lines and whole JSON documents: find their records, and have each read in its own dialect."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from pydantic_core import from_json

from producer.formats import records
from producer.formats.source import Found, Source, attempt, is_json_line
from slotstream.errors import BadEvent, SlotstreamError
from slotstream.events import MAX_EVENT_BYTES, Skipped

_BETWEEN, _SPACE = re.compile(r"[\s,]*"), re.compile(r"\s*")


def opens_a_document(head: list[str]) -> bool:
    return bool(re.match(r'\s*(\{\s*(["}]|$)|\[\s*([{\]]|$))', "\n".join(line[:100] for line in head[:2])))


def read(source: Source) -> Iterator[Found]:
    head, last = source.head, 0
    in_lines = not opens_a_document(head) or (any(map(is_json_line, head)) and head[0].lstrip()[0] != "[")
    for line, value, as_written in _lines(source) if in_lines else _values(source):
        for record in records.within(value):
            last = max(line, last + 1)  # Records that share a line are counted on from it.
            try:
                dialect = records.dialect_of(record, source.reading)
                if dialect is None:
                    yield last, as_written if as_written and record is value else json.dumps(record).encode()
                else:
                    yield last, attempt(partial(_converted, dialect, source), record)
            except SlotstreamError as error:
                raise source.error(last, str(error)) from None


def _converted(dialect: str, source: Source, record: Any) -> dict[str, Any] | Skipped:
    try:
        return records.DIALECTS[dialect](record, source.reading)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = (
            f"it has no `{error.args[0]}`" if isinstance(error, KeyError) else "a field has the wrong type"
        )
        raise BadEvent("bad_field", f"not a {dialect} record: {cause}") from None


def _lines(source: Source) -> Iterator[tuple[int, Any, bytes | None]]:
    """A line that does not parse goes on as written, for the decoder to say why."""
    for number, line in source.lines():
        if line.strip():
            written = line.lstrip("\ufeff").encode(errors="surrogateescape")
            try:
                yield number, from_json(written) if len(written) <= MAX_EVENT_BYTES else None, written
            except ValueError:
                yield number, None, written


def _values(source: Source) -> Iterator[tuple[int, Any, bytes | None]]:
    """The items of an array, or else values one after another. Only one is parsed at a time."""
    text, decoder = source.whole(), json.JSONDecoder()
    at, counted, line, in_array = 0, 0, 1, False
    while (at := _after(_BETWEEN if in_array else _SPACE, text, at)) < len(text):
        line, counted = line + text.count("\n", counted, at), at
        if text[at] == ("]" if in_array else "["):
            at, in_array = at + 1, not in_array
            continue
        try:
            value, at = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            raise source.error(
                getattr(error, "lineno", line), f"not JSON: {getattr(error, 'msg', error)}"
            ) from None
        yield line, value, None
    if in_array:
        raise source.error(line, "the file ends before its array does")


def _after(pattern: re.Pattern[str], text: str, at: int) -> int:
    return found.end() if (found := pattern.match(text, at)) else at
