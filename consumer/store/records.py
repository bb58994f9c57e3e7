"""The single records of a store. Anyone may read one; only the module named beside it writes it.

A field's name is part of the store's format, and a new field needs a default.
"""

from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from consumer.store.database import Store
from policy.screening import Topic
from policy.settings import Settings
from policy.state import PolicyState
from slotstream.taggers import Recipe

T = TypeVar("T")


@dataclass(frozen=True)
class Record(Generic[T]):
    name: str
    shape: Any
    default: T

    def read(self, store: Store) -> T:
        stored = store.value("SELECT nullif(value, 'null') FROM notes WHERE name = ?", self.name)
        return self.default if stored is None else msgspec.json.decode(stored, type=self.shape)

    def write(self, store: Store, value: T) -> None:
        store.execute("REPLACE INTO notes VALUES (?, ?)", (self.name, msgspec.json.encode(value).decode()))

    def write_if_changed(self, store: Store, value: T) -> None:
        if value != self.read(store):
            self.write(store, value)


@dataclass(frozen=True)
class LabelScore:
    precision: float | None
    recall: float | None
    f1: float | None
    support: int


@dataclass(frozen=True, kw_only=True)
class Served(Recipe):
    """The served version, with the recipe that made it."""

    version: int
    anchor: int
    before_live_fell: int | None = None
    """The version that was served when live F1 last fell: the one to go back to after bad labels."""
    held: bool
    """Learning is paused by a rollback."""
    abandoned: list[int]
    position: int
    published_at: str | None
    cross_validation_f1: float | None = None
    reservoir_f1: float | None
    reservoir_f1_interval: list[float] | None
    slots: dict[str, LabelScore]
    intents: dict[str, LabelScore] = field(default_factory=dict)
    pins: int = 0
    reservoir_intent_accuracy: float | None = None
    test_f1: float | None = None
    test_intent_accuracy: float | None = None
    test_examples: int = 0


@dataclass(frozen=True)
class Totals:
    examples: int = 0
    labels: dict[str, int] = field(default_factory=dict)
    """How many examples have each label."""
    stale: int = 0
    """Events that were skipped, since they had been corrected, deleted or forgotten."""


@dataclass(frozen=True)
class Rename:
    """An entry in a log that only grows. A checkpoint says how many entries it has applied."""

    kind: str
    old: str
    new: str
    time: float
    old_is_commoner: bool = True
    undoes: int | None = None


@dataclass(frozen=True)
class ListGuard:
    judged: int = 0
    """The id of the last entry that has faced the guard."""
    shortfalls: dict[str, float] = field(default_factory=dict)
    """By score, what the changes that passed have cost together."""
    why: str | None = None
    """The last reason for holding entries back."""


@dataclass(frozen=True)
class SavedReservoir:
    held_out: bool
    items: list[int]
    seen: int
    selected: int
    sizes: list[Any]
    random: dict[str, Any]


@dataclass(frozen=True)
class Savings:
    retrain: float = 0
    """Seconds that the last retrain took."""
    saved: float = 0


class FileCursor(NamedTuple):
    offset: int
    lines: int
    fingerprint: int
    """Of the first and last bytes that were read."""
    checksum: int | None = None
    """Of all of them. Format 2 kept none."""


@dataclass(frozen=True)
class KafkaCursor:
    topic_id: str | None = None
    offsets: dict[int, int] = field(default_factory=dict)
    lost: int = 0
    """At most so many events were taken by retention before they were read."""
    epochs: dict[int, int] = field(default_factory=dict)
    """The leader epoch of the record before each offset."""
    truncations: int = 0
    """Times that Kafka dropped the end of a partition which had been read."""


def file_cursor(path: str) -> Record[FileCursor | None]:  # sources.file
    return Record(f"file:{path}", FileCursor, None)


def kafka_cursor(topic: str) -> Record[KafkaCursor]:  # sources.kafka
    return Record(f"kafka:{topic}", KafkaCursor, KafkaCursor())


def kafka_cursors(store: Store) -> list[KafkaCursor]:
    names = store.execute("SELECT name FROM notes WHERE name LIKE 'kafka:%'").fetchall()
    return [kafka_cursor(name.removeprefix("kafka:")).read(store) for (name,) in names]


NAME = Record[str | None]("name", str, None)  # daemon
SETTINGS = Record[Settings | None]("settings", Settings, None)  # learning.opening
RECIPE = Record("recipe", Recipe, Recipe())  # learning.opening
POLICY = Record("policy", PolicyState, PolicyState())  # learning.journal
DISPUTES = Record[list[Topic]]("disputes", list[Topic], [])  # learning.screener
SERVED = Record[Served | None]("served", Served, None)  # learning.publisher
NEWEST_VERSION = Record("newest_version", int, 0)  # learning.publisher
LIST_GUARD = Record("list_guard", ListGuard, ListGuard())  # learning.lists
ORIGIN = Record[str | None]("origin", str, None)  # replicas.uploader
LOCATION = Record[str | None]("location", str, None)  # replicas.uploader
TOTALS = Record("census", Totals, Totals())  # store.writer
RENAMES = Record[list[Rename]]("renames", list[Rename], [])  # store.renames
FORMAT_2_ENDED = Record("format_2_ended", float, 0.0)  # schema/3.sql
RESERVOIR = Record[SavedReservoir | None]("reservoir", SavedReservoir, None)  # store.reservoir
DECISIONS = Record[dict[str, int]]("decisions", dict[str, int], {})  # store.history
SAVINGS = Record("savings", Savings, Savings())  # store.history
PRUNED_REJECTIONS = Record("pruned_rejections", int, 0)  # store.rejections
SCRUB_DUE = Record("scrub_due", bool, False)  # store.scrubber
