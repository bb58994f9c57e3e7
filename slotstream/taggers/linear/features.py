"""The `linear` tagger's features. Each is a hash of one or two parts of nearby words."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotstream.taggers.compiled import Ints, compiled, inlined
from slotstream.taggers.tokeniser import tokenise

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
OWN_WORD_TEMPLATES = 3
INTENT_TEMPLATES = 2  # The word and the word pair.
COLUMNS = len(_TEMPLATES) + 2


class Features(NamedTuple):
    """Utterances end to end."""

    offsets: Ints  # (tokens, 2)
    bounds: Ints  # (utterances + 1,)
    words: Ints  # (tokens, parts of a word)
    hashes: NDArray[np.int32]  # (tokens, COLUMNS): one for each template, and two that `add_intent` fills


def features_of(texts: Sequence[str]) -> Features:
    offsets, bounds, characters, starts = tokenise(texts)
    words = _hash_words(characters, starts, offsets, bounds, _lower_case())
    return Features(offsets, bounds, words, _hash_templates(words, bounds))


@cache
def _lower_case() -> Ints:
    """For the scripts with case that are in common use."""
    return np.array([ord(chr(code).lower()[0]) for code in range(0x2000)])


@inlined
def _mix(state: int, value: int) -> int:
    state = (state ^ value) * 0x2545F4914F6CDD1D
    return state ^ (state >> 29)


@inlined
def _finish(state: int) -> int:
    return (state >> 20) & 0x7FFFFFFF


@compiled
def _hash_words(
    characters: NDArray[np.uint32], starts: Ints, offsets: Ints, bounds: Ints, lower_case: Ints
) -> Ints:
    words = np.empty((len(offsets), 5), np.int64)
    for n in range(len(bounds) - 1):
        for token in range(bounds[n], bounds[n + 1]):
            start, end = starts[n] + offsets[token, 0], starts[n] + offsets[token, 1]
            word, prefix, suffix, ending, shape, last_kind = 1, 1, 1, 1, 1, -1
            for at in range(start, end):
                code = int(characters[at])
                lower = lower_case[code] if code < len(lower_case) else code
                word = _mix(word, lower)
                prefix = word if at < start + 3 else prefix
                suffix = _mix(suffix, lower) if at >= end - 3 else suffix
                ending = _mix(ending, lower) if at >= end - 2 else ending
                is_digit = 48 <= code <= 57
                kind = 1 if is_digit else 2 if lower != code else 3 + (code >> 8)  # The script, roughly.
                if kind != last_kind or is_digit:  # How many digits a number has says much about it.
                    shape, last_kind = _mix(shape, kind), kind
            for part, value in enumerate((word, prefix, suffix, ending, shape)):
                words[token, part] = value
    return words


@compiled
def _hash_templates(words: Ints, bounds: Ints) -> NDArray[np.int32]:
    hashes = np.empty((len(words), COLUMNS), np.int32)
    for n in range(len(bounds) - 1):
        first, stop = bounds[n], bounds[n + 1]
        for number in range(len(_TEMPLATES)):
            seed = _mix(1, 100 + number)
            one, its_part = _TEMPLATES[number, 0], _TEMPLATES[number, 1]
            other, other_part = _TEMPLATES[number, 2], _TEMPLATES[number, 3]
            for token in range(first, stop):
                state = _mix(seed, words[token + one, its_part] if first <= token + one < stop else 0)
                state = _mix(state, words[token + other, other_part] if first <= token + other < stop else 0)
                hashes[token, number] = _finish(state)
    return hashes


@inlined
def add_intent(features: Features, first: int, stop: int, intent: int) -> None:
    """Tell each token its utterance's intent: the one feature that sees beyond three words."""
    state = _mix(2, intent + 7)
    for token in range(first, stop):
        before = features.words[token - 1, _WORD] if token > first else 0
        features.hashes[token, COLUMNS - 1] = _finish(state)
        features.hashes[token, COLUMNS - 2] = _finish(_mix(state, before))
