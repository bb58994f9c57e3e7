"""The trainable part of the `rnn` tagger: a BiLSTM with a CRF's scores and an intent head."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn.functional import linear

from slotstream.taggers.batching import padding_mask
from slotstream.taggers.crf import Ints
from slotstream.taggers.features import BUCKETS, Features

_PROJECTED, _SPELLING, _HIDDEN = 128, 64, 128
_DROPOUT = 0.35
# Adam moves every weight about equally, so a layer's gain sets how fast it learns. The wide projection
# must go slowly or it saturates the LSTM; the heads must go fast or rare labels are never learned.
_PROJECTION_GAIN, _TAG_GAIN, _INTENT_GAIN = 0.12, 5.0, 2.5
_ROW_MULTIPLE = 32  # oneDNN compiles a kernel for each matrix shape, so filler rows keep the shapes few.


class Batch(NamedTuple):
    """Utterances end to end, then a few filler rows. Only the LSTMs see padding."""

    vectors: torch.Tensor  # (rows, encoder width)
    buckets: torch.Tensor  # (rows, spelling features)
    bounds: Ints  # (utterances + 1,)
    reading: torch.Tensor  # (2, steps, utterances): the row that each direction reads at each step
    read_at: torch.Tensor  # (2, rows): where in (steps * utterances) each direction read each row

    @classmethod
    def of(cls, utterances: Sequence[Features]) -> "Batch":
        lengths = np.array([len(features.tokens) for features in utterances])
        bounds = np.concatenate([[0], lengths.cumsum()])
        steps = np.minimum(np.arange(lengths.max())[:, None], lengths - 1)
        owner, place = np.nonzero(padding_mask(lengths))
        read_at = np.stack([place, lengths[owner] - 1 - place]) * len(lengths) + owner
        vectors, buckets = [each.vectors for each in utterances], [each.buckets for each in utterances]
        filler = -int(bounds[-1]) % _ROW_MULTIPLE if len(utterances) > 1 else 0
        return cls(
            torch.cat([*vectors, vectors[0].new_zeros(filler, vectors[0].shape[1])]),
            torch.from_numpy(np.concatenate([*buckets, np.zeros((filler, buckets[0].shape[1]), int)])),
            bounds,
            torch.from_numpy(np.stack([bounds[:-1] + steps, bounds[1:] - 1 - steps])),
            torch.from_numpy(np.concatenate([read_at, np.zeros((2, filler), int)], axis=1)),
        )


class Network(nn.Module):
    tag_weight: nn.Parameter
    tag_bias: nn.Parameter
    transitions: nn.Parameter
    intent_weight: nn.Parameter

    def __init__(self, width: int, slots: int, intents: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, _PROJECTED)
        # Zeros, so that a spelling never seen in training says nothing.
        self.spelling = nn.Parameter(torch.zeros(BUCKETS, _SPELLING))
        # Two one-way LSTMs: a bidirectional one would read padding first, and packing is slow on a CPU.
        self.lstms = nn.ModuleList(nn.LSTM(_PROJECTED + _SPELLING, _HIDDEN) for _ in range(2))
        for name, shape in self.head_shapes(slots, intents).items():
            self.register_parameter(name, nn.Parameter(torch.zeros(shape)))

    @staticmethod
    def head_shapes(slots: int, intents: int) -> dict[str, tuple[int, ...]]:
        """The parameters that grow with the labels."""
        tags = 2 * slots + 1
        return {
            "tag_weight": (tags, 2 * _HIDDEN),
            "tag_bias": (tags,),
            "transitions": (tags, tags),
            "intent_weight": (intents, 2 * _HIDDEN),
        }

    def forward(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """Return tag scores (tokens, tags) and intent scores (utterances, intents)."""
        dtype = batch.vectors.dtype
        with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
            spelling = _rows(self.spelling, batch.buckets)  # (rows, spelling features, _SPELLING)
            # Whole features go missing, as they do for a new word.
            spelling = self._dropped(spelling, (*batch.buckets.shape, 1)).sum(1).to(dtype)
            inputs = self._dropped(torch.cat([self.project(batch.vectors) * _PROJECTION_GAIN, spelling], 1))
            directions = [
                _rows(lstm(_rows(inputs, reading))[0].flatten(0, 1), read_at)
                for lstm, reading, read_at in zip(self.lstms, batch.reading, batch.read_at, strict=True)
            ]
            states = self._dropped(torch.cat(directions, 1))  # (rows, 2 * _HIDDEN)
            tags = linear(states, self.tag_weight * _TAG_GAIN, self.tag_bias)
            intents = linear(_pooling(batch.bounds, len(states)) @ states, self.intent_weight * _INTENT_GAIN)
            return tags[: batch.bounds[-1]].float(), intents.float()

    def _dropped(self, values: torch.Tensor, shape: Sequence[int] | None = None) -> torch.Tensor:
        """Dropout by a mask cut from a long one at a random place: drawing each anew is slow."""
        if not self.training:
            return values
        size = math.prod(shape or values.shape)
        masks = _dropout_masks(max(20, size.bit_length() + 1), values.dtype)
        start = int(torch.randint(len(masks) - size, ()))
        return values * masks[start : start + size].view(*shape or values.shape)


def _rows(table: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """`table[indices]`, with a much faster backward pass."""
    return table.index_select(0, indices.flatten()).view(*indices.shape, -1)


def _pooling(bounds: Ints, rows: int) -> torch.Tensor:
    """(utterances, rows): sums an utterance's tokens, over the root of its length."""
    first, stop, row = bounds[:-1, None], bounds[1:, None], np.arange(rows)
    return torch.from_numpy(((first <= row) & (row < stop)) * (stop - first).astype(np.float32) ** -0.5)


@lru_cache(maxsize=4)
def _dropout_masks(log_size: int, dtype: torch.dtype) -> torch.Tensor:
    kept = torch.rand(1 << log_size, generator=torch.Generator().manual_seed(0)) >= _DROPOUT
    return (kept / (1 - _DROPOUT)).to(dtype)
