"""Tokens and their tags, as lists or as the text of one cell."""

import re
from itertools import pairwise
from typing import Any

import regex

from slotstream.utterance import UNSPACED_SCRIPTS

TAG = re.compile(r"O|[BIMELSUW]-.+", re.IGNORECASE)
_FIRST_TAG = re.compile(r"\s*([Oo]|[BISUWb]-\S+)([\s,]|$)")
_NUMBERS = re.compile(r"\d{1,9}([ ,]+\d{1,9})+")
_BETWEEN = re.compile(r"[\s,]+")
# Korean puts spaces between its words. The ranges are full-width punctuation, and the Japanese long vowel.
_UNSPACED = regex.compile(
    rf"[[{UNSPACED_SCRIPTS}\u3001-\u303f\uff01-\uff65\u30fc]--\p{{Hangul}}]", regex.VERSION1
)


def as_tags(value: Any, *, is_expected: bool) -> list[Any] | None:
    """Where tags are expected they may be numbers, and a few bad ones get their row rejected."""
    if isinstance(value, str) and _FIRST_TAG.match(value):
        value = _BETWEEN.split(value.strip())
    elif isinstance(value, str) and _NUMBERS.fullmatch(value):
        value = list(map(int, _BETWEEN.split(value)))
    if not (isinstance(value, list) and value):
        return None
    if isinstance(value[0], int):
        return value if is_expected else None
    share = sum(isinstance(tag, str) and bool(TAG.fullmatch(tag)) for tag in value) / len(value)
    return value if share == 1 or (is_expected and share >= 0.5) else None


def words_of(text: str, count: int) -> list[str]:
    """Chinese and Japanese have a tag for each character."""
    words = text.split()
    is_by_character = len(words) < count == sum(map(len, words)) and _UNSPACED.search(text)
    return list("".join(words)) if is_by_character else words


def text_of(tokens: list[str]) -> str:
    """As it would be typed: a model that learns Chinese with spaces in it is never asked about such text."""
    spaced = " ".join(tokens)
    if spaced.isascii() or not _UNSPACED.search(spaced):
        return spaced
    if all(len(token) == 1 for token in tokens):
        return "".join(tokens)
    touches = (
        _UNSPACED.match(left[-1:]) and _UNSPACED.match(right) for left, right in pairwise(["", *tokens])
    )
    return "".join(" " * (not touch) + token for touch, token in zip(touches, tokens, strict=True))[1:]
