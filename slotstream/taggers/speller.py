"""Read a word that was never met as the known word that is one keystroke away."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self

import numpy as np
from numpy.typing import NDArray

from slotstream.taggers.compiled import Ints, compiled, inlined
from slotstream.taggers.tokeniser import lower_case, tokenise
from slotstream.taggers.variation import Variant
from slotstream.utterance import Prediction

_SHORTEST, _LONGEST = 4, 24  # Letters. A shorter word is a keystroke away from too many others.
_MOST_WORDS, _MOST_LETTERS, _LEAST_TABLE = 500_000, 128, 2
_BASE, _COUNT = 0x2545F4914F6CDD1D, 0xFF  # An entry is a word's hash, with its count in the lowest byte.


class Speller:
    """Counts words by their hashes, so a checkpoint holds none of them."""

    def __init__(self, lexicon: Ints, words: Iterable[int], letters: Iterable[int]) -> None:
        entries = np.asarray(words, np.int64)
        self._lexicon, self._table, self._size = lexicon, _table_of(entries, 0), len(entries)
        self.letters = list(letters)

    @classmethod
    def knowing(cls, lexicon: Sequence[str]) -> Self:
        """Those words are spelled rightly, though no example has them."""
        return cls(_table_of(_hashes(*_words_in(lexicon)[:2])[0] + 1, 0), (), ())

    def restored(self, words: Iterable[int] = (), letters: Iterable[int] = ()) -> Self:
        return type(self)(self._lexicon, words, letters)

    @property
    def words(self) -> Ints:
        words: Ints = self._table[self._table != 0]
        return words

    def learn(self, texts: Sequence[str]) -> None:
        keys, letters = _hashes(*_words_in(texts)[:2])
        if 3 * (self._size + len(keys)) > 2 * len(self._table):
            self._table = _table_of(self.words, len(np.unique(keys)))
        self._size += _count(self._table, keys, _MOST_WORDS - self._size)
        self.letters = [*self.letters, *sorted({*letters.tolist()} - {*self.letters})][:_MOST_LETTERS]

    def known_shares(self, texts: Sequence[str]) -> NDArray[np.float64]:
        """For each text, the share of its words that an example had. One such word more is counted."""
        characters, words, starts = _words_in(texts)
        return _known_shares(self._table, _hashes(characters, words)[0], np.searchsorted(words[:, 0], starts))

    def acquaintance(self, characters: NDArray[np.uint32], words: Ints) -> tuple[Ints, NDArray[np.bool_]]:
        """For the words at these places: how often examples had each, and whether the lexicon has it."""
        return _acquaintance(self._table, self._lexicon, _hashes(lower_case(characters), words)[0])

    @contextmanager
    def respelling(
        self, predictions: Sequence[Prediction], spared: Callable[[Sequence[str]], Ints] | None = None
    ) -> Iterator[None]:
        """Meanwhile their texts are respelled. Then the texts are as they were, and their spans follow.

        `spared` gives what is to stay in some texts, as rows of a text's number, a start and an end.
        """
        texts = [each.text for each in predictions]
        characters, words, starts = _words_in(texts, names=False)
        edits = _edits(characters, words, self._table, self._lexicon, np.array(self.letters, np.int64))
        owners = np.searchsorted(starts, edits[:, 0]) - 1
        edits[:, 0] -= starts[owners]
        changes = list(zip(owners.tolist(), edits.tolist(), strict=True))
        if spared and changes:
            asked = sorted({owner for owner, _ in changes})
            places = spared([texts[owner] for owner in asked]).tolist()
            kept = {(asked[n], at) for n, start, end in places for at in range(start + 1, end + 1)}
            changes = [(owner, edit) for owner, edit in changes if (owner, edit[0]) not in kept]
        for owner, (at, removed, *added) in reversed(changes):
            text, letters = predictions[owner].text, "".join(chr(code) for code in added if code)
            if text[at - 1 : at + 1].isupper() and len(letters.upper()) == len(letters):
                letters = letters.upper()
            predictions[owner].text = Variant(text[:at] + letters + text[at + removed :])
        yield
        for owner, (at, removed, one, other) in changes:
            prediction, growth = predictions[owner], bool(one) + bool(other) - removed
            prediction.text = texts[owner]
            for span in prediction.spans:
                span.start -= growth * (span.start >= at)
                span.end -= growth * (span.end >= at)
                span.value = prediction.text[span.start : span.end]


def _words_in(texts: Sequence[str], *, names: bool = True) -> tuple[Ints, Ints, Ints]:
    """All the characters in lower case, where each word lies in them, and where each text begins."""
    tokens = tokenise(texts)
    lowered, (firsts, ends) = lower_case(tokens.characters), (places := tokens.places).T
    wanted = tokens.are_words & (ends - firsts <= _LONGEST)
    if not names:  # A new name is often a keystroke from a known word.
        is_capital = lowered != tokens.characters
        wanted &= ~is_capital[firsts] | is_capital[ends - 1] | (tokens.offsets[:, 0] == 0)
    return lowered, places[wanted], tokens.starts


@inlined
def _key(polynomial: int) -> int:
    return ((polynomial ^ (polynomial >> 31)) * _BASE | (_COUNT + 1)) & ~_COUNT


@inlined
def _place_of(table: Ints, key: int) -> int:
    place = (key >> 32) & (len(table) - 1)
    while table[place] and table[place] & ~_COUNT != key:
        place = (place + 1) & (len(table) - 1)
    return place


@compiled
def _table_of(entries: Ints, room: int) -> Ints:
    size = _LEAST_TABLE
    while size < 3 * (len(entries) + room):
        size *= 2
    table = np.zeros(size, np.int64)
    for entry in entries:
        table[_place_of(table, entry & ~_COUNT)] = entry
    return table


@compiled
def _hashes(characters: Ints, words: Ints) -> tuple[Ints, Ints]:
    """And the letters that those words have."""
    keys, letters = np.empty(len(words), np.int64), np.zeros(0x2000, np.bool_)
    for n in range(len(words)):
        polynomial = 0
        for code in characters[words[n, 0] : words[n, 1]]:
            polynomial, letters[code if code < len(letters) else 0] = polynomial * _BASE + code, True
        keys[n] = _key(polynomial)
    return keys, np.flatnonzero(letters[1:]) + 1


@compiled
def _count(table: Ints, keys: Ints, room: int) -> int:
    """Returns how many were new."""
    new = 0
    for key in keys:
        place = _place_of(table, key)
        if table[place]:
            table[place] += table[place] & _COUNT < _COUNT
        elif new < room:
            table[place], new = key + 1, new + 1
    return new


@compiled
def _known_shares(table: Ints, keys: Ints, bounds: Ints) -> NDArray[np.float64]:
    shares = np.ones(len(bounds) - 1)
    for n in range(len(shares)):
        for key in keys[bounds[n] : bounds[n + 1]]:
            shares[n] += table[_place_of(table, key)] != 0
        shares[n] /= 1 + bounds[n + 1] - bounds[n]
    return shares


@compiled
def _acquaintance(table: Ints, lexicon: Ints, keys: Ints) -> tuple[Ints, NDArray[np.bool_]]:
    counts, are_real = np.empty_like(keys), np.empty(len(keys), np.bool_)
    for n, key in enumerate(keys):
        counts[n], are_real[n] = table[_place_of(table, key)] & _COUNT, lexicon[_place_of(lexicon, key)] != 0
    return counts, are_real


@compiled
def _edits(characters: Ints, words: Ints, table: Ints, lexicon: Ints, letters: Ints) -> NDArray[np.int64]:
    """Rows of: a place in `characters`, how many letters to remove there, and up to two to put in.

    People seldom miss a word's first letter, so that stays.
    """
    has_lexicon = len(lexicon) > _LEAST_TABLE
    edits, count = np.empty((len(words), 4), np.int64), 0
    powers, heads, tails = (
        np.ones(_LONGEST + 2, np.int64),
        np.zeros(_LONGEST + 2, np.int64),
        np.zeros(_LONGEST + 3, np.int64),
    )
    for n in range(1, len(powers)):
        powers[n] = powers[n - 1] * _BASE
    for n in range(len(words)):
        word = characters[words[n, 0] : words[n, 1]]
        size, best = len(word), 0
        for at in range(size):
            heads[at + 1] = heads[at] * _BASE + word[at]
        whole = _key(heads[size])
        if size < _SHORTEST or table[_place_of(table, whole)] or lexicon[_place_of(lexicon, whole)]:
            continue
        tails[size] = 0
        for at in range(size - 1, -1, -1):
            tails[at] = tails[at + 1] + word[at] * powers[size - 1 - at]
        for at in range(1, size + 1):
            for choice in range(2 + 2 * len(letters)):
                if choice == 0:  # Two letters were swapped.
                    removed, one, other, odds = 2, word[min(at + 1, size - 1)], word[min(at, size - 1)], 20
                elif choice == 1:  # One too many.
                    removed, one, other, odds = 1, 0, 0, 1
                else:  # One is missing, or wrong.
                    removed, one, other, odds = choice % 2, letters[choice // 2 - 1], 0, 2
                # Without a lexicon, `bert` is as likely a new word as a wrong `best`.
                if at + removed > size or (size == _SHORTEST and removed == 1 and not has_lexicon):
                    continue
                head = heads[at] * _BASE + one if one else heads[at]
                head = head * _BASE + other if other else head
                key = _key(head * powers[size - at - removed] + tails[at + removed])
                seen = table[_place_of(table, key)] & _COUNT
                score = odds * (20 * seen + (choice == 0 and lexicon[_place_of(lexicon, key)] != 0))
                if score > best:
                    best = score
                    for column, value in enumerate((words[n, 0] + at, removed, one, other)):
                        edits[count, column] = value
        count += best > 0
    return edits[:count]
