"""What `status` says of the slots' lists. It reads every format, and loads nothing slow."""

from typing import NamedTuple

from consumer.store.database import Store
from consumer.store.records import Record


class EntryCounts(NamedTuple):
    list_values: int = 0
    patterns: int = 0


ENTRY_COUNTS = Record("entry_counts", EntryCounts, EntryCounts())  # store.entries
IS_NEWEST = (
    "NOT EXISTS (SELECT 1 FROM entries AS later WHERE later.id > entries.id AND "
    "(later.text_key, later.text, later.slot, later.is_pattern) = "
    "(entries.text_key, entries.text, entries.slot, entries.is_pattern))"
)


def count_held(store: Store) -> int:
    if not any(ENTRY_COUNTS.read(store)):  # As in a format that has no such table.
        return 0
    return int(store.value(f"SELECT count(*) FROM entries WHERE held AND {IS_NEWEST}"))
