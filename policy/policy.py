"""The policy is told what happened, asks the guard and the triggers, and answers with a decision."""

from dataclasses import replace
from typing import Any

import numpy as np

from policy import guard, triggers
from policy.decision import Decision, Kind, Reason
from policy.evidence import Estimate, Tally, f1
from policy.guard import Comparison
from policy.settings import Settings
from policy.state import Due, PolicyState

LIVE_WINDOW = 300
REFUSALS_BEFORE_REWIND = 3
_NO_TEXTS: Tally = np.zeros((0, 3), np.int64)


class Policy:
    """Nothing else changes its state."""

    def __init__(self, settings: Settings, state: PolicyState) -> None:
        self.settings, self._state = settings, state
        self._stream_is_busy = False
        self._live: Estimate | None = None
        self._live_tally = _NO_TEXTS

    @property
    def state(self) -> PolicyState:
        return self._state

    def observe_pace(self, *, busy: bool) -> None:
        """Say whether more events are coming soon."""
        self._stream_is_busy = busy

    def observe_live(self, tally: Tally, texts: int) -> None:
        """Take the served model's counts on a sample of so many new texts, from before it learned them."""
        self._live_tally = np.concatenate([self._live_tally, tally])[-LIVE_WINDOW:]
        live, reference = f1(self._live_tally), self._state.reference
        down = live is not None and reference is not None and live.high < reference - self.settings.epsilon
        self._live = live
        self._change(live_down_for=self._state.live_down_for + texts if down else 0)

    def is_overdue(self, position: int) -> bool:
        """Whether a retrain should start even though no new batch has come."""
        return self._due_regardless(position) is not None

    def require_retrain(self, due: Due = Due.REQUIRED) -> None:
        self._change(due=due.or_stronger(self._state.due))

    def ask_for_retrain(self) -> None:
        self.require_retrain(Due.ASKED)
        self._change(wait_until=0)

    def after_restart(self) -> None:
        """Whoever restarted us may have mended what made a retrain fail."""
        if self._state.failed:
            self._change(wait_until=0)

    def after_forgetting(self) -> None:
        """Live F1 begins again, since it may rest on the forgotten labels."""
        self._change(due=Due.FORGETTING, wait_until=0, live_down_for=0)
        self._live, self._live_tally = None, _NO_TEXTS

    def learning_on_from(self, version: int) -> None:
        if version < self._state.clean_from:
            self.require_retrain(Due.FORGETTING)

    def after_update(
        self, comparison: Comparison, position: int, *, new_batch: bool, retraining: bool
    ) -> Decision:
        self._change(batches=self._state.batches + new_batch)
        decision = self._guard_update(comparison)
        if due := self._due_regardless(position):
            kind, reason = Kind.RETRAIN, due
        else:
            kind, reason = triggers.by_score(self._state, self.settings, position, decision.f1)
        if retraining and kind is Kind.RETRAIN:
            kind, reason = Kind.INCREMENTAL, Reason.RETRAIN_RUNNING
        elif kind is Kind.RETRAIN:
            self._change(batches=0)
        return replace(decision, kind=kind, reason=reason)

    def after_broken_update(self) -> Decision:
        self._change(refusals=self._state.refusals + 1)
        return Decision(Kind.INCREMENTAL, Reason.NOT_FINITE, publish=False, rewind=True)

    def after_rollback(self, comparison: Comparison) -> Decision:
        self._change(reference=self._reference_at(comparison.candidate), refusals=0)
        return self._with_evidence(Decision(Kind.ROLLBACK, Reason.REQUESTED, publish=True), comparison)

    def after_damage(self, *, served: bool) -> Decision:
        """With no checkpoint left to serve, all that was reached is gone."""
        if not served:
            self._state = PolicyState(due=Due.REQUIRED)
        return Decision(Kind.ROLLBACK, Reason.DAMAGED, publish=served)

    def after_retrain(
        self, comparison: Comparison, position: int, *, trained_at: int, trained_on: int, version: int
    ) -> Decision:
        """Judge a model that read the data as of `trained_at`, and has caught up to `position`.

        `version` is what it would be published as.
        """
        before = self._state
        reason = guard.judge_retrain(comparison, before, self.settings)
        was_due = before.due is not None or reason is Reason.SCHEDULE
        was_for_a_drop = not was_due and not triggers.has_grown(before, self.settings, trained_at)
        did_not_help = was_for_a_drop and reason is Reason.AS_GOOD
        if did_not_help and 0 < before.live_down_for < triggers.LIVE_PATIENCE:
            reason = Reason.NO_BETTER  # It may have trained on a burst of bad labels, and gains nothing.
        accepted = reason not in (Reason.WORSE, Reason.NO_BETTER)
        if did_not_help or not accepted:
            self._back_off(position, trained_on)
        else:
            self._change(setbacks=0, wait_until=position + triggers.LEAST_WAIT * was_for_a_drop)
        self._change(
            trained_at=trained_at,
            trained_on=trained_on,
            failed=False,
            due=None,
            clean_from=version if before.due is Due.FORGETTING else before.clean_from,
            live_down_for=0 if accepted else min(1, before.live_down_for),
            # What a full retrain cannot beat is the level to hold from now on.
            reference=self._reference_at(comparison.candidate if accepted else comparison.served),
        )
        if accepted:
            self._change(refusals=0, trusted=comparison.newest)
        kind = Kind.SWAP if accepted else Kind.DISCARD
        return self._with_evidence(Decision(kind, reason, publish=accepted, move_anchor=accepted), comparison)

    def after_failed_retrain(self, position: int) -> Decision:
        self._change(failed=True)
        self._back_off(position, self._state.trained_on)
        return Decision(Kind.DISCARD, Reason.FAILED, publish=False)

    def _guard_update(self, comparison: Comparison) -> Decision:
        before = self._state
        publish, move_anchor, harmful = guard.judge_update(comparison, before, self.settings)
        if move_anchor or (publish and before.reference is None):
            self._change(reference=self._reference_at(comparison.candidate))
        if move_anchor or not before.live_is_down:
            self._change(trusted=comparison.newest)
        self._change(refusals=0 if publish else before.refusals + 1)
        rewind = harmful or (not publish and self._state.refusals % REFUSALS_BEFORE_REWIND == 0)
        suspect_after = before.trusted if harmful else None
        decision = Decision(Kind.INCREMENTAL, Reason.NO_EVIDENCE, publish, move_anchor, rewind, suspect_after)
        return self._with_evidence(decision, comparison)

    def _due_regardless(self, position: int) -> Reason | None:
        return triggers.regardless_of_score(self._state, self.settings, position, busy=self._stream_is_busy)

    def _back_off(self, position: int, examples: int) -> None:
        wait = triggers.wait_after_setback(self._state, examples)
        self._change(wait_until=position + wait, setbacks=self._state.setbacks + 1)

    def _reference_at(self, reached: Tally | None) -> float | None:
        return 100.0 if self.settings.name == "paper" else _level(reached)

    def _with_evidence(self, decision: Decision, comparison: Comparison) -> Decision:
        return replace(
            decision,
            f1=f1(comparison.candidate),
            reference_f1=self._state.reference,
            anchor_f1=_level(comparison.anchor),
            live_f1=self._live.value if self._live else None,
        )

    def _change(self, **fields: Any) -> None:
        self._state = replace(self._state, **fields)


def _level(tally: Tally | None) -> float | None:
    score = None if tally is None else f1(tally)
    return score.value if score else None
