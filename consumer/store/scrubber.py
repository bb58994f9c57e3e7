"""Rewrite the store after a deletion. Until then, its log and free space can still hold the text."""

import logging
import math
import sqlite3
import time

from consumer.store.database import FILE, Store
from consumer.store.records import SCRUB_DUE

log = logging.getLogger(__name__)

_REST = 50  # Times the last scrub's length, so that a stream of deletions spends 2% of its time here.
_BYTES_A_SECOND = 10_000  # Of store that is rewritten. Each byte is written three times: 2.6 GB a day.
_SLACK_SECONDS, _LONGEST_REST_SECONDS = 3600, 86_400


def schedule_scrub(store: Store) -> None:
    SCRUB_DUE.write(store, True)


class Scrubber:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._not_before = self._paid_at = -math.inf

    def scrub_if_rested(self) -> None:
        if time.monotonic() >= self._not_before:
            self.scrub()

    def scrub(self) -> bool:
        """Whether the files are now clean. If not, the scrub stays due, across restarts too."""
        if not SCRUB_DUE.read(self._store):
            return True
        started = time.monotonic()
        try:
            self._drop_dead_changes()
            self._store.execute("VACUUM")
            clean = not self._store.value("PRAGMA wal_checkpoint(TRUNCATE)")  # It waits for readers.
            SCRUB_DUE.write(self._store, not clean)
        except sqlite3.OperationalError as error:
            log.warning("Deleted text may still be in the store's files; trying again later: %s", error)
            clean = False
        self._rest(time.monotonic() - started, clean=clean)
        return clean

    def _drop_dead_changes(self) -> None:
        """Those of examples that are gone leave nothing to learn. The last one marks the end of the log."""
        self._store.execute(
            "DELETE FROM changes WHERE position < (SELECT max(position) FROM changes) "
            "AND example NOT IN (SELECT id FROM examples) AND example NOT IN (SELECT example FROM revisions)"
        )

    def _rest(self, seconds: float, *, clean: bool) -> None:
        """A few scrubs may come at once, but a stream of deletions must not wear the disk out."""
        now, size = time.monotonic(), (self._store.state / FILE).stat().st_size
        if clean:
            paid_at = max(self._paid_at, now - _SLACK_SECONDS) + size / _BYTES_A_SECOND
            self._paid_at = min(paid_at, now + _LONGEST_REST_SECONDS)
        self._not_before = max(now + max(_REST * seconds, 0 if clean else 60), self._paid_at)
