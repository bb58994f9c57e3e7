"""What `status` says of the slots' lists. It reads every format, and loads nothing slow."""

from typing import NamedTuple

from consumer.store.records import Record


class EntryCounts(NamedTuple):
    list_values: int = 0
    patterns: int = 0


ENTRY_COUNTS = Record("entry_counts", EntryCounts, EntryCounts())  # store.entries
