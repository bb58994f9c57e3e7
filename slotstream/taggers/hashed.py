"""The `linear` tagger's features and arithmetic, compiled with Numba.

A feature is a hash. Its weights for labels 0, 1, 2... lie side by side in one table, from the place
that the hash names. So the table's size is fixed, however many words and labels arrive.
"""

from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotstream.taggers.crf import Floats, Ints, compiled
from slotstream.tokens import Offsets, tokenise

Places = NDArray[np.int32]

_PLACES = 1 << 22
TABLE_SIZE = _PLACES + (1 << 13)  # Room for the last feature's labels.
_WORD, _PREFIX, _SUFFIX, _ENDING, _SHAPE = range(5)
# Each template joins one or two (offset, part of a word). Those that name the token's own word come first.
_TEMPLATES = np.array(
    [
        *[(0, _WORD, offset, _WORD) for offset in (0, -1, 1)],
        *[(0, part, 0, part) for part in (_PREFIX, _SUFFIX, _ENDING, _SHAPE)],
        *[(offset, _WORD, offset, _WORD) for offset in (-3, -2, -1, 1, 2, 3)],
        (-2, _WORD, -1, _WORD),
        (1, _WORD, 2, _WORD),
        (-1, _SHAPE, 0, _SHAPE),
        (0, _SHAPE, 1, _SHAPE),
    ]
)
_OWN_WORD_TEMPLATES = 3
_SMALLEST_GRADIENT = 0.01


class Features(NamedTuple):
    """Utterances end to end."""

    tokens: list[list[Offsets]]
    bounds: Ints  # (utterances + 1,)
    words: Ints  # (tokens, parts of a word)
    places: Places  # (tokens, templates)

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Features":
        tokens = list(map(tokenise, texts))
        bounds, starts = (np.cumsum([0, *map(len, each)]) for each in (tokens, texts))
        offsets = np.fromiter(chain.from_iterable(chain.from_iterable(tokens)), np.int64).reshape(-1, 2)
        offsets += np.repeat(starts[:-1], np.diff(bounds))[:, None]
        words = _hash_words(
            np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32), offsets, _lower_case()
        )
        return cls(tokens, bounds, words, _hash_templates(words, bounds, _TEMPLATES))


@cache
def _lower_case() -> Ints:
    """For the scripts with case that are in common use."""
    return np.array([ord(chr(code).lower()[0]) for code in range(0x2000)])


@compiled
def _mix(state: int, value: int) -> int:
    state = (state ^ value) * 0x2545F4914F6CDD1D
    return state ^ (state >> 29)


@compiled
def _place(state: int) -> int:
    return (state >> 20) & (_PLACES - 1)


@compiled
def _hash_words(characters: NDArray[np.uint32], offsets: Ints, lower_case: Ints) -> Ints:
    words = np.ones((len(offsets), 5), np.int64)
    for token in range(len(offsets)):
        start, end = offsets[token]
        word, last_kind = words[token], -1
        for at in range(start, end):
            code = int(characters[at])
            lower = lower_case[code] if code < len(lower_case) else code
            for part, counts in enumerate((True, at < start + 3, at >= end - 3, at >= end - 2)):
                if counts:
                    word[part] = _mix(word[part], lower)
            is_digit = 48 <= code <= 57
            kind = 1 if is_digit else 2 if lower != code else 3 + (code >> 8)  # The script, roughly.
            if kind != last_kind or is_digit:  # How many digits a number has says much about it.
                word[_SHAPE], last_kind = _mix(word[_SHAPE], kind), kind
    return words


@compiled
def _hash_templates(words: Ints, bounds: Ints, templates: Ints) -> Places:
    """A column for each template, and two more that `add_intents` fills."""
    places = np.zeros((len(words), len(templates) + 2), np.int32)
    for n in range(len(bounds) - 1):
        first, stop = bounds[n], bounds[n + 1]
        for token in range(first, stop):
            for number in range(len(templates)):
                state = _mix(1, 100 + number)
                for side in (0, 2):
                    at = token + templates[number, side]
                    state = _mix(state, words[at, templates[number, side + 1]] if first <= at < stop else 0)
                places[token, number] = _place(state)
    return places


@compiled
def add_intents(places: Places, words: Ints, bounds: Ints, intents: Ints) -> None:
    """Tell each token its utterance's intent: the one feature that sees beyond three words."""
    for n in range(len(bounds) - 1):
        state = _mix(2, intents[n] + 7)
        for token in range(bounds[n], bounds[n + 1]):
            places[token, -1] = _place(state)
            places[token, -2] = _place(_mix(state, words[token - 1, _WORD] if token > bounds[n] else 0))


@compiled
def intent_places(places: Places) -> Places:
    """The word and the word pair of each token, moved clear of the tags' weights."""
    return ((places[:, :2] + _PLACES // 2) % _PLACES).astype(np.int32)


@compiled
def scores(weights: Floats, places: Places, labels: int, hidden: NDArray[np.bool_]) -> Floats:
    """(rows, labels). A `hidden` row is scored as if its own word were new."""
    totals = np.zeros((len(places), labels), np.float32)
    for row in range(len(places)):
        total = totals[row]
        for place in places[row, _OWN_WORD_TEMPLATES * hidden[row] :]:
            feature = weights[place : place + labels]
            for label in range(labels):
                total[label] += feature[label]
    return totals


@compiled
def descend(
    weights: Floats,
    squares: Floats,
    places: Places,
    gradients: Floats,
    hidden: NDArray[np.bool_],
    rate: float,
) -> None:
    """AdaGrad, for only the labels that matter: the rest of the table then stays zero."""
    for row in range(len(places)):
        for label in range(gradients.shape[1]):
            gradient = gradients[row, label]
            if abs(gradient) > _SMALLEST_GRADIENT:
                for place in places[row, _OWN_WORD_TEMPLATES * hidden[row] :]:
                    squares[place + label] += gradient * gradient
                    weights[place + label] -= rate * gradient / np.sqrt(squares[place + label] + 1)
