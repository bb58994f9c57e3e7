"""The guard: whether a model is good enough to serve."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from policy.decision import Reason
from policy.evidence import Tally, gain
from policy.settings import Settings
from policy.state import PolicyState

_HARMFUL_SHARE = 0.5  # Of ε.


class Comparison(NamedTuple):
    """Three models' counts on the same reservoir. `served` and `anchor` are None until a model is served."""

    candidate: Tally
    served: Tally | None
    anchor: Tally | None
    ids: NDArray[np.int64]
    """The example in each row. Ids rise as examples arrive."""
    newest: int
    """The highest id in the store."""


class Verdict(NamedTuple):
    publish: bool
    move_anchor: bool
    harmful: bool


def judge_update(comparison: Comparison, state: PolicyState, settings: Settings) -> Verdict:
    """Publish nothing more than ε below the anchor, which only a clear gain moves."""
    over_anchor = gain(comparison.candidate, comparison.anchor)
    if over_anchor is None or not settings.holds_out:
        return Verdict(publish=True, move_anchor=True, harmful=False)
    harmful = _is_harmful(comparison, state, settings)
    publish = over_anchor.value >= -settings.epsilon and not harmful
    return Verdict(publish, move_anchor=publish and over_anchor.low > 0, harmful=harmful)


def judge_retrain(comparison: Comparison, state: PolicyState, settings: Settings) -> Reason:
    if state.due and not state.due.faces_guard:
        return Reason.REQUESTED
    if not settings.holds_out:
        return Reason.SCHEDULE
    over_anchor = gain(comparison.candidate, comparison.anchor)
    over_served = gain(comparison.candidate, comparison.served)
    if over_anchor is None or over_served is None:
        return Reason.NO_EVIDENCE
    is_worse = over_anchor.value < -settings.epsilon or over_served.high < 0
    if is_worse or _is_harmful(comparison, state, settings):
        return Reason.WORSE
    return Reason.BETTER if over_served.low > 0 else Reason.AS_GOOD


def _is_harmful(comparison: Comparison, state: PolicyState, settings: Settings) -> bool:
    """Whether the candidate clearly loses on the texts from before live F1 fell, and for no clear gain.

    Bad labels reach the reservoir too, where they would vouch for a model that has learned them.
    """
    overall = gain(comparison.candidate, comparison.served)
    if not state.live_is_down or overall is None or overall.low > 0:
        return False
    trusted = comparison.ids <= state.trusted
    rivals = (rival[trusted] for rival in (comparison.served, comparison.anchor) if rival is not None)
    changes = filter(None, (gain(comparison.candidate[trusted], rival) for rival in rivals))
    return any(each.high < 0 and each.value < -_HARMFUL_SHARE * settings.epsilon for each in changes)
