"""Notice partitions in which events wait while none is read, whatever the cause."""

import time
from collections.abc import Mapping

from consumer.sources.kafka.watcher import Extent

STALL_SECONDS = 30.0
_LONGEST_STEP_SECONDS = 1.0  # The time that a slow batch takes is not Kafka's.


class Stalls:
    def __init__(self) -> None:
        self._waits: dict[int, tuple[int, float]] = {}
        self._noted_at = time.monotonic()

    def note(self, offsets: Mapping[int, int], extents: Mapping[int, Extent], *, excused: bool) -> None:
        """After each poll. It is `excused` if it had no room for every partition, or its failure is known."""
        before, self._noted_at = self._noted_at, time.monotonic()
        step = 0 if excused else min(self._noted_at - before, _LONGEST_STEP_SECONDS)
        waits = {}
        for number, extent in extents.items():
            if offsets[number] < extent.written:
                offset, seconds = self._waits.get(number, (None, 0))
                waits[number] = offsets[number], seconds + step if offset == offsets[number] else 0
        self._waits = waits

    def stalled(self) -> list[int]:
        return sorted(number for number, (_, seconds) in self._waits.items() if seconds > STALL_SECONDS)
