"""The trainable part of the `rnn` tagger: a BiLSTM with a CRF's scores and an intent head."""

import numpy as np
import torch
from torch import nn
from torch.nn.functional import linear

from slotstream.taggers.batching import padding_mask, row_filler
from slotstream.taggers.compiled import Floats, Ints
from slotstream.taggers.neural.features import BUCKETS, Features
from slotstream.taggers.neural.layers import AttentionPooling, dropped, own_copy, rows
from slotstream.taggers.neural.network import Frozen, Network
from slotstream.taggers.neural.rnn.recurrence import HIDDEN, read_both_ways

_PROJECTED, _SPELLING = 128, 64
_DROPOUT = 0.35
# Adam moves every weight about equally, so a layer's gain sets how fast it learns. The wide projection
# must go slowly or it saturates the LSTM; the heads must go fast or rare labels are never learned.
_PROJECTION_GAIN, _TAG_GAIN, _INTENT_GAIN = 0.12, 5.0, 2.5


class BiLstm(Network):
    """Utterances lie end to end, then a few filler rows. Only the LSTMs see padding."""

    weight_decay = 0.2

    def __init__(self, width: int, attention_pooling: bool, dtype: torch.dtype) -> None:
        super().__init__(2 * HIDDEN, attention_pooling)
        self._dtype = dtype
        self.project = nn.Linear(width, _PROJECTED)
        # Zeros, so that a spelling never seen in training says nothing.
        self.spelling = nn.Parameter(torch.zeros(BUCKETS, _SPELLING))
        # Two one-way LSTMs: a bidirectional one would read padding first, and packing is slow on a CPU.
        self.lstms = nn.ModuleList(nn.LSTM(_PROJECTED + _SPELLING, HIDDEN) for _ in range(2))

    def forward(self, features: Features) -> tuple[torch.Tensor, torch.Tensor]:
        (vectors, buckets), dropout = _filled(features, self._dtype), _DROPOUT * self.training
        with torch.autocast("cpu", torch.bfloat16, enabled=vectors.dtype == torch.bfloat16):
            spelling = rows(self.spelling, buckets)  # (rows, spelling features, _SPELLING)
            # Whole features go missing, as they do for a new word.
            spelling = dropped(spelling, dropout, (*buckets.shape, 1)).sum(1).to(vectors.dtype)
            inputs = dropped(torch.cat([self.project(vectors) * _PROJECTION_GAIN, spelling], 1), dropout)
            directions = [
                rows(lstm(rows(inputs, reading))[0].flatten(0, 1), read_at)
                for lstm, reading, read_at in zip(self.lstms, *_reading_order(features.bounds), strict=True)
            ]
            states = dropped(torch.cat(directions, 1), dropout)  # (rows, 2 * HIDDEN)
            tags = linear(states, self.tag_weight * _TAG_GAIN, self.tag_bias)
            pooled = _pooled(states, features.bounds, self.pooling)
            return tags[: features.bounds[-1]].float(), linear(
                pooled, self.intent_weight * _INTENT_GAIN
            ).float()

    def frozen(self) -> Frozen:
        return _Frozen(self, self._dtype)


class _Frozen:
    """A network arranged for tagging: its gains folded in, its weights converted once, and no padding."""

    def __init__(self, network: BiLstm, dtype: torch.dtype) -> None:
        network = own_copy(network).requires_grad_(False)
        weights = network.state_dict()

        def both(name: str) -> torch.Tensor:
            return torch.stack([weights[f"lstms.{way}.{name}_l0"] for way in range(2)])

        self._pooling, self._dtype = network.pooling, dtype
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
        (vectors, buckets), bounds = _filled(features, self._dtype), features.bounds
        spelling = rows(self._spelling, buckets).sum(1).to(vectors.dtype)
        gates = (
            linear(torch.cat([linear(vectors, *self._project), spelling], 1), *self._gates).float().numpy()
        )
        states = read_both_ways(gates.reshape(len(gates), 2, -1), self._recurrent, bounds).reshape(
            len(gates), -1
        )
        tags = linear(torch.from_numpy(states).to(vectors.dtype), *self._tags).float().numpy()
        pooled = _pooled(torch.from_numpy(states), bounds, self._pooling)
        return tags[: bounds[-1]], linear(pooled, self._intents).numpy()


def _filled(features: Features, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
    vectors, buckets = features.vectors.to(dtype), torch.from_numpy(features.buckets)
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


def _pooled(states: torch.Tensor, bounds: Ints, attention: AttentionPooling | None) -> torch.Tensor:
    """The mean of each utterance's states, times the root of its length."""
    first, stop, row = bounds[:-1, None], bounds[1:, None], np.arange(len(states))
    roots = (stop - first).astype(np.float32) ** 0.5
    if attention:
        pooled: torch.Tensor = attention(states, bounds) * torch.from_numpy(roots)
        return pooled
    return torch.from_numpy(((first <= row) & (row < stop)) / roots) @ states
