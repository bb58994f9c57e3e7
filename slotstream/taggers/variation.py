"""Examples as people might have typed them, so that a tagger learns what makes no difference."""

import string
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from hashlib import blake2b
from itertools import accumulate, cycle
from typing import Any, TypeVar

import numpy as np
import regex

from slotstream.taggers.compiled import Ints
from slotstream.utterance import Span, Utterance

_Item = TypeVar("_Item")
Dice = Iterator[int]
"""Random bytes."""
Values = Mapping[str, Sequence[str]]

GREETINGS = (
    *("hi", "hello", "hey", "hi there", "hello there", "hey there", "good morning", "good afternoon"),
    *("good evening", "morning", "greetings", "yo", "please", "pls", "ok", "okay", "so", "well", "um", "oh"),
    *("excuse me", "sorry", "thanks", "hi", "hello", "hey", "alright", "hi again", "dear bot", "hey you"),
    *("hello again", "hi team", "hi all", "hey buddy", "hey bot", "hey man", "heya", "hola", "sup", "listen"),
    *("quick question", "good to see you", "hope you are well", "hello dear", "hi guys", "right then"),
)
THANKS = (
    *("thanks", "thank you", "please", "thanks a lot", "many thanks", "thank you very much", "thx", "ty"),
    *("thanks so much", "cheers", "pls", "plz", "thanks in advance", "if you can", "ok", "bye", "regards"),
    *("thanks", "thank you", "please", "appreciate it", "thanks again", "if possible", "lol"),
    *("thank you so much", "thanks buddy", "thanks a million", "much appreciated", "have a nice day", "tia"),
    *("best wishes", "kind regards", "that would be great", "good job", "my friend", "merci", "gracias"),
)
_PAUSES = (" ", " ", ", ", ", ", ", ", ". ", "! ", " - ")
_STOPS = (" ", " ", " ", "", ". ", "! ", "? ", "!! ")
_EMOJI = (
    *map(chr, [*range(0x1F600, 0x1F650, 2), *range(0x1F300, 0x1F600, 31), *range(0x1F910, 0x1FA90, 29)]),
    *("❤️", "☺️", "✨", "✅", "⭐", "☀️", "✌🏽", "👋🏻", "🙋‍♀️", ":)", ":-)", ":D", ";)", ":(", "<3"),
)
_QUOTES = ('""', '""', "''", "“”", "‘’", "«»")
_LOOSE_PUNCTUATION = regex.compile(r"(?<![\d\s])[\p{Term}\p{QMark}]+(?!\d)|\p{QMark}")
_WORD = regex.compile(r"\p{L}{3,}")
_FIRST_LETTER = regex.compile(r"(?<!\S)\p{Ll}")
_FEW, _ENOUGH_VARIANTS, _MOST_OF_AN_EXAMPLE = 3000, 4000, 12
_SHARE_OF_FEW, _SHARE_OF_MANY, _SHARE_IN_UPDATES = 0.5, 0.2, 0.2
_SWAPPED_SHARE = 0.4


class Variant(str):
    """A text that nobody sent. It holds parts of those that were, so it is forgotten when any of them is."""

    __slots__ = ()


