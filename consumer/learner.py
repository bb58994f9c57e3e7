"""The method: store, update, score, decide, and retrain when the policy says so."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from consumer import unlabelled
from consumer.contender import tally
from consumer.examples import Examples
from consumer.history import Entry
from consumer.holdout import HoldOut
from consumer.intake import MAX_BATCH, MAX_LABELS, Intake, Receipt
from consumer.metrics import Metrics
from consumer.publisher import Publisher
from consumer.retraining import Failed, Job, Retrained, Retrainer
from consumer.scrubber import Scrubber
from consumer.selection import Selection
from consumer.store import Store
from consumer.trainee import Trainee
from policy.decision import Decision, Kind, Reason
from policy.rules import LIVE_WINDOW, Memory, Policy, Trial
from policy.settings import Settings
from slotstream.checkpoints import Checkpoint
from slotstream.errors import SlotstreamError
from slotstream.events import Row
from slotstream.model import Model
from slotstream.taggers import Tagger

_CATCH_UP_BATCHES = 10
_LABELS_TO_SHED = MAX_LABELS * 3 // 2  # Only a retrain drops the labels whose examples are gone.


class Learner:
    """`blank` is an untrained tagger of the kind to retrain. `announce` is given each decision."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        blank: Tagger,
        retrainer: Retrainer,
        metrics: Metrics,
        announce: Callable[[Entry, Model | None], None],
        *,
        tombstones: bool = False,
    ) -> None:
        self._store, self._settings, self._blank = store, settings, blank
        self._retrainer, self._metrics, self._announce = retrainer, metrics, announce
        self._examples = Examples(store, settings.recent)
        holdout = HoldOut(store, settings)
        self._intake = Intake(store, holdout, tombstones=tombstones)
        self._policy = Policy(settings, Memory(**store.note("policy") or {}))
        self._publisher = Publisher(store, holdout, self._policy, blank)
        self.scrubber = Scrubber(store)
        self.retraining = False
        self._learn_on_from_served()
        self._note_settings()
        if damage := self._publisher.damage:
            self._record(self._policy.after_damage(served=self.model is not None), error=damage)

    @property
    def model(self) -> Model | None:
        served = self._publisher.served
        return Model(self._store.state, served.version, served.tagger) if served else None

    @property
    def is_held(self) -> bool:
        """After a rollback, events are stored and nothing is learned until `resume`."""
        return self._publisher.is_held

    @property
    def has_work(self) -> bool:
        """Whether `update` would do anything."""
        trainee = self._trainee
        overdue = not self.retraining and self._policy.is_overdue(trainee.position)
        return not self.is_held and (
            trainee.is_behind or trainee.needs_drill or trainee.owes_rehearsal or overdue
        )

    def note_pace(self, *, busy: bool) -> None:
        """Say whether more events are coming soon."""
        self._policy.stream_is_busy = busy

    def store(self, rows: Iterable[Row], cursors: Mapping[str, object]) -> Receipt:
        with self._metrics.timing("store"):
            receipt = self._intake.accept(rows, cursors)
        self._metrics.count_events(receipt)
        return self._uncaching(receipt)

    def score_live(self, receipt: Receipt) -> None:
        """Tag new texts before they are learned: the first place where drift shows."""
        if (served := self._publisher.served) and receipt.unseen:
            with self._metrics.timing("live"):
                sample = receipt.unseen[:: math.ceil(len(receipt.unseen) / LIVE_WINDOW)]
                predictions = served.tagger.tag(
                    [example.text for example in sample], again=not receipt.erased
                )
                was_down = self._policy.live_is_down
                self._policy.observe_live(tally(sample, predictions), len(receipt.unseen))
                if self._policy.live_is_down and not was_down:
                    self._publisher.before_live_fell = served.version

    def update(self) -> None:
        """Drill a correction, learn the next batch, or rehearse what is owed; then score, decide and act."""
        started, trainee, policy = time.perf_counter(), self._trainee, self._policy
        drilled, batch = [], []
        new_batch = trainee.is_behind and not trainee.needs_drill
        with self._metrics.timing("update"):
            if trainee.needs_drill:
                drilled = trainee.drill()
            elif new_batch:
                # Twice the batch, since an event can also release a held-out example.
                batch = trainee.learn_changes(2 * MAX_BATCH, shifting=policy.live_is_down)
            elif trainee.owes_rehearsal:
                trainee.rehearse()

        def decide(trial: Trial) -> Decision:
            if drilled:
                return policy.after_drill(trial)
            return policy.after_update(
                trial, trainee.position, new_batch=new_batch, retraining=self.retraining
            )

        decision = self._judge(trainee, decide) or policy.after_broken_update()
        if decision.rewind:
            trainee.rewind(self._copy_of_served(), giving_up=drilled)
        self._record(decision, batch, time.perf_counter() - started)
        if decision.kind is Kind.RETRAIN:
            self._start_retrain()

    def collect_retrain(self) -> None:
        """If a retrain has ended, let its model catch up, compare it, and swap it in or discard it."""
        outcome = self._retrainer.collect()
        if outcome is None:
            return
        self.retraining = False
        self._metrics.time_retrain(outcome.seconds)
        decision, error = self._challenge(outcome) if isinstance(outcome, Retrained) else None, None
        if decision is None:
            error = outcome.error if isinstance(outcome, Failed) else "its weights are not finite"
            decision = self._policy.after_failed_retrain(self._trainee.position)
        self._record(decision, [], outcome.seconds, error)

    def settle(self) -> None:
        """Do all that is due, with a retrainer that finishes at once."""
        self.collect_retrain()
        while self.has_work:
            self.update()
            self.collect_retrain()

    def train(self) -> None:
        """Start a full retrain whose model is served whatever it scores."""
        self._policy.memory.requested = True
        self._start_retrain()

    def ask_for_retrain(self) -> None:
        """Retrain on all that is stored by now. Its model must pass the guard."""
        if not self._examples.position:
            raise SlotstreamError("there are no examples to train on")
        self._stop_retrain()
        self._policy.ask_for_retrain()
        self._store.set_note("policy", asdict(self._policy.memory))

    def roll_back(self, version: int) -> None:
        trial = self._publisher.hold(version)
        self._stop_retrain()
        self._record(self._policy.after_rollback(trial))

    def resume(self) -> bool:
        """Whether a version was being held."""
        if not self.is_held:
            return False
        self._publisher.is_held = False
        self._learn_on_from_served()
        self._record(Decision(Kind.RESUME, Reason.REQUESTED, publish=False))
        return True

    def forget(self, selection: Selection) -> dict[str, Any]:
        counts = selection.counts(self._store)
        if counts["examples"]:
            self._stop_retrain()  # It has read them.
            self._policy.after_forgetting()
        self._uncaching(self._intake.forget(selection, {"policy": asdict(self._policy.memory)}))
        if any(counts.values()):
            self._record(Decision(Kind.FORGET, Reason.REQUESTED, publish=False))
        return counts | {"scrubbed": self.scrubber.scrub()}

    def retry_rejections(self) -> Receipt:
        return self._uncaching(self._intake.retry_rejections())

    def _challenge(self, retrained: Retrained) -> Decision | None:
        snapshot, trained_at = retrained.checkpoint
        challenger = Trainee(self._blank.restored(snapshot), trained_at, self._examples, self._settings)
        size = math.ceil((self._examples.position - trained_at) / _CATCH_UP_BATCHES)
        with self._metrics.timing("catch_up"):
            while challenger.is_behind:
                challenger.learn_changes(min(MAX_BATCH, max(size, self._settings.batch)))
        decision = self._judge(
            challenger,
            lambda trial: self._policy.after_retrain(
                trial, challenger.position, trained_at, retrained.examples
            ),
        )
        if decision and decision.publish:
            self._trainee = challenger
            self._policy.note_swap(self._publisher.newest)
        return decision

    def _judge(self, trainee: Trainee, decide: Callable[[Trial], Decision]) -> Decision | None:
        """Score a frozen copy, and publish that very copy if the policy agrees. None if it is broken."""
        with self._metrics.timing("score"):
            checkpoint = Checkpoint(trainee.tagger.snapshot(), trainee.position)
            if not all(np.isfinite(array).all() for array in checkpoint.snapshot.arrays.values()):
                return None
            if sum(map(len, checkpoint.snapshot.config["labels"].values())) > _LABELS_TO_SHED:
                self._policy.memory.requested = True
            candidate = self._publisher.contender(trainee.tagger, checkpoint)
            decision = decide(self._publisher.trial(candidate))
        if decision.publish:
            with self._metrics.timing("publish"):
                self._publisher.publish(candidate, checkpoint, as_anchor=decision.move_anchor)
            trainee.check_corrections(candidate.tagger)
        return decision

    def _record(
        self, decision: Decision, batch: list[int] | None = None, seconds: float = 0, error: str | None = None
    ) -> None:
        entry = self._publisher.record(decision, batch or [], seconds, error)
        self._metrics.count_decision(entry)
        self._announce(entry, self.model)

    def _start_retrain(self) -> None:
        self.retraining = True
        job = Job(self._store.state, self._blank.recipe, self._settings.seed, self._settings.recent)
        self._retrainer.start(job, self._blank)

    def _stop_retrain(self) -> None:
        self._retrainer.stop()
        self.retraining = False

    def _uncaching(self, receipt: Receipt) -> Receipt:
        if receipt.erased:
            self._blank.uncache(receipt.erased)
            self._publisher.uncache(receipt.erased)
        return receipt

    def _copy_of_served(self) -> Tagger:
        tagger = self._publisher.served.tagger if self._publisher.served else self._blank
        return tagger.restored(tagger.snapshot())

    def _learn_on_from_served(self) -> None:
        """A model of another recipe, or one that knows forgotten examples, serves until a retrain ends."""
        self._trainee = Trainee(
            self._copy_of_served(), self._publisher.position, self._examples, self._settings
        )
        if served := self._publisher.served:
            self._trainee.check_corrections(served.tagger)
            memory = self._policy.memory
            if not self.is_held:
                memory.forgetting |= served.version < memory.clean_from
                memory.requested |= memory.forgetting or served.tagger.recipe != self._blank.recipe

    def _note_settings(self) -> None:
        """A new recency limit calls for a retrain too."""
        memory, before = self._policy.memory, self._store.note("settings") or {}
        if memory.failed:  # Whoever restarted us may have mended the cause.
            memory.wait_until = 0
        memory.requested |= self.model is not None and before.get("recent") != self._settings.recent
        with self._store.transaction():
            self._store.set_note("settings", asdict(self._settings) | asdict(self._blank.recipe))
            self._store.set_note("policy", asdict(memory))
        unlabelled.drop_all_but(self._blank.recipe, self._store.state)
