"""The daemon's loop, and the life of the process around it."""

import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from consumer.health import Health
from consumer.learning.learner import Learner
from consumer.learning.opening import choose_recipe, choose_settings, open_learner
from consumer.learning.operations import answer_requests
from consumer.replicas.location import Location
from consumer.replicas.uploader import Uploader, remember
from consumer.retrain.process import SubprocessRetrainer
from consumer.signals import stop_on_signal
from consumer.sources import Source
from consumer.sources.batches import POLL_SECONDS, Batches
from consumer.status import FolderReports
from consumer.store import requests
from consumer.store.database import Store, is_out_of_room, open_for_writing
from consumer.store.history import Entry
from consumer.store.receipt import MAX_BATCH
from consumer.store.records import NAME
from consumer.web.access import Access
from consumer.web.app import Service
from consumer.web.server import serving, spare_queries_from_collection
from slotstream.errors import SlotstreamError
from slotstream.events import Row
from slotstream.model import Model
from slotstream.taggers import Recipe
from slotstream.taggers.recipe import Choice
from slotstream.threads import daemon_threads
from slotstream.utterance import Utterance

log = logging.getLogger(__name__)

_BUSY_BATCH = 10
_DISK_RETRY_SECONDS = 3
_LAST_UPLOAD_SECONDS = 5


@dataclass(frozen=True)
class DaemonSettings:
    state: Path
    access: Access
    policy: Choice = field(default_factory=dict)
    model: Choice = field(default_factory=dict)
    test_set: list[Utterance] | None = None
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
        source = stack.enter_context(closing(open_source()))
        uploader = Uploader(settings.state, Location(settings.publish)) if settings.publish else None
        health = Health(source, uploader, settings.stuck_after)
        service = Service(FolderReports(settings.state, settings.name), health.problems)
        address = stack.enter_context(serving(service, settings.access))
        recipe = choose_recipe(store, settings.model, settings.test_set)
        loop = _Loop(settings, store, recipe, source, uploader, health, service, announce)
        log.info("Learning from %s into %s", source.name, settings.state)
        loop.run(stopping, may_finish, lambda: ready(address))
        if uploader:
            uploader.finish(_LAST_UPLOAD_SECONDS if stopping.is_set() else None)
            if uploader.failure and not stopping.is_set():
                raise SlotstreamError(f"all is learned, but not published: {uploader.failure}")
    log.info("Stopped")


class _Loop:
    def __init__(
        self,
        settings: DaemonSettings,
        store: Store,
        recipe: Recipe,
        source: Source,
        uploader: Uploader | None,
        health: Health,
        service: Service,
        announce: Callable[[Entry], None],
    ) -> None:
        self._settings, self._store, self._recipe, self._source = settings, store, recipe, source
        self._uploader, self._health, self._service, self._announce = uploader, health, service, announce
        self._policy = choose_settings(store, settings.policy)
        self._retrainer = SubprocessRetrainer(
            settings.state, ray_address=settings.ray_address, falling_back=self._falling_back
        )
        self._batches = self._new_batches()
        watch = service.metrics.watch
        watch("lag_events", "Events in the source not yet stored.", lambda: source.lag + len(self._batches))
        watch("retraining", "1 while a retrain runs.", lambda: self._retrainer.child is not None)

    def run(
        self, stopping: threading.Event, may_finish: Callable[[], bool], ready: Callable[[], None]
    ) -> None:
        """When a write fails, the served model answers on, and all else begins again from the store."""
        spare, ready = cache(spare_queries_from_collection), cache(ready)  # Once each.
        while not stopping.is_set():
            try:
                learner = self._start()
                spare()
                ready()
                while not stopping.is_set() and not self._round(learner, may_finish()):
                    pass
                self._store_batch(learner, self._batches.close())
                learner.scrubber.scrub()
                return
            except Exception as error:
                if not is_out_of_room(error):
                    raise
                self._health.run_out_of_room(self._settings.state, error)
                with suppress(SlotstreamError):
                    self._service.serve(self._service.model or Model.served_by(self._settings.state))
            finally:
                self._retrainer.stop()
            stopping.wait(_DISK_RETRY_SECONDS)

    def _start(self) -> Learner:
        remember(self._store, self._uploader.location if self._uploader else None)
        NAME.write(self._store, self._settings.name)
        self._source.resume(self._store)
        self._batches = self._new_batches()
        learner = open_learner(
            self._store,
            self._policy,
            self._recipe,
            self._retrainer,
            announce=self._decided,
            metrics=self._service.metrics,
            test_set=self._settings.test_set,
            tombstones=self._settings.tombstones,
            threads=daemon_threads(),
        )
        learner.warm_up()
        self._serve(learner.model.warmed() if learner.model else None)
        return learner

    def _new_batches(self) -> Batches:
        return Batches(self._source, self._policy.batch, self._settings.max_batch, self._settings.batch_wait)

    def _round(self, learner: Learner, may_finish: bool) -> bool:
        """Whether to finish."""
        source, batches = self._source, self._batches
        self._health.begin_round()
        if requests.are_waiting(self._store):
            self._store_batch(learner, batches.close())  # What was sent before a command is stored before it.
            answer_requests(self._store, learner, source.unwrapper)
        rows = batches.next(0 if learner.has_work else POLL_SECONDS, hurry=may_finish)
        if not batches:  # The source's cursor is past the events of an open batch.
            self._store_batch(learner, rows)
            learner.observe_pace(busy=len(rows) >= _BUSY_BATCH)
        if learner.has_work:
            learner.update()
        learner.collect_retrain()
        learner.scrubber.scrub_if_rested()
        if not batches:
            self._health.note_all_written()
        is_busy = rows or batches or learner.has_work or learner.retraining
        return may_finish and not is_busy and source.is_caught_up()

    def _store_batch(self, learner: Learner, rows: list[Row]) -> None:
        source = self._source
        if rows:
            receipt = learner.curator.receive(rows, lambda: source.save_cursor(self._store))
            for row, error in receipt.rejected:
                log.warning("Rejected %s: %s", row.where, error)
        else:
            source.save_cursor(self._store)
        source.acknowledge()

    def _decided(self, entry: Entry, model: Model | None) -> None:
        self._serve(model)
        self._announce(entry)

    def _serve(self, model: Model | None) -> None:
        self._service.serve(model)
        if self._uploader:
            self._uploader.note_change()

    def _falling_back(self, why: str) -> None:
        log.warning("%s", why)
        self._service.metrics.count_fallback()