class WithVariants(Sequence[Utterance]):
    """For a full training: the examples, then variants of them, each made when it is asked for.

    Where examples are few, more of them are varied, and they swap the values of their slots. Where they are
    many, that would only put values in sentences that they do not fit.
    """

    def __init__(self, examples: Sequence[Utterance], random: np.random.Generator) -> None:
        self._examples, self._random, self._seed = examples, random, random.bytes(8)
        count = len(examples)
        self._share = _SHARE_OF_FEW if count <= _FEW else _SHARE_OF_MANY
        variants = max(min(_ENOUGH_VARIANTS, _MOST_OF_AN_EXAMPLE * count), count // 3)
        self._originals = np.resize(random.permutation(count), variants)
        self._values = defaultdict[str, list[str]](list)
        for each in examples if count <= _FEW else ():
            for start, end, slot in each.spans or ():
                self._values[slot].append(each.text[start:end])

    def __len__(self) -> int:
        return len(self._examples) + len(self._originals)

    def __getitem__(self, index: Any) -> Any:
        if (number := index - len(self._examples)) < 0:
            return self._examples[index]
        return _variant(
            self._examples[int(self._originals[number])], self._seed + b"%d" % number, self._values
        )

    def epoch(self) -> Ints:
        """Each example once, in a random order, with some of them as one of their variants."""
        count, share, random = len(self._examples), self._share, self._random
        indices, drawn = np.arange(count), random.permutation(len(self._originals))
        if len(drawn) > count:
            drawn = drawn[random.random(count)[self._originals[drawn]] < share]
        else:
            drawn = drawn[: round(share * count)]
        indices[self._originals[drawn]] = count + drawn
        return random.permutation(indices)


def some_varied(examples: Sequence[Utterance], random: np.random.Generator) -> list[Utterance]:
    """For an update. A text always has the same variant, so that work on it can be kept."""
    chosen = (random.random(len(examples)) < _SHARE_IN_UPDATES).tolist()
    return [
        _variant(each, each.text.encode(), {}) if vary else each
        for each, vary in zip(examples, chosen, strict=True)
    ]


def _variant(example: Utterance, seed: bytes, values: Values) -> Utterance:
    """It works on parts, of which every other one is a span, so that the labels follow each change."""
    text, spans, dice = example.text, example.spans or (), cycle(blake2b(seed).digest())
    parts: list[str] = []
    at = 0
    for start, end, slot in spans:
        is_swapped = slot in values and next(dice) < _SWAPPED_SHARE * 256
        parts += text[at:start], _pick(values[slot], dice) if is_swapped else text[start:end]
        at = end
    parts.append(text[at:])
    dice = cycle(blake2b(seed, person=b"changes").digest())
    for chance, change in _CHANGES:
        if next(dice) < chance * 256:
            change(parts, dice)
    if not (varied := "".join(parts)).strip():
        return example
    ends = list(accumulate(map(len, parts)))
    moved = tuple(Span(ends[2 * n], ends[2 * n + 1], span.label) for n, span in enumerate(spans))
    # It expects nothing, so that the tagger learns to do without that too.
    return Utterance(Variant(varied), example.spans and moved, example.intent, example.partial)


def _pick(choices: Sequence[_Item], dice: Dice) -> _Item:
    return choices[(256 * next(dice) + next(dice)) % len(choices)]


def _mistype(parts: list[str], dice: Dice) -> None:
    """Two letters swapped, or one left out, doubled or wrong."""
    if not (words := [(n, word) for n, part in enumerate(parts) for word in _WORD.finditer(part)]):
        return
    n, word = _pick(words, dice)
    at = _pick(range(word.start(), word.end() - 1), dice)
    one, other, pair = parts[n][at], parts[n][at + 1], parts[n][at : at + 2]
    wrong = _pick(string.ascii_lowercase if pair.isascii() else word[0], dice)
    parts[n] = parts[n][:at] + _pick((other + one, one, pair + other, one + wrong), dice) + parts[n][at + 2 :]


def _unpunctuate(parts: list[str], _: Dice) -> None:
    parts[::2] = (_LOOSE_PUNCTUATION.sub("", part) or (part and " ") for part in parts[::2])


def _quote_a_span(parts: list[str], dice: Dice) -> None:
    if len(parts) > 1:
        n, quotes = _pick(range(1, len(parts), 2), dice), _pick(_QUOTES, dice)
        parts[n - 1], parts[n + 1] = parts[n - 1] + quotes[0], quotes[1] + parts[n + 1]


def _greet(parts: list[str], dice: Dice) -> None:
    parts[0] = _aside(GREETINGS, dice, "{word}{pause}") + parts[0]


def _thank(parts: list[str], dice: Dice) -> None:
    parts[-1] += _aside(THANKS, dice, "{pause}{word}")


def _aside(words: Sequence[str], dice: Dice, layout: str) -> str:
    """No list has every word that people add. Those that punctuation sets off can be told without one."""
    word, pause = _pick(words, dice), _pick(_PAUSES, dice)
    if pause != " " and next(dice) < 64:
        word = " ".join(
            "".join(_pick(string.ascii_lowercase, dice) for _ in "word") for _ in word.split()[:2]
        )
    return layout.format(word=word.capitalize() if next(dice) < 64 else word, pause=pause)


def _add_emoji(parts: list[str], dice: Dice) -> None:
    emoji = _pick(_EMOJI, dice) * _pick((1, 1, 1, 2), dice)
    if next(dice) < 64:
        parts[0] = f"{emoji} {parts[0]}"
    else:
        parts[-1] += _pick(_STOPS, dice) + emoji


def _capitalised(text: str, count: int = 0) -> str:
    return _FIRST_LETTER.sub(lambda letter: letter[0].upper(), text, count)


def _recase(parts: list[str], dice: Dice) -> None:
    first, style = int(not parts[0]), next(dice) % 8
    if style < 2:
        parts[:] = map(str.lower, parts)
    elif style == 2:
        parts[:] = map(str.upper, parts)
    elif style == 3 and next(dice) < 128:
        parts[:] = map(_capitalised, parts)
    else:
        parts[first] = _capitalised(parts[first], 1)
        if style > 5:
            parts[1::2] = (_capitalised(part) if next(dice) < 170 else part for part in parts[1::2])


_CHANGES: tuple[tuple[float, Callable[[list[str], Dice], None]], ...] = (
    (0.2, _mistype),
    (0.3, _unpunctuate),
    (0.25, _quote_a_span),
    (0.15, _greet),
    (0.2, _thank),
    (0.2, _add_emoji),
    (0.45, _recase),
)
