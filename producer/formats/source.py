"""A text that is being read, with its first lines at hand for recognising its format."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple, TextIO, TypeVar

from producer.formats.reading import Reading
from slotstream.errors import BadEvent, SlotstreamError
from slotstream.events import MAX_EVENT_BYTES, Skipped

MAX_DOCUMENT_CHARACTERS = 500_000_000
HEAD_LINES, _LONGEST_LINE = 200, MAX_EVENT_BYTES + 2

T = TypeVar("T")
Fields = dict[str, Any]


class Unread(NamedTuple):
    """A row that gives no event, and why."""

    error: BadEvent
    row: object


Content = Fields | bytes | Skipped | Unread
"""The fields or the JSON of an event, or why there is none."""
Found = tuple[int, Content]
"""With the number of the line where it begins."""
Cells = tuple[int, list[str]]
"""A row of a table, with its number."""


class Unreadable(SlotstreamError):
    """A whole file is of a kind that is not read. In a folder, the others still are."""


class Source:
    def __init__(self, name: str, file: TextIO, reading: Reading) -> None:
        self.name, self.reading = name, reading
        self._pieces = iter(partial(file.readline, _LONGEST_LINE), "")
        self._ahead: list[str] = []

    @cached_property
    def head(self) -> list[str]:
        return [line for line in self.first_lines if line.strip()]

    @cached_property
    def first_lines(self) -> list[str]:
        """One JSON object is enough: a pipe may hold no more yet."""
        size = 0
        for piece in self._pieces:
            self._ahead.append(piece)
            size += len(piece)
            if len(self._ahead) >= HEAD_LINES or size > 2 * _LONGEST_LINE or is_json_line(piece):
                break
        return [piece.rstrip("\n") for piece in self._ahead]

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


def attempt(convert: Callable[[Any], T], row: object) -> T | Unread:
    try:
        return convert(row)
    except BadEvent as error:
        return Unread(error, row)


def naming_line(name: str, line: int, read: Callable[..., T], *given: object) -> T:
    """For a fault that ends the reading."""
    try:
        return read(*given)
    except SlotstreamError as error:
        raise SlotstreamError(f"{name}:{line}: {error}") from None


def counted_on(found: Iterable[Found]) -> Iterator[Found]:
    """Records that share a line are numbered on from it."""
    last = 0
    for line, content in found:
        yield (last := max(line, last + 1)), content
