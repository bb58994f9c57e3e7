"""BERT's and RoBERTa's forward pass, over windows laid end to end.

Unlike the general one in `transformers`, it computes no padding and takes no seconds to import.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from torch import nn
from torch.nn import functional

from slotstream.taggers.batching import filled
from slotstream.taggers.compiled import LANES, Ints
from slotstream.taggers.neural.encoder.attention import attend
from slotstream.taggers.neural.encoder.backbone import Backbone, height_of
from slotstream.taggers.neural.layers import dropped, rows, with_weights


def is_bert(config: Mapping[str, Any]) -> bool:
    return (
        config["model_type"] in ("bert", "roberta", "xlm-roberta")
        and (config.get("hidden_act"), config.get("is_decoder", False)) == ("gelu", False)
        and config.get("position_embedding_type", "absolute") == "absolute"
        and config["hidden_size"] // config["num_attention_heads"] % LANES == 0
    )


def load(folder: Path, config: Mapping[str, Any]) -> tuple[torch.Tensor, Backbone]:
    """The table of word pieces, which stays in its file until a row is used, and the rest."""
    weights = {  # The first BERTs have TensorFlow's names.
        name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias"): tensor
        for name, tensor in safetensors.torch.load_file(folder / "model.safetensors").items()
    }
    return weights["embeddings.word_embeddings.weight"], Bert(weights, config)


class Bert(Backbone):
    def __init__(self, weights: Mapping[str, torch.Tensor], config: Mapping[str, Any]) -> None:
        super().__init__()
        self.width, self.depth = config["hidden_size"], config["num_hidden_layers"]
        self.heads, self._dropout = config["num_attention_heads"], config["hidden_dropout_prob"]
        first = 0 if config["model_type"] == "bert" else config["pad_token_id"] + 1
        positions = weights["embeddings.position_embeddings.weight"][first:]
        self.positions = nn.Parameter(positions + weights["embeddings.token_type_embeddings.weight"][0])
        self.norm = _Norm(weights, "embeddings", config)
        self.layers = nn.ModuleList(
            Layer(weights, f"encoder.layer.{number}.", config)
            for number in range(config["num_hidden_layers"])
        )

    def forward(self, inputs: torch.Tensor, bounds: Ints, wanted: Ints) -> torch.Tensor:
        dropout = self._dropout * self.training
        states = dropped(self.embed(inputs, bounds), dropout)
        for number, layer in enumerate(self.layers, 1):
            assert isinstance(layer, Layer)
            mixed = attend(layer.project(states), bounds, self.heads)
            if number == len(self.layers):
                mixed, states = (rows(each, filled(wanted)) for each in (mixed, states))
            states = layer.first_norm(dropped(layer.mix(mixed), dropout) + states)
            change = layer.narrow(functional.gelu(layer.widen(states)))
            states = layer.second_norm(dropped(change, dropout) + states)
        return states

    def lowest_layers(self, count: int) -> Self:
        """A twin that shares its weights."""
        twin = with_weights(self, self.state_dict())
        del twin.layers[count:]
        twin.depth = len(twin.layers)
        return twin

    def embed(self, inputs: torch.Tensor, bounds: Ints) -> torch.Tensor:
        places = np.arange(bounds[-1]) - np.repeat(bounds[:-1], np.diff(bounds))
        states: torch.Tensor = self.norm(inputs + rows(self.positions, filled(places)).to(inputs.dtype))
        return states

    def height(self, name: str) -> float:
        return height_of(int(name.split(".")[1]) if name.startswith("layers.") else 0, len(self.layers))


class Layer(nn.Module):
    def __init__(self, weights: Mapping[str, torch.Tensor], prefix: str, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.project = _Dense(
            weights, *(f"{prefix}attention.self.{part}" for part in ("query", "key", "value"))
        )
        self.mix = _Dense(weights, prefix + "attention.output.dense")
        self.first_norm = _Norm(weights, prefix + "attention.output", config)
        self.widen = _Dense(weights, prefix + "intermediate.dense")
        self.narrow = _Dense(weights, prefix + "output.dense")
        self.second_norm = _Norm(weights, prefix + "output", config)


class _Dense(nn.Module):
    def __init__(self, weights: Mapping[str, torch.Tensor], *names: str) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.cat([weights[name + ".weight"] for name in names]))
        self.bias = nn.Parameter(torch.cat([weights[name + ".bias"] for name in names]))

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        return functional.linear(states, self.weight, self.bias)


class _Norm(nn.Module):
    def __init__(self, weights: Mapping[str, torch.Tensor], name: str, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.weight = nn.Parameter(weights[name + ".LayerNorm.weight"])
        self.bias = nn.Parameter(weights[name + ".LayerNorm.bias"])
        self.epsilon = config["layer_norm_eps"]

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(states, self.weight.shape, self.weight, self.bias, self.epsilon)
