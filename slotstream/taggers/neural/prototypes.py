"""What is known of the labels in closed form: each one's typical vector, and the slots of each intent.

These are running sums, so a new label is learned in one step, from far fewer examples than a network needs.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch.nn.functional import normalize

from slotstream.taggers.base import Arrays
from slotstream.taggers.compiled import Floats
from slotstream.taggers.labels import Labels
from slotstream.taggers.neural.discriminant import ClassSums, Discriminant
from slotstream.taggers.neural.features import Features
from slotstream.taggers.neural.layers import grow
from slotstream.utterance import OUT_OF_SCOPE, Utterance

# The vectors are not Gaussian, and the discriminants would be far too sure.
_INTENT_SHARPNESS, _SLOT_SHARPNESS, _INTENTS_SLOTS_WEIGHT = 0.17, 0.06, 0.6
# With so much data, a network needs half as much advice. With far more, advice on slots only harms it.
_ENOUGH_TOKENS, _ENOUGH_OF_AN_INTENT = 14_000, 60
_HEAD_START = 0.75  # For an intent that the network has not met, and so could only argue against.
_HALF_TRUSTED = 200  # Times that the network has met an intent.


class Prototypes:
    def __init__(self, width: int) -> None:
        self.sentences, self.tokens = ClassSums(width), ClassSums(width)
        """By intent, or all as one while there is no intent; and by slot, after those in none."""
        self.met = torch.zeros(0)
        """How often the network has met each intent, repeats included."""
        self.slots = torch.zeros(0, 1)
        """For each intent: its examples whose slots are all labelled, then those that have each slot."""

    def arrays(self) -> Arrays:
        return {name: tensor.numpy().copy() for name, tensor in self._tensors().items()}

    @classmethod
    def stored_in(cls, arrays: Arrays) -> Self:
        found = cls(0)
        for name, tensor in found._tensors().items():
            tensor.data = torch.tensor(arrays[name])
        return found

    def add_names(self, vectors: torch.Tensor) -> None:
        """Of the next intents. A name such as `alarm_set` is as good as one more example."""
        if not len(self.met):
            self.sentences = ClassSums(vectors.shape[1])
        count = len(self.met) + len(vectors)
        self.sentences.add(vectors, torch.arange(len(self.met), count), count)
        grow(self.met, [count])

    def add(
        self, examples: Sequence[Utterance], features: Features, labels: Labels, weight: float, repeats: float
    ) -> None:
        """The network meets these so many `repeats` for each time that they count."""
        intents, tags = (
            labels.intent_numbers(examples),
            labels.tags(examples, features.offsets, features.bounds),
        )
        slots = torch.from_numpy(np.where(tags < 0, tags, (tags + 1) // 2))
        self.tokens.add(normalize(features.vectors.float()), slots, 1 + len(labels.slots), weight)
        self.sentences.add(features.sentences(), *_classes(examples, labels), weight)
        grow(self.slots, (len(labels.intents), 1 + len(labels.slots)))
        met, counts = self.met.numpy(), self.slots.numpy()
        for each, intent in zip(examples, intents.tolist(), strict=True):
            if each.intent is not None:
                met[intent] += weight * repeats
                if each.spans is not None and not each.partial:
                    counts[intent, [0, *{1 + labels.slots[span.label] for span in each.spans}]] += weight

    def _tensors(self) -> dict[str, torch.Tensor]:
        sums = {
            f"{kind}.{name}": each
            for kind in ("sentences", "tokens")
            for name, each in vars(getattr(self, kind)).items()
        }
        return {
            f"prototypes.{name}": each
            for name, each in (sums | {"met": self.met, "slots": self.slots}).items()
        }


def _classes(examples: Sequence[Utterance], labels: Labels) -> tuple[torch.Tensor, int]:
    if not labels.intents:
        return torch.zeros(len(examples), dtype=torch.int64), 1
    return torch.from_numpy(labels.intent_numbers(examples)), len(labels.intents)


def closeness_after(learned: Sequence[Utterance], vectors: torch.Tensor, labels: Labels) -> Floats:
    """Of the sentence vectors that come after those of the `learned` examples."""
    sums = ClassSums(vectors.shape[1])
    sums.add(vectors[: len(learned)], *_classes(learned, labels))
    return Discriminant(sums).closeness(vectors[len(learned) :], labels.intents.get(OUT_OF_SCOPE)).numpy()


class Advice:
    """Prototypes as they stand, arranged to be added to a network's scores."""

    def __init__(self, prototypes: Prototypes) -> None:
        tokens, has_slots = prototypes.tokens, len(prototypes.tokens.counts) > 1
        self.sentences = Discriminant(prototypes.sentences) if len(prototypes.sentences.counts) else None
        self._intents = self.sentences if len(prototypes.met) else None
        self._slots = Discriminant(tokens) if has_slots else None
        self.need_for_slots = 1 / (1 + (float(tokens.seen) / _ENOUGH_TOKENS) ** 2)
        each_intent = float(prototypes.sentences.seen) / max(1, len(prototypes.met))
        self._need_for_intents = 1 / (1 + each_intent / _ENOUGH_OF_AN_INTENT)
        self._trust = prototypes.met / (prototypes.met + _HALF_TRUSTED)
        totals, slots = prototypes.slots[:, :1], prototypes.slots[:, 1:]
        overall = (slots.sum(0) + 1) / (totals.sum() + 2)
        self._lifts = (slots / overall + 1) / (totals + 1)

    def joined(
        self, features: Features, tags: torch.Tensor, intents: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """A network has less say about intents that it has seldom met. Likely ones favour their slots."""
        if self._intents:
            need = self._need_for_intents
            learned = self._trust * ((1 - need / 2) * intents.log_softmax(1) - _HEAD_START)
            intents = (1 + need) / 2 * _INTENT_SHARPNESS * self._intents(features.sentences()) + learned
        if self._slots:
            by_slot = _SLOT_SHARPNESS * self._slots(normalize(features.vectors.float()))
            more = by_slot.repeat_interleave(2, 1)[:, 1:]  # For O, then for each B and I.
            if self._intents:
                lifts = _INTENTS_SLOTS_WEIGHT * (intents.detach().softmax(1) @ self._lifts).log()
                more[:, 1::2] += lifts.repeat_interleave(torch.from_numpy(np.diff(features.bounds)), 0)
            tags = tags + self.need_for_slots * more
        return tags, intents
