"""The method: update, score, decide, and retrain when the policy says so."""

import math
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from consumer.learning.curator import Curator
from consumer.learning.journal import Journal
from consumer.learning.online import OnlineModel
from consumer.learning.publisher import Publisher
from consumer.learning.renaming import with_renames
from consumer.learning.retrains import Retrains
from consumer.metrics import Metrics
from consumer.retrain.job import Failed, Retrained
from consumer.store.database import Store
from consumer.store.examples import Examples
from consumer.store.intake import MAX_LABELS
from consumer.store.receipt import MAX_BATCH
from consumer.store.records import RENAMES
from consumer.store.scrubber import Scrubber
from policy.decision import Decision, Kind, Reason
from policy.guard import Comparison
from policy.policy import Policy
from slotstream.errors import SlotstreamError
from slotstream.model import Model
from slotstream.taggers import Tagger, warm_up

_CATCH_UP_BATCHES = _VERSIONS_A_REVIEW = 10
_LABELS_TO_SHED = MAX_LABELS * 3 // 2  # Only a retrain drops the labels whose examples are gone.


class Learner:
    """`open_learner` makes one. Events and the user's changes reach it through its `curator`."""

    def __init__(
        self,
        store: Store,
        curator: Curator,
        policy: Policy,
        publisher: Publisher,
        journal: Journal,
        retrains: Retrains,
        metrics: Metrics,
    ) -> None:
        self._store, self.curator, self._policy, self._publisher = store, curator, policy, publisher
        self._journal, self._retrains, self._metrics = journal, retrains, metrics
        self._settings, self._untrained = policy.settings, retrains.untrained
        self._examples = Examples(store, policy.settings.recent)
        self.scrubber, self._is_busy = Scrubber(store), False
        self._online = self._online_from_served()

    @property
    def model(self) -> Model | None:
        return self._publisher.model

    @property
    def is_paused(self) -> bool:
        """After a rollback, events are stored and nothing is learned until `resume`."""
        return self._publisher.is_paused

    @property
    def retraining(self) -> bool:
        return self._retrains.is_running

    @property
    def has_work(self) -> bool:
        """Whether `update` would do anything."""
        publisher = self._publisher
        return not self.is_paused and (
            self._has_learning_to_do
            or publisher.has_new_answers
            or publisher.has_old_names
            or self._are_lists_due
        )

    @property
    def _are_lists_due(self) -> bool:
        """While a large list pours in, most of the time goes to storing it."""
        return self._publisher.has_old_lists and (not self._is_busy or self._publisher.lists.has_rested)

    @property
    def _has_learning_to_do(self) -> bool:
        overdue = not self.retraining and self._policy.is_overdue(self._online.position)
        return self._online.is_behind or self._online.owes_rehearsal or overdue

    def start(self) -> None:
        with self._journal.committing():
            self._policy.after_restart()
            self._retrain_if_served_is_outdated()
            if self.model:
                self._publisher.record()

    def report_damage(self, damage: str) -> None:
        self._journal.record(self._policy.after_damage(served=self.model is not None), error=damage)

    def warm_up(self) -> None:
        warm_up(self._untrained)

    def observe_pace(self, *, busy: bool) -> None:
        self._is_busy = busy
        self._policy.observe_pace(busy=busy)

    def update(self) -> None:
        """Learn the next batch, or rehearse what is owed; then score, decide and act."""
        if self._are_lists_due or self._publisher.has_old_names:
            self._journal.judge_lists()
        decision = self._learn() if self._has_learning_to_do else None
        if decision and decision.publish and not self._publisher.next_version % _VERSIONS_A_REVIEW:
            self.curator.review_suspects()
        self._journal.serve_pins_and_names(with_lists=False)  # Even if the update was refused.
        if decision and decision.kind is Kind.RETRAIN:
            self._retrains.start()

    def collect_retrain(self) -> None:
        """If a retrain has ended, let its model catch up, compare it, and swap it in or discard it."""
        outcome = self._retrains.collect()
        if outcome is None:
            return
        self._metrics.time_retrain(outcome.seconds)
        decision, error = self._judge_retrained(outcome) if isinstance(outcome, Retrained) else None, None
        if decision is None:
            error = outcome.error if isinstance(outcome, Failed) else "its weights are not finite"
            decision = self._policy.after_failed_retrain(self._online.position)
        self._journal.record(decision, [], outcome.seconds, error)
        if decision.publish:
            self.curator.review_suspects()

    def settle(self) -> None:
        """Do all that is due, with a retrainer that finishes at once."""
        self.collect_retrain()
        while self.has_work:
            self.update()
            self.collect_retrain()

    def train(self) -> None:
        """Start a full retrain whose model is served whatever it scores."""
        self._policy.require_retrain()
        self._retrains.start()

    def ask_for_retrain(self) -> None:
        """Retrain on all that is stored by now. Its model must pass the guard."""
        if not self._examples.position:
            raise SlotstreamError("there are no examples to train on")
        self._retrains.stop()
        with self._journal.committing():
            self._policy.ask_for_retrain()

    def roll_back(self, version: int) -> None:
        comparison = self._publisher.roll_back(version)
        self._retrains.stop()
        self._journal.record(self._policy.after_rollback(comparison))

    def resume(self) -> bool:
        """Whether learning was paused."""
        if not self.is_paused:
            return False
        self._publisher.resume()
        self._online = self._online_from_served()
        self._retrain_if_served_is_outdated()
        self._journal.record(Decision(Kind.RESUME, Reason.REQUESTED, publish=False))
        self._journal.serve_pins_and_names()
        return True

    def _learn(self) -> Decision:
        started, policy = time.perf_counter(), self._policy
        if renames := RENAMES.read(self._store)[self._online.renames :]:
            self._online = self._online_from(
                with_renames(self._online.tagger, renames), self._online.position
            )
        online = self._online
        batch, new_batch = [], online.is_behind
        with self._metrics.timing("update"):
            if new_batch:
                # Twice the batch, since an event can also release a held-out example.
                batch = online.learn_changes(2 * MAX_BATCH, shifting=policy.state.live_is_down)
            elif online.owes_rehearsal:
                online.rehearse()
        decide = partial(
            policy.after_update,
            position=online.position,
            new_batch=new_batch,
            retraining=self._retrains.is_running,
        )
        decision = self._judge(online, decide) or policy.after_broken_update()
        if self.curator.blame_unpublished(decision) or decision.rewind:
            online.replace_tagger(self._copy_of_served())
        self._journal.record(decision, batch, time.perf_counter() - started)
        return decision

    def _judge_retrained(self, retrained: Retrained) -> Decision | None:
        snapshot, trained_at, renames, *_ = retrained.checkpoint
        tagger = with_renames(self._untrained.restored(snapshot), RENAMES.read(self._store)[renames:])
        online = self._online_from(tagger, trained_at)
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
            snapshot = online.tagger.snapshot()
            if not all(np.isfinite(array).all() for array in snapshot.arrays.values()):
                return None
            if sum(map(len, snapshot.config["labels"].values())) > _LABELS_TO_SHED:
                self._policy.require_retrain()
            candidate = self._publisher.candidate(online.tagger, snapshot)
            decision = decide(self._publisher.compare(candidate))
        if decision.publish:
            with self._metrics.timing("publish"):
                self._publisher.save(candidate, snapshot, online.position, as_anchor=decision.move_anchor)
        return decision

    def _copy_of_served(self) -> Tagger:
        tagger = self._publisher.served.tagger if self._publisher.served else self._untrained
        return tagger.restored(tagger.snapshot())

    def _online_from_served(self) -> OnlineModel:
        return self._online_from(self._copy_of_served(), self._publisher.position)

    def _online_from(self, tagger: Tagger, position: int) -> OnlineModel:
        """A tagger whose labels have their present names."""
        return OnlineModel(tagger, position, len(RENAMES.read(self._store)), self._examples, self._settings)

    def _retrain_if_served_is_outdated(self) -> None:
        """A model of another recipe, or one that knows forgotten examples, serves until a retrain ends."""
        if (served := self._publisher.served) and not self.is_paused:
            self._policy.learning_on_from(served.version)
            if served.tagger.recipe != self._untrained.recipe:
                self._policy.require_retrain()
