"""Fit a model's calibration to its answers on the reservoir."""

from consumer.learning.scored import Judge, ScoredModel
from slotstream.calibration import Calibration


class Calibrator:
    def __init__(self, out_of_scope_share: float) -> None:
        self.out_of_scope_share = out_of_scope_share

    def of(self, model: ScoredModel, reservoir: Judge) -> Calibration:
        return Calibration(self.out_of_scope_share)
