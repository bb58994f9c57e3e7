"""Self-attention within windows that lie end to end.

On a CPU, PyTorch's own kernels take longer over such short windows than the rest of the layer does.
"""

from typing import Any

import numpy as np
import torch
from torch.nn import functional

from slotstream.taggers.batching import filled
from slotstream.taggers.compiled import (
    LANES,
    Floats,
    Ints,
    add_lanes,
    compiled,
    exp_of_negative,
    inlined,
    whole_lanes,
)
from slotstream.taggers.neural.layers import padded_rows, rows

Window = tuple[int, int, int]
"""Its first row, its length, and the size of a head."""


def attend(projected: torch.Tensor, bounds: Ints, heads: int) -> torch.Tensor:
    """Each row holds a query, a key and a value."""
    mixed: torch.Tensor = (_Compiled.apply if projected.is_cpu else attend_padded)(projected, bounds, heads)
    return mixed


def attend_padded(projected: torch.Tensor, bounds: Ints, heads: int) -> torch.Tensor:
    taken, own = padded_rows(bounds)
    queries, keys, values = rows(projected, taken).view(*own.shape, 3, heads, -1).permute(2, 0, 3, 1, 4)
    mask = torch.as_tensor(own[:, None, None], device=projected.device)
    mixed = functional.scaled_dot_product_attention(queries, keys, values, mask)
    return rows(mixed.transpose(1, 2).reshape(own.size, -1), filled(np.flatnonzero(own)))


class _Compiled(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, projected: torch.Tensor, bounds: Ints, heads: int) -> torch.Tensor:
        context.given = projected.detach().float().numpy(), bounds, heads
        return torch.from_numpy(mix(*context.given)).to(projected.dtype)

    @staticmethod
    def backward(context: Any, by_mixed: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        projected, bounds, heads = context.given
        by_projected = _backward(projected, bounds, heads, by_mixed.float().contiguous().numpy())
        return torch.from_numpy(by_projected).to(by_mixed.dtype), None, None


@inlined
def _dot_rows(
    out: Floats, left: Floats, left_at: int, right: Floats, right_at: int, window: Window, turned: Floats
) -> None:
    """out[i, j] = left[i] · right[j], over one head's columns. The rows of `out` have whole lanes."""
    first, length, size = window
    span = whole_lanes(length)
    for j in range(length):
        for d in range(size):
            turned[d, j] = right[first + j, right_at + d]
    for at in range(length * span):
        out[at] = 0
    for d in range(size):
        for i in range(length):
            for j in range(0, span, LANES):
                add_lanes(out, i * span + j, turned, d * turned.shape[1] + j, left[first + i, left_at + d])


@inlined
def _add_rows(
    target: Floats,
    target_at: int,
    source: Floats,
    source_at: int,
    window: Window,
    weights: Floats,
    turn: bool,
) -> None:
    """target[i] += weights[i, j] * source[j], over one head's columns; or weights[j, i], if `turn`."""
    first, length, size = window
    span = whole_lanes(length)
    for j in range(length):
        start = (first + j) * source.shape[1] + source_at
        for i in range(length):
            weight = weights[j * span + i] if turn else weights[i * span + j]
            for d in range(0, size, LANES):
                add_lanes(target, (first + i) * target.shape[1] + target_at + d, source, start + d, weight)


@inlined
def _share_out(shares: Floats, projected: Floats, head: int, window: Window, turned: Floats) -> None:
    """How much of its attention each query gives each key."""
    _, length, size = window
    span, scale = whole_lanes(length), np.float32(size**-0.5)
    _dot_rows(shares, projected, head, projected, projected.shape[1] // 3 + head, window, turned)
    for i in range(length):
        best = shares[i * span]
        for j in range(length):
            best = shares[i * span + j] if shares[i * span + j] > best else best
        for j in range(length):
            shares[i * span + j] -= best
    for at in range(length * span):
        shares[at] = exp_of_negative(shares[at] * scale)
    for i in range(length):
        total = np.float32(0)
        for j in range(length):
            total += shares[i * span + j]
        for j in range(length):
            shares[i * span + j] /= total


@compiled
def mix(projected: Floats, bounds: Ints, heads: int) -> Floats:
    width, longest = projected.shape[1] // 3, whole_lanes(np.diff(bounds).max())
    size, mixed = width // heads, np.zeros((len(projected), width), np.float32)
    turned, shares = np.zeros((size, longest), np.float32), np.empty(longest * longest, np.float32)
    for n in range(len(bounds) - 1):
        window = bounds[n], bounds[n + 1] - bounds[n], size
        for head in range(0, width, size):
            _share_out(shares, projected, head, window, turned)
            _add_rows(mixed, head, projected, 2 * width + head, window, shares, False)
    return mixed


@compiled
def _backward(projected: Floats, bounds: Ints, heads: int, by_mixed: Floats) -> Floats:
    width, longest = projected.shape[1] // 3, whole_lanes(np.diff(bounds).max())
    size, gradient = width // heads, np.zeros_like(projected)
    turned, shares = np.zeros((size, longest), np.float32), np.empty(longest * longest, np.float32)
    by_score, scale = np.empty_like(shares), np.float32(size**-0.5)
    for n in range(len(bounds) - 1):
        length = bounds[n + 1] - bounds[n]
        window, span = (bounds[n], length, size), whole_lanes(length)
        for head in range(0, width, size):
            _share_out(shares, projected, head, window, turned)
            _dot_rows(by_score, by_mixed, head, projected, 2 * width + head, window, turned)
            for row in range(0, length * span, span):
                mean = np.float32(0)
                for at in range(row, row + length):
                    mean += shares[at] * by_score[at]
                for at in range(row, row + length):
                    by_score[at] = shares[at] * (by_score[at] - mean) * scale
            _add_rows(gradient, head, projected, width + head, window, by_score, False)
            _add_rows(gradient, width + head, projected, head, window, by_score, True)
            _add_rows(gradient, 2 * width + head, by_mixed, head, window, shares, True)
    return gradient
