"""Fit a model's calibration to its answers on the reservoir."""

import math
from collections.abc import Iterable, Sequence
from statistics import NormalDist, median

import numpy as np

from consumer.learning.scored import Judge, ScoredModel
from slotstream.calibration import Calibration, chances_of, log_odds
from slotstream.scoring import judged
from slotstream.taggers.familiarity import UNMEASURED
from slotstream.utterance import OUT_OF_SCOPE, Prediction, Utterance

# The slope and shift that held-out examples must argue against, and how firmly each is held.
# They matter on little data, which a network learns by heart.
_USUAL_FOR_LINEAR, _USUAL_FOR_NETWORKS, _FIRMNESS = (0.75, 0.0), (0.45, -0.8), np.diag([15.0, 3.0])
_NEWTON_STEPS, _LEAST_SLOPE = 8, 0.1
_ENOUGH_TEXTS, _WITH_STAND_INS, _MOST_KEPT = 45, 200, 1000
_STAND_IN = NormalDist(0, 0.9)
"""Raw scores, where cross-validation has given them a scale. They steady a small reservoir's threshold."""
_MARGIN = 1.3  # Standard errors. Nine times in ten, the share that is flagged is then below the setting.


class Calibrator:
    def __init__(self, out_of_scope_share: float) -> None:
        self.out_of_scope_share = out_of_scope_share

    def of(self, model: ScoredModel, reservoir: Judge) -> Calibration:
        usual = _USUAL_FOR_LINEAR if model.tagger.recipe.tagger == "linear" else _USUAL_FOR_NETWORKS
        return self.fitted(reservoir.examples.values(), model.answers(reservoir), usual)

    def fitted(
        self, truths: Iterable[Utterance], answers: Sequence[Prediction], usual: tuple[float, float] = (1, 0)
    ) -> Calibration:
        spans, intents, scores = list[tuple[float, bool]](), list[tuple[float, bool]](), list[float]()
        for truth, answer in zip(truths, answers, strict=True):
            right = truth.spans or ()
            spans += [(s.confidence, (s.start, s.end, s.label) in right) for s in judged(truth, answer)]
            if truth.intent is not None and answer.intent_confidence is not None:
                intents.append((answer.intent_confidence, answer.intent == truth.intent))
            if truth.intent != OUT_OF_SCOPE and answer.familiarity is not None:
                scores.append(round(answer.familiarity, 4))
        can_stand_alone = len(scores) >= _ENOUGH_TEXTS and median(scores) > UNMEASURED / 2
        lacking = 0 if can_stand_alone else _WITH_STAND_INS - len(scores)
        scores += [round(_STAND_IN.inv_cdf((n + 0.5) / lacking), 4) for n in range(lacking)]
        scores.sort()
        share = self.out_of_scope_share
        below = int(len(scores) * share - _MARGIN * math.sqrt(len(scores) * share * (1 - share)))
        return Calibration(
            share,
            _curve(spans, usual),
            _curve(intents, usual),
            scores[:: math.ceil(len(scores) / _MOST_KEPT)],
            scores[max(0, below)] if share else None,
        )


def _curve(outcomes: list[tuple[float, bool]], usual: tuple[float, float]) -> list[float]:
    """Logistic regression of being right on a confidence's log-odds."""
    confidences, right = np.array(outcomes, float).reshape(-1, 2).T
    inputs = np.stack([log_odds(confidences), np.ones_like(right)], 1)
    curve = np.zeros(2)  # From here, Newton's steps do not overshoot.
    for _ in range(_NEWTON_STEPS):
        chances = chances_of(inputs @ curve)
        gradient = inputs.T @ (chances - right) + _FIRMNESS @ (curve - usual)
        curve -= np.linalg.solve((inputs.T * chances * (1 - chances)) @ inputs + _FIRMNESS, gradient)
    return [max(_LEAST_SLOPE, float(curve[0])), float(curve[1])]
