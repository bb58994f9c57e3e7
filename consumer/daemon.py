"""The daemon's loop, and the life of the process around it."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from consumer.history import Entry
from consumer.learner import MAX_BATCH, Learner
from consumer.metrics import Metrics
from consumer.recipe import blank_tagger
from consumer.retrain_process import SubprocessRetrainer
from consumer.signals import stop_on_signal
from consumer.sources import Source
from consumer.store import open_for_writing
from consumer.web.access import Access
from consumer.web.app import Service
from consumer.web.server import serving, spare_queries_from_collection
from policy.settings import Settings
from slotstream.events import Row
from slotstream.threads import daemon_threads, use_threads

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2
_BUSY_BATCH = 10


@dataclass(frozen=True)
class DaemonSettings:
    state: Path
    policy: Settings
    access: Access
    tagger: str | None = None
    encoder: str | None = None
    batch_wait: float = 0.5
    max_batch: int = MAX_BATCH
    stuck_after: float = 600.0


def run(
    settings: DaemonSettings,
    open_source: Callable[[], Source],
    announce: Callable[[Entry], None],
    may_finish: Callable[[], bool],
    ready: Callable[[str], None],
) -> None:
    """Learn until a signal comes, or until there is nothing to do and `may_finish` agrees.

    `announce` is given each decision, and `ready` the HTTP address once learning begins.
    """
    with ExitStack() as stack:
        stopping = stack.enter_context(stop_on_signal())
        store = stack.enter_context(open_for_writing(settings.state))
        metrics = Metrics(settings.state)
        service = Service(settings.state, metrics)
        address = stack.enter_context(serving(service, settings.access))
        source = stack.enter_context(closing(open_source()))
        source.resume(store.note(source.name))
        retrainer = SubprocessRetrainer(settings.state)
        stack.callback(retrainer.stop)

        def decided(entry: Entry) -> None:
            service.model = learner.model
            announce(entry)

        blank = blank_tagger(store, settings.tagger, settings.encoder, settings.policy.seed)
        use_threads(daemon_threads())
        learner = Learner(store, settings.policy, blank, retrainer, metrics, decided)
        service.model = learner.model.warmed() if learner.model else None
        health = _Health(source, settings.stuck_after)
        service.problems = health.problems
        metrics.watch("lag_events", "Events in the source not yet read.", lambda: source.lag)
        metrics.watch("retraining", "1 while a retrain runs.", lambda: learner.retraining)
        metrics.watch(
            "healthy", "0 while the loop is stuck or the broker is lost.", lambda: not health.problems()
        )
        log.info("Learning from %s into %s", source.name, settings.state)
        spare_queries_from_collection()
        ready(address)

        while not stopping.is_set():
            health.round_began = time.monotonic()
            last_round = may_finish()
            if rows := _next_batch(source, settings, wait=0 if learner.has_work else _POLL_SECONDS):
                receipt = learner.store(rows, {source.name: source.cursor()})
                source.acknowledge()
                learner.score_live(receipt)
                for row, error in receipt.rejected:
                    log.warning("Rejected %s: %s", row.where, error)
            learner.note_pace(busy=len(rows) >= _BUSY_BATCH)
            if learner.has_work:
                learner.update()
            learner.collect_retrain()
            if last_round and not (rows or learner.has_work or learner.retraining) and source.is_caught_up():
                break
    log.info("Stopped")


def _next_batch(source: Source, settings: DaemonSettings, wait: float) -> list[Row]:
    """Close at the batch size or after a short wait. Under a backlog, take more at once."""
    size = settings.policy.batch
    limit = max(size, min(source.lag, settings.max_batch))
    rows = source.poll(limit, wait)
    deadline = time.monotonic() + settings.batch_wait
    while 0 < len(rows) < size and (left := deadline - time.monotonic()) > 0:
        rows += source.poll(limit - len(rows), min(left, _POLL_SECONDS))
    return rows


class _Health:
    def __init__(self, source: Source, stuck_after: float) -> None:
        self._source, self._stuck_after = source, stuck_after
        self.round_began = time.monotonic()

    def problems(self) -> list[str]:
        busy = time.monotonic() - self.round_began
        stuck = [f"the loop has been on one batch for {busy:.0f} seconds"] if busy > self._stuck_after else []
        return stuck if self._source.connected else [*stuck, "the broker is not answering"]
