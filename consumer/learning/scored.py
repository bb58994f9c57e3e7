"""A model that no longer learns, with the answers it has given on the texts that judge it."""

import copy
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from policy.evidence import INTENTS, SLOTS, Scores, Tally
from policy.settings import LEAST_SPANS
from slotstream.lists.catalogue import NO_LISTS, Catalogue
from slotstream.scoring import Report, judged
from slotstream.taggers import Tagger
from slotstream.utterance import Prediction, Utterance

_OF_A_SLOT, _OF_AN_INTENT = "F1 of the slot", "F1 of the intent"
_CORRECT, _PREDICTED, _TRUE = range(3)


class Judge:
    """Held-out examples by id: the reservoir as it is now, or the user's test set. It never changes."""

    def __init__(self, examples: Mapping[int, Utterance], suffix: str = "") -> None:
        self.examples, self.suffix = examples, suffix
        self.slots = _well_supported([span.label for each in examples.values() for span in each.spans or ()])
        self.intents = _well_supported([each.intent for each in examples.values() if each.intent])


def _well_supported(labels: list[str]) -> list[str]:
    return sorted(name for name, times in Counter(labels).items() if times >= LEAST_SPANS)


class _Marked(NamedTuple):
    """A mark is three times a label's number, plus the column of a tally that it counts in."""

    truth: Utterance
    prediction: Prediction
    slots: list[int] | None
    intents: list[int] | None


class _Marker:
    def __init__(self) -> None:
        self._numbers = defaultdict[str | None, int](count(step=3).__next__)

    def mark(self, truth: Utterance, prediction: Prediction) -> _Marked:
        numbers, slots, intents = self._numbers, None, None
        if (spans := truth.spans) is not None:
            slots = [numbers[label] + _TRUE for _, _, label in spans]
            for span in judged(truth, prediction):
                slots.append(numbers[span.label] + _PREDICTED)
                if (span.start, span.end, span.label) in spans:
                    slots.append(numbers[span.label] + _CORRECT)
        if truth.intent is not None:
            intents = [numbers[truth.intent] + _TRUE, numbers[prediction.intent] + _PREDICTED]
            if truth.intent == prediction.intent:
                intents.append(numbers[truth.intent] + _CORRECT)
        return _Marked(truth, prediction, slots, intents)

    def scores(self, marked: Sequence[_Marked], judge: Judge) -> Scores:
        slots = self._tallies([each.slots for each in marked if each.slots is not None], judge.slots)
        intents = self._tallies([each.intents for each in marked if each.intents is not None], judge.intents)
        return Scores(
            {SLOTS + judge.suffix: slots.sum(1), INTENTS + judge.suffix: intents.sum(1)},
            {f"{_OF_A_SLOT} {name}{judge.suffix}": slots[:, n] for n, name in enumerate(judge.slots)}
            | {
                f"{_OF_AN_INTENT} {name}{judge.suffix}": intents[:, n] for n, name in enumerate(judge.intents)
            },
        )

    def _tallies(self, rows: list[list[int]], labels: list[str]) -> Tally:
        """(rows, labels + 1, 3). All other labels share the last place."""
        shape, marks = (len(rows), len(labels) + 1, 3), np.fromiter(chain.from_iterable(rows), np.int64)
        places = np.full(len(self._numbers), len(labels))
        places[[self._numbers[name] // 3 for name in labels]] = range(len(labels))
        owners = np.repeat(np.arange(len(rows)), np.fromiter(map(len, rows), np.int64, len(rows)))
        cells = 3 * (owners * shape[1] + places[marks // 3]) + marks % 3
        return np.bincount(cells, minlength=math.prod(shape)).reshape(shape)


class ScoredModel:
    def __init__(self, tagger: Tagger, version: int, lists: Catalogue = NO_LISTS) -> None:
        self.tagger, self.version, self.lists = tagger.with_lists(lists), version, lists
        self._marker = _Marker()
        self._judged: dict[str, tuple[Judge, dict[int, _Marked], Scores]] = {}

    def as_version(self, version: int) -> "ScoredModel":
        """It need not be scored again."""
        twin = copy.copy(self)
        twin.version = version
        return twin

    def answers(self, judge: Judge) -> list[Prediction]:
        return [each.prediction for each in self._judged_by(judge)[1].values()]

    def scores(self, judge: Judge) -> Scores:
        return self._judged_by(judge)[2]

    def report(self, judge: Judge) -> Report:
        return Report().add(judge.examples.values(), self.answers(judge))

    def _judged_by(self, judge: Judge) -> tuple[Judge, dict[int, _Marked], Scores]:
        """Only the examples that joined or changed are tagged, and those that left are dropped."""
        before, known, _ = self._judged.get(judge.suffix, (None, {}, None))
        if before is not judge:
            examples = judge.examples
            joined = [n for n, truth in examples.items() if n not in known or known[n].truth is not truth]
            answers = self.tagger.tag([examples[n] for n in joined], cache=True)
            known |= zip(
                joined, map(self._marker.mark, map(examples.__getitem__, joined), answers), strict=True
            )
            marked = {n: known[n] for n in examples}
            self._judged[judge.suffix] = judge, marked, self._marker.scores(list(marked.values()), judge)
        return self._judged[judge.suffix]


def overall_scores(truths: Iterable[Utterance], predictions: Sequence[Prediction]) -> Scores:
    marker = _Marker()
    return marker.scores(list(map(marker.mark, truths, predictions)), Judge({}))


def is_of_intents(name: str) -> bool:
    return name.startswith((INTENTS, _OF_AN_INTENT))
