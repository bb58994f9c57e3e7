"""The guard: whether a model is good enough to serve.

It is set against the anchor on the same utterances. The level to hold is a high-water mark: when the anchor
moves to a model that is lower on some score, that shortfall is remembered, and counts against the next ones.
"""

from collections.abc import Mapping
from statistics import NormalDist
from typing import NamedTuple

from policy.decision import Reason
from policy.evidence import Scores, change, gain, is_enough, level
from policy.settings import LEAST_UTTERANCES, Settings
from policy.state import PolicyState

_LABEL_MARGIN = 5.0  # Points beyond ε, since one label's score moves more than the average does.
_FALSE_ALARMS = 0.002  # The chance that noise alone shows clear harm, over all the scores together.


class Comparison(NamedTuple):
    """Three models on the same utterances. `served` and `anchor` are None until a model is served."""

    candidate: Scores
    served: Scores | None
    anchor: Scores | None


class Verdict(NamedTuple):
    objection: str | None = None
    """Why the model may not be served."""
    harmed: str | None = None
    """A score whose loss is far beyond noise."""
    has_evidence: bool = True


def judge(comparison: Comparison, state: PolicyState, settings: Settings) -> Verdict:
    candidate, anchor = comparison.candidate, comparison.anchor
    if anchor is None or not settings.holds_out:
        return Verdict(has_evidence=False)
    judged = [name for name, tally in candidate.overall.items() if is_enough(tally)]
    lost = [name for name in state.judged_by if name not in judged]
    if lost and settings.reservoir >= LEAST_UTTERANCES:
        return Verdict(f"too little is held out now to judge {lost[0]} by", has_evidence=False)
    margins = dict.fromkeys(judged, 0.0) | dict.fromkeys(candidate.labels, _LABEL_MARGIN)
    beyond_noise = -NormalDist().inv_cdf(_FALSE_ALARMS / max(1, len(margins)))
    losses = []
    for name, margin in margins.items():
        points, error = change(candidate[name], anchor[name], behind=state.shortfalls.get(name, 0))
        is_clear = -points > beyond_noise * error
        if -points > settings.epsilon + margin and (is_clear or name in judged):
            losses.append((is_clear, -points, name))
    if not losses:
        return Verdict(has_evidence=bool(judged))
    is_clear, points, name = max(losses)
    return Verdict(
        f"{name} would be {points:.1f} below its best, and ε is {settings.epsilon:g}",
        name if is_clear else None,
    )


def judge_lists(
    comparison: Comparison, shortfalls: dict[str, float], settings: Settings
) -> tuple[str | None, dict[str, float]]:
    """The same weights with new lists and with the old ones. Small losses add up, as the `shortfalls`.

    Returns any objection, and the shortfalls if the new lists are served. After one, they start anew.
    """
    objection = judge(comparison, PolicyState(shortfalls=shortfalls), settings).objection
    return objection, {} if objection else shortfalls_after_moving(comparison, shortfalls)


def gains_clearly(candidate: Scores, over: Scores | None) -> bool:
    pairs = [(tally, over[name]) for name, tally in candidate.overall.items()] if over else []
    gains = (gain(ours, theirs) for ours, theirs in pairs if (level(ours) or 0) > (level(theirs) or 0))
    return any(each.low > 0 for each in gains if each)


def judge_retrain(
    comparison: Comparison, state: PolicyState, settings: Settings
) -> tuple[Reason, str | None]:
    if state.skips_guard:
        return Reason.REQUESTED, None
    if not settings.holds_out:
        return Reason.SCHEDULE, None
    verdict, (candidate, served, _) = judge(comparison, state, settings), comparison
    if verdict.objection:
        return Reason.WORSE, verdict.objection
    if not verdict.has_evidence or served is None:
        return Reason.NO_EVIDENCE, None
    for name, tally in candidate.overall.items():
        if (found := gain(tally, served[name])) and found.high < 0:
            return Reason.WORSE, f"{name} is {-found.value:.1f} below the served model's"
    return Reason.BETTER if gains_clearly(candidate, served) else Reason.AS_GOOD, None


def shortfalls_after_moving(comparison: Comparison, before: Mapping[str, float]) -> dict[str, float]:
    """How far the candidate is below the best that each score has been. A gain pays a shortfall back."""
    candidate, anchor = comparison.candidate, comparison.anchor
    names = [*(name for name, tally in candidate.overall.items() if is_enough(tally)), *candidate.labels]
    behind = (
        {name: change(candidate[name], anchor[name], before.get(name, 0))[0] for name in names}
        if anchor
        else {}
    )
    return {name: -points for name, points in behind.items() if points < 0}
