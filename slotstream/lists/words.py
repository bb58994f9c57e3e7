"""Texts as lists compare them: words without case, accents or the punctuation between them."""

import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotstream.taggers.compiled import Ints, compiled, inlined
from slotstream.taggers.tokeniser import Tokens

BASE, GAP = 0x2545F4914F6CDD1D, ord(" ")
"""A phrase's hash is a polynomial in BASE of its words' characters, with a GAP between two words."""
_DASHES = "-‐‑‒–—_"
_ACCENTS = range(0x300, 0x370)
_CYRILLIC = range(0x400, 0x530)  # Its marks make other letters, and not accented ones.
_CHANGED = (range(0x530), range(0x1E00, 0x2000), range(0xFF01, 0xFF5F))


class Words(NamedTuple):
    """Of several texts, end to end."""

    tokens: Ints  # (words,): which token each one is
    places: Ints  # (words, 2): start and end in the tokens' `characters`
    bounds: Ints  # (texts + 1,): each text's first word, then the total
    codes: Ints  # The folded characters.
    edges: Ints  # (words + 1,): where each word begins in `codes`
    hashes: Ints  # (words,)
    powers: Ints  # (words,): BASE to the power of each one's length


def words_of(tokens: Tokens) -> Words:
    return Words(
        *_fold(tokens.characters, tokens.offsets, tokens.bounds, tokens.starts, tokens.are_stops, _folded())
    )


@cache
def _folded() -> NDArray[np.int32]:
    """What each character becomes: up to two others."""
    table = np.zeros((0x10000, 2), np.int32)
    table[:, 0] = np.arange(len(table))
    for code in (code for codes in _CHANGED for code in codes):
        parts = unicodedata.normalize("NFC" if code in _CYRILLIC else "NFKD", chr(code)).casefold()
        table[code] = [*(ord(each) for each in parts if ord(each) not in _ACCENTS), 0, 0][:2]
    for letter, plain in zip("øłđıæœ", ("o\0", "l\0", "d\0", "i\0", "ae", "oe"), strict=True):
        table[[ord(letter), ord(letter.upper())]] = list(map(ord, plain))
    table[list(map(ord, _DASHES))] = 0
    return table


@inlined
def extended(phrase: int, word: int, power: int) -> int:
    """An empty phrase is -1."""
    return word if phrase == -1 else (phrase * BASE + GAP) * power + word


@inlined
def key_of(polynomial: int) -> int:
    """Every bit of it depends on every character."""
    mixed = (polynomial ^ (polynomial >> 31)) * BASE
    return (mixed ^ (mixed >> 29)) * BASE


@compiled
def _fold(
    characters: NDArray[np.uint32],
    offsets: Ints,
    token_bounds: Ints,
    starts: Ints,
    are_stops: NDArray[np.bool_],
    table: NDArray[np.int32],
) -> tuple[Ints, Ints, Ints, Ints, Ints, Ints, Ints]:
    most, count, size = len(offsets), 0, 0
    tokens, places, bounds = np.empty(most, np.int64), np.empty((most, 2), np.int64), np.zeros_like(starts)
    codes, edges = np.empty(2 * len(characters), np.int64), np.zeros(most + 1, np.int64)
    hashes, powers = np.empty(most, np.int64), np.empty(most, np.int64)
    for n in range(len(starts) - 1):
        for token in range(token_bounds[n], token_bounds[n + 1]):
            if are_stops[token]:
                continue
            start, end, polynomial, power = starts[n] + offsets[token, 0], starts[n] + offsets[token, 1], 0, 1
            for at in range(start, end):
                character = np.int64(characters[at])
                for part in range(2):
                    code = int(table[character, part] if character < len(table) else character * (1 - part))
                    if code:
                        codes[size], polynomial, power = code, polynomial * BASE + code, power * BASE
                        size += 1
            if size > edges[count]:
                tokens[count], places[count, 0], places[count, 1] = token, start, end
                hashes[count], powers[count], edges[count + 1] = polynomial, power, size
                count += 1
        bounds[n + 1] = count
    return (
        tokens[:count],
        places[:count],
        bounds,
        codes[:size],
        edges[: count + 1],
        hashes[:count],
        powers[:count],
    )
