"""F1 with its uncertainty, from counts. Intervals resample whole utterances."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Tally = NDArray[np.int64]
"""One row an utterance: spans correct, spans predicted, spans in the truth."""

LEAST_UTTERANCES = 30
LEAST_SPANS = 20
_RESAMPLES = 400


class Estimate(NamedTuple):
    """A value in F1 points, with its 95% interval."""

    value: float
    low: float
    high: float


def is_enough(tally: Tally) -> bool:
    return len(tally) >= LEAST_UTTERANCES and int(tally[:, 2].sum()) >= LEAST_SPANS


def f1(tally: Tally) -> Estimate | None:
    """None when there is too little to judge by.

    >>> f1(np.array([[1, 1, 1]] * 90 + [[0, 1, 1]] * 10)).value
    90.0
    """
    if not is_enough(tally):
        return None
    # Resampling cannot show a mistake that the sample missed, so the low end allows for one more.
    spans = math.ceil(tally[:, 2].mean())
    low = np.quantile(_resampled(np.concatenate([tally, [[0, spans, spans]]])), 0.025)
    return Estimate(float(_f1(tally.sum(0))), float(low), float(np.quantile(_resampled(tally), 0.975)))


def gain(tally: Tally, over: Tally | None) -> Estimate | None:
    """How much better one model is than another on the same utterances. Pairing cancels most noise."""
    if over is None or not is_enough(tally):
        return None
    low, high = np.quantile(_resampled(tally) - _resampled(over), [0.025, 0.975])
    return Estimate(float(_f1(tally.sum(0)) - _f1(over.sum(0))), float(low), float(high))


def _f1(totals: Tally) -> NDArray[np.float64]:
    points: NDArray[np.float64] = 200 * totals[..., 0] / np.maximum(1, totals[..., 1] + totals[..., 2])
    return points


def _resampled(tally: Tally) -> NDArray[np.float64]:
    # By columns: NumPy's integer product is slow, and its float one wakes threads that then spin.
    return _f1(
        np.einsum("ru,cu->rc", _times_drawn(len(tally)), tally.T.astype(np.float32, order="C")).astype(int)
    )


@lru_cache(maxsize=8)
def _times_drawn(size: int) -> NDArray[np.float32]:
    """(resamples, size). Seeded, so that the same counts always lead to the same decision."""
    draws = np.random.default_rng(size).integers(size, size=(_RESAMPLES, size))
    cells = draws + size * np.arange(_RESAMPLES)[:, None]
    return np.bincount(cells.ravel(), minlength=draws.size).reshape(draws.shape).astype(np.float32)
