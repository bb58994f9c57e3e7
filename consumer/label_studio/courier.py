"""Deliver the ledger's events, and tell each webhook that waits for that."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, suppress
from queue import Empty, SimpleQueue

from consumer.store.ledger import Ledger
from producer.replay import Send
from slotstream.errors import SlotstreamError

log = logging.getLogger(__name__)

_RETRY_SECONDS, _LOOK_SECONDS = 2, 0.2


class Courier:
    """Label Studio never repeats a webhook, so what cannot be delivered is tried again until it is."""

    def __init__(self, ledger: Ledger, connect: Callable[[], AbstractContextManager[Send]]) -> None:
        self._ledger, self._connect, self._connection = ledger, connect, ExitStack()
        self._send: Send | None = None
        self._waiting = SimpleQueue[Future[bool]]()
        self._failure = ""

    def ask(self) -> Future[bool]:
        """Whether all that the ledger holds by now has been delivered. For any thread."""
        self._waiting.put(answer := Future[bool]())
        return answer

    def deliver(self) -> None:
        self._send = self._send or self._connection.enter_context(self._connect())
        while events := self._ledger.undelivered():
            self._send(events.values(), lambda: None)
            self._ledger.delivered(max(events))
            deletions = sum(event.deleted for event in events.values())
            log.info("Delivered %d labellings and %d deletions", len(events) - deletions, deletions)

    def run(self, stopping: threading.Event) -> None:
        tried_at = time.monotonic()
        while not stopping.is_set():
            waiting = []
            with suppress(Empty):
                waiting.append(self._waiting.get(timeout=_LOOK_SECONDS))
                while True:
                    waiting.append(self._waiting.get_nowait())
            if waiting or (self._failure and time.monotonic() > tried_at + _RETRY_SECONDS):
                is_delivered, tried_at = self._try(), time.monotonic()
                for answer in filter(Future.set_running_or_notify_cancel, waiting):
                    answer.set_result(is_delivered)

    def close(self) -> None:
        self._send = None
        self._connection.close()

    def _try(self) -> bool:
        before = self._failure
        try:
            self.deliver()
            self._failure = ""
        except (SlotstreamError, OSError) as error:
            self._failure = str(error) or repr(error)
            self.close()
            if self._failure != before:
                log.error("Cannot deliver: %s. The events wait in the ledger, and are tried again", error)
        return not self._failure
