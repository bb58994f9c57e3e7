"""Exact-span scores, micro-averaged from counts as conlleval does."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from slotstream.utterance import PredictedSpan, Prediction, Span, Utterance, overlaps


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


def judged(gold: Utterance, prediction: Prediction) -> list[PredictedSpan]:
    """The predicted spans that are known to be right or wrong. Partial labels know only their own words."""
    if gold.spans is None:
        return []
    return (
        [span for span in prediction.spans if overlaps(span, gold.spans)]
        if gold.partial
        else prediction.spans
    )


def correct_slots(gold: Utterance, prediction: Prediction) -> list[str]:
    """The label of each predicted span whose offsets and label are both right."""
    truth = set(gold.spans or ())
    return [span.label for span in prediction.spans if (span.start, span.end, span.label) in truth]


def is_right(gold: Utterance, prediction: Prediction) -> bool:
    """In all that is known of the utterance."""
    spans = tuple((span.start, span.end, span.label) for span in judged(gold, prediction))
    return gold.spans in (None, spans) and gold.intent in (None, prediction.intent)


@dataclass
class Report:
    """Totals over many utterances. One whose slots or intent are unknown counts for the other alone."""

    utterances: int = 0
    intent_pairs: Counter[tuple[str, str | None]] = field(default_factory=Counter)
    """By the true intent and the predicted one."""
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
                self.intent_pairs[truth.intent, prediction.intent] += 1
            if truth.spans is not None:
                correct += correct_slots(truth, prediction)
                predicted += judged(truth, prediction)
                gold += truth.spans
        self.correct.update(correct)
        self.predicted.update([span.label for span in predicted])
        self.gold.update([span.label for span in gold])
        return self

    @property
    def overall(self) -> Counts:
        return Counts(self.correct.total(), self.predicted.total(), self.gold.total())

    @property
    def intent_accuracy(self) -> float | None:
        correct = sum(count for (truth, guess), count in self.intent_pairs.items() if truth == guess)
        return _points(correct, self.intent_pairs.total())

    @property
    def intents(self) -> dict[str, Counts]:
        gold, predicted = Counter[str](), Counter[str]()
        for (truth, guess), count in self.intent_pairs.items():
            gold[truth] += count
            if guess is not None:
                predicted[guess] += count
        names = sorted(gold.keys() | predicted.keys())
        return {name: Counts(self.intent_pairs[name, name], predicted[name], gold[name]) for name in names}

    @property
    def slots(self) -> dict[str, Counts]:
        names = sorted(self.gold.keys() | self.predicted.keys())
        return {name: Counts(self.correct[name], self.predicted[name], self.gold[name]) for name in names}

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.overall.to_dict(),
            "utterances": self.utterances,
            "intent_accuracy": self.intent_accuracy,
            "slots": {name: counts.to_dict() for name, counts in self.slots.items()},
            "intents": {name: counts.to_dict() for name, counts in self.intents.items()},
        }


class Difference(NamedTuple):
    """`kind` is `intent`; a span with another `slot` or `edges`; or one that was `missed` or is `extra`."""

    kind: str
    truth: str | None
    predicted: str | None


def differences(truth: Utterance, prediction: Prediction) -> list[Difference]:
    found = []
    if truth.intent not in (None, prediction.intent):
        found.append(Difference("intent", truth.intent, prediction.intent))
    predicted = tuple([(span.start, span.end, span.label) for span in judged(truth, prediction)])
    if truth.spans in (None, predicted):
        return found
    ends, matched = [end for _, end, _ in predicted], set()
    for gold in truth.spans or ():
        at = bisect_right(ends, gold.start)
        if at == len(predicted) or predicted[at][0] >= gold.end:
            found.append(Difference("missed", gold.label, None))
            continue
        matched.add(at)
        if predicted[at] != gold:
            label = predicted[at][2]
            found.append(Difference("edges" if label == gold.label else "slot", gold.label, label))
    return found + [
        Difference("extra", None, span[2]) for at, span in enumerate(predicted) if at not in matched
    ]


class Confusions:
    """Counts each kind of mistake, with the true and the predicted name."""

    def __init__(self) -> None:
        self._counts = Counter[Difference]()

    def add(self, truth: Utterance, prediction: Prediction) -> None:
        self._counts.update(differences(truth, prediction))

    def most_common(self, count: int) -> list[dict[str, Any]]:
        names = "kind", "truth", "predicted", "count"
        return [
            dict(zip(names, (*key, times), strict=True)) for key, times in self._counts.most_common(count)
        ]
