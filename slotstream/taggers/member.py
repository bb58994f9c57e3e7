"""One network of a neural tagger, as it keeps learning. An ensemble has one for each fold."""

from slotstream.taggers.features import Features
from slotstream.taggers.labels import Labels
from slotstream.taggers.layers import grow, own_copy
from slotstream.taggers.scorer import Scorer
from slotstream.taggers.student import Student
from slotstream.utterance import Utterance

_AVERAGED_STEPS = 40


class Member:
    """`average` is a moving average of the student's weights, which is steadier from update to update."""

    def __init__(self, network: Scorer, steps: int = 0) -> None:
        self.average, self.steps = network, steps
        self._student: Student | None = None  # Most copies only ever tag, and can share their weights.

    def step(self, examples: list[Utterance], features: Features, labels: Labels, rate: float) -> None:
        if self._student is None:
            self.average, self._student = own_copy(self.average), Student(self.average)
        student = self._student
        student.step(examples, features, labels, rate)
        self.steps += 1
        weight = 1 / min(_AVERAGED_STEPS, 1 + self.steps / 10)  # Early weights are soon outdated.
        for average, now in zip(self.average.parameters(), student.network.parameters(), strict=True):
            grow(average, now.shape)
            average.data.lerp_(now.data, weight)
        for kept, table in zip(self.average.buffers(), student.network.buffers(), strict=True):
            kept.copy_(table)
