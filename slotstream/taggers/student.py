"""One step of the `rnn` tagger's training, which updates and full retrains share."""

import copy
from typing import Any

import torch
from torch.nn.functional import cross_entropy
from torch.optim.adamw import adamw

from slotstream.taggers import crf
from slotstream.taggers.features import Features
from slotstream.taggers.labels import UNKNOWN, Labels
from slotstream.taggers.network import Network
from slotstream.utterance import Utterance

_INTENT_WEIGHT = 0.4
_ADAMW: dict[str, Any] = {"beta1": 0.9, "beta2": 0.98, "eps": 1e-8, "weight_decay": 0.2}
_ADAMW |= {"fused": True, "amsgrad": False, "maximize": False}


class Student:
    """The network that takes the gradient steps."""

    def __init__(self, start: Network) -> None:
        self.network = copy.deepcopy(start).train()
        # AdamW's two moments and its count of steps. Its class would import a compiler: a second, and 200 MB.
        self._moments = {
            name: (torch.zeros_like(weights), torch.zeros_like(weights), torch.zeros(()))
            for name, weights in self.network.named_parameters()
        }
        self._steps = 0

    def step(self, examples: list[Utterance], features: Features, labels: Labels, rate: float) -> None:
        tag_scores, intent_scores = self.network(features)
        by_tag, by_transition = crf.gradients(
            tag_scores.detach().numpy(),
            crf.links(self.network.transitions.detach().numpy()),
            features.bounds,
            labels.tags(examples, features.offsets, features.bounds),
        )
        # The CRF gives its own gradients; this sum has the same ones.
        loss = (tag_scores * torch.from_numpy(by_tag)).sum()
        loss += (self.network.transitions * torch.from_numpy(by_transition)).sum()
        if labels.intents:
            intents = torch.from_numpy(labels.intent_numbers(examples))
            loss += _INTENT_WEIGHT * cross_entropy(
                intent_scores, intents, ignore_index=UNKNOWN, reduction="sum"
            )
        (loss / len(examples)).backward()
        self._steps += 1
        # Adam's first steps are blind to scale, and would jolt a restored model.
        self._descend(rate * min(1, self._steps / 10))

    def tensors_shaped_like(self, name: str) -> list[torch.Tensor]:
        return [self.network.get_parameter(name), *self._moments[name][:2]]

    @torch.no_grad()
    def _descend(self, rate: float) -> None:
        rows = [
            (weights, weights.grad, *self._moments[name])
            for name, weights in self.network.named_parameters()
            if weights.grad is not None
        ]
        weights, gradients, means, squares, steps = map(list, zip(*rows, strict=True))
        adamw(weights, gradients, means, squares, [], steps, lr=rate, **_ADAMW)
        self.network.zero_grad()
