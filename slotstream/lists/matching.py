"""Find the longest spellings in texts, allowing for one slip of the fingers in one word."""

import numpy as np
from numpy.typing import NDArray

from slotstream.lists.index import Table, may_have
from slotstream.lists.words import BASE, GAP, Words, extended, key_of
from slotstream.taggers.compiled import Ints, compiled, inlined

TEXT, FIRST, STOP, ROW, IS_TYPO = range(5)
"""The columns of a match. It runs from the word FIRST to before the word STOP, and ROW is its spelling."""
SURE, REAL_WORD, DOUBTFUL = range(3)
"""A word is never a typo, or only as part of a phrase, or may be one by itself."""
_SHORTEST, _SHORTEST_ALONE, _LONGEST = 3, 5, 24  # Letters.
_MOST_VARIANTS, _MOST_WORDS_BEFORE = 48, 8


@compiled
def find(words: Words, doubts: NDArray[np.int8], table: Table, worst_rank: int) -> Ints:
    """Those that lie within no longer match, by text. Where there is an exact one, no typo is looked for."""
    hashes, powers, bounds = words.hashes.copy(), words.powers.copy(), words.bounds
    found = [(0, 0, 0, 0, 0) for _ in range(0)]
    reach = np.zeros(len(hashes), np.int64)  # Where the longest match from each word stops.
    variants, work = np.empty((_MOST_VARIANTS, 3), np.int64), np.ones((3, _LONGEST + 3), np.int64)
    for size in range(1, _LONGEST + 3):
        work[0, size] = work[0, size - 1] * BASE
    for n in range(len(bounds) - 1):
        begin, end, covered = bounds[n], bounds[n + 1], 0
        for first in range(begin, end):
            stop, key = _longest(hashes, powers, first, end, table, worst_rank)
            if stop > covered:
                reach[first] = covered = stop
                _add(found, n, first, stop, key, 0, table, worst_rank)
        covered = 0
        for word in range(begin, end):
            covered = max(covered, reach[word])
            size = words.edges[word + 1] - words.edges[word]
            if word < covered or doubts[word] == SURE or not _SHORTEST <= size <= _LONGEST:
                continue
            count = _variants(words.codes[words.edges[word] : words.edges[word + 1]], table, work, variants)
            for variant in range(count):
                hashes[word], powers[word] = variants[variant, 0], variants[variant, 1]
                may_stand_alone = variants[variant, 2] and doubts[word] == DOUBTFUL
                for first in range(max(begin, word - _MOST_WORDS_BEFORE), word + 1):
                    stop, key = _longest(hashes, powers, first, end, table, worst_rank)
                    if stop > word and stop >= reach[first] and (stop - first > 1 or may_stand_alone):
                        reach[first] = stop
                        _add(found, n, first, stop, key, 1, table, worst_rank)
            hashes[word], powers[word] = words.hashes[word], words.powers[word]
    covered = 0
    for first in range(len(reach)):
        reach[first], covered = reach[first] * (reach[first] > covered), max(covered, reach[first])
    matches, count = np.empty((len(found), 5), np.int64), 0
    for match in found:
        for column in range(5):
            matches[count, column] = match[column]
        count += reach[match[FIRST]] == match[STOP]
    return matches[:count]


@inlined
def _next_place(table: Table, key: int, place: int, worst_rank: int) -> int:
    """The first from `place` on that has the key, or else -1."""
    while True:
        place &= len(table.rows) - 1
        row = table.rows[place]
        if row < 0:
            return -1
        if table.keys[row] == key and table.ranks[row] <= worst_rank:
            return place
        place += 1


@inlined
def _longest(
    hashes: Ints, powers: Ints, first: int, end: int, table: Table, worst_rank: int
) -> tuple[int, int]:
    """Where it stops, or 0 if there is none, and its key."""
    phrase, stop, best = -1, 0, 0
    for word in range(first, end):
        phrase = extended(phrase, hashes[word], powers[word])
        key = key_of(phrase)
        if not may_have(table.starts, key):
            break
        if _next_place(table, key, key >> 32, worst_rank) >= 0:
            stop, best = word + 1, key
    return stop, best


@inlined
def _add(
    found: list[tuple[int, int, int, int, int]],
    text: int,
    first: int,
    stop: int,
    key: int,
    is_typo: int,
    table: Table,
    worst_rank: int,
) -> None:
    place = _next_place(table, key, key >> 32, worst_rank)
    while place >= 0:
        found.append((text, first, stop, int(np.int64(table.rows[place])), is_typo))
        place = _next_place(table, key, place + 1, worst_rank)


@inlined
def _noted(variants: Ints, count: int, polynomial: int, power: int, may_stand_alone: bool) -> int:
    if count == len(variants):
        return count
    variants[count, 0], variants[count, 1], variants[count, 2] = polynomial, power, may_stand_alone
    return count + 1


@compiled
def _variants(word: Ints, table: Table, work: Ints, variants: Ints) -> int:
    """Fill in those that may be in a list: a hash, a power, and whether it is long enough to count alone.

    The first letter stays, or Gambia would be Zambia.
    """
    powers, heads, tails, size, count, known = work[0], work[1], work[2], len(word), 0, table.words
    heads[0] = tails[size] = 0
    for at in range(size):
        heads[at + 1] = heads[at] * BASE + word[at]
        tails[size - 1 - at] = tails[size - at] + word[size - 1 - at] * powers[at]
    is_long = size >= _SHORTEST_ALONE
    for at in range(1, size + 1):
        rest, shifted = size - at, heads[at] * BASE
        for letter in table.letters:
            added = (shifted + letter) * powers[rest] + tails[at]
            if may_have(known, key_of(added)):
                count = _noted(variants, count, added, powers[size + 1], size + 1 >= _SHORTEST_ALONE)
        if not rest:
            break
        for letter in table.letters:
            changed = (shifted + letter) * powers[rest - 1] + tails[at + 1]
            if may_have(known, key_of(changed)) and letter != word[at]:
                count = _noted(variants, count, changed, powers[size], is_long)
        dropped = heads[at] * powers[rest - 1] + tails[at + 1]
        if may_have(known, key_of(dropped)):
            count = _noted(variants, count, dropped, powers[size - 1], is_long)
        if may_have(known, key_of(heads[at])) and may_have(known, key_of(tails[at])):  # A space is missing.
            count = _noted(
                variants, count, (shifted + GAP) * powers[rest] + tails[at], powers[size + 1], is_long
            )
        if rest > 1:
            swapped = ((shifted + word[at + 1]) * BASE + word[at]) * powers[rest - 2] + tails[at + 2]
            if may_have(known, key_of(swapped)):
                count = _noted(variants, count, swapped, powers[size], size + 1 >= _SHORTEST_ALONE)
    return count
