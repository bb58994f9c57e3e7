"""When to publish a model, and when to retrain."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from policy.decision import Decision, Kind, Reason
from policy.evidence import Estimate, Tally, f1, gain
from policy.settings import Settings

LIVE_WINDOW = 300
LIVE_PATIENCE = 1000  # New utterances for which live F1 must stay down. Updates mend most dips sooner.
REFUSALS_BEFORE_REWIND = 3
_HARMFUL_SHARE = 0.5  # Of ε.
_LEAST_WAIT = 500
_LEAST_WHILE_BUSY = 300
_NO_TEXTS: Tally = np.zeros((0, 3), np.int64)


class Trial(NamedTuple):
    """Three models' counts on the same reservoir. `served` and `anchor` are None until a model is served."""

    candidate: Tally
    served: Tally | None
    anchor: Tally | None
    ids: NDArray[np.int64]
    """The example in each row. Ids rise as examples arrive."""
    newest: int
    """The highest id in the store."""


@dataclass
class Memory:
    """What the rules carry from batch to batch. A position counts changes to the training data."""

    reference: float | None = None
    trained_on: int = 0
    trained_at: int = 0
    batches: int = 0
    refusals: int = 0
    live_down_for: int = 0
    trusted: int = 0
    """The newest example from before live F1 fell."""
    setbacks: int = 0
    wait_until: int = 0
    failed: bool = False
    requested: bool = False
    """A retrain is due that skips the guard."""
    asked: bool = False
    """A retrain is due that faces it."""
    forgetting: bool = False
    clean_from: int = 0
    """The first version that knows nothing of what was forgotten."""


