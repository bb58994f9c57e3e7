"""Where events come from. A source resumes from the cursor that was stored with its last rows."""

from typing import Protocol

from consumer.sources.unwrapping import Unwrapper
from consumer.store.database import Store
from slotstream.events import Row

MOST_BYTES = 1 << 24
"""A batch closes once its events are this large."""


class Source(Protocol):
    name: str
    lag: int
    """Events not yet read, as last estimated."""
    unwrapper: Unwrapper

    @property
    def problems(self) -> list[str]:
        """What keeps it from reading."""

    def resume(self, store: Store) -> None:
        """Go on from the saved cursor, or from the beginning."""

    def poll(self, limit: int, seconds: float) -> list[Row]:
        """Up to `limit` rows, waiting at most about `seconds` for the first."""

    def save_cursor(self, store: Store) -> None:
        """Write down how far `poll` has read. That can change with no new row."""

    def acknowledge(self) -> None:
        """Called once all that was polled is stored."""

    def is_caught_up(self) -> bool: ...

    def close(self) -> None: ...
