"""What holds of several segments, joined in memory so that a search costs the same however many they are."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotstream.lists.segment import Kind, Segment
from slotstream.lists.words import BASE
from slotstream.taggers.compiled import Ints, compiled, inlined

Shorts = NDArray[np.int32]
_MOST_LETTERS, _KEYS_TO_A_CELL = 96, 4


class Table(NamedTuple):
    """The spellings that hold. Two Bloom filters spare most searches the table itself."""

    rows: Shorts  # By a key's hash, with linear probing: a spelling's number, or -1.
    keys: Ints
    slots: Shorts
    items: Shorts
    ranks: NDArray[np.int8]
    words: Ints  # A filter of the words in spellings.
    starts: Ints  # A filter of spellings and their beginnings.
    letters: Ints


class Index:
    def __init__(self, segments: Sequence[Segment]) -> None:
        """The newest segment comes first."""

        def joined(name: str, shifts: Any = None) -> NDArray[Any]:
            arrays = [each.arrays[name] for each in segments]
            return np.concatenate(arrays if shifts is None else list(map(np.add, arrays, shifts)))

        def begins(sizes: list[int]) -> list[int]:
            return [0, *np.cumsum(sizes).tolist()]

        self.slots = sorted({name for each in segments for name in each.slots})
        numbers = {name: number for number, name in enumerate(self.slots)}
        slots = np.concatenate(
            [np.array([numbers[name] for name in s.slots], np.int32)[s.arrays["slots"]] for s in segments]
        )
        self.groups, kinds = joined("groups"), joined("kinds")
        self._texts = b"".join(each.texts.data for each in segments)
        self._edges = np.append(0, joined("ends", begins([len(each.texts) for each in segments])))
        holds, items = _holding(segments), joined("items", begins([len(s.arrays["ends"]) for s in segments]))
        keys, ranks = joined("keys"), joined("ranks")
        self.table = Table(
            _rows(keys, slots[items], ranks, holds[items]),
            *(keys, slots[items], items, ranks, _filter(joined("words")), _filter(joined("starts"))),
            np.array(list(dict.fromkeys(joined("letters")[::-1].tolist()))[:_MOST_LETTERS], np.int64),
        )
        self.patterns = [
            (item, int(slots[item]), text)
            for item in np.flatnonzero(holds & (kinds == Kind.PATTERN)).tolist()
            for text in self.texts(np.array([item]))
            if text
        ]
        """Each with its item and its slot."""
        self.finds_spans = bool((holds & (kinds != Kind.EXAMPLE)).any())

    def texts(self, items: Ints) -> list[str | None]:
        """None for one that was erased."""
        places = zip(self._edges[items].tolist(), self._edges[items + 1].tolist(), strict=True)
        return [None if 0 in (text := self._texts[start:end]) else text.decode() for start, end in places]


def _holding(segments: Sequence[Segment]) -> NDArray[np.bool_]:
    """For each item, whether no newer segment covers its group."""
    size = 1 << (2 * sum(len(each.arrays["covered"]) for each in segments)).bit_length()
    covered = np.zeros(size, np.int64)
    return np.concatenate(
        [_cover(covered, each.arrays["groups"], each.arrays["covered"]) for each in segments]
    )


@inlined
def _place_in(covered: Ints, group: int) -> int:
    place = (group * BASE >> 32) & (len(covered) - 1)
    while covered[place] and covered[place] != group:
        place = (place + 1) & (len(covered) - 1)
    return place


@compiled
def _cover(covered: Ints, asked: Ints, added: Ints) -> NDArray[np.bool_]:
    are_free = np.empty(len(asked), np.bool_)
    for n, group in enumerate(asked):
        are_free[n] = not covered[_place_in(covered, group)]
    for group in added:
        covered[_place_in(covered, group)] = group
    return are_free


@inlined
def _size_for(count: int) -> int:
    size = 64
    while size < count:
        size *= 2
    return size


@inlined
def _bits(mark: int) -> int:
    mixed = mark * BASE
    return 1 << (mixed >> 58 & 63) | 1 << (mixed >> 52 & 63) | 1 << (mixed >> 46 & 63)


@inlined
def may_have(cells: Ints, key: int) -> bool:
    bits = _bits(key >> 32)
    return bool(cells[(key >> 32) & (len(cells) - 1)] & bits == bits)


@compiled
def _filter(marks: Shorts) -> Ints:
    """A mark is the upper half of a key."""
    cells = np.zeros(_size_for(len(marks) // _KEYS_TO_A_CELL), np.int64)
    for mark in marks:
        cells[mark & (len(cells) - 1)] |= _bits(mark)
    return cells


@compiled
def _rows(keys: Ints, slots: Shorts, ranks: NDArray[np.int8], holds: NDArray[np.bool_]) -> Shorts:
    """One spelling for each key and slot: of the best kind, and then the newest."""
    rows = np.full(_size_for(2 * len(keys)), -1, np.int32)
    for row in np.flatnonzero(holds):
        place = (keys[row] >> 32) & (len(rows) - 1)
        while rows[place] >= 0 and (keys[rows[place]] != keys[row] or slots[rows[place]] != slots[row]):
            place = (place + 1) & (len(rows) - 1)
        if rows[place] < 0 or ranks[row] < ranks[rows[place]]:
            rows[place] = row
    return rows
