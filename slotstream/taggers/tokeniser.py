"""Cut texts into tokens without changing them."""

import sys
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from slotstream.taggers.compiled import Ints, compiled
from slotstream.utterance import UNSPACED_SCRIPTS

# White space is what `str.strip` takes it to be, which includes the four ASCII separators.
_KIND = regex.compile(
    rf"([\s\x1c-\x1f])|([\p{{L}}--[{UNSPACED_SCRIPTS}]])|(\d)|(\p{{M}})|(.)", regex.VERSION1
)
_UNMET, _SPACE, _LETTER, _DIGIT, _MARK, _OTHER = range(6)
_kinds = np.zeros(sys.maxunicode + 1, np.uint8)  # Filled in as characters are met.


class Tokens(NamedTuple):
    """The tokens of several texts, end to end."""

    offsets: Ints  # (tokens, 2): start and end within the token's own text
    bounds: Ints  # (texts + 1,): each text's first token, then the total
    characters: NDArray[np.uint32]
    starts: Ints  # (texts + 1,): where each text begins in `characters`


def tokenise(texts: Sequence[str]) -> Tokens:
    """Runs of letters, runs of digits, and every other visible character alone. Marks stay with their base.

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
    return Tokens(*_cut(kinds, starts), characters, starts)


@compiled
def _cut(kinds: NDArray[np.uint8], starts: Ints) -> tuple[Ints, Ints]:
    offsets, bounds = np.empty((len(kinds), 2), np.int64), np.zeros_like(starts)
    count = 0
    for n in range(len(starts) - 1):
        run = _SPACE
        for at in range(starts[n + 1] - starts[n]):
            kind = kinds[starts[n] + at]
            if kind == _MARK and run != _SPACE:
                run = _LETTER if run == _LETTER else _OTHER
            elif kind != run or kind >= _MARK:
                run = kind
                if kind != _SPACE:
                    offsets[count, 0] = at
                    count += 1
            if kind != _SPACE:
                offsets[count - 1, 1] = at + 1
        bounds[n + 1] = count
    return offsets[:count], bounds
