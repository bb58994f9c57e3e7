"""An encoder without its table of word pieces."""

from abc import ABC, abstractmethod
from typing import Self

import torch
from torch import nn

from slotstream.taggers.compiled import Ints


class Backbone(nn.Module, ABC):
    width: int
    depth: int

    @abstractmethod
    def forward(self, inputs: torch.Tensor, bounds: Ints, wanted: Ints) -> torch.Tensor:
        """The last layer's state for each `wanted` row, and perhaps some filler rows.

        `inputs` has the embedded pieces of windows laid end to end, then filler rows.
        """

    @abstractmethod
    def height(self, name: str) -> float:
        """Where a weight lies, from 0 for the embeddings and the first layer to 1 for the last."""

    def lowest_layers(self, count: int) -> Self:
        """Or itself, where the layers cannot be taken apart."""
        return self


def height_of(layer: int, layers: int) -> float:
    return layer / (layers - 1) if layers > 1 else 0.5
