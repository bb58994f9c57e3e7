"""Scores with their uncertainty, from counts. Intervals resample whole utterances."""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from policy.settings import LEAST_SPANS, LEAST_UTTERANCES

Tally = NDArray[np.int64]
"""One row an utterance: spans correct, spans predicted, spans in the truth.

An intent counts as one span, so that the same arithmetic gives intent accuracy.
"""

SLOTS, INTENTS = "slot F1", "intent accuracy"
ON_TEST_SET = " on the test set"

_RESAMPLES = 400


class Estimate(NamedTuple):
    """A value in F1 points, with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Scores:
    """One model's tallies, by the name of the score as a message gives it."""

    overall: dict[str, Tally]
    labels: dict[str, Tally] = field(default_factory=dict)
    """Only those with at least LEAST_SPANS in the truth."""

    def __getitem__(self, name: str) -> Tally:
        return self.overall[name] if name in self.overall else self.labels[name]

    def __or__(self, other: "Scores") -> "Scores":
        return Scores(self.overall | other.overall, self.labels | other.labels)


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


def level(tally: Tally) -> float | None:
    return float(_f1(tally.sum(0))) if is_enough(tally) else None


def is_clearly_below(tally: Tally, floor: float) -> bool:
    """Its whole interval is. That is worked out only if the score itself is."""
    points = level(tally)
    return points is not None and points < floor and float(np.quantile(_resampled(tally), 0.975)) < floor


def change(tally: Tally, over: Tally, behind: float = 0) -> tuple[float, float]:
    """Like `gain`, by the delta method: the points and their standard error.

    `over` is itself `behind` the level to hold, which is taken to rest on as few spans as it can.
    """
    pulls = []
    for each in (tally, over):
        sizes = each[:, 1] + each[:, 2]
        pulls.append((200 * each[:, 0] - _f1(each.sum(0)) * sizes) / max(1, sizes.sum()))
    variance = np.square(pulls[0] - pulls[1]).sum() + behind * 100 / max(1, tally[:, 2].sum())
    return float(_f1(tally.sum(0)) - _f1(over.sum(0))) - behind, math.sqrt(variance)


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
