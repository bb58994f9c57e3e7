"""Turn a tagger's raw scores into what they meant on held-out examples."""

from collections.abc import Sequence
from dataclasses import dataclass

from slotstream.utterance import OUT_OF_SCOPE, Prediction


@dataclass(frozen=True)
class Calibration:
    out_of_scope_share: float = 0.05

    def apply(self, predictions: Sequence[Prediction]) -> None:
        for each in predictions:
            each.out_of_scope = each.intent == OUT_OF_SCOPE
