"""A model that no longer learns, with the answers it has given on the reservoir."""

from collections.abc import Iterable, Sequence

import numpy as np

from policy.evidence import Tally
from slotstream.scoring import count
from slotstream.taggers import Tagger
from slotstream.utterance import Prediction, Utterance


class Contender:
    def __init__(self, tagger: Tagger, version: int) -> None:
        self.tagger, self.version = tagger, version
        self._answers: dict[str, Prediction] = {}

    def answers(self, reservoir: Sequence[Utterance]) -> list[Prediction]:
        """Only the texts that joined since the last call are tagged."""
        joined = [example.text for example in reservoir if example.text not in self._answers]
        known = self._answers | dict(zip(joined, self.tagger.tag(joined, again=True), strict=True))
        self._answers = {example.text: known[example.text] for example in reservoir}
        return list(self._answers.values())

    def tally(self, reservoir: Sequence[Utterance]) -> Tally:
        return tally(reservoir, self.answers(reservoir))


def tally(truths: Iterable[Utterance], predictions: Iterable[Prediction]) -> Tally:
    counts = [count(truth, prediction) for truth, prediction in zip(truths, predictions, strict=True)]
    return np.array(counts, np.int64).reshape(-1, 3)
