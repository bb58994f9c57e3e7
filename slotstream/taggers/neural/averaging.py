"""One network of a neural tagger, as it keeps learning. An ensemble has one for each fold."""

from slotstream.taggers.labels import Labels
from slotstream.taggers.neural.features import Features
from slotstream.taggers.neural.layers import grow, own_copy
from slotstream.taggers.neural.network import Network
from slotstream.taggers.neural.prototypes import Advice
from slotstream.taggers.neural.trainer import Trainer
from slotstream.utterance import Utterance

_AVERAGED_STEPS = 40


class AveragedNetwork:
    """`average` is a moving average of the trainer's weights, which is steadier from update to update."""

    def __init__(self, network: Network, steps: int = 0) -> None:
        self.average, self.steps = network, steps
        self._trainer: Trainer | None = None  # Most copies only ever tag, and can share their weights.

    def step(
        self,
        examples: list[Utterance],
        features: Features,
        labels: Labels,
        rate: float,
        advice: Advice | None,
    ) -> None:
        if self._trainer is None:
            self.average, self._trainer = own_copy(self.average), Trainer(self.average)
        trainer = self._trainer
        trainer.step(examples, features, labels, rate, advice)
        self.steps += 1
        weight = 1 / min(_AVERAGED_STEPS, 1 + self.steps / 10)  # Early weights are soon outdated.
        for average, now in zip(self.average.parameters(), trainer.network.parameters(), strict=True):
            grow(average, now.shape)
            average.data.lerp_(now.data, weight)
        for kept, table in zip(self.average.buffers(), trainer.network.buffers(), strict=True):
            kept.copy_(table)
