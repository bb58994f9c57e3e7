"""A raw score for how like a text is to what was learned. It needs no example of what is out of scope.

It joins the tagger's own measure of closeness to an intent with the share of the words that it has met.
"""

from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotstream.taggers.compiled import Floats
from slotstream.taggers.labels import Labels
from slotstream.taggers.speller import Speller
from slotstream.utterance import OUT_OF_SCOPE, Prediction, Utterance, text_key

UNMEASURED = 10.0
"""About what every text scores where the scale was not measured."""
_WORDS_WEIGHT, _LABELLED_WEIGHT, _VOUCHED_WEIGHT = 0.4, 0.5, 0.7
_FEW_EXAMPLES = 2500  # With more, the reservoir is large enough to go by alone.
_FOLDS, _LEAST_SCORES, _ENOUGH_SCORES = 5, 20, 100
_LOW_SHARE, _LEAST_SPREAD = 0.07, 0.02

Closeness = Callable[[list[Utterance], list[Utterance]], Floats]
"""Learns the first examples afresh, and measures the second."""


class Scale(NamedTuple):
    """Of new texts' scores."""

    middle: float = -UNMEASURED
    spread: float = 1.0


class Familiarity(NamedTuple):
    labels: Labels
    speller: Speller
    scale: Scale

    def fill_in(
        self,
        predictions: Sequence[Prediction],
        closeness: Floats,
        chances: Floats,
        vouched: NDArray[np.float64] | float,
    ) -> None:
        """`chances` are the intents'. A value that is listed or expected is `vouched` for, however new."""
        scores, (middle, spread) = _joined(closeness, predictions, self.speller), self.scale
        scores += _VOUCHED_WEIGHT * vouched * (1 + vouched)  # A bare value is close to no intent at all.
        if (labelled := self.labels.intents.get(OUT_OF_SCOPE)) is not None:
            scores -= _LABELLED_WEIGHT * chances[:, labelled]
        for prediction, score in zip(predictions, ((scores - middle) / spread).tolist(), strict=True):
            prediction.familiarity = score


def cross_validated(examples: Sequence[Utterance], closeness: Closeness, speller: Speller) -> Scale:
    """Where examples are few, hardly any are held out, and this stands in for them."""
    scores: list[float] = []
    for fold in range(_FOLDS if len(examples) <= _FEW_EXAMPLES else 0):
        learned, asked = list[Utterance](), list[Utterance]()
        for each in examples:
            (asked if text_key(each.text) % _FOLDS == fold else learned).append(each)
        if learned and (asked := [each for each in asked if each.intent != OUT_OF_SCOPE]):
            (fresh := speller.restored()).learn([each.text for each in learned])
            scores += _joined(closeness(learned, asked), asked, fresh).tolist()
        if len(scores) >= _ENOUGH_SCORES:
            break
    if len(scores) < _LEAST_SCORES:
        return Scale()
    low, middle = np.quantile(scores, [_LOW_SHARE, 0.5]).tolist()  # Only the lower tail matters.
    return Scale(middle, max(_LEAST_SPREAD, (low - middle) / NormalDist().inv_cdf(_LOW_SHARE)))


def _joined(
    closeness: Floats, asked: Sequence[Prediction | Utterance], speller: Speller
) -> NDArray[np.float64]:
    return closeness + _WORDS_WEIGHT * speller.known_shares([each.text for each in asked])
