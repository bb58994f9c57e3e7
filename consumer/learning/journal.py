"""Make a decision durable, and tell those who follow it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from consumer.learning.publisher import Publisher
from consumer.metrics import Metrics
from consumer.store import history
from consumer.store.database import Store
from consumer.store.examples import Examples
from consumer.store.history import Entry
from consumer.store.records import POLICY, TOTALS
from consumer.store.suspect_counts import count_new_examples
from policy.decision import Decision, Kind, Reason
from policy.policy import Policy
from slotstream.model import Model


class Journal:
    def __init__(
        self,
        store: Store,
        policy: Policy,
        publisher: Publisher,
        metrics: Metrics,
        announce: Callable[[Entry, Model | None], None],
    ) -> None:
        self._store, self._policy, self._publisher = store, policy, publisher
        self._metrics, self._announce = metrics, announce

    def record(
        self, decision: Decision, batch: Iterable[int] = (), seconds: float = 0, error: str | None = None
    ) -> None:
        """Commit a decision with all that it changed, and only then point readers at its version."""
        model = self._publisher.model
        entry = Entry.of(
            decision,
            version=model.version if model else None,
            examples=TOTALS.read(self._store).examples + count_new_examples(self._store),
            seconds=round(seconds, 4),
            offsets=Examples(self._store).offsets(batch),
            error=error,
        )
        with self.committing():
            history.append(self._store, entry)
            self._publisher.record(entry.time if entry.published else None)
        if decision.publish:
            self._publisher.point_readers()
        self._metrics.count_decision(entry)
        self._announce(entry, model)

    @contextmanager
    def committing(self) -> Iterator[None]:
        """A transaction that ends with the policy's state, which is saved nowhere else."""
        with self._store.transaction():
            yield
            POLICY.write(self._store, self._policy.state)

    def judge_lists(self) -> None:
        """Whichever version comes next has those that pass."""
        publisher = self._publisher
        if publisher.served and publisher.has_old_lists and not publisher.is_paused:
            before, after, held = publisher.update_lists(publisher.served)
            self._policy.after_new_lists(before, after)
            if held:
                self.record(Decision(Kind.INCREMENTAL, Reason.LIST_HELD, publish=False, detail=held))

    def serve_pins_and_names(self, detail: str | None = None, *, with_lists: bool = True) -> None:
        """They need no learning, nor do lists, so the served weights are published again with them."""
        publisher = self._publisher
        if with_lists or publisher.has_old_names:
            self.judge_lists()
        if not publisher.is_paused and (publisher.has_old_names or publisher.has_new_answers):
            why = (
                (Kind.RENAME, Reason.REQUESTED)
                if publisher.has_old_names
                else (Kind.INCREMENTAL, Reason.LISTS if publisher.has_new_lists else Reason.CORRECTION)
            )
            publisher.save_again()
            self.record(Decision(*why, publish=True, detail=detail))
