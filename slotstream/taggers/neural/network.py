"""What a neural tagger's network must be: something that scores tags and intents, and can grow."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import torch
from torch import nn

from slotstream.taggers.compiled import Floats
from slotstream.taggers.labels import Labels
from slotstream.taggers.neural.features import Features
from slotstream.taggers.neural.layers import AttentionPooling

Shapes = dict[str, tuple[int, ...]]
Frozen = Callable[[Features], tuple[Floats, Floats]]
"""Gives tag scores (tokens, tags) and intent scores (utterances, intents)."""


class Network(nn.Module, ABC):
    weight_decay: ClassVar[float]
    say_on_much_data: ClassVar[float] = 1.0
    """Its weight in an ensemble. On little data, all weigh the same."""

    def __init__(self, width: int, attention_pooling: bool) -> None:
        super().__init__()
        self.tag_weight = nn.Parameter(torch.zeros(1, width))
        self.tag_bias = nn.Parameter(torch.zeros(1))
        self.transitions = nn.Parameter(torch.zeros(1, 1))
        self.intent_weight = nn.Parameter(torch.zeros(0, width))
        self.pooling = AttentionPooling(width) if attention_pooling else None

    @abstractmethod
    def forward(self, features: Features) -> tuple[torch.Tensor, torch.Tensor]:
        """Return tag scores (tokens, tags) and intent scores (utterances, intents)."""

    @abstractmethod
    def frozen(self) -> Frozen:
        """Arrange the present weights for tagging."""

    def room_for(self, labels: Labels, features: Features) -> Shapes:
        """The shapes that the growing weights need before they learn from these."""
        tags, width = labels.tag_count, self.tag_weight.shape[1]
        return {
            "tag_weight": (tags, width),
            "tag_bias": (tags,),
            "transitions": (labels.transitions_needed(len(self.transitions)),) * 2,
            "intent_weight": (len(labels.intents), width),
        }

    def rate_share(self, name: str) -> float:
        """How fast a weight learns, as a multiple of the learning rate."""
        return 1.0
