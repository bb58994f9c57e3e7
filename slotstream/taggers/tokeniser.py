"""Cut texts into tokens without changing them."""

import sys
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from slotstream.taggers.compiled import Ints, compiled
from slotstream.utterance import UNSPACED_SCRIPTS

STOPS = ".!?…,;:¿¡。！？，、；：．؟،؛۔।॥።፧։\"'`´“”„‘’‚«»‹›「」『』＂"
"""What ends or quotes a sentence. At either end of a text, it changes nothing that a tagger answers."""

# White space is what `str.strip` takes it to be, which includes the four ASCII separators.
_KIND = regex.compile(
    rf"([\s\x1c-\x1f])|([\p{{L}}--[{UNSPACED_SCRIPTS}]])|(\d)|(\p{{M}})|([{STOPS}])|(.)", regex.VERSION1
)
_UNMET, _SPACE, _LETTER, _DIGIT, _MARK, _STOP, _OTHER = range(7)
_kinds = np.zeros(sys.maxunicode + 1, np.uint8)  # Filled in as characters are met.


class Tokens(NamedTuple):
    """The tokens of several texts, end to end."""

    offsets: Ints  # (tokens, 2): start and end within the token's own text
    bounds: Ints  # (texts + 1,): each text's first token, then the total
    characters: NDArray[np.uint32]
    starts: Ints  # (texts + 1,): where each text begins in `characters`
    kinds: NDArray[np.uint8]  # (tokens,): that of each one's first character

    @property
    def places(self) -> Ints:
        """(tokens, 2): start and end in `characters`."""
        return self.offsets + np.repeat(self.starts[:-1], np.diff(self.bounds))[:, None]

    @property
    def are_words(self) -> NDArray[np.bool_]:
        return np.equal(self.kinds, _LETTER)

    @property
    def are_stops(self) -> NDArray[np.bool_]:
        return np.equal(self.kinds, _STOP)


def tokenise(texts: Sequence[str], *, trim: bool = False) -> Tokens:
    """Runs of letters, runs of digits, and every other visible character alone. Marks stay with their base.

    `trim` leaves out the stops at both ends of a text, unless it has nothing else.

    >>> text = "due3Mar27, 上海"
    >>> [text[start:end] for start, end in tokenise([text]).offsets]
    ['due', '3', 'Mar', '27', ',', '上', '海']
    """
    characters = np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32)
    starts = np.fromiter(accumulate(map(len, texts), initial=0), np.int64, len(texts) + 1)
    kinds = _kinds.take(characters)
    if not kinds.all():
        for code in set(characters[kinds == _UNMET].tolist()):
            _kinds[code] = next(_KIND.finditer(chr(code))).lastindex or _OTHER
        kinds = _kinds.take(characters)
    offsets, bounds, first_kinds = _cut(kinds, starts, trim)
    return Tokens(offsets, bounds, characters, starts, first_kinds)


def lower_case(characters: NDArray[np.uint32]) -> Ints:
    """One for one, in the scripts with case that are in common use."""
    table = _lower_case_table()
    return np.where(characters < len(table), table.take(characters, mode="clip"), characters)


@cache
def _lower_case_table() -> Ints:
    return np.array([ord(chr(code).lower()[0]) for code in range(0x2000)])


@compiled
def _cut(kinds: NDArray[np.uint8], starts: Ints, trim: bool) -> tuple[Ints, Ints, NDArray[np.uint8]]:
    offsets, bounds = np.empty((len(kinds), 2), np.int64), np.zeros_like(starts)
    first_kinds, count = np.empty_like(kinds), 0
    for n in range(len(starts) - 1):
        run, first, stop = _SPACE, 0, starts[n + 1] - starts[n]
        if trim:
            first, stop = _trimmed(kinds[starts[n] : starts[n + 1]])
        for at in range(first, stop):
            kind = kinds[starts[n] + at]
            if kind == _MARK and run != _SPACE:
                run = _LETTER if run == _LETTER else _OTHER
            elif kind != run or kind >= _MARK:
                run = kind
                if kind != _SPACE:
                    offsets[count, 0], first_kinds[count] = at, kind
                    count += 1
            if kind != _SPACE:
                offsets[count - 1, 1] = at + 1
        bounds[n + 1] = count
    return offsets[:count], bounds, first_kinds[:count]


@compiled
def _trimmed(kinds: NDArray[np.uint8]) -> tuple[int, int]:
    first, stop = 0, len(kinds)
    while first < stop and kinds[first] in (_SPACE, _STOP):
        first += 1
    while first < stop and kinds[stop - 1] in (_SPACE, _STOP):
        stop -= 1
    return (first, stop) if first < stop else (0, len(kinds))
