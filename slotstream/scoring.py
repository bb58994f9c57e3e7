"""Exact-span scores, micro-averaged from counts as conlleval does."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from slotstream.utterance import PredictedSpan, Prediction, Span, Utterance


class Counts(NamedTuple):
    """Scores are in points, 0 to 100, or None when there was nothing to count.

    >>> Counts(correct=3, predicted=4, gold=6).f1
    60.0
    """

    correct: int
    predicted: int
    gold: int

    @property
    def precision(self) -> float | None:
        return _points(self.correct, self.predicted)

    @property
    def recall(self) -> float | None:
        return _points(self.correct, self.gold)

    @property
    def f1(self) -> float | None:
        return _points(2 * self.correct, self.predicted + self.gold)

    def to_dict(self) -> dict[str, Any]:
        return {"precision": self.precision, "recall": self.recall, "f1": self.f1, "support": self.gold}


def _points(part: int, whole: int) -> float | None:
    return 100 * part / whole if whole else None


def correct_slots(gold: Utterance, prediction: Prediction) -> list[str]:
    """The label of each predicted span whose offsets and label are both right."""
    truth = set(gold.spans or ())
    return [span.label for span in prediction.spans if (span.start, span.end, span.label) in truth]


def is_right(gold: Utterance, prediction: Prediction) -> bool:
    """In all that is known of the utterance."""
    spans = tuple((span.start, span.end, span.label) for span in prediction.spans)
    return gold.spans in (None, spans) and gold.intent in (None, prediction.intent)


@dataclass
class Report:
    """Totals over many utterances. One whose slots or intent are unknown counts for the other alone."""

    utterances: int = 0
    intents: int = 0
    correct_intents: int = 0
    correct: Counter[str] = field(default_factory=Counter)
    predicted: Counter[str] = field(default_factory=Counter)
    gold: Counter[str] = field(default_factory=Counter)

    def add(self, truths: Iterable[Utterance], predictions: Iterable[Prediction]) -> "Report":
        correct: list[str] = []
        predicted: list[PredictedSpan] = []
        gold: list[Span] = []
        for truth, prediction in zip(truths, predictions, strict=True):
            self.utterances += 1
            if truth.intent is not None:
                self.intents += 1
                self.correct_intents += truth.intent == prediction.intent
            if truth.spans is not None:
                correct += correct_slots(truth, prediction)
                predicted += prediction.spans
                gold += truth.spans
        self.correct.update(correct)
        self.predicted.update([span.label for span in predicted])
        self.gold.update([span.label for span in gold])
        return self

    @property
    def overall(self) -> Counts:
        return Counts(self.correct.total(), self.predicted.total(), self.gold.total())

    @property
    def slots(self) -> dict[str, Counts]:
        names = sorted(self.gold.keys() | self.predicted.keys())
        return {name: Counts(self.correct[name], self.predicted[name], self.gold[name]) for name in names}

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.overall.to_dict(),
            "utterances": self.utterances,
            "intent_accuracy": _points(self.correct_intents, self.intents),
            "slots": {name: counts.to_dict() for name, counts in self.slots.items()},
        }
