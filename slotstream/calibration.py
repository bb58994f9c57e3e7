"""Turn a tagger's raw scores into what they meant on held-out examples."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from slotstream.utterance import OUT_OF_SCOPE, Prediction

_STEPS = 10_000  # Confidences have four digits.
# Held-out texts are in scope, so they cannot show how little an intent means for a text unlike them all.
_STRANGE_BELOW, _TRUST_IN_THE_STRANGEST = 0.03, 0.3


def log_odds(chances: NDArray[np.float64]) -> NDArray[np.float64]:
    chances = chances.clip(0.5 / _STEPS, 1 - 0.5 / _STEPS)
    return np.log(chances / (1 - chances))


def chances_of(odds: NDArray[np.float64]) -> NDArray[np.float64]:
    chances: NDArray[np.float64] = (1 + np.tanh(odds / 2)) / 2
    return chances


@dataclass(frozen=True)
class Calibration:
    """By default it changes no confidence, and takes no text for unfamiliar."""

    out_of_scope_share: float = 0.05
    spans: Sequence[float] = (1, 0)
    """The slope and the shift of a confidence's log-odds."""
    intents: Sequence[float] = (1, 0)
    familiarities: Sequence[float] = ()
    """The raw scores of texts that are in scope, sorted."""
    least_familiarity: float | None = None
    """The raw score below which a text is out of scope."""

    def apply(self, predictions: Sequence[Prediction]) -> None:
        (of_spans, of_intents), shares, least = self._tables, self._shares, self.least_familiarity
        for each in predictions:
            for span in each.spans:
                span.confidence = of_spans[int(span.confidence * _STEPS + 0.5)]
            raw, each.out_of_scope, trust = each.familiarity, each.intent == OUT_OF_SCOPE, 1.0
            if raw is None or not self.familiarities:
                each.familiarity = None
            else:
                each.familiarity = share = shares[bisect_left(self.familiarities, raw)]
                if share < _STRANGE_BELOW and not each.out_of_scope:
                    trust -= (1 - _TRUST_IN_THE_STRANGEST) * (1 - share / _STRANGE_BELOW)
                each.out_of_scope |= least is not None and raw < least
            if (before := each.intent_confidence) is not None:
                after = of_intents[int(before * _STEPS + 0.5)]
                each.intent_confidence = after if trust == 1 else round(after * trust, 4)
                if each.intent_ranking:
                    # The runners-up share what is left as they did, and stay behind the first.
                    scale = trust * min(
                        (1 - after) / max(1 - before, 1 / _STEPS), after / max(before, 1 / _STEPS)
                    )
                    for other in each.intent_ranking[1:]:
                        other.confidence = min(round(other.confidence * scale, 4), each.intent_confidence)
                    each.intent_ranking[0].confidence = each.intent_confidence

    @cached_property
    def _tables(self) -> list[list[float]]:
        odds = log_odds(np.linspace(0, 1, _STEPS + 1))
        return [
            chances_of(slope * odds + shift).round(4).tolist() for slope, shift in (self.spans, self.intents)
        ]

    @cached_property
    def _shares(self) -> list[float]:
        shares: list[float] = np.linspace(0, 1, len(self.familiarities) + 1).round(4).tolist()
        return shares
