"""When a batch that is not full may close. Each batch costs a whole checkpoint, so a trickle has to wait."""

import math

TRICKLE_SECONDS = 55.0
"""Between the batches of a steady trickle. With the update, an event is served within a minute."""
QUIET_SECONDS = 1.5
RESERVE, REFILL_SECONDS = 30, 600.0
"""So many batches may close sooner than that, and one more for every ten minutes."""


class Pace:
    """A lone event, an urgent one and the end of a burst do not wait, while the reserve lasts.

    Every method takes the time, in seconds.
    """

    def __init__(self, batch_wait: float) -> None:
        self._batch_wait = batch_wait
        self.opened_at: float | None = None
        self._arrived_at = self._silent_until = self._closed_at = self._refilled_at = -math.inf
        self._is_urgent = False

    def note_events(self, now: float, *, urgent: bool) -> None:
        if self.opened_at is None:
            self.opened_at, self._is_urgent = now, self._is_quiet
        self._arrived_at = now
        self._is_urgent |= urgent

    def note_silence(self, now: float) -> None:
        self._silent_until = now

    def is_due(self, now: float) -> bool:
        if self.opened_at is None or now < self.opened_at + self._batch_wait:
            return False
        has_reserve = self._refilled_at <= now + (RESERVE - 1) * REFILL_SECONDS
        return self._has_rested(now) or (has_reserve and (self._is_urgent or self._is_quiet))

    def close(self, now: float, *, early: bool) -> None:
        """One that is full is not `early`, and draws nothing from the reserve."""
        if early and not self._has_rested(now):
            self._refilled_at = max(self._refilled_at, now) + REFILL_SECONDS
        self.opened_at, self._closed_at = None, now

    def _has_rested(self, now: float) -> bool:
        return now >= self._closed_at + TRICKLE_SECONDS

    @property
    def _is_quiet(self) -> bool:
        """Only a poll that found nothing shows it. Events may have come all through a slow update."""
        return self._silent_until >= self._arrived_at + QUIET_SECONDS
