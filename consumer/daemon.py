"""The daemon's loop, and the life of the process around it."""

import errno
import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from consumer import requests
from consumer.blank import blank_tagger, warm_up
from consumer.history import Entry
from consumer.intake import MAX_BATCH
from consumer.learner import Learner
from consumer.metrics import Metrics
from consumer.retrain_process import SubprocessRetrainer
from consumer.sharing.location import Location
from consumer.sharing.uploader import Uploader, remember
from consumer.signals import stop_on_signal
from consumer.sources import MOST_BYTES, Source
from consumer.status import FolderReports
from consumer.store import Store, open_for_writing
from consumer.web.access import Access
from consumer.web.app import Service
from consumer.web.server import serving, spare_queries_from_collection
from policy.settings import Settings
from slotstream.errors import SlotstreamError
from slotstream.events import Row
from slotstream.model import Model
from slotstream.taggers.recipe import Choice
from slotstream.threads import daemon_threads, use_threads

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2
_BUSY_BATCH = 10
_DISK_RETRY_SECONDS = 3
_LAST_UPLOAD_SECONDS = 20


@dataclass(frozen=True)
class DaemonSettings:
    state: Path
    policy: Settings
    access: Access
    model: Choice = field(default_factory=dict)
    batch_wait: float = 0.5
    max_batch: int = MAX_BATCH
    stuck_after: float = 600.0
    tombstones: bool = False
    name: str | None = None
    publish: str | None = None
    ray_address: str | None = None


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
        # The first scrape must carry the name. On a full disk, the loop writes it once there is room.
        with suppress(sqlite3.OperationalError):
            store.set_note("name", settings.name)
        reports = FolderReports(settings.state)
        service = Service(reports, Metrics(reports))
        address = stack.enter_context(serving(service, settings.access))
        source = stack.enter_context(closing(open_source()))
        loop = _Loop(settings, store, source, service, announce)
        log.info("Learning from %s into %s", source.name, settings.state)
        loop.run(stopping, may_finish, lambda: ready(address))
        loop.finish_publishing(hurry=stopping.is_set())
    log.info("Stopped")


class _Loop:
    def __init__(
        self,
        settings: DaemonSettings,
        store: Store,
        source: Source,
        service: Service,
        announce: Callable[[Entry], None],
    ) -> None:
        self._settings, self._store, self._source = settings, store, source
        self._service, self._announce = service, announce
        self._retrainer = SubprocessRetrainer(
            settings.state, ray_address=settings.ray_address, falling_back=self._falling_back
        )
        self._uploader = Uploader(settings.state, Location(settings.publish)) if settings.publish else None
        self._blank = blank_tagger(store, settings.model, settings.policy.seed)
        self._round_began, self._disk_error = time.monotonic(), ""
        use_threads(daemon_threads())
        warm_up(self._blank)
        service.problems, watch = self._problems, service.metrics.watch
        watch("lag_events", "Events in the source not yet read.", lambda: source.lag)
        watch("retraining", "1 while a retrain runs.", lambda: self._retrainer.child is not None)
        service.metrics.watch_health(self._problems)

    def run(
        self, stopping: threading.Event, may_finish: Callable[[], bool], ready: Callable[[], None]
    ) -> None:
        """When a write fails, the served model answers on, and all else begins again from the store."""
        spare_queries_from_collection()
        ready = cache(ready)  # Once.
        while not stopping.is_set():
            try:
                learner = self._start()
                ready()
                while not stopping.is_set() and not self._round(learner, may_finish()):
                    pass
                learner.scrubber.scrub()
                return
            except (OSError, sqlite3.OperationalError) as error:
                if not _is_out_of_room(error):
                    raise
                self._note_disk_error(error)
            finally:
                self._retrainer.stop()
            stopping.wait(_DISK_RETRY_SECONDS)

    def finish_publishing(self, *, hurry: bool) -> None:
        if self._uploader:
            self._uploader.finish(_LAST_UPLOAD_SECONDS if hurry else None)
            if self._uploader.failure and not hurry:
                raise SlotstreamError(f"all is learned, but not published: {self._uploader.failure}")

    def _start(self) -> Learner:
        remember(self._store, self._uploader.location if self._uploader else None)
        self._store.set_note("name", self._settings.name)
        self._source.resume(self._store.note(self._source.name))
        parts = self._blank, self._retrainer, self._service.metrics, self._decided
        learner = Learner(self._store, self._settings.policy, *parts, tombstones=self._settings.tombstones)
        self._service.model = learner.model.warmed() if learner.model else None
        if self._uploader:
            self._uploader.note_change()
        return learner

    def _round(self, learner: Learner, may_finish: bool) -> bool:
        """Whether to finish."""
        source, self._round_began = self._source, time.monotonic()
        requests.answer_all(self._store, learner)
        if rows := self._next_batch(wait=0 if learner.has_work else _POLL_SECONDS):
            receipt = learner.store(rows, {source.name: source.cursor()})
            source.acknowledge()
            learner.score_live(receipt)
            for row, error in receipt.rejected:
                log.warning("Rejected %s: %s", row.where, error)
        learner.note_pace(busy=len(rows) >= _BUSY_BATCH)
        if learner.has_work:
            learner.update()
        learner.collect_retrain()
        learner.scrubber.scrub_if_rested()
        if self._disk_error:
            log.info("The disk has room again")
            self._disk_error = ""
        return may_finish and not (rows or learner.has_work or learner.retraining) and source.is_caught_up()

    def _next_batch(self, wait: float) -> list[Row]:
        """Close at the batch size or after a short wait. Under a backlog, take more, and wait for none."""
        source, size = self._source, self._settings.policy.batch
        was_behind, rows = source.lag > 0, source.poll(size, wait)
        deadline = time.monotonic() + self._settings.batch_wait
        while rows and sum(len(row.payload) for row in rows) < MOST_BYTES:
            wanted = max(size, self._settings.max_batch) if source.lag else 0 if was_behind else size
            left = deadline - time.monotonic()
            if len(rows) >= wanted or (left <= 0 and not source.lag):
                break
            rows += (more := source.poll(wanted - len(rows), min(max(left, 0), _POLL_SECONDS)))
            if left <= 0 and not more:
                break
        return rows

    def _decided(self, entry: Entry, model: Model | None) -> None:
        self._service.model = model
        self._announce(entry)
        if self._uploader:
            self._uploader.note_change()

    def _falling_back(self, why: str) -> None:
        log.warning("%s", why)
        self._service.metrics.count_fallback()

    def _note_disk_error(self, error: Exception) -> None:
        if not self._disk_error:
            log.error(
                "Cannot write to %s: %s. Nothing is lost; waiting for room", self._settings.state, error
            )
        self._disk_error = f"the state folder cannot be written: {error}"
        with suppress(SlotstreamError):
            self._service.model = self._service.model or Model.served_by(self._settings.state, self._blank)

    def _problems(self) -> list[str]:
        busy = time.monotonic() - self._round_began
        stuck = busy > self._settings.stuck_after and not self._disk_error
        problems = {
            f"the loop has been on one batch for {busy:.0f} seconds": stuck,
            "the broker is not answering": not self._source.connected,
            "the replicas are not being published to": self._uploader and self._uploader.failure,
            self._disk_error: self._disk_error,
        }
        return [problem for problem, applies in problems.items() if applies]


def _is_out_of_room(error: Exception) -> bool:
    if isinstance(error, sqlite3.Error):
        return error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
    return getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
