"""The method: store, update, score, decide, and retrain when the policy says so."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from consumer.learning.online import OnlineModel
from consumer.learning.publisher import Publisher
from consumer.learning.renaming import with_renames
from consumer.learning.scored import tally
from consumer.metrics import Metrics
from consumer.retrain.job import Failed, Job, Retrained, Retrainer
from consumer.store import history
from consumer.store.database import Store
from consumer.store.editor import Editor
from consumer.store.examples import Examples
from consumer.store.history import Entry
from consumer.store.intake import MAX_LABELS
from consumer.store.receipt import MAX_BATCH, Receipt
from consumer.store.records import POLICY, RENAMES, TOTALS
from consumer.store.scrubber import Scrubber
from consumer.store.selection import Effect, Selection
from policy.decision import Decision, Kind, Reason
from policy.guard import Comparison
from policy.policy import LIVE_WINDOW, Policy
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
        editor: Editor,
        publisher: Publisher,
        untrained: Tagger,
        retrainer: Retrainer,
        metrics: Metrics,
        announce: Callable[[Entry, Model | None], None],
    ) -> None:
        self._store, self._policy, self._editor, self._publisher = store, policy, editor, publisher
        self._untrained, self._retrainer = untrained, retrainer
        self._metrics, self._announce = metrics, announce
        self._settings = policy.settings
        self._examples = Examples(store, policy.settings.recent)
        self.scrubber = Scrubber(store)
        self.retraining = False
        self._online = self._online_from_served()

    @property
    def model(self) -> Model | None:
        return self._publisher.model

    @property
    def is_paused(self) -> bool:
        """After a rollback, events are stored and nothing is learned until `resume`."""
        return self._publisher.is_paused

    @property
    def has_work(self) -> bool:
        """Whether `update` would do anything."""
        publisher = self._publisher
        return not self.is_paused and (
            self._has_learning_to_do or publisher.has_pending_pins or publisher.has_old_names
        )

    @property
    def _has_learning_to_do(self) -> bool:
        overdue = not self.retraining and self._policy.is_overdue(self._online.position)
        return self._online.is_behind or self._online.owes_rehearsal or overdue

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
            receipt = self._editor.accept(rows)
            save_cursor()
        self._metrics.count_events(receipt)
        return self._noting(receipt)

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
        """Learn the next batch, or rehearse what is owed; then score, decide and act."""
        decision = self._learn() if self._has_learning_to_do else None
        self._serve_pins_and_names()  # Even if the update was refused.
        if decision and decision.kind is Kind.RETRAIN:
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
        self._serve_pins_and_names()
        return True

    def forget(self, selection: Selection) -> Effect:
        effect = selection.effect(self._store)
        if effect.revisions:
            self._stop_retrain()  # It has read them.
            self._policy.after_forgetting()
        with self._committing():
            receipt = self._editor.forget(selection)
        self._noting(receipt)
        if any(effect):
            self._record(Decision(Kind.FORGET, Reason.REQUESTED, publish=False))
        self._serve_pins_and_names()
        return effect

    def unpin(self, texts: list[str]) -> int:
        removed = len(self._noting(self._editor.unpin(texts)).pin_keys)
        self._serve_pins_and_names()
        return removed

    def rename(self, kind: str, old: str, new: str) -> None:
        """After a merge the model answers rightly at once, but learns better once it is retrained."""
        is_merge = f"{kind}:{new}" in TOTALS.read(self._store).labels
        self._follow_rename(self._editor.rename(kind, old, new), f"the {kind} {old} is now {new}")
        if is_merge:
            self.ask_for_retrain()

    def undo_rename(self, place: int) -> bool:
        """Whether a retrain has to follow, since the model cannot tell apart what it has learned as one."""
        with self._committing():
            is_split, receipt = self._editor.undo_rename(place)
            if is_split:
                self._stop_retrain()
                self._policy.after_forgetting()
        undone = RENAMES.read(self._store)[place]
        self._follow_rename(receipt, f"the {undone.kind} {undone.old} has its own name again")
        return is_split

    def retry_rejections(self) -> Receipt:
        return self._noting(self._editor.retry_rejections())

    def _learn(self) -> Decision:
        started, online, policy = time.perf_counter(), self._online, self._policy
        batch, new_batch = [], online.is_behind
        with self._metrics.timing("update"):
            if new_batch:
                # Twice the batch, since an event can also release a held-out example.
                batch = online.learn_changes(2 * MAX_BATCH, shifting=policy.state.live_is_down)
            elif online.owes_rehearsal:
                online.rehearse()
        decide = partial(
            policy.after_update, position=online.position, new_batch=new_batch, retraining=self.retraining
        )
        decision = self._judge(online, decide) or policy.after_broken_update()
        if decision.rewind:
            online.replace_tagger(self._copy_of_served())
        self._record(decision, batch, time.perf_counter() - started)
        return decision

    def _follow_rename(self, receipt: Receipt, detail: str) -> None:
        self._noting(receipt)
        self._publisher.rename(last := RENAMES.read(self._store)[-1:])
        tagger = with_renames(self._online.tagger, last)
        self._online = OnlineModel(tagger, self._online.position, self._examples, self._settings)
        self._serve_pins_and_names(detail)

    def _serve_pins_and_names(self, detail: str | None = None) -> None:
        """They need no learning, so the served weights are published again with them."""
        publisher = self._publisher
        if not self.is_paused and (publisher.has_old_names or publisher.has_pending_pins):
            why = (
                (Kind.RENAME, Reason.REQUESTED)
                if publisher.has_old_names
                else (Kind.INCREMENTAL, Reason.CORRECTION)
            )
            publisher.save_again()
            self._record(Decision(*why, publish=True, detail=detail))

    def _judge_retrained(self, retrained: Retrained) -> Decision | None:
        snapshot, trained_at, renames, _ = retrained.checkpoint
        tagger = with_renames(self._untrained.restored(snapshot), RENAMES.read(self._store)[renames:])
        online = OnlineModel(tagger, trained_at, self._examples, self._settings)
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

    def _noting(self, receipt: Receipt) -> Receipt:
        if receipt.erased:
            self._untrained.uncache(receipt.erased)
        self._publisher.note_changes(receipt)
        return receipt

    def _copy_of_served(self) -> Tagger:
        tagger = self._publisher.served.tagger if self._publisher.served else self._untrained
        return tagger.restored(tagger.snapshot())

    def _online_from_served(self) -> OnlineModel:
        return OnlineModel(self._copy_of_served(), self._publisher.position, self._examples, self._settings)

    def _retrain_if_served_is_outdated(self) -> None:
        """A model of another recipe, or one that knows forgotten examples, serves until a retrain ends."""
        if (served := self._publisher.served) and not self.is_paused:
            self._policy.learning_on_from(served.version)
            if served.tagger.recipe != self._untrained.recipe:
                self._policy.require_retrain()
