"""Compare texts by their words, whatever their case, punctuation or numbers."""

import unicodedata
from collections.abc import Hashable, Sequence
from itertools import pairwise

import regex

from slotstream.utterance import UNSPACED_SCRIPTS

NUMBER = "0"
_WORD = regex.compile(rf"[{UNSPACED_SCRIPTS}]|[[\p{{L}}\p{{M}}]--[{UNSPACED_SCRIPTS}]]+|\d+", regex.VERSION1)
_LEAST_WORDS_TO_SPARE_ONE = 6

Words = Sequence[str]


def words_of(text: str) -> list[str]:
    """In a script without spaces, each character counts as a word."""
    words = _WORD.findall(unicodedata.normalize("NFKC", text).casefold())
    return [NUMBER if word.isdecimal() else word for word in words]


def phrases_of(words: Words) -> list[Hashable]:
    """The distinct words, and pairs of words."""
    return list(dict.fromkeys([*words, *pairwise(["", *words])]))


class NearDuplicates:
    """Texts that have the same words in the same order, or one word more or fewer if they are long."""

    def __init__(self) -> None:
        self._whole, self._shortened = set[int](), set[int]()

    def add(self, words: Words, expects: tuple[str, ...]) -> None:
        self._whole.add(hash((expects, *words)))
        self._shortened.update(_shortened(words, expects))

    def has(self, words: Words, expects: tuple[str, ...]) -> bool:
        whole = hash((expects, *words))
        if whole in self._whole or whole in self._shortened:
            return True
        return not self._whole.isdisjoint(_shortened(words, expects))


def _shortened(words: Words, expects: tuple[str, ...]) -> list[int]:
    if len(words) < _LEAST_WORDS_TO_SPARE_ONE:
        return []
    return [hash((expects, *words[:at], *words[at + 1 :])) for at in range(len(words))]
