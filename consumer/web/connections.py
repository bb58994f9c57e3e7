"""Bound the connections, so that clients cannot use up the open files that learning needs."""

import asyncio
import resource
import time
from functools import cache
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

PATIENCE_SECONDS = 20.0
"""For a client to send a whole request, or to read its answer."""
_MOST, _FEWEST, _FILES_KEPT = 4000, 16, 256


@cache
def most_connections() -> int:
    """Half of the files that can be spared, since an answer may need one too."""
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _MOST if files == resource.RLIM_INFINITY else max(_FEWEST, min(_MOST, (files - _FILES_KEPT) // 2))


class Connection(HttpToolsProtocol):
    """At the limit, the client that has kept us waiting longest makes way, so idle ones lock nobody out.

    uvicorn's own limit counts requests, and its timeout starts only after a first answer.
    """

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.access_log = False  # Whatever the logging settings, since a query string can hold the token.
        self._waiting_since = time.monotonic()
        self._timer: asyncio.TimerHandle = self.loop.call_later(PATIENCE_SECONDS, self._end_if_late)
        if len(self.connections) > most_connections():
            idle = (each for each in self.connections if isinstance(each, Connection) and each._is_idle)
            min(idle, key=lambda each: each._waiting_since, default=self)._end()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def on_response_complete(self) -> None:
        self._waiting_since = time.monotonic()
        super().on_response_complete()

    @property
    def _is_idle(self) -> bool:
        """Whether it is the client's turn."""
        cycle = self.cycle
        return cycle is None or cycle.more_body or cycle.response_complete or self.flow.write_paused

    def _end_if_late(self) -> None:
        left = self._waiting_since + PATIENCE_SECONDS - time.monotonic()
        if left <= 0 and self._is_idle:
            self._end()
        else:
            self._timer = self.loop.call_later(max(left, 1), self._end_if_late)

    def _end(self) -> None:
        self.connections.discard(self)  # Now, so that the next newcomer picks another.
        self.transport.abort()
