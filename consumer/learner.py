"""The method: store, update, score, decide, and retrain when the policy says so."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict

import numpy as np

from consumer.contender import tally
from consumer.examples import Examples
from consumer.history import Entry
from consumer.holdout import HoldOut
from consumer.intake import Intake, Receipt
from consumer.metrics import Metrics
from consumer.publisher import Publisher
from consumer.retraining import Failed, Job, Retrained, Retrainer
from consumer.store import Store
from consumer.trainee import Trainee
from policy.decision import Decision, Kind
from policy.rules import Memory, Policy, Trial
from policy.settings import Settings
from slotstream.checkpoints import Checkpoint
from slotstream.events import Row
from slotstream.model import Model
from slotstream.taggers import Tagger

MAX_BATCH = 1000
_CATCH_UP_BATCHES = 10


class Learner:
    """`blank` is an untrained tagger of the kind to retrain. `announce` is given each decision."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        blank: Tagger,
        retrainer: Retrainer,
        metrics: Metrics,
        announce: Callable[[Entry], None],
    ) -> None:
        self._store, self._settings, self._blank = store, settings, blank
        self._retrainer, self._metrics, self._announce = retrainer, metrics, announce
        self._examples = Examples(store, settings.recent)
        holdout = HoldOut(store, settings)
        self._intake = Intake(store, holdout)
        self._policy = Policy(settings, Memory(**store.note("policy") or {}))
        self._publisher = Publisher(store, holdout, self._policy, blank)
        self._trainee = Trainee(self._copy_of_served(), self._publisher.position, self._examples, settings)
        self.retraining = False
        self._note_settings()

    @property
    def served(self) -> Tagger | None:
        return self._publisher.served.tagger if self._publisher.served else None

    @property
    def model(self) -> Model | None:
        served = self._publisher.served
        return Model(self._store.state, served.version, served.tagger) if served else None

    @property
    def has_work(self) -> bool:
        """Whether `update` would do anything."""
        trainee = self._trainee
        overdue = not self.retraining and self._policy.is_overdue(trainee.position)
        return trainee.is_behind or trainee.owes_rehearsal or overdue

    def note_pace(self, *, busy: bool) -> None:
        """Say whether more events are coming soon."""
        self._policy.stream_is_busy = busy

    def store(self, rows: Iterable[Row], cursors: Mapping[str, object]) -> Receipt:
        with self._metrics.timing("store"):
            receipt = self._intake.accept(rows, cursors)
        self._metrics.count_events(receipt)
        return receipt

    def score_live(self, receipt: Receipt) -> None:
        """Tag new texts before they are learned: the first place where drift shows."""
        if self.served and receipt.unseen:
            with self._metrics.timing("live"):
                predictions = self.served.tag([example.text for example in receipt.unseen], again=True)
                self._policy.observe_live(tally(receipt.unseen, predictions))

    def update(self) -> None:
        """Learn the next batch, or else rehearse what is owed; then score, decide and act."""
        started, trainee = time.perf_counter(), self._trainee
        new_batch, batch = trainee.is_behind, []
        with self._metrics.timing("update"):
            if new_batch:
                # Twice the batch, since an event can also release a held-out example.
                batch = trainee.learn_changes(2 * MAX_BATCH, shifting=self._policy.memory.live_down_for > 0)
            elif trainee.owes_rehearsal:
                trainee.rehearse()
        decision = self._judge(
            trainee,
            lambda trial: self._policy.after_update(
                trial, trainee.position, new_batch=new_batch, retraining=self.retraining
            ),
        )
        if decision is None:
            decision = self._policy.after_broken_update()
        if decision.rewind:
            trainee.tagger = self._copy_of_served()
        self._record(decision, batch, time.perf_counter() - started)
        if decision.kind is Kind.RETRAIN:
            self._start_retrain()

    def train(self) -> None:
        """Start a full retrain whose model is served whatever it scores."""
        self._policy.memory.requested = True
        self._start_retrain()

    def collect_retrain(self) -> None:
        """If a retrain has ended, let its model catch up, compare it, and swap it in or discard it."""
        outcome = self._retrainer.collect()
        if outcome is None:
            return
        self.retraining = False
        self._metrics.time_retrain(outcome.seconds)
        decision = self._challenge(outcome) if isinstance(outcome, Retrained) else None
        if decision is None:
            error = outcome.error if isinstance(outcome, Failed) else "its weights are not finite"
            self._record(
                self._policy.after_failed_retrain(self._trainee.position), [], outcome.seconds, error
            )
        else:
            self._record(decision, [], outcome.seconds)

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
        return decision

    def _judge(self, trainee: Trainee, decide: Callable[[Trial], Decision]) -> Decision | None:
        """Score a frozen copy, and publish that very copy if the policy agrees. None if it is broken."""
        checkpoint = Checkpoint(trainee.tagger.snapshot(), trainee.position)
        if not all(np.isfinite(array).all() for array in checkpoint.snapshot.arrays.values()):
            return None
        with self._metrics.timing("score"):
            candidate = self._publisher.contender(trainee.tagger, checkpoint)
            decision = decide(self._publisher.trial(candidate))
        if decision.publish:
            with self._metrics.timing("publish"):
                self._publisher.publish(candidate, checkpoint, as_anchor=decision.move_anchor)
        return decision

    def _record(self, decision: Decision, batch: list[int], seconds: float, error: str | None = None) -> None:
        entry = self._publisher.record(decision, batch, seconds, error)
        self._metrics.count_decision(entry)
        self._announce(entry)

    def _start_retrain(self) -> None:
        self.retraining = True
        job = Job(self._store.state, self._blank.recipe, self._settings.seed, self._settings.recent)
        self._retrainer.start(job, self._blank)

    def _copy_of_served(self) -> Tagger:
        tagger = self.served or self._blank
        return tagger.restored(tagger.snapshot())

    def _note_settings(self) -> None:
        """A new tagger, encoder or recency limit calls for a retrain. The old model serves meanwhile."""
        before = self._store.note("settings") or {}
        if self._policy.memory.failed:  # Whoever restarted us may have mended the cause.
            self._policy.memory.wait_until = 0
        if self.served:
            changed = (
                self.served.recipe != self._blank.recipe or before.get("recent") != self._settings.recent
            )
            self._policy.memory.requested |= changed
        with self._store.transaction():
            self._store.set_note("settings", asdict(self._settings) | asdict(self._blank.recipe))
            self._store.set_note("policy", asdict(self._policy.memory))
