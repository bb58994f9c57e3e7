"""The daemon's loop, and the life of the process around it."""

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from prometheus_client import start_http_server

from consumer.history import Entry
from consumer.learner import MAX_BATCH, Learner
from consumer.metrics import Metrics
from consumer.recipe import blank_tagger
from consumer.retrain_process import SubprocessRetrainer
from consumer.sources import Source
from consumer.store import open_for_writing
from policy.settings import Settings
from slotstream.errors import SlotstreamError
from slotstream.events import Row

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class DaemonSettings:
    state: Path
    policy: Settings
    tagger: str | None = None
    encoder: str | None = None
    batch_wait: float = 0.5
    max_batch: int = MAX_BATCH
    host: str = "127.0.0.1"
    port: int = 0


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
        stopping = stack.enter_context(_stop_on_signal())
        store = stack.enter_context(open_for_writing(settings.state))
        metrics = Metrics(settings.state)
        address = stack.enter_context(_serving(metrics, settings.host, settings.port))
        source = stack.enter_context(closing(open_source()))
        source.resume(store.note(source.name))
        retrainer = SubprocessRetrainer(settings.state)
        stack.callback(retrainer.stop)
        blank = blank_tagger(store, settings.tagger, settings.encoder, settings.policy.seed)
        learner = Learner(store, settings.policy, blank, retrainer, metrics, announce)
        metrics.lag.set_function(lambda: source.lag)
        metrics.retraining.set_function(lambda: learner.retraining)
        log.info("Learning from %s into %s", source.name, settings.state)
        ready(address)

        while not stopping.is_set():
            last_round = may_finish()
            if rows := _next_batch(source, settings, wait=0 if learner.has_work else _POLL_SECONDS):
                receipt = learner.store(rows, {source.name: source.cursor()})
                source.acknowledge()
                learner.score_live(receipt)
                for row, error in receipt.rejected:
                    log.warning("Rejected %s: %s", row.where, error)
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


@contextmanager
def _stop_on_signal() -> Iterator[threading.Event]:
    """The first signal lets the batch finish. A second ends the process at once, which loses nothing."""
    stopping = threading.Event()

    def request_stop(number: int, _: object) -> None:
        stopping.set()
        signal.signal(number, signal.SIG_DFL)

    before = {number: signal.signal(number, request_stop) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield stopping
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def _serving(metrics: Metrics, host: str, port: int) -> Iterator[str]:
    try:
        server, _ = start_http_server(port, host, metrics.registry)
    except OSError as error:
        raise SlotstreamError(
            f"cannot listen on {host}:{port}: {error.strerror}; choose another --port"
        ) from error
    with server:
        try:
            yield f"http://{host}:{server.server_port}"
        finally:
            server.shutdown()
