"""JSON Lines and whole JSON documents: find their records, and have each read in its own dialect."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pydantic_core import from_json

from producer.formats import documents, prodigy, records
from producer.formats.reading import Reading
from producer.formats.source import Content, Found, Source, counted_on, is_json_line, naming_line
from slotstream.events import MAX_EVENT_BYTES

_Value = tuple[int, Any, bytes | None]
"""A line's number, what it holds, and its bytes if that is all of it."""
_BETWEEN, _SPACE = re.compile(r"[\s,]*"), re.compile(r"\s*")
_PAIR = re.compile(r'\[\s*"')  # A text with its labels, which is a record and no array of them.


def opens_a_document(head: list[str]) -> bool:
    return bool(
        re.match(
            r'\s*(\{\s*(["}]|$)|\[\s*([{\]]|\[\s*("|$)|".*",\s*\{|$))',
            "\n".join(line[:1000] for line in head[:2]),
        )
    )


def read(source: Source) -> Iterator[Found]:
    head = source.head
    in_lines = not opens_a_document(head) or (any(map(is_json_line, head)) and head[0].lstrip()[0] != "[")
    return from_values(source.name, _lines(source) if in_lines else _values(source), source.reading)


def from_values(name: str, values: Iterable[_Value], reading: Reading) -> Iterator[Found]:
    found = (
        (line, content)
        for line, value, as_written in values
        for content in naming_line(name, line, _contents, value, as_written, reading)
    )
    return prodigy.joined(counted_on(found))


def _contents(value: Any, as_written: bytes | None, reading: Reading) -> Sequence[Content]:
    whole = documents.read(value, reading)
    return records.read(value, reading, as_written) if whole is None else whole


def _lines(source: Source) -> Iterator[_Value]:
    """A line that does not parse goes on as written, for the decoder to say why."""
    for number, line in source.lines():
        if line.strip():
            written = line.lstrip("\ufeff").encode(errors="surrogateescape")
            try:
                yield number, from_json(written) if len(written) <= MAX_EVENT_BYTES else None, written
            except ValueError:
                yield number, None, written


def _values(source: Source) -> Iterator[_Value]:
    """The items of an array, or else values one after another. Only one is parsed at a time."""
    text, decoder = source.whole(), json.JSONDecoder()
    at, counted, line, in_array = 0, 0, 1, False
    while (at := _after(_BETWEEN if in_array else _SPACE, text, at)) < len(text):
        line, counted = line + text.count("\n", counted, at), at
        if text[at] == ("]" if in_array else "[") and not _PAIR.match(text, at):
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
