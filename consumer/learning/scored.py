"""A model that no longer learns, with the answers it has given on the reservoir."""

from collections.abc import Iterable, Mapping
from itertools import chain

import numpy as np

from policy.evidence import Tally
from slotstream.scoring import Report, correct_slots
from slotstream.taggers import Tagger
from slotstream.utterance import Prediction, Utterance

Reservoir = Mapping[int, Utterance]
"""By example id."""


class ScoredModel:
    def __init__(self, tagger: Tagger, version: int) -> None:
        self.tagger, self.version = tagger, version
        self._answers: dict[int, tuple[Utterance, Prediction, tuple[int, int, int]]] = {}

    def tally(self, reservoir: Reservoir) -> Tally:
        self._catch_up(reservoir)
        return _stacked(counts for _, _, counts in self._answers.values())

    def report(self, reservoir: Reservoir) -> Report:
        self._catch_up(reservoir)
        return Report().add(reservoir.values(), [prediction for _, prediction, _ in self._answers.values()])

    def _catch_up(self, reservoir: Reservoir) -> None:
        """Only the examples that joined or changed since the last call are tagged."""
        known = self._answers
        if joined := [n for n, truth in reservoir.items() if n not in known or known[n][0] is not truth]:
            predictions = self.tagger.tag([reservoir[example].text for example in joined], cache=True)
            for example, prediction in zip(joined, predictions, strict=True):
                known[example] = reservoir[example], prediction, _counts(reservoir[example], prediction)
        self._answers = {example: known[example] for example in reservoir}


def tally(truths: Iterable[Utterance], predictions: Iterable[Prediction]) -> Tally:
    return _stacked(map(_counts, truths, predictions))


def _counts(truth: Utterance, prediction: Prediction) -> tuple[int, int, int]:
    return len(correct_slots(truth, prediction)), len(prediction.spans), len(truth.spans or ())


def _stacked(counts: Iterable[tuple[int, int, int]]) -> Tally:
    return np.fromiter(chain.from_iterable(counts), np.int64).reshape(-1, 3)
