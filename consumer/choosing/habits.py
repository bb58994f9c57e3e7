"""Which labels go with which words and with each other, by counting.

A tagger says how sure it is of its own answer. These counts also say how odd the labeller's is.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from consumer.choosing.wording import words_of
from slotstream.utterance import Span, Utterance

_NEARBY = 30  # Characters.
_SMOOTHING = 1.0

Clues = list[list[Hashable]]
"""In groups. Those of a group say much the same, so together they count once."""


class Verdict(NamedTuple):
    likeliest: str
    oddness: float
    """The logarithm of how much likelier that is than the label which was given."""


class _Counts:
    """Naive Bayes."""

    def __init__(self, cases: Iterable[tuple[str, Clues]]) -> None:
        self._numbers: dict[str, int] = {}
        self._by_clue, totals = defaultdict[Hashable, Counter[int]](Counter), Counter[int]()
        for label, clues in cases:
            totals[number := self._numbers.setdefault(label, len(self._numbers))] += 1
            for group in clues:
                for clue in group:
                    self._by_clue[clue][number] += 1
        self._labels = list(self._numbers)
        self._prior = np.array(list(totals.values())) / max(1, totals.total())

    def judge(self, label: str, clues: Clues, rival: str | None = None) -> Verdict:
        """Against the `rival`, or else the likeliest. Nothing is known of a label that was never met."""
        if label not in self._numbers:
            return Verdict(label, 0.0)
        scores = np.log(self._prior)
        for group in clues:
            met = [self._by_clue[clue] for clue in group if clue in self._by_clue]
            for counts in met:
                lifts, numbers = np.full(len(scores), _SMOOTHING), list(counts)
                lifts[numbers] += np.array(list(counts.values())) / self._prior[numbers]
                scores += np.log(lifts) / len(met)
        best = self._numbers.get(rival or "", int(scores.argmax()))
        return Verdict(self._labels[best], float(scores[best] - scores[self._numbers[label]]))


class Habits:
    def __init__(self, examples: Iterable[Utterance]) -> None:
        examples = list(examples)
        self._intents = _Counts((each.intent, _of_intent(each)) for each in examples if each.intent)
        self._slots = _Counts((s.label, _of_span(each, s)) for each in examples for s in each.spans or ())

    def of_intent(self, example: Utterance, rival: str) -> Verdict:
        return self._intents.judge(example.intent or "", _of_intent(example), rival)

    def of_span(self, example: Utterance, span: Span, rival: str | None = None) -> Verdict:
        return self._slots.judge(span.label, _of_span(example, span), rival)


def _of_intent(example: Utterance) -> Clues:
    return [[*{span.label for span in example.spans or ()}], [*words_of(example.text)]]


def _of_span(example: Utterance, span: Span) -> Clues:
    text, (start, end, _) = example.text, span
    before, after = words_of(text[max(0, start - _NEARBY) : start]), words_of(text[end : end + _NEARBY])
    return [
        [*words_of(text[start:end])],
        [("before", *before[-1:]), ("after", *after[:1])],
        [("intent", example.intent, *example.expects)],
    ]
