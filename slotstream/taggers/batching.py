"""Batches of utterances of like length, so that little time goes on padding."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

_Item = TypeVar("_Item")


def by_length(lengths: Sequence[int], max_tokens: int) -> list[list[int]]:
    """Group indices, shortest first, so that a padded batch of several holds at most `max_tokens`.

    >>> by_length([5, 1, 2, 9], max_tokens=8)
    [[1, 2], [0], [3]]
    """
    batches: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if not batches or (len(batches[-1]) + 1) * lengths[index] > max_tokens:
            batches.append([])
        batches[-1].append(index)
    return batches


def within(indices: list[int], sizes: Sequence[int], most: int) -> list[list[int]]:
    """Halve a group until each part's sizes sum to at most `most`, so that long texts cannot fill memory.

    >>> within([0, 1, 2, 3], [1, 1, 9, 1], most=5)
    [[0, 1], [2], [3]]
    """
    if len(indices) < 2 or sum(sizes[i] for i in indices) <= most:
        return [indices] if indices else []
    half = len(indices) // 2
    return within(indices[:half], sizes, most) + within(indices[half:], sizes, most)


def padding_mask(lengths: NDArray[np.int64]) -> NDArray[np.bool_]:
    """(utterances, longest), true on real tokens."""
    return np.arange(lengths.max()) < lengths[:, None]


def row_filler(rows: int) -> int:
    """Rows to add to a matrix. oneDNN compiles a kernel for each shape, so the shapes must be few."""
    return -rows % (64 if rows > 256 else 32 if rows > 32 else 2)


def filled(indices: NDArray[np.int64], filler: Any = 0) -> NDArray[np.int64]:
    """With `row_filler` more rows."""
    return np.concatenate([indices, np.full((row_filler(len(indices)), *indices.shape[1:]), filler)])


def chunks(
    items: Iterable[_Item], characters: int, length: Callable[[Any], int] = lambda item: len(item.text)
) -> Iterator[list[_Item]]:
    """Take items until their texts reach so many characters, so that long texts cannot fill memory."""
    chunk, size = [], 0
    for item in items:
        chunk.append(item)
        size += length(item)
        if size >= characters:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
