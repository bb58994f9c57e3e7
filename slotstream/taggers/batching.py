"""Batches of utterances of like length, so that little time goes on padding."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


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


def padding_mask(lengths: NDArray[np.int64], width: int | None = None) -> NDArray[np.bool_]:
    """(utterances, width), true on real tokens."""
    return np.arange(width or lengths.max()) < lengths[:, None]
