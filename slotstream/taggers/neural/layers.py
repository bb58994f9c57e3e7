"""The PyTorch pieces that the `rnn` and `transformer` taggers share."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import TypeVar

import numpy as np
import torch
from torch import nn

from slotstream.taggers.batching import padding_mask
from slotstream.taggers.compiled import Ints

_Module = TypeVar("_Module", bound=nn.Module)


def native_dtype() -> torch.dtype:
    """bfloat16 is several times faster where the CPU has it, and far slower where it is emulated."""
    cpu = torch.cpu.get_capabilities()
    return torch.bfloat16 if cpu.get("avx512_bf16") or cpu.get("amx_bf16") else torch.float32


def with_weights(module: _Module, weights: Mapping[str, torch.Tensor]) -> _Module:
    """A twin that uses these very tensors, whatever their shapes. It keeps any that they lack."""
    stand_ins = {
        id(old): nn.Parameter(weights[name]) if isinstance(old, nn.Parameter) else weights[name]
        for name, old in module.state_dict(keep_vars=True).items()
        if name in weights
    }
    return copy.deepcopy(module, stand_ins)


def converted(module: _Module, convert: Callable[[torch.Tensor], torch.Tensor]) -> _Module:
    """A twin with each weight converted, and each table of integers copied."""
    weights = module.state_dict().items()
    return with_weights(
        module, {name: convert(w) if w.is_floating_point() else w.clone() for name, w in weights}
    )


def own_copy(module: _Module) -> _Module:
    return converted(module, lambda weights: weights.to(torch.float32, copy=True))


def grow(tensor: torch.Tensor, shape: Sequence[int]) -> None:
    """In place, with zeros."""
    if tensor.shape != tuple(shape):
        grown = tensor.new_zeros(shape)
        grown[tuple(map(slice, tensor.shape))] = tensor.data
        tensor.data = grown


def rows(table: torch.Tensor, indices: torch.Tensor | Ints) -> torch.Tensor:
    """`table[indices]`, with a much faster backward pass."""
    indices = torch.as_tensor(indices, device=table.device)
    return table.index_select(0, indices.flatten()).view(*indices.shape, table.shape[1])


def padded_rows(bounds: Ints) -> tuple[Ints, np.ndarray]:
    """For runs laid end to end: the row at each (run, place), and whether that is the run's own."""
    own = padding_mask(np.diff(bounds))
    return (bounds[:-1, None] + np.arange(own.shape[1])) * own, own


def dropped(values: torch.Tensor, share: float, shape: Sequence[int] | None = None) -> torch.Tensor:
    """Dropout by a mask cut from a long one at a random place: on a CPU, drawing each anew is slow."""
    if not share:
        return values
    size = math.prod(shape or values.shape)
    masks = _dropout_masks(max(20, size.bit_length() + 1), share, values.dtype, values.device)
    start = int(torch.randint(len(masks) - size, ()))
    return values * masks[start : start + size].view(*shape or values.shape)


@lru_cache(maxsize=4)
def _dropout_masks(log_size: int, share: float, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    kept = torch.rand(1 << log_size, generator=torch.Generator().manual_seed(0)) >= share
    return (kept / (1 - share)).to(device, dtype)


class AttentionPooling(nn.Module):
    """A learned, weighted mean of each utterance's states. It starts as the plain mean."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.look = nn.Linear(width, 64)
        self.weigh = nn.Parameter(torch.zeros(64))

    def forward(self, states: torch.Tensor, bounds: Ints) -> torch.Tensor:
        lengths = torch.as_tensor(np.diff(bounds), device=states.device)
        owners = torch.repeat_interleave(lengths)
        scores = (self.look(states).tanh() * self.weigh).sum(1, keepdim=True)[: len(owners)].float()
        odds = scores.clamp(-30, 30).exp()
        weighted = torch.cat([odds, odds * states[: len(owners)]], 1)
        sums = weighted.new_zeros(len(lengths), weighted.shape[1]).index_add(0, owners, weighted)
        return sums[:, 1:] / sums[:, :1]
