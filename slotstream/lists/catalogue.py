"""All the lists of one version: the segments that its checkpoint names."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self
from weakref import WeakValueDictionary

from slotstream.lists.index import Index
from slotstream.lists.segment import Item, Segment, files_of

_LARGEST, _GROWTH = 100_000, 3  # Groups in a segment, so that no merge keeps an update waiting long.
_open: WeakValueDictionary[object, Any] = WeakValueDictionary()
"""The segments and indexes in use. The next version mostly has the same ones."""


class Log(Protocol):
    """Each group of entries, at the position of its last change. A range leaves out its start."""

    @property
    def end(self) -> int: ...

    def count(self, after: int, up_to: int) -> int: ...

    def groups(self, after: int, up_to: int, most: int) -> list[tuple[int, int]]:
        """Oldest first, each after its position."""

    def items(self, after: int, up_to: int) -> list[Item]:
        """Newest first."""


class Part(NamedTuple):
    segment: Segment
    end: int
    """It covers the log from the part before it to here."""


@dataclass(frozen=True, eq=False)
class Catalogue:
    """It never changes. Its parts are oldest first."""

    parts: Sequence[Part] = ()
    position: int = 0
    renames: Sequence[tuple[str, str]] = ()
    """Of slots, since the segments were made. A catalogue with any is only ever scored."""

    @classmethod
    def read(cls, folder: Path, described: dict[str, Any]) -> Self:
        parts = [Part(_segment(folder, name), end) for name, end in described["segments"].items()]
        return cls(parts, described["position"])

    def to_dict(self) -> dict[str, Any]:
        return {"position": self.position, "segments": {segment.name: end for segment, end in self.parts}}

    def write(self, folder: Path) -> None:
        for segment, _ in self.parts:
            if not (segment.is_written and all(map(Path.exists, files_of(folder, segment.name)))):
                segment.write(folder)

    @cached_property
    def index(self) -> Index:
        segments = tuple(segment for segment, _ in reversed(self.parts))
        index: Index = _open.setdefault(segments, _open.get(segments) or Index(segments))
        return index

    def caught_up(self, log: Log) -> "Catalogue":
        """The changes go into a new segment, with those of the newest ones unless they are far larger."""
        kept, end = list(self.parts), log.end
        size = log.count(self.position, end)
        while kept and (last := _size(kept[-1])) < _GROWTH * size and last + size <= _LARGEST:
            size += _size(kept.pop())
        parts, start = list[Part](), 0
        for part in kept:
            is_mostly_replaced = 2 * log.count(start, part.end) < _size(part)
            parts += _made_from(log, start, part.end) if is_mostly_replaced else [part]
            start = part.end
        parts += _made_from(log, start, end)
        return Catalogue(parts if any(len(each.texts) for each, _ in parts) else (), end)


NO_LISTS = Catalogue()


def _size(part: Part) -> int:
    return len(part.segment.arrays["covered"])


def _made_from(log: Log, after: int, up_to: int) -> list[Part]:
    parts = []
    while changed := log.groups(after, up_to, _LARGEST):
        end = changed[-1][0]
        parts.append(Part(Segment.of([group for _, group in changed], log.items(after, end)), end))
        after = end
    return parts


def _segment(folder: Path, name: str) -> Segment:
    key = None
    with suppress(FileNotFoundError):  # Reading it says so.
        key = folder, name, *(path.stat().st_mtime_ns for path in files_of(folder, name))
    segment: Segment = _open.setdefault(key, _open.get(key) or Segment.read(folder, name))
    return segment
