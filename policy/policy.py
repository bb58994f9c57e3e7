"""The policy is told what happened, asks the guard and the triggers, and answers with a decision."""

from dataclasses import replace
from typing import Any

import numpy as np

from policy import guard, triggers
from policy.decision import Decision, Kind, Reason
from policy.evidence import (
    INTENTS,
    ON_TEST_SET,
    SLOTS,
    Scores,
    Tally,
    f1,
    is_clearly_below,
    is_enough,
    level,
)
from policy.guard import Comparison
from policy.settings import Settings
from policy.state import Due, PolicyState

LIVE_WINDOW = 300
REFUSALS_BEFORE_REWIND = 10
_NO_TEXTS: Tally = np.zeros((0, 3), np.int64)


class Policy:
    """Nothing else changes its state."""

    def __init__(self, settings: Settings, state: PolicyState) -> None:
        self.settings, self._state = settings, state
        self._stream_is_busy = False
        self._start_live()

    @property
    def state(self) -> PolicyState:
        return self._state

    def observe_pace(self, *, busy: bool) -> None:
        """Say whether more events are coming soon."""
        self._stream_is_busy = busy

    def observe_live(self, scores: Scores, texts: int) -> None:
        """Take the served model's counts on new texts, from before it learned them.

        So many `texts` bring a retrain nearer if a score is down. Suspects do not, since it would lack them.
        """
        down, state = False, self._state
        for name, reference, margin in (SLOTS, state.reference, 1), (INTENTS, state.intent_reference, 2):
            live = self._live_tallies[name] = np.concatenate([self._live_tallies[name], scores[name]])[
                -LIVE_WINDOW:
            ]
            # Intent accuracy has one label to an utterance, so its reference is noisier and needs more room.
            down |= reference is not None and is_clearly_below(
                live, reference - margin * self.settings.epsilon
            )
        self._change(live_down_for=max(1, self._state.live_down_for + texts) if down else 0)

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
        self._start_live()

    def after_accepting(self) -> None:
        """What the user accepts may well score worse on the reservoir, so the retrain skips the guard."""
        self.require_retrain()
        self._change(wait_until=0, live_down_for=0)
        self._start_live()

    def after_new_test_set(self) -> None:
        self._change(
            shortfalls={
                name: each for name, each in self._state.shortfalls.items() if not name.endswith(ON_TEST_SET)
            }
        )

    def after_new_lists(self, before: Scores, after: Scores) -> None:
        """What lists give or take is no news about the weights, so the reference moves with it."""
        old, new, reference = level(before[SLOTS]), level(after[SLOTS]), self._state.reference
        if old is not None and new is not None and reference is not None and self.settings.name != "paper":
            self._change(reference=min(100.0, reference + new - old))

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
            kind, reason = triggers.by_score(self._state, self.settings, position, comparison.candidate)
        if retraining and kind is Kind.RETRAIN:
            kind, reason = Kind.INCREMENTAL, Reason.RETRAIN_RUNNING
        elif kind is Kind.RETRAIN:
            self._change(batches=0)
        elif not decision.publish and reason is not Reason.BACKING_OFF:
            reason = Reason.WORSE
        return replace(decision, kind=kind, reason=reason)

    def after_suspects(self, detail: str) -> Decision:
        return self._with_live(Decision(Kind.INCREMENTAL, Reason.SUSPECT, publish=False, detail=detail))

    def after_broken_update(self) -> Decision:
        self._change(refusals=self._state.refusals + 1)
        return Decision(Kind.INCREMENTAL, Reason.NOT_FINITE, publish=False, rewind=True)

    def after_rollback(self, comparison: Comparison) -> Decision:
        self._change(refusals=0, shortfalls={}, judged_by=[])
        self._set_reference(comparison.candidate)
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
        reason, detail = guard.judge_retrain(comparison, before, self.settings)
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
        )
        if reason is Reason.REQUESTED:  # The user has changed the task, so its past levels mean nothing.
            self._change(refusals=0, shortfalls={}, judged_by=[])
        elif accepted:
            self._change(refusals=0, shortfalls=guard.shortfalls_after_moving(comparison, before.shortfalls))
        # What a full retrain cannot beat is no cause for another.
        self._set_reference(comparison.candidate if accepted else comparison.served or comparison.candidate)
        kind = Kind.SWAP if accepted else Kind.DISCARD
        return self._with_evidence(
            Decision(kind, reason, publish=accepted, move_anchor=accepted, detail=detail), comparison
        )

    def after_failed_retrain(self, position: int) -> Decision:
        self._change(failed=True)
        self._back_off(position, self._state.trained_on)
        return Decision(Kind.DISCARD, Reason.FAILED, publish=False)

    def _guard_update(self, comparison: Comparison) -> Decision:
        before, candidate = self._state, comparison.candidate
        objection, harmed, has_evidence = guard.judge(comparison, before, self.settings)
        publish = objection is None
        move_anchor = publish and (not has_evidence or guard.gains_clearly(candidate, comparison.anchor))
        if move_anchor:
            self._change(shortfalls=guard.shortfalls_after_moving(comparison, before.shortfalls))
        if move_anchor or (publish and not {*_judged_by(candidate)} <= {*before.judged_by}):
            self._set_reference(candidate)
        self._change(refusals=0 if publish else before.refusals + 1)
        rewind = not publish and has_evidence and self._state.refusals % REFUSALS_BEFORE_REWIND == 0
        decision = Decision(Kind.INCREMENTAL, Reason.NO_EVIDENCE, publish, move_anchor, rewind, harmed)
        return self._with_evidence(replace(decision, detail=objection), comparison)

    def _due_regardless(self, position: int) -> Reason | None:
        return triggers.regardless_of_score(self._state, self.settings, position, busy=self._stream_is_busy)

    def _back_off(self, position: int, examples: int) -> None:
        wait = triggers.wait_after_setback(self._state, examples)
        self._change(wait_until=position + wait, setbacks=self._state.setbacks + 1)

    def _set_reference(self, reached: Scores) -> None:
        is_paper, state = self.settings.name == "paper", self._state
        self._change(
            reference=100.0 if is_paper else level(reached[SLOTS]),
            intent_reference=None if is_paper else level(reached[INTENTS]),
            judged_by=sorted({*state.judged_by, *_judged_by(reached)}),
        )

    def _start_live(self) -> None:
        self._live_tallies = dict.fromkeys((SLOTS, INTENTS), _NO_TEXTS)

    def _with_evidence(self, decision: Decision, comparison: Comparison) -> Decision:
        levels = {name: level(tally) for name, tally in comparison.candidate.overall.items()}
        return replace(
            self._with_live(decision),
            f1=f1(comparison.candidate[SLOTS]),
            anchor_f1=level(comparison.anchor[SLOTS]) if comparison.anchor else None,
            intent_accuracy=levels[INTENTS],
            test_f1=levels.get(SLOTS + ON_TEST_SET),
            test_intent_accuracy=levels.get(INTENTS + ON_TEST_SET),
        )

    def _with_live(self, decision: Decision) -> Decision:
        slots, intents = map(level, self._live_tallies.values())
        return replace(
            decision,
            reference_f1=self._state.reference,
            reference_intent_accuracy=self._state.intent_reference,
            live_f1=slots,
            live_intent_accuracy=intents,
        )

    def _change(self, **fields: Any) -> None:
        self._state = replace(self._state, **fields)


def _judged_by(scores: Scores) -> list[str]:
    return sorted(name for name in (SLOTS, INTENTS) if is_enough(scores[name]))
