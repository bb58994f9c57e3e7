"""What is known of intents in closed form: a linear discriminant on sentence vectors, and each one's slots.

These are running sums, so a new intent is learned in one step, from far fewer examples than a network needs.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from slotstream.taggers.compiled import Floats, Ints
from slotstream.taggers.labels import Labels
from slotstream.taggers.neural.layers import grow
from slotstream.utterance import Utterance

PREFIX = "prototypes."
_LEAST_VARIANCE = 0.1
_SHRINKAGE = (
    0.7  # Examples for each dimension: so many make the covariance half their own, and half a sphere.
)
_SHARPNESS = 0.17  # Sentence vectors are not Gaussian, and the discriminant would be far too sure.
_NETWORK_WEIGHT, _SLOT_WEIGHT = 0.5, 0.6
_HEAD_START = 1.5  # For an intent that the network has not met, and so could only argue against.
_HALF_TRUSTED = 200  # Times that the network has met an intent.
_MOST_COUNTED = 2000  # Past so many examples, a mean follows the newer ones.


class Prototypes:
    def __init__(self, width: int) -> None:
        self.counts, self.means = torch.zeros(0), torch.zeros(0, width)
        self.scatter = torch.zeros(width, width)
        """Of the examples about their intents' means."""
        self.seen, self.met = torch.zeros(1), torch.zeros(0)
        """How many examples there were, and how often the network has met each intent, repeats included."""
        self.slots = torch.zeros(0, 1)
        """For each intent: its examples whose slots are all labelled, then those that have each slot."""

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {PREFIX + name: tensor.numpy().copy() for name, tensor in vars(self).items()}

    @classmethod
    def stored_in(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        found = cls(0)
        vars(found).update({name: torch.tensor(arrays[PREFIX + name]) for name in vars(found)})
        return found

    def add_names(self, vectors: torch.Tensor) -> None:
        """Of the next intents. A name such as `alarm_set` is as good as one more example."""
        self.means = torch.cat([self.means, vectors])
        self.counts = torch.cat([self.counts, torch.ones(len(vectors))])
        grow(self.met, self.counts.shape)

    def add(
        self, examples: Sequence[Utterance], vectors: torch.Tensor, labels: Labels, weight: float
    ) -> None:
        grow(self.slots, (len(labels.intents), 1 + len(labels.slots)))
        if not (known := [number for number, each in enumerate(examples) if each.intent is not None]):
            return
        intents, vectors = torch.from_numpy(labels.intent_numbers(examples)[known]), vectors[known]
        self.met.index_add_(0, intents, torch.ones(len(known)))
        before = self.means[intents]
        self.counts.index_add_(0, intents, torch.full([len(known)], weight)).clamp_(max=_MOST_COUNTED)
        self.means.index_add_(0, intents, (vectors - before) * (weight / self.counts[intents, None]))
        self.scatter.addmm_((vectors - before).T, vectors - self.means[intents], alpha=weight)
        self.seen += weight * len(known)
        counts = self.slots.numpy()
        for each in examples:
            if each.intent is not None and each.spans is not None and not each.partial:
                counts[
                    labels.intents[each.intent], [0, *{1 + labels.slots[s.label] for s in each.spans}]
                ] += weight


class Discriminant:
    """Prototypes as they stand, arranged for tagging."""

    def __init__(self, prototypes: Prototypes) -> None:
        scatter, width = prototypes.scatter, len(prototypes.scatter)
        variance = max(float(scatter.trace() / prototypes.seen.clamp(min=1)), _LEAST_VARIANCE) / width
        doubt = _SHRINKAGE * width
        covariance = ((scatter + scatter.T) / 2 + doubt * variance * torch.eye(width)) / (
            prototypes.seen + doubt
        )
        self._centre = prototypes.means.mean(0)
        means = (prototypes.means - self._centre).T
        weights = torch.cholesky_solve(means, torch.linalg.cholesky(covariance))
        # The mean of a few examples lies too far out, so all are drawn halfway to the same distance.
        distances = (means * weights).sum(0).clamp(min=1e-6).sqrt()
        drawn = (distances.mean() / distances) ** 0.5
        self._weights, self._bias = weights * drawn, -((distances * drawn) ** 2) / 2
        self._trust = prototypes.met / (prototypes.met + _HALF_TRUSTED)
        totals, slots = prototypes.slots[:, :1], prototypes.slots[:, 1:]
        overall = (slots.sum(0) + 1) / (totals.sum() + 2)
        self._lifts = (slots / overall + 1) / (totals + 1)

    def joined(self, vectors: torch.Tensor, learned: torch.Tensor) -> torch.Tensor:
        """Intent scores, from a network's. It has less say about the intents that it has seldom seen."""
        scores = torch.addmm(self._bias, vectors - self._centre, self._weights) * _SHARPNESS
        return scores + self._trust * (_NETWORK_WEIGHT * learned.log_softmax(1) - _HEAD_START)

    def favour_slots(self, tag_scores: Floats, chances: torch.Tensor, bounds: Ints) -> None:
        """Those that the likely intents have more often than the others do."""
        lifts = (chances @ self._lifts).log().numpy() * _SLOT_WEIGHT
        tag_scores[:, 1::2] += np.repeat(lifts, np.diff(bounds), axis=0)
