"""A text that is being read, with its first lines at hand for recognising its format."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple, TextIO

from slotstream.errors import BadEvent, SlotstreamError
from slotstream.events import MAX_EVENT_BYTES, Skipped

MAX_DOCUMENT_CHARACTERS = 500_000_000
_HEAD_LINES, _LONGEST_LINE = 200, MAX_EVENT_BYTES + 2

Fields = dict[str, Any]


class Unread(NamedTuple):
    """A row that gives no event, and why."""

    error: BadEvent
    row: object


Found = tuple[int, Fields | bytes | Skipped | Unread]
"""A line number, and the fields or the JSON of the event that begins there, or why there is none."""


@dataclass(frozen=True)
class Reading:
    """What the user has said about how to read."""

    splits: Sequence[str] = ("train", "dev")
    format: str | None = None
    tag_names: Sequence[str] = ()
    data: str | None = None

    def wants(self, split: str) -> bool:
        return split_named(split) in map(split_named, self.splits)


def split_named(name: str) -> str:
    """Datasets have four names for `dev`."""
    return re.sub(r"(?<![a-z])val(id|idation)?$", "dev", name.casefold())


class Source:
    def __init__(self, name: str, file: TextIO, reading: Reading) -> None:
        self.name, self.reading = name, reading
        self._pieces = iter(partial(file.readline, _LONGEST_LINE), "")
        self._ahead: list[str] = []

    @cached_property
    def head(self) -> list[str]:
        """The first lines that are not blank. One JSON object is enough: a pipe may hold no more yet."""
        size = 0
        for piece in self._pieces:
            self._ahead.append(piece)
            size += len(piece)
            if len(self._ahead) >= _HEAD_LINES or size > 2 * _LONGEST_LINE or is_json_line(piece):
                break
        return [piece.rstrip("\n") for piece in self._ahead if piece.strip()]

    def lines(self) -> Iterator[tuple[int, str]]:
        """Numbered, and without their ends. One past the size limit is cut, and stays past it."""
        number, begins_line = 0, True
        for piece in chain(self._ahead, self._pieces):
            if begins_line:
                number += 1
                yield number, piece.removesuffix("\n")
            begins_line = piece.endswith("\n")

    def whole(self) -> str:
        pieces, size = [], 0
        for piece in chain(self._ahead, self._pieces):
            pieces.append(piece)
            if (size := size + len(piece)) > MAX_DOCUMENT_CHARACTERS:
                raise self.error(
                    1, f"over {MAX_DOCUMENT_CHARACTERS} characters; split it, or export JSON Lines"
                )
        return "".join(pieces)

    def error(self, line: int, cause: str) -> SlotstreamError:
        return SlotstreamError(f"{self.name}:{line}: {cause}")


def is_json_line(line: str) -> bool:
    return line.startswith("{") and line.rstrip().endswith("}")


def attempt(convert: Callable[[Any], Fields | Skipped], row: object) -> Fields | Skipped | Unread:
    try:
        return convert(row)
    except BadEvent as error:
        return Unread(error, row)
