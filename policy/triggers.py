"""The triggers: whether to start a full retrain."""

from policy.decision import Kind, Reason
from policy.evidence import INTENTS, SLOTS, Scores, is_clearly_below, is_enough, level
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


def by_score(state: PolicyState, settings: Settings, position: int, scores: Scores) -> tuple[Kind, Reason]:
    if settings.name == "never" or settings.period:
        return Kind.INCREMENTAL, Reason.BACKING_OFF if state.failed else Reason.NOT_SCHEDULED
    levels = (Reason.F1_DROP, SLOTS, state.reference), (Reason.INTENT_DROP, INTENTS, state.intent_reference)
    floors = [
        (why, scores[name], reference - settings.epsilon)
        for why, name, reference in levels
        if reference is not None and is_enough(scores[name])
    ]
    if not floors:
        return Kind.INCREMENTAL, Reason.NO_EVIDENCE
    is_down = any((level(tally) or 0) < floor for _, tally, floor in floors)
    if settings.name == "paper":
        trouble = Reason.F1_DROP if is_down and state.batches else None
    else:
        live = Reason.LIVE_F1_DROP if state.live_down_for >= LIVE_PATIENCE else None
        trouble = next((why for why, tally, floor in floors if is_clearly_below(tally, floor)), live)
    if trouble is None:
        return Kind.INCREMENTAL, Reason.WITHIN_NOISE if is_down else Reason.WITHIN_EPSILON
    if position < state.wait_until:
        return Kind.INCREMENTAL, Reason.BACKING_OFF
    return Kind.RETRAIN, trouble


def has_grown(state: PolicyState, settings: Settings, position: int) -> bool:
    enough = max(1.0, (settings.growth - 1) * state.trained_on)
    return position - state.trained_at >= min(enough, settings.recent or enough)


def wait_after_setback(state: PolicyState, examples: int) -> int:
    """It doubles with each setback, so that no stream can cause a storm of retrains."""
    return max(LEAST_WAIT, examples // 4) << state.setbacks
