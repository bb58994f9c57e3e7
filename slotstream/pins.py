"""Exact answers for pinned and corrected texts, which stand in front of the model.

They travel in each checkpoint. A text is known only by its hash, so a checkpoint still holds no text.
"""

import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise, takewhile
from typing import Any, NamedTuple, Self
from zlib import crc32

import msgspec
import numpy as np
import regex
from numpy.typing import NDArray

from slotstream.utterance import (
    OUT_OF_SCOPE,
    UNSPACED_SCRIPTS,
    PredictedSpan,
    Prediction,
    RankedIntent,
    Utterance,
    overlaps,
    short_digest,
)

MAX_PINS = 200_000
_PINNED, _CORRECTED = b"p", b"c"
_LETTER = rf"[[\p{{L}}\p{{M}}]--[{UNSPACED_SCRIPTS}]]"
# A space matters only where it parts two words or two numbers: "1 2" is not "12".
_NEEDLESS_SPACE = regex.compile(rf" (?!(?<={_LETTER} ){_LETTER}|(?<=\d )\d)", regex.VERSION1)
_ENDING = regex.compile(r"(?r)\p{Terminal_Punctuation}*$")


def _folded(text: str) -> str:
    """Decomposing, unlike composing, treats each character alone, so offsets can be mapped."""
    return unicodedata.normalize("NFKD", text).casefold()


def _split_ending(text: str) -> tuple[str, str]:
    plain = " ".join(_folded(text).split())
    if plain.isascii() and plain.replace(" ", "").isalpha():  # Most queries, at a third of the cost.
        return plain, ""
    plain = _NEEDLESS_SPACE.sub("", plain)
    start = next(_ENDING.finditer(plain)).start() or len(plain)
    return plain[:start], plain[start:]


def pin_key(text: str) -> int:
    """Identify a text whatever its case, spacing or final punctuation.

    >>> pin_key("Oslo , at 7 am?!") == pin_key("oslo,  at 7am")
    True
    >>> pin_key("room 1 2") == pin_key("room 12")
    False
    """
    return short_digest(_split_ending(text)[0])


def _places(text: str) -> list[int]:
    """For each offset, how many folded characters that are not spaces come before it."""
    return list(accumulate((len("".join(_folded(character).split())) for character in text), initial=0))


class _Answer(NamedTuple):
    checksum: int
    """Of the exact text."""
    ending: str
    spans: list[tuple[int, int, str]] | None
    """By `_places`."""
    intent: str | None
    partial: bool
    expects: tuple[str, ...]
    is_pinned: bool


_ANSWERS = msgspec.json.Decoder(list[_Answer])


def entry_for(utterances: Iterable[tuple[Utterance, bool]]) -> bytes:
    """The answers for texts that share a key, each with whether it is pinned.

    Each answers for its own text, and the first for any other.
    """
    answers = []
    for (text, spans, intent, partial, _, expects), pinned in utterances:
        places = _places(text)
        placed = None if spans is None else [(places[s.start], places[s.end], s.label) for s in spans]
        checksum, ending = crc32(text.encode()), _split_ending(text)[1]
        answers.append(_Answer(checksum, ending, placed, intent, partial, expects, pinned))
    return (_PINNED if any(each.is_pinned for each in answers) else _CORRECTED) + msgspec.json.encode(answers)


def is_pinned(entry: bytes) -> bool:
    return entry.startswith(_PINNED)


class Pins:
    """Entries by `pin_key`. It never changes."""

    def __init__(self, entries: Mapping[int, bytes]) -> None:
        self.entries = entries

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]] | None) -> Self:
        if not arrays:
            return cls({})
        content, bounds = arrays["entries"].tobytes(), arrays["bounds"].tolist()
        entries = (content[start:end] for start, end in pairwise(bounds))
        return cls(dict(zip(arrays["keys"].tolist(), entries, strict=True)))

    @cached_property
    def arrays(self) -> dict[str, NDArray[Any]]:
        entries = self.entries.values()
        return {
            "keys": np.fromiter(self.entries, np.int64),
            "bounds": np.fromiter(accumulate(map(len, entries), initial=0), np.int64),
            "entries": np.frombuffer(b"".join(entries), np.uint8),
        }

    @cached_property
    def pinned(self) -> int:
        return sum(map(is_pinned, self.entries.values()))

    def overrule(self, predictions: Sequence[Prediction]) -> None:
        """What an answer leaves unknown stays as the model gave it."""
        for prediction in predictions if self.entries else ():
            if (entry := self.entries.get(pin_key(prediction.text))) and (
                answer := _chosen(entry, prediction)
            ):
                prediction.out_of_scope = answer.intent == OUT_OF_SCOPE
                if answer.spans is not None:
                    known = _spans_in(prediction.text, answer)
                    others = [
                        span for span in prediction.spans if answer.partial and not overlaps(span, known)
                    ]
                    prediction.spans = sorted(known + others, key=lambda span: span.start)
                if answer.intent is not None:
                    prediction.intent, prediction.intent_confidence = answer.intent, 1.0
                    if prediction.intent_ranking is not None:
                        prediction.intent_ranking = [RankedIntent(answer.intent, 1.0)]


def _chosen(entry: bytes, asked: Prediction) -> _Answer | None:
    """A pin that expects nothing answers whatever is expected, unless another answer is for just that."""
    every, checksum = _ANSWERS.decode(entry[1:]), crc32(asked.text.encode())
    answers = [each for each in every if each.expects == asked.expects] or [
        each for each in every if each.is_pinned and not each.expects
    ]
    return min(answers, key=lambda each: each.checksum != checksum, default=None)


def _spans_in(text: str, answer: _Answer) -> list[PredictedSpan]:
    """A span keeps the final punctuation that it was taught with, as in "7 a.m.", if this text has it too."""
    places, ending = _places(text), _split_ending(text)[1]
    shared = places[-1] - len(ending) + sum(takewhile(bool, map(str.__eq__, ending, answer.ending)))
    spans, end = [], 0
    for first, stop, label in answer.spans or ():
        start = max(end, bisect_right(places, first) - 1)
        end = bisect_left(places, min(stop, shared))
        if start < end:
            spans.append(PredictedSpan(start, end, label, text[start:end], 1.0))
    return spans
