"""How long to train, in what order, and at what rate."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from slotstream.taggers.batching import chunks, within
from slotstream.taggers.compiled import Ints
from slotstream.taggers.neural.features import FeatureCache, Features
from slotstream.taggers.variation import WithVariants
from slotstream.utterance import Utterance

BATCH = 32
# Examples sorted by length at a time. It bounds the features held beyond the cache.
_CHUNK, _CHUNK_CHARACTERS = 64 * BATCH, 300_000
_TOKENS_AT_ONCE = 2048
_LEAST_STEPS = 300  # Enough for up to a hundred examples.

Batch = tuple[list[Utterance], Features]


class Epochs(NamedTuple):
    usual: int
    least: int
    wanted_steps: int
    enough_examples_seen: int

    def count_for(self, examples: int) -> int:
        """More for a small dataset, to take enough steps. Fewer for a large one.

        >>> [Epochs(10, 3, 300, 160_000).count_for(examples) for examples in (100, 5000, 40_000, 1_000_000)]
        [75, 10, 4, 3]
        """
        usual = min(self.usual, max(self.least, self.enough_examples_seen // max(1, examples)))
        steps = min(self.wanted_steps, max(_LEAST_STEPS, 3 * examples))
        return max(usual, math.ceil(steps / max(1, math.ceil(examples / BATCH))))


def warmup_cosine(done: float, warmup: float = 0.1) -> float:
    """The share of the peak rate to use when `done` of the training is over.

    >>> [round(warmup_cosine(done), 2) for done in (0.05, 0.1, 0.55, 1.0)]
    [0.5, 1.0, 0.5, 0.0]
    """
    if done < warmup:
        return done / warmup
    return (1 + math.cos(math.pi * (done - warmup) / (1 - warmup))) / 2


def shuffled_batches(
    examples: Sequence[Utterance], features: FeatureCache, random: np.random.Generator, epochs: int = 1
) -> Iterator[tuple[float, Batch]]:
    """Batches of like length, each with the share of the training that is over at its middle."""
    seen = 0
    for _ in range(epochs):
        order = examples.epoch() if isinstance(examples, WithVariants) else random.permutation(len(examples))
        for indices in _equal_parts(order, _CHUNK):
            for chunk in chunks(map(examples.__getitem__, indices), _CHUNK_CHARACTERS):
                encoded = features.get([example.text for example in chunk])
                lengths = list(map(len, encoded))
                ranked = np.argsort(lengths * random.uniform(1, 1.2, len(chunk)))  # Like, not equal.
                parts = _equal_parts(ranked, BATCH)
                batches = [batch for part in parts for batch in within(part, lengths, _TOKENS_AT_ONCE)]
                for batch in (batches[number] for number in random.permutation(len(batches))):
                    done = (seen + len(batch) / 2) / (epochs * len(order))
                    yield done, ([chunk[i] for i in batch], features.joined([encoded[i] for i in batch]))
                    seen += len(batch)


def _equal_parts(indices: Ints, most: int) -> Iterator[list[int]]:
    return (part.tolist() for part in np.array_split(indices, max(1, math.ceil(len(indices) / most))))
