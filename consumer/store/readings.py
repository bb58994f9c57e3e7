"""Which reading of its source a row belongs to. A new one begins whenever the offsets begin again."""

from consumer.store.database import Store
from slotstream.events import Row

IS_LATEST = "reading = (SELECT reading FROM sources WHERE name = source)"
"""SQL for whether a row's offset still means what it did."""


class Readings:
    """For one transaction."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._latest: dict[str, tuple[int, int]] = {}

    def of(self, row: Row) -> int:
        if latest := self._latest.get(row.source):
            reading = latest[0] + (row.offset < latest[1])  # A file's line can hold several rows.
        else:
            reading, last_offset = _stored(self._store, row.source)
            reading += row.offset <= last_offset
        self._latest[row.source] = reading, row.offset
        return reading

    def save(self) -> None:
        for source, latest in self._latest.items():
            self._store.execute("REPLACE INTO sources VALUES (?, ?, ?)", (source, *latest))


def next_offset(store: Store, source: str) -> int:
    return _stored(store, source)[1] + 1


def skip(store: Store, source: str, count: int) -> None:
    """Past so many offsets that were used without a row."""
    reading, last_offset = _stored(store, source)
    store.execute("REPLACE INTO sources VALUES (?, ?, ?)", (source, reading, last_offset + count))


def _stored(store: Store, source: str) -> tuple[int, int]:
    query = "SELECT reading, last_offset FROM sources WHERE name = ?"
    return store.execute(query, [source]).fetchone() or (0, -1)
