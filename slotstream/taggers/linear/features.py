"""The `linear` tagger's features. Each is a hash of one or two parts of nearby words."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotstream.taggers.compiled import Ints, compiled, inlined
from slotstream.taggers.tokeniser import lower_case, tokenise

Flags = NDArray[np.bool_]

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
_REACH = 3
_GRAMS = np.array([4])
OWN_WORD_TEMPLATES = 3
INTENT_TEMPLATES = 2  # The word and the word pair.
COLUMNS = len(_TEMPLATES) + 2


class Features(NamedTuple):
    """Utterances end to end."""

    offsets: Ints  # (tokens, 2)
    bounds: Ints  # (utterances + 1,)
    before: Ints  # (tokens,): the word before each
    hashes: NDArray[np.int32]  # (tokens, COLUMNS): one for each template, and two that `add_intent` fills
    grams: NDArray[np.int32]  # Hashed runs of a word's letters, by which the intent survives a typo.
    gram_bounds: Ints  # (utterances + 1,)


def features_of(texts: Sequence[str], *, is_first_edition: bool) -> Features:
    tokens = tokenise(texts, trim=not is_first_edition)
    offsets, bounds, characters, starts, _ = tokens
    lowered, stops, sizes = lower_case(characters), tokens.are_stops, _GRAMS
    if is_first_edition:
        cased, stops, sizes = np.ones(len(texts), np.bool_), np.zeros_like(stops), sizes[:0]
    else:
        cased = np.array([not (text[1:].islower() or text.isupper()) for text in texts])
    words = _hash_words(characters, lowered, starts, offsets, bounds, cased, stops)
    hashes, before = _hash_templates(words, bounds, stops)
    return Features(offsets, bounds, before, hashes, *_hash_grams(lowered, starts, offsets, bounds, sizes))


@inlined
def _mix(state: int, value: int) -> int:
    state = (state ^ value) * 0x2545F4914F6CDD1D
    return state ^ (state >> 29)


@inlined
def _finish(state: int) -> int:
    return (state >> 20) & 0x7FFFFFFF


@compiled
def _hash_words(
    characters: NDArray[np.uint32],
    lowered: Ints,
    starts: Ints,
    offsets: Ints,
    bounds: Ints,
    cased: Flags,
    stops: Flags,
) -> Ints:
    """Letters have shapes of their own in a text that is not `cased`, where a small one says nothing."""
    words = np.empty((len(offsets), 5), np.int64)
    for n in range(len(bounds) - 1):
        for token in range(bounds[n], bounds[n + 1]):
            start, end = starts[n] + offsets[token, 0], starts[n] + offsets[token, 1]
            word, prefix, suffix, ending, shape, last_kind = 1, 1, 1, 1, 1, -1
            for at in range(start, end):
                code, lower = int(characters[at]), lowered[at]
                word = _mix(word, lower)
                prefix = word if at < start + 3 else prefix
                suffix = _mix(suffix, lower) if at >= end - 3 else suffix
                ending = _mix(ending, lower) if at >= end - 2 else ending
                is_digit, script = 48 <= code <= 57, 3 + (lower >> 8)  # Roughly.
                kind = 1 if is_digit else -1 - script if not cased[n] else 2 if lower != code else script
                if kind != last_kind or is_digit:  # How many digits a number has says much about it.
                    shape, last_kind = _mix(shape, kind), kind
            for part, value in enumerate((word, prefix, suffix, ending, word if stops[token] else shape)):
                words[token, part] = value
    return words


@compiled
def _hash_templates(words: Ints, bounds: Ints, stops: Flags) -> tuple[NDArray[np.int32], Ints]:
    """Nearby words are counted past any `stops`, which people may leave out. Only shapes see those."""
    hashes, near = np.empty((len(words), COLUMNS), np.int32), np.zeros((len(words), 2 * _REACH + 1), np.int64)
    for n in range(len(bounds) - 1):
        for way in (-1, 1):
            passed = (0, 0, 0)
            for step in range(bounds[n + 1] - bounds[n]):
                token = bounds[n] + step if way < 0 else bounds[n + 1] - 1 - step
                for distance in range(_REACH):
                    near[token, _REACH + way * (distance + 1)] = passed[distance]
                passed = passed if stops[token] else (words[token, _WORD], passed[0], passed[1])
    for n in range(len(bounds) - 1):
        first, stop = bounds[n], bounds[n + 1]
        for number in range(len(_TEMPLATES)):
            seed = _mix(1, 100 + number)
            for token in range(first, stop):
                state = seed + stops[token]  # A stop has the same neighbours as a word beside it.
                for column in (0, 2):
                    offset, part = _TEMPLATES[number, column], _TEMPLATES[number, column + 1]
                    if offset and part == _WORD:
                        state = _mix(state, near[token, _REACH + offset])
                    else:
                        state = _mix(
                            state, words[token + offset, part] if first <= token + offset < stop else 0
                        )
                hashes[token, number] = _finish(state)
    return hashes, near[:, _REACH - 1].copy()


@compiled
def _hash_grams(
    lowered: Ints, starts: Ints, offsets: Ints, bounds: Ints, sizes: Ints
) -> tuple[NDArray[np.int32], Ints]:
    """A word has a space at each end."""
    grams, gram_bounds = np.empty(len(sizes) * len(lowered), np.int32), np.zeros_like(bounds)
    count = 0
    for n in range(len(bounds) - 1):
        for token in range(bounds[n], bounds[n + 1]):
            start, end = starts[n] + offsets[token, 0], starts[n] + offsets[token, 1]
            for size in sizes:
                for first in range(start - 1, end + 2 - size):
                    state = 3
                    for at in range(first, first + size):
                        state = _mix(state, lowered[at] if start <= at < end else 32)
                    grams[count], count = _finish(state), count + 1
        gram_bounds[n + 1] = count
    return grams[:count], gram_bounds


@inlined
def add_intent(features: Features, first: int, stop: int, intent: int) -> None:
    """Tell each token its utterance's intent: the one feature that sees beyond three words."""
    state = _mix(2, intent + 7)
    for token in range(first, stop):
        features.hashes[token, COLUMNS - 1] = _finish(state)
        features.hashes[token, COLUMNS - 2] = _finish(_mix(state, features.before[token]))
