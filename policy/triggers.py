"""The triggers: whether to start a full retrain."""

from policy.decision import Kind, Reason
from policy.evidence import Estimate
from policy.settings import Settings
from policy.state import PolicyState

LIVE_PATIENCE = 1000  # New utterances for which live F1 must stay down. Updates mend most dips sooner.
LEAST_WAIT = 500
_LEAST_WHILE_BUSY = 300


def regardless_of_score(
    state: PolicyState, settings: Settings, position: int, *, busy: bool
) -> Reason | None:
    if state.failed and position < state.wait_until:
        return None
    if state.due:
        return state.due.reason
    if settings.period and state.batches >= settings.period:
        return Reason.SCHEDULE
    # On so little of a busy stream, a retrain would be outdated before it ended.
    too_early = busy and position < _LEAST_WHILE_BUSY
    if settings.name == "default" and has_grown(state, settings, position) and not too_early:
        return Reason.GROWTH
    return None


def by_score(
    state: PolicyState, settings: Settings, position: int, score: Estimate | None
) -> tuple[Kind, Reason]:
    if settings.name == "never" or settings.period:
        return Kind.INCREMENTAL, Reason.BACKING_OFF if state.failed else Reason.NOT_SCHEDULED
    if score is None or state.reference is None:
        return Kind.INCREMENTAL, Reason.NO_EVIDENCE
    floor = state.reference - settings.epsilon
    if settings.name == "paper":
        trouble = Reason.F1_DROP if score.value < floor and state.batches else None
    elif score.high < floor:
        trouble = Reason.F1_DROP
    else:
        trouble = Reason.LIVE_F1_DROP if state.live_down_for >= LIVE_PATIENCE else None
    if trouble is None:
        return Kind.INCREMENTAL, Reason.WITHIN_NOISE if score.value < floor else Reason.WITHIN_EPSILON
    if position < state.wait_until:
        return Kind.INCREMENTAL, Reason.BACKING_OFF
    return Kind.RETRAIN, trouble


def has_grown(state: PolicyState, settings: Settings, position: int) -> bool:
    enough = max(1.0, (settings.growth - 1) * state.trained_on)
    return position - state.trained_at >= min(enough, settings.recent or enough)


def wait_after_setback(state: PolicyState, examples: int) -> int:
    """It doubles with each setback, so that no stream can cause a storm of retrains."""
    return max(LEAST_WAIT, examples // 4) << state.setbacks
