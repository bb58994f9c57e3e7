"""The method: store, update, score, decide, and retrain when the policy says so."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from consumer.learning.online import OnlineModel
from consumer.learning.publisher import Publisher
from consumer.learning.scored import tally
from consumer.metrics import Metrics
from consumer.retrain.job import Failed, Job, Retrained, Retrainer
from consumer.store import history
from consumer.store.database import Store
from consumer.store.erasure import Scrubber
from consumer.store.examples import Examples
from consumer.store.history import Entry
from consumer.store.intake import MAX_BATCH, MAX_LABELS, Intake, Receipt
from consumer.store.records import POLICY, TOTALS
from consumer.store.selection import Selection
from policy.decision import Decision, Kind, Reason
from policy.guard import Comparison
from policy.policy import LIVE_WINDOW, Policy
from slotstream.checkpoints import Checkpoint
from slotstream.errors import SlotstreamError
from slotstream.events import Row
from slotstream.model import Model
from slotstream.taggers import Tagger, warm_up

_CATCH_UP_BATCHES = 10
_LABELS_TO_SHED = MAX_LABELS * 3 // 2  # Only a retrain drops the labels whose examples are gone.


class Learner:
    """`open_learner` makes one. `untrained` is a tagger of the recipe that retrains use."""

    def __init__(
        self,
        store: Store,
        policy: Policy,
        intake: Intake,
        publisher: Publisher,
        untrained: Tagger,
        retrainer: Retrainer,
        metrics: Metrics,
        announce: Callable[[Entry, Model | None], None],
    ) -> None:
        self._store, self._policy, self._intake, self._publisher = store, policy, intake, publisher
        self._untrained, self._retrainer = untrained, retrainer
        self._metrics, self._announce = metrics, announce
        self._settings = policy.settings
        self._examples = Examples(store, policy.settings.recent)
        self.scrubber = Scrubber(store)
        self.retraining = False
        self._online = self._online_from_served()

    @property
    def model(self) -> Model | None:
        served = self._publisher.served
        return Model(self._store.state, served.version, served.tagger) if served else None

    @property
    def is_paused(self) -> bool:
        """After a rollback, events are stored and nothing is learned until `resume`."""
        return self._publisher.is_paused

    @property
    def has_work(self) -> bool:
        """Whether `update` would do anything."""
        online = self._online
        overdue = not self.retraining and self._policy.is_overdue(online.position)
        return not self.is_paused and (
            online.is_behind or online.has_unlearned_corrections or online.owes_rehearsal or overdue
        )

    def start(self) -> None:
        with self._committing():
            self._policy.after_restart()
            self._retrain_if_served_is_outdated()

    def report_damage(self, damage: str) -> None:
        self._record(self._policy.after_damage(served=self.model is not None), error=damage)

    def warm_up(self) -> None:
        warm_up(self._untrained)

    def observe_pace(self, *, busy: bool) -> None:
        self._policy.observe_pace(busy=busy)

    def store(self, rows: Iterable[Row], save_cursor: Callable[[], None] = lambda: None) -> Receipt:
        """The rows are committed with how far their source has been read. A crash keeps both or neither."""
        with self._metrics.timing("store"), self._store.transaction():
            receipt = self._intake.accept(rows)
            save_cursor()
        self._metrics.count_events(receipt)
        return self._uncaching(receipt)

    def score_live(self, receipt: Receipt) -> None:
        """Tag new texts before they are learned: the first place where drift shows."""
        if (served := self._publisher.served) and receipt.unseen:
            with self._metrics.timing("live"):
                sample = receipt.unseen[:: math.ceil(len(receipt.unseen) / LIVE_WINDOW)]
                predictions = served.tagger.tag([each.text for each in sample], cache=not receipt.erased)
                was_down = self._policy.state.live_is_down
                self._policy.observe_live(tally(sample, predictions), len(receipt.unseen))
                if self._policy.state.live_is_down and not was_down:
                    self._publisher.keep_served_for_rollback()

    def update(self) -> None:
        """Repeat corrections, learn the next batch, or rehearse what is owed; then score, decide and act."""
        started, online, policy = time.perf_counter(), self._online, self._policy
        repeated, batch = [], []
        new_batch = online.is_behind and not online.has_unlearned_corrections
        with self._metrics.timing("update"):
            if online.has_unlearned_corrections:
                repeated = online.repeat_corrections()
            elif new_batch:
                # Twice the batch, since an event can also release a held-out example.
                batch = online.learn_changes(2 * MAX_BATCH, shifting=policy.state.live_is_down)
            elif online.owes_rehearsal:
                online.rehearse()

        def decide(comparison: Comparison) -> Decision:
            if repeated:
                return policy.after_repeating_corrections(comparison)
            return policy.after_update(
                comparison, online.position, new_batch=new_batch, retraining=self.retraining
            )

        decision = self._judge(online, decide) or policy.after_broken_update()
        if decision.rewind:
            online.rewind(self._copy_of_served(), giving_up=repeated)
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
        decision, error = self._judge_retrained(outcome) if isinstance(outcome, Retrained) else None, None
        if decision is None:
            error = outcome.error if isinstance(outcome, Failed) else "its weights are not finite"
            decision = self._policy.after_failed_retrain(self._online.position)
        self._record(decision, [], outcome.seconds, error)

    def settle(self) -> None:
        """Do all that is due, with a retrainer that finishes at once."""
        self.collect_retrain()
        while self.has_work:
            self.update()
            self.collect_retrain()

    def train(self) -> None:
        """Start a full retrain whose model is served whatever it scores."""
        self._policy.require_retrain()
        self._start_retrain()

    def ask_for_retrain(self) -> None:
        """Retrain on all that is stored by now. Its model must pass the guard."""
        if not self._examples.position:
            raise SlotstreamError("there are no examples to train on")
        self._stop_retrain()
        with self._committing():
            self._policy.ask_for_retrain()

    def roll_back(self, version: int) -> None:
        comparison = self._publisher.roll_back(version)
        self._stop_retrain()
        self._record(self._policy.after_rollback(comparison))

    def resume(self) -> bool:
        """Whether learning was paused."""
        if not self.is_paused:
            return False
        self._publisher.resume()
        self._online = self._online_from_served()
        self._retrain_if_served_is_outdated()
        self._record(Decision(Kind.RESUME, Reason.REQUESTED, publish=False))
        return True

    def forget(self, selection: Selection) -> dict[str, Any]:
        counts = selection.counts(self._store)
        if counts["examples"]:
            self._stop_retrain()  # It has read them.
            self._policy.after_forgetting()
        with self._committing():
            receipt = self._intake.forget(selection)
        self._uncaching(receipt)
        if any(counts.values()):
            self._record(Decision(Kind.FORGET, Reason.REQUESTED, publish=False))
        return counts | {"scrubbed": self.scrubber.scrub()}

    def retry_rejections(self) -> Receipt:
        return self._uncaching(self._intake.retry_rejections())

    def _judge_retrained(self, retrained: Retrained) -> Decision | None:
        snapshot, trained_at = retrained.checkpoint
        online = OnlineModel(self._untrained.restored(snapshot), trained_at, self._examples, self._settings)
        size = math.ceil((self._examples.position - trained_at) / _CATCH_UP_BATCHES)
        with self._metrics.timing("catch_up"):
            while online.is_behind:
                online.learn_changes(min(MAX_BATCH, max(size, self._settings.batch)))
        decision = self._judge(
            online,
            lambda comparison: self._policy.after_retrain(
                comparison,
                online.position,
                trained_at=trained_at,
                trained_on=retrained.examples,
                version=self._publisher.next_version,
            ),
        )
        if decision and decision.publish:
            self._online = online
        return decision

    def _judge(self, online: OnlineModel, decide: Callable[[Comparison], Decision]) -> Decision | None:
        """Score a frozen copy, and publish that very copy if the policy agrees. None if it is broken."""
        with self._metrics.timing("score"):
            checkpoint = Checkpoint(online.tagger.snapshot(), online.position)
            if not all(np.isfinite(array).all() for array in checkpoint.snapshot.arrays.values()):
                return None
            if sum(map(len, checkpoint.snapshot.config["labels"].values())) > _LABELS_TO_SHED:
                self._policy.require_retrain()
            candidate = self._publisher.candidate(online.tagger, checkpoint)
            decision = decide(self._publisher.compare(candidate))
        if decision.publish:
            with self._metrics.timing("publish"):
                self._publisher.save(candidate, checkpoint, as_anchor=decision.move_anchor)
            online.check_corrections(candidate.tagger)
        return decision

    def _record(
        self, decision: Decision, batch: Iterable[int] = (), seconds: float = 0, error: str | None = None
    ) -> None:
        """Commit a decision with all that it changed, and only then point readers at its version."""
        model = self.model
        entry = Entry.of(
            decision,
            version=model.version if model else None,
            examples=TOTALS.read(self._store).examples,
            seconds=round(seconds, 4),
            offsets=self._examples.offsets(batch),
            error=error,
        )
        with self._committing():
            history.append(self._store, entry)
            if decision.suspect_after is not None:
                self._examples.suspect(decision.suspect_after)
            if decision.kind is Kind.SWAP:  # A model trained on the suspects has passed the guard.
                self._examples.clear_suspects(self._policy.state.trained_at)
            self._publisher.record(entry)
        if decision.publish:
            self._publisher.point_readers()
        self._metrics.count_decision(entry)
        self._announce(entry, model)

    @contextmanager
    def _committing(self) -> Iterator[None]:
        """A transaction that ends with the policy's state, which is saved nowhere else."""
        with self._store.transaction():
            yield
            POLICY.write(self._store, self._policy.state)

    def _start_retrain(self) -> None:
        self.retraining = True
        job = Job(self._store.state, self._untrained.recipe, self._settings.seed, self._settings.recent)
        self._retrainer.start(job, self._untrained)

    def _stop_retrain(self) -> None:
        self._retrainer.stop()
        self.retraining = False

    def _uncaching(self, receipt: Receipt) -> Receipt:
        if receipt.erased:
            self._untrained.uncache(receipt.erased)
            self._publisher.uncache(receipt.erased)
        return receipt

    def _copy_of_served(self) -> Tagger:
        tagger = self._publisher.served.tagger if self._publisher.served else self._untrained
        return tagger.restored(tagger.snapshot())

    def _online_from_served(self) -> OnlineModel:
        online = OnlineModel(self._copy_of_served(), self._publisher.position, self._examples, self._settings)
        if served := self._publisher.served:
            online.check_corrections(served.tagger)
        return online

    def _retrain_if_served_is_outdated(self) -> None:
        """A model of another recipe, or one that knows forgotten examples, serves until a retrain ends."""
        if (served := self._publisher.served) and not self.is_paused:
            self._policy.learning_on_from(served.version)
            if served.tagger.recipe != self._untrained.recipe:
                self._policy.require_retrain()
