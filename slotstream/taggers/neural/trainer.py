"""One step of a neural tagger's training, which updates, full retrains and pretraining share."""

from typing import Any

import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.optim.adamw import adamw

from slotstream.taggers import crf
from slotstream.taggers.hints import hints_for
from slotstream.taggers.labels import Labels
from slotstream.taggers.neural.features import Features
from slotstream.taggers.neural.layers import grow, own_copy
from slotstream.taggers.neural.network import Network, Shapes
from slotstream.taggers.neural.prototypes import Advice
from slotstream.utterance import Utterance

_INTENT_WEIGHT = 0.4
_ADAMW: dict[str, Any] = {"beta1": 0.9, "beta2": 0.98, "eps": 1e-8}
_ADAMW |= {"fused": True, "amsgrad": False, "maximize": False}


class Trainer:
    """A copy of a network, which takes the gradient steps."""

    def __init__(self, start: Network) -> None:
        self.network = own_copy(start).train()
        self._optimisers = {
            name: _AdamW(weights, start.rate_share(name), start.weight_decay)
            for name, weights in self.network.named_parameters()
        }
        self._steps = 0

    def step(
        self,
        examples: list[Utterance],
        features: Features,
        labels: Labels,
        rate: float,
        advice: Advice | None = None,
    ) -> None:
        """With `advice`, the network learns both to be right alone and to overrule that where it is wrong."""
        self.grow(self.network.room_for(labels, features))
        tags, intents, transitions = (
            each.cpu() for each in (*self.network(features), self.network.transitions)
        )
        links, gold = (
            crf.links(transitions.detach().numpy()),
            labels.tags(examples, features.offsets, features.bounds),
        )
        gold_intents, loss = torch.from_numpy(labels.intent_numbers(examples)), torch.zeros(())
        hints = hints_for(examples, features.offsets, features.bounds, labels)
        for tag_scores, intent_scores in [
            (tags, intents),
            *([advice.joined(features, tags, intents)] if advice else ()),
        ]:
            hints.add_to(scores := tag_scores.detach().numpy().copy())
            by_tag, by_transition = crf.gradients(scores, links, features.bounds, gold)
            # The CRF gives its own gradients; this sum has the same ones.
            loss += (tag_scores * torch.from_numpy(by_tag)).sum()
            loss += (transitions * torch.from_numpy(by_transition)).sum()
            if labels.intents:
                loss += _INTENT_WEIGHT * cross_entropy(
                    intent_scores, gold_intents, ignore_index=crf.UNKNOWN, reduction="sum"
                )
        self.descend(loss / len(examples), rate)

    def grow(self, shapes: Shapes) -> None:
        """A grown weight is a new parameter, since autograd may remember the shape of the old one."""
        for name, shape in shapes.items():
            if (weights := self.network.get_parameter(name)).shape != shape:
                self.network.register_parameter(name, self._optimisers[name].grown(weights, shape))

    def descend(self, loss: torch.Tensor, rate: float) -> None:
        self._steps += 1
        for optimiser in self._optimisers.values():
            # Adam's first steps are blind to scale, and would jolt a restored model.
            optimiser.rate = rate * min(1, self._steps / 10)
        loss.backward()


class _AdamW:
    """Moves one weight as soon as its gradient is known, so the gradients are never all in memory at once.

    PyTorch's own class would import a compiler: a second, and 200 MB.
    """

    def __init__(self, weights: nn.Parameter, share: float, decay: float) -> None:
        self.rate, self._share, self._decay = 0.0, share, decay
        self._moments, self._steps = [torch.zeros_like(weights) for _ in range(2)], weights.new_zeros(())
        weights.register_post_accumulate_grad_hook(self._move)

    def grown(self, weights: nn.Parameter, shape: tuple[int, ...]) -> nn.Parameter:
        weights = nn.Parameter(weights.data)
        for tensor in (weights, *self._moments):
            grow(tensor, shape)
        weights.register_post_accumulate_grad_hook(self._move)
        return weights

    def _move(self, weights: torch.Tensor) -> None:
        assert weights.grad is not None
        (mean, square), rate = self._moments, self.rate * self._share
        adamw(
            [weights],
            [weights.grad],
            [mean],
            [square],
            [],
            [self._steps],
            lr=rate,
            weight_decay=self._decay,
            **_ADAMW,
        )
        weights.grad = None
