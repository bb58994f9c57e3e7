"""Rewrite the store after a deletion. Until then, its log and free space can still hold the text."""

import logging
import sqlite3
import time

from consumer.store.database import Store
from consumer.store.records import SCRUB_DUE

log = logging.getLogger(__name__)

_REST = 50  # Times the last scrub's length, so that a stream of deletions spends 2% of its time here.


def schedule_scrub(store: Store) -> None:
    SCRUB_DUE.write(store, True)


class Scrubber:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._not_before = 0.0

    def scrub_if_rested(self) -> None:
        if time.monotonic() >= self._not_before:
            self.scrub()

    def scrub(self) -> bool:
        """Whether the files are now clean. If not, the scrub stays due, across restarts too."""
        if not SCRUB_DUE.read(self._store):
            return True
        started = time.monotonic()
        try:
            self._store.execute("VACUUM")
            clean = not self._store.value("PRAGMA wal_checkpoint(TRUNCATE)")  # It waits for readers.
            SCRUB_DUE.write(self._store, not clean)
        except sqlite3.OperationalError as error:
            log.warning("Deleted text may still be in the store's files; trying again later: %s", error)
            clean = False
        self._not_before = time.monotonic() + max(_REST * (time.monotonic() - started), 0 if clean else 60)
        return clean
