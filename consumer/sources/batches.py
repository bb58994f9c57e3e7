"""Gather a source's rows into batches. Until its batch closes, an event is safe in the source."""

import time

from consumer.sources import MOST_BYTES, Source
from consumer.sources.pace import Pace
from slotstream.events import Event, Row

POLL_SECONDS = 0.2
_GATHER_SECONDS = 0.5


class Batches:
    """A batch closes at `size` events, or when its pace says so. Under a backlog it grows to `largest`."""

    def __init__(self, source: Source, size: int, largest: int, batch_wait: float) -> None:
        self._source, self._size, self._largest = source, size, max(size, largest)
        self._batch_wait, self._pace = batch_wait, Pace(batch_wait)
        self._rows: list[Row] = []
        self._bytes, self._was_behind = 0, False

    def __len__(self) -> int:
        """The events in the open batch."""
        return len(self._rows)

    def next(self, wait: float, *, hurry: bool) -> list[Row]:
        """The batch if it has closed, or else nothing. It returns within a second, however long that takes.

        In a `hurry`, a trickle is not held back.
        """
        while True:
            if self._room > 0:
                self._add(self._source.poll(self._room, wait))
            if (opened_at := self._pace.opened_at) is None:
                self._was_behind &= self._source.lag > 0
                return []
            now = time.monotonic()
            has_waited = now >= opened_at + self._batch_wait
            is_end_of_backlog = self._was_behind and not self._source.lag
            is_wanted = hurry or len(self) >= self._size
            if self._room <= 0 or is_end_of_backlog or (has_waited and is_wanted):
                return self.close()
            if self._pace.is_due(now):
                return self.close(early=True)
            if (left := opened_at + min(self._batch_wait, _GATHER_SECONDS) - now) <= 0:
                return []
            wait = min(left, POLL_SECONDS)

    def close(self, *, early: bool = False) -> list[Row]:
        rows, self._rows, self._bytes = self._rows, [], 0
        if rows:
            self._pace.close(time.monotonic(), early=early)
            self._was_behind = len(rows) >= self._size and self._source.lag > 0
        return rows

    @property
    def _room(self) -> int:
        wanted = self._largest if self._source.lag else self._size
        return wanted - len(self) if self._bytes < MOST_BYTES else 0

    def _add(self, rows: list[Row]) -> None:
        if rows:
            self._rows += rows
            self._bytes += sum(len(row.payload) for row in rows)
            events = [row.content for row in rows if isinstance(row.content, Event)]
            self._pace.note_events(time.monotonic(), urgent=any(each.pin or each.entry for each in events))
        else:
            self._pace.note_silence(time.monotonic())
