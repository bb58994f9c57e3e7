"""BERT's forward pass over windows laid end to end.

Unlike the general one in `transformers`, it computes no padding and takes no seconds to import.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch.nn import functional

from slotstream.taggers.batching import row_filler
from slotstream.taggers.compiled import LANES, Floats, Ints, add_lanes, compiled, exp_of_negative, whole_lanes


def is_bert(config: Mapping[str, Any]) -> bool:
    return (
        (config["model_type"], config.get("hidden_act"), config.get("is_decoder", False))
        == ("bert", "gelu", False)
        and config.get("position_embedding_type", "absolute") == "absolute"
        and config["hidden_size"] // config["num_attention_heads"] % LANES == 0
    )


class Bert:
    def __init__(self, folder: Path, config: Mapping[str, Any], dtype: torch.dtype) -> None:
        weights = safetensors.torch.load_file(folder / "model.safetensors")
        self._layers = [f"encoder.layer.{number}." for number in range(config["num_hidden_layers"])]
        for layer in self._layers:
            for kind in ("weight", "bias"):
                parts = [
                    weights.pop(f"{layer}attention.self.{part}.{kind}") for part in ("query", "key", "value")
                ]
                weights[f"{layer}attention.self.{kind}"] = torch.cat(parts)
        self._words = weights.pop(
            "embeddings.word_embeddings.weight"
        )  # Left in the file until a row is used.
        self._positions = (
            weights["embeddings.position_embeddings.weight"]
            + weights["embeddings.token_type_embeddings.weight"][0]
        )
        self._weights = {name: tensor.to(dtype) for name, tensor in weights.items()}
        self._heads, self._epsilon, self._dtype = (
            config["num_attention_heads"],
            config["layer_norm_eps"],
            dtype,
        )

    def __call__(self, pieces: Ints, bounds: Ints, wanted: Ints) -> torch.Tensor:
        """The last layer's state for each `wanted` piece, and perhaps some filler rows."""
        positions = np.arange(len(pieces)) - np.repeat(bounds[:-1], np.diff(bounds))
        rows = _filled(np.stack([pieces, positions]))
        states = self._words.index_select(0, rows[0]) + self._positions.index_select(0, rows[1])
        states = self._normed(states.to(self._dtype), "embeddings")
        for layer in self._layers:
            projected = self._dense(states, layer + "attention.self").float().numpy()
            mixed = torch.from_numpy(_attend(projected, bounds, self._heads)).to(self._dtype)
            if layer == self._layers[-1]:
                mixed, states = (each.index_select(0, _filled(wanted)) for each in (mixed, states))
            states = self._added(states, mixed, layer + "attention.output")
            wide = functional.gelu(self._dense(states, layer + "intermediate.dense"))
            states = self._added(states, wide, layer + "output")
        return states

    def _dense(self, states: torch.Tensor, name: str) -> torch.Tensor:
        return functional.linear(states, self._weights[name + ".weight"], self._weights[name + ".bias"])

    def _added(self, states: torch.Tensor, change: torch.Tensor, name: str) -> torch.Tensor:
        return self._normed(self._dense(change, name + ".dense").add_(states), name)

    def _normed(self, states: torch.Tensor, name: str) -> torch.Tensor:
        gain, bias = self._weights[name + ".LayerNorm.weight"], self._weights[name + ".LayerNorm.bias"]
        return functional.layer_norm(states, gain.shape, gain, bias, self._epsilon)


def _filled(indices: Ints) -> torch.Tensor:
    filler = np.zeros((*indices.shape[:-1], row_filler(indices.shape[-1])), np.int64)
    return torch.from_numpy(np.concatenate([indices, filler], axis=-1))


@compiled
def _attend(projected: Floats, bounds: Ints, heads: int) -> Floats:
    """Self-attention within each window, from rows that hold a query, a key and a value."""
    width = projected.shape[1] // 3
    size, mixed = width // heads, np.zeros((len(projected), width), np.float32)
    longest = whole_lanes(np.diff(bounds).max())
    keys, odds = np.zeros((size, longest), np.float32), np.empty(longest * longest, np.float32)
    scale = np.float32(size**-0.5)
    for n in range(len(bounds) - 1):
        first, length = bounds[n], bounds[n + 1] - bounds[n]
        span = whole_lanes(length)
        for head in range(0, width, size):
            for j in range(length):
                for d in range(size):
                    keys[d, j] = projected[first + j, width + head + d] * scale
            for at in range(length * span):
                odds[at] = 0
            for d in range(size):
                for i in range(length):
                    for j in range(0, span, LANES):
                        add_lanes(odds, i * span + j, keys, d * longest + j, projected[first + i, head + d])
            for i in range(length):
                best = odds[i * span]
                for j in range(length):
                    best = odds[i * span + j] if odds[i * span + j] > best else best
                for j in range(length):
                    odds[i * span + j] -= best
            for at in range(length * span):
                odds[at] = exp_of_negative(odds[at])
            for i in range(length):
                total = np.float32(0)
                for j in range(length):
                    total += odds[i * span + j]
                for j in range(length):
                    odds[i * span + j] /= total
            for j in range(length):
                value = (first + j) * 3 * width + 2 * width + head
                for i in range(length):
                    for d in range(0, size, LANES):
                        add_lanes(
                            mixed, (first + i) * width + head + d, projected, value + d, odds[i * span + j]
                        )
    return mixed
