"""Where events come from. A source resumes from the cursor that was stored with its last rows."""

from typing import Any, Protocol

from slotstream.events import Row

MOST_BYTES = 1 << 24
"""A batch closes once its events are this large."""


class Source(Protocol):
    name: str
    """Names the cursor in the store."""
    lag: int
    """Events not yet read, as last estimated."""
    connected: bool

    def resume(self, cursor: Any) -> None:
        """Go on from a value that `cursor` gave, or from the beginning if it is None."""

    def poll(self, limit: int, seconds: float) -> list[Row]:
        """Up to `limit` rows, waiting at most about `seconds` for the first."""

    def cursor(self) -> Any:
        """JSON that says how far `poll` has read."""

    def acknowledge(self) -> None:
        """Called once all that was polled is stored."""

    def is_caught_up(self) -> bool: ...

    def close(self) -> None: ...
