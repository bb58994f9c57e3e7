"""The trainable part of the `rnn` tagger: a BiLSTM with a CRF's scores and an intent head."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import nn
from torch.nn.functional import linear

from slotstream.taggers import crf
from slotstream.taggers.batching import padding_mask, row_filler
from slotstream.taggers.compiled import Floats, Ints
from slotstream.taggers.features import BUCKETS, Features
from slotstream.taggers.recurrence import HIDDEN, read_both_ways

_PROJECTED, _SPELLING = 128, 64
_DROPOUT = 0.35
# Adam moves every weight about equally, so a layer's gain sets how fast it learns. The wide projection
# must go slowly or it saturates the LSTM; the heads must go fast or rare labels are never learned.
_PROJECTION_GAIN, _TAG_GAIN, _INTENT_GAIN = 0.12, 5.0, 2.5


class Network(nn.Module):
    """Utterances lie end to end, then a few filler rows. Only the LSTMs see padding."""

    tag_weight: nn.Parameter
    tag_bias: nn.Parameter
    transitions: nn.Parameter
    intent_weight: nn.Parameter

    def __init__(self, width: int, tags: int, intents: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, _PROJECTED)
        # Zeros, so that a spelling never seen in training says nothing.
        self.spelling = nn.Parameter(torch.zeros(BUCKETS, _SPELLING))
        # Two one-way LSTMs: a bidirectional one would read padding first, and packing is slow on a CPU.
        self.lstms = nn.ModuleList(nn.LSTM(_PROJECTED + _SPELLING, HIDDEN) for _ in range(2))
        for name, shape in self.head_shapes(tags, intents).items():
            self.register_parameter(name, nn.Parameter(torch.zeros(shape)))

    @staticmethod
    def head_shapes(tags: int, intents: int) -> dict[str, tuple[int, ...]]:
        """The parameters that grow with the labels."""
        return {
            "tag_weight": (tags, 2 * HIDDEN),
            "tag_bias": (tags,),
            "transitions": (tags, tags),
            "intent_weight": (intents, 2 * HIDDEN),
        }

    def forward(self, features: Features) -> tuple[torch.Tensor, torch.Tensor]:
        """Return tag scores (tokens, tags) and intent scores (utterances, intents)."""
        vectors, buckets = _filled(features)
        with torch.autocast("cpu", torch.bfloat16, enabled=vectors.dtype == torch.bfloat16):
            spelling = _rows(self.spelling, buckets)  # (rows, spelling features, _SPELLING)
            # Whole features go missing, as they do for a new word.
            spelling = self._dropped(spelling, (*buckets.shape, 1)).sum(1).to(vectors.dtype)
            inputs = self._dropped(torch.cat([self.project(vectors) * _PROJECTION_GAIN, spelling], 1))
            directions = [
                _rows(lstm(_rows(inputs, reading))[0].flatten(0, 1), read_at)
                for lstm, reading, read_at in zip(self.lstms, *_reading_order(features.bounds), strict=True)
            ]
            states = self._dropped(torch.cat(directions, 1))  # (rows, 2 * HIDDEN)
            tags = linear(states, self.tag_weight * _TAG_GAIN, self.tag_bias)
            pooled = torch.from_numpy(_pooling(features.bounds, len(states))) @ states
            return tags[: features.bounds[-1]].float(), linear(
                pooled, self.intent_weight * _INTENT_GAIN
            ).float()

    def _dropped(self, values: torch.Tensor, shape: Sequence[int] | None = None) -> torch.Tensor:
        """Dropout by a mask cut from a long one at a random place: drawing each anew is slow."""
        if not self.training:
            return values
        size = math.prod(shape or values.shape)
        masks = _dropout_masks(max(20, size.bit_length() + 1), values.dtype)
        start = int(torch.randint(len(masks) - size, ()))
        return values * masks[start : start + size].view(*shape or values.shape)


class Frozen:
    """A network arranged for tagging: its gains folded in, its weights converted once, and no padding."""

    def __init__(self, network: Network, dtype: torch.dtype) -> None:
        weights = network.state_dict()

        def both(name: str) -> torch.Tensor:
            return torch.stack([weights[f"lstms.{way}.{name}_l0"] for way in range(2)])

        self.links = crf.links(weights["transitions"].numpy())
        self._spelling = weights["spelling"]
        self._project = [
            (weights[f"project.{name}"] * _PROJECTION_GAIN).to(dtype) for name in ("weight", "bias")
        ]
        self._gates = [
            each.flatten(0, 1).to(dtype) for each in (both("weight_ih"), both("bias_ih") + both("bias_hh"))
        ]
        self._recurrent = both("weight_hh").transpose(1, 2).contiguous().numpy()
        self._tags = (weights["tag_weight"] * _TAG_GAIN).to(dtype), weights["tag_bias"].to(dtype)
        self._intents = weights["intent_weight"] * _INTENT_GAIN

    def __call__(self, features: Features) -> tuple[Floats, Floats]:
        """Return tag scores (tokens, tags) and intent probabilities (utterances, intents)."""
        (vectors, buckets), bounds = _filled(features), features.bounds
        spelling = _rows(self._spelling, buckets).sum(1).to(vectors.dtype)
        gates = (
            linear(torch.cat([linear(vectors, *self._project), spelling], 1), *self._gates).float().numpy()
        )
        states = read_both_ways(gates.reshape(len(gates), 2, -1), self._recurrent, bounds).reshape(
            len(gates), -1
        )
        tags = linear(torch.from_numpy(states).to(vectors.dtype), *self._tags).float().numpy()
        pooled = torch.from_numpy(_pooling(bounds, len(states))) @ torch.from_numpy(states)
        return tags[: bounds[-1]], linear(pooled, self._intents).softmax(1).numpy()


def _filled(features: Features) -> tuple[torch.Tensor, torch.Tensor]:
    vectors, buckets = features.vectors, torch.from_numpy(features.buckets)
    filler = 0, 0, 0, row_filler(len(vectors))
    return nn.functional.pad(vectors, filler), nn.functional.pad(buckets, filler)


def _reading_order(bounds: Ints) -> tuple[torch.Tensor, torch.Tensor]:
    """For each direction: the row that it reads at each (step, utterance), and where it read each row."""
    lengths = np.diff(bounds)
    steps = np.minimum(np.arange(lengths.max())[:, None], lengths - 1)
    owner, place = np.nonzero(padding_mask(lengths))
    read_at = np.stack([place, lengths[owner] - 1 - place]) * len(lengths) + owner
    return (
        torch.from_numpy(np.stack([bounds[:-1] + steps, bounds[1:] - 1 - steps])),
        torch.from_numpy(np.concatenate([read_at, np.zeros((2, row_filler(bounds[-1])), int)], axis=1)),
    )


def _rows(table: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """`table[indices]`, with a much faster backward pass."""
    return table.index_select(0, indices.flatten()).view(*indices.shape, -1)


def _pooling(bounds: Ints, rows: int) -> Floats:
    """(utterances, rows): sums an utterance's tokens, over the root of its length."""
    first, stop, row = bounds[:-1, None], bounds[1:, None], np.arange(rows)
    weights: Floats = ((first <= row) & (row < stop)) * (stop - first).astype(np.float32) ** -0.5
    return weights


@lru_cache(maxsize=4)
def _dropout_masks(log_size: int, dtype: torch.dtype) -> torch.Tensor:
    kept = torch.rand(1 << log_size, generator=torch.Generator().manual_seed(0)) >= _DROPOUT
    return (kept / (1 - _DROPOUT)).to(dtype)
