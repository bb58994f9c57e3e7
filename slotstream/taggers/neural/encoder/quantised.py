"""A frozen BERT in 8-bit integers, which an x86 CPU multiplies two to four times as fast as floats.

Each row has its own scale, so no text's vectors depend on the others in its batch.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from slotstream.taggers.batching import filled
from slotstream.taggers.compiled import Floats, Ints, compiled, exp_of_negative, inlined
from slotstream.taggers.neural.encoder import attention
from slotstream.taggers.neural.encoder.bert import Bert, Layer

_ZERO = 128  # Values are unsigned, and this one stands for 0.
_MOST_FOR_WEIGHTS = 63  # With more, AVX2's sums of two products would overflow.


class Rows(NamedTuple):
    values: NDArray[np.uint8]
    scales: Floats


class Product(NamedTuple):
    """Its value at (i, j) is `sums[i, j] * scales[i] + bias[j]`."""

    sums: Floats
    scales: Floats
    bias: Floats


def is_fast_here() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx2") and torch.backends.mkldnn.is_available())


class QuantisedBert:
    def __init__(self, bert: Bert) -> None:
        self._embed, self._heads = bert.embed, bert.heads
        self._layers = [_Layer(layer) for layer in bert.layers if isinstance(layer, Layer)]

    def __call__(self, inputs: torch.Tensor, bounds: Ints, wanted: Ints) -> torch.Tensor:
        states = self._embed(inputs.float(), bounds).numpy()
        for layer in self._layers:
            mixed = attention.mix(_values(layer.project(_quantise(states))), bounds, self._heads)
            if layer is self._layers[-1]:
                mixed, states = mixed[filled(wanted)], states[filled(wanted)]
            _add_and_normalise(states, layer.mix(_quantise(mixed)), *layer.first_norm)
            _add_and_normalise(
                states, layer.narrow(_gelu(layer.widen(_quantise(states)))), *layer.second_norm
            )
        return torch.from_numpy(states)


class _Layer:
    def __init__(self, layer: Layer) -> None:
        self.project, self.mix, self.widen, self.narrow = (
            _Dense(each.weight, each.bias) for each in (layer.project, layer.mix, layer.widen, layer.narrow)
        )
        self.first_norm, self.second_norm = (
            (_array(each.weight), _array(each.bias), each.epsilon)
            for each in (layer.first_norm, layer.second_norm)
        )


class _Dense:
    def __init__(self, weight: nn.Parameter, bias: nn.Parameter) -> None:
        self._scales = weight.data.float().abs().amax(1).clamp(min=1e-12) / _MOST_FOR_WEIGHTS
        whole = (weight.data / self._scales[:, None]).round().to(torch.int8)
        self._weights, self._bias = torch.ops.onednn.qlinear_prepack(whole, None), _array(bias)
        self._zeros = torch.zeros(len(whole), dtype=torch.int64)

    def __call__(self, rows: Rows) -> Product:
        inputs, weights = (
            (torch.from_numpy(rows.values), 1.0, _ZERO),
            (self._weights, self._scales, self._zeros),
        )
        sums = torch.ops.onednn.qlinear_pointwise(
            *inputs, *weights, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return Product(sums.numpy(), rows.scales, self._bias)


def _array(weights: nn.Parameter) -> Floats:
    return weights.detach().float().numpy()


@inlined
def _read_row(product: Product, i: int, row: Floats) -> None:
    sums, scale, bias = product.sums[i], product.scales[i], product.bias
    for j in range(len(row)):
        row[j] = sums[j] * scale + bias[j]


@inlined
def _write_row(row: Floats, rows: Rows, i: int) -> None:
    bits, most, values = row.view(np.int32), np.int32(1 << 23), rows.values[i]
    for j in range(
        len(row)
    ):  # Floats without their signs are ordered as their bits, whose maximum is vectorised.
        most = max(most, np.int32(bits[j] & 0x7FFFFFFF))
    rows.scales[i] = np.int32(most).view(np.float32) / np.float32(127)
    factor = np.float32(1) / rows.scales[i]
    for j in range(len(row)):
        values[j] = np.uint8(np.int32(row[j] * factor + np.float32(_ZERO + 0.5)))


@compiled
def _quantise(matrix: Floats) -> Rows:
    rows = Rows(np.empty(matrix.shape, np.uint8), np.empty(len(matrix), np.float32))
    for i in range(len(matrix)):
        _write_row(matrix[i], rows, i)
    return rows


@compiled
def _values(product: Product) -> Floats:
    values = np.empty(product.sums.shape, np.float32)
    for i in range(len(values)):
        _read_row(product, i, values[i])
    return values


@compiled
def _gelu(product: Product) -> Rows:
    """By its usual approximation, which is far finer than 8 bits."""
    count, width = product.sums.shape
    rows, row = (
        Rows(np.empty((count, width), np.uint8), np.empty(count, np.float32)),
        np.empty(width, np.float32),
    )
    for i in range(count):
        _read_row(product, i, row)
        for j in range(width):
            x = row[j]
            odds = exp_of_negative(-abs(x) * (np.float32(1.5958) + np.float32(0.07135) * x * x))
            row[j] = x * (np.float32(1) if x > 0 else odds) / (np.float32(1) + odds)
        _write_row(row, rows, i)
    return rows


@compiled
def _add_and_normalise(states: Floats, change: Product, gain: Floats, shift: Floats, epsilon: float) -> None:
    width = states.shape[1]
    row = np.empty(width, np.float32)
    for i in range(len(states)):
        _read_row(change, i, row)
        state, total, squares = states[i], np.float32(0), np.float32(0)
        for j in range(width):
            row[j] += state[j]
            total += row[j]
            squares += row[j] * row[j]
        mean = np.float32(total / width)
        factor = np.float32((max(0.0, squares / width - mean * mean) + epsilon) ** -0.5)
        for j in range(width):
            state[j] = (row[j] - mean) * factor * gain[j] + shift[j]