class Policy:
    def __init__(self, settings: Settings, memory: Memory) -> None:
        self.settings, self.memory = settings, memory
        self.stream_is_busy = False
        self.live: Estimate | None = None
        self._live_tally = _NO_TEXTS

    @property
    def live_is_down(self) -> bool:
        return self.memory.live_down_for > 0

    def observe_live(self, tally: Tally, texts: int) -> None:
        """Take the served model's counts on a sample of so many new texts, from before it learned them."""
        self._live_tally = np.concatenate([self._live_tally, tally])[-LIVE_WINDOW:]
        self.live = f1(self._live_tally)
        down = self.live is not None and self._is_below_reference(self.live.high)
        self.memory.live_down_for = self.memory.live_down_for + texts if down else 0

    def is_overdue(self, position: int) -> bool:
        """Whether a retrain should start even though no new batch has come."""
        return self._due_whatever_the_score(position) is not None

    def after_update(self, trial: Trial, position: int, *, new_batch: bool, retraining: bool) -> Decision:
        self.memory.batches += new_batch
        decision = self._guard(trial)
        kind, reason = self._next_step(decision.f1, decision.reference_f1, position)
        if retraining and kind is Kind.RETRAIN:
            kind, reason = Kind.INCREMENTAL, Reason.RETRAIN_RUNNING
        elif kind is Kind.RETRAIN:
            self.memory.batches = 0
        return replace(decision, kind=kind, reason=reason)

    def after_drill(self, trial: Trial) -> Decision:
        """A refused drill is undone, which leaves nothing waiting to be published."""
        decision, self.memory.refusals = self._guard(trial), 0
        reason = Reason.CORRECTION if decision.publish else Reason.WORSE
        return replace(decision, reason=reason, rewind=not decision.publish, suspect_after=None)

    def ask_for_retrain(self) -> None:
        self.memory.asked, self.memory.wait_until = True, 0

    def after_forgetting(self) -> None:
        """Live F1 begins again, since it may rest on the forgotten labels."""
        memory = self.memory
        memory.requested, memory.forgetting, memory.wait_until = True, True, 0
        self.live, self._live_tally, memory.live_down_for = None, _NO_TEXTS, 0

    def note_swap(self, version: int) -> None:
        if self.memory.forgetting:
            self.memory.forgetting, self.memory.clean_from = False, version

    def after_rollback(self, trial: Trial) -> Decision:
        self._set_reference(trial.candidate)
        self.memory.refusals = 0
        return self._with_evidence(Decision(Kind.ROLLBACK, Reason.REQUESTED, publish=True), trial)

    def after_damage(self, *, served: bool) -> Decision:
        """With no checkpoint left to serve, all that was reached is gone."""
        if not served:
            self.memory = Memory(requested=True)
        return Decision(Kind.ROLLBACK, Reason.DAMAGED, publish=served)

    def after_broken_update(self) -> Decision:
        self.memory.refusals += 1
        return Decision(Kind.INCREMENTAL, Reason.NOT_FINITE, publish=False, rewind=True)

    def after_retrain(self, trial: Trial, position: int, trained_at: int, trained_on: int) -> Decision:
        """Judge a model that was trained on the data as of `trained_at`, and has caught up to `position`."""
        memory = self.memory
        reason = self._compare(trial)
        was_due = memory.asked or reason in (Reason.REQUESTED, Reason.SCHEDULE)
        was_for_a_drop = not was_due and not self._has_grown(trained_at)
        if was_for_a_drop and reason is Reason.AS_GOOD and 0 < memory.live_down_for < LIVE_PATIENCE:
            reason = Reason.NO_BETTER  # It may have trained on a burst of bad labels, and gains nothing.
        accepted = reason not in (Reason.WORSE, Reason.NO_BETTER)
        if not accepted or (was_for_a_drop and reason is Reason.AS_GOOD):
            self._back_off(position, trained_on)
        else:
            memory.setbacks, memory.wait_until = 0, position + _LEAST_WAIT * was_for_a_drop
        memory.trained_at, memory.trained_on = trained_at, trained_on
        memory.failed = memory.requested = memory.asked = False
        memory.live_down_for = 0 if accepted else min(1, memory.live_down_for)
        # What a full retrain cannot beat is the level to hold from now on.
        self._set_reference(trial.candidate if accepted else trial.served)
        if accepted:
            memory.refusals, memory.trusted = 0, trial.newest
        kind = Kind.SWAP if accepted else Kind.DISCARD
        return self._with_evidence(Decision(kind, reason, publish=accepted, move_anchor=accepted), trial)

    def after_failed_retrain(self, position: int) -> Decision:
        self.memory.failed = True
        self._back_off(position, self.memory.trained_on)
        return Decision(Kind.DISCARD, Reason.FAILED, publish=False)

    def _guard(self, trial: Trial) -> Decision:
        """Publish nothing more than ε below the anchor, which only a clear gain moves."""
        memory = self.memory
        over_anchor = gain(trial.candidate, trial.anchor)
        if over_anchor is None or not self.settings.holds_out:
            publish, move_anchor, harmful = True, True, False
        else:
            harmful = self._is_harmful(trial)
            publish = over_anchor.value >= -self.settings.epsilon and not harmful
            move_anchor = publish and over_anchor.low > 0
        if move_anchor or (publish and memory.reference is None):
            self._set_reference(trial.candidate)
        suspect_after = memory.trusted if harmful else None
        if move_anchor or not self.live_is_down:
            memory.trusted = trial.newest
        memory.refusals = 0 if publish else memory.refusals + 1
        rewind = harmful or (not publish and memory.refusals % REFUSALS_BEFORE_REWIND == 0)
        decision = Decision(Kind.INCREMENTAL, Reason.NO_EVIDENCE, publish, move_anchor, rewind, suspect_after)
        return self._with_evidence(decision, trial)

    def _is_harmful(self, trial: Trial) -> bool:
        """Whether the candidate clearly loses on the texts from before live F1 fell, and for no clear gain.

        Bad labels reach the reservoir too, where they would vouch for a model that has learned them.
        """
        overall = gain(trial.candidate, trial.served)
        if not self.live_is_down or overall is None or overall.low > 0:
            return False
        trusted = trial.ids <= self.memory.trusted
        rivals = (rival[trusted] for rival in (trial.served, trial.anchor) if rival is not None)
        changes = filter(None, (gain(trial.candidate[trusted], rival) for rival in rivals))
        return any(each.high < 0 and each.value < -_HARMFUL_SHARE * self.settings.epsilon for each in changes)

    def _next_step(
        self, score: Estimate | None, reference: float | None, position: int
    ) -> tuple[Kind, Reason]:
        settings, memory = self.settings, self.memory
        if due := self._due_whatever_the_score(position):
            return Kind.RETRAIN, due
        if settings.name == "never" or settings.period:
            return Kind.INCREMENTAL, Reason.BACKING_OFF if memory.failed else Reason.NOT_SCHEDULED
        if score is None or reference is None:
            return Kind.INCREMENTAL, Reason.NO_EVIDENCE
        floor = reference - settings.epsilon
        if settings.name == "paper":
            trouble = Reason.F1_DROP if score.value < floor and memory.batches else None
        elif score.high < floor:
            trouble = Reason.F1_DROP
        else:
            trouble = Reason.LIVE_F1_DROP if memory.live_down_for >= LIVE_PATIENCE else None
        if trouble is None:
            return Kind.INCREMENTAL, Reason.WITHIN_NOISE if score.value < floor else Reason.WITHIN_EPSILON
        if position < memory.wait_until:
            return Kind.INCREMENTAL, Reason.BACKING_OFF
        return Kind.RETRAIN, trouble

    def _due_whatever_the_score(self, position: int) -> Reason | None:
        settings, memory = self.settings, self.memory
        if memory.failed and position < memory.wait_until:
            return None
        if memory.requested:
            return Reason.REQUESTED
        if memory.asked:
            return Reason.ASKED
        if settings.period and memory.batches >= settings.period:
            return Reason.SCHEDULE
        # On so little of a busy stream, a retrain would be outdated before it ended.
        too_early = self.stream_is_busy and position < _LEAST_WHILE_BUSY
        if settings.name == "default" and self._has_grown(position) and not too_early:
            return Reason.GROWTH
        return None

    def _has_grown(self, position: int) -> bool:
        enough = max(1.0, (self.settings.growth - 1) * self.memory.trained_on)
        return position - self.memory.trained_at >= min(enough, self.settings.recent or enough)

    def _compare(self, trial: Trial) -> Reason:
        if self.memory.requested:
            return Reason.REQUESTED
        if not self.settings.holds_out:
            return Reason.SCHEDULE
        over_anchor, over_served = gain(trial.candidate, trial.anchor), gain(trial.candidate, trial.served)
        if over_anchor is None or over_served is None:
            return Reason.NO_EVIDENCE
        if over_anchor.value < -self.settings.epsilon or over_served.high < 0 or self._is_harmful(trial):
            return Reason.WORSE
        return Reason.BETTER if over_served.low > 0 else Reason.AS_GOOD

    def _back_off(self, position: int, examples: int) -> None:
        """The wait doubles with each setback, so that no stream can cause a storm of retrains."""
        self.memory.wait_until = position + max(_LEAST_WAIT, examples // 4) * 2**self.memory.setbacks
        self.memory.setbacks += 1

    def _set_reference(self, reached: Tally | None) -> None:
        self.memory.reference = 100.0 if self.settings.name == "paper" else _level(reached)

    def _is_below_reference(self, points: float) -> bool:
        return self.memory.reference is not None and points < self.memory.reference - self.settings.epsilon

    def _with_evidence(self, decision: Decision, trial: Trial) -> Decision:
        return replace(
            decision,
            f1=f1(trial.candidate),
            reference_f1=self.memory.reference,
            anchor_f1=_level(trial.anchor),
            live_f1=self.live.value if self.live else None,
        )


def _level(tally: Tally | None) -> float | None:
    score = None if tally is None else f1(tally)
    return score.value if score else None
