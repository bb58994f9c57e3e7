"""Revisions that wait outside the examples, and so are in no training and no reservoir."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from consumer.store.database import LISTED, Condition, Store
from consumer.store.revisions import COLUMNS, PLACES, Revision, from_row
from policy.screening import Topic
from slotstream.scoring import Difference


class Place(NamedTuple):
    """Tells one event from every other."""

    key: str
    source: str
    offset: int


class Doubt(NamedTuple):
    topic: Topic
    differences: list[Difference]
    """From the model or, for a correction, from the labels that it replaces."""


@dataclass
class Ruling:
    """On a batch. It may reach back to the events before it."""

    held: dict[tuple[str, int], Doubt] = field(default_factory=dict)
    """The batch's own rows, by source and offset."""
    unproven: dict[tuple[str, int], Topic] = field(default_factory=dict)
    """Its rows that are stored with their slots unknown, since a dispute can neither trust nor doubt them."""
    retracted: dict[Place, Doubt] = field(default_factory=dict)
    let_go: list[Place] = field(default_factory=list)
    doubted: set[str | None] = field(default_factory=set)
    """The labellers whose other events were chosen for agreeing with the model, and so must not judge it.

    None stands for all.
    """


class Suspect(NamedTuple):
    number: int
    revision: Revision
    doubt: Doubt


def add(store: Store, revision: Revision, doubt: Doubt) -> None:
    others = (
        "SELECT 1 FROM examples WHERE key = ?1 UNION ALL SELECT 1 FROM suspects WHERE key = ?1 AND waiting"
    )
    is_new = f"NOT EXISTS ({others})"
    store.execute(
        f"INSERT INTO suspects ({COLUMNS}, topic, differences, is_new) VALUES ({PLACES}, ?, ?, {is_new})",
        (*revision.values(), _json(doubt.topic), _json(doubt.differences)),
    )


def exist(store: Store) -> bool:
    return bool(store.value("SELECT 1 FROM suspects"))


def is_waiting(store: Store, revision: Revision) -> bool:
    """Whether the newest suspect of its example has these very labels."""
    return any(
        each.revision.sent == revision.sent
        for each in read(store, ("waiting AND key = ?", revision.key), last=1)
    )


def overtake(store: Store, revision: Revision) -> None:
    """A later revision that is trusted settles those that wait. They are kept, for `examples` to show."""
    query = "UPDATE suspects SET waiting = 0 WHERE key = ? AND waiting AND updated_at <= ?"
    store.execute(query, (revision.key, revision.updated_at))


def read(store: Store, matching: Condition = ("waiting",), *, last: int = -1) -> Iterator[Suspect]:
    """Oldest first."""
    condition, *parameters = matching
    chosen = f"SELECT id FROM suspects WHERE {condition} ORDER BY id DESC LIMIT {last}"
    columns = f"id, topic, differences, {COLUMNS}"
    query = f"SELECT {columns} FROM suspects WHERE id IN ({chosen}) ORDER BY stored_at, id"
    for number, topic, found, *row in store.execute(query, parameters):
        doubt = Doubt(Topic(*json.loads(topic)), list(map(Difference._make, json.loads(found))))
        yield Suspect(number, from_row(tuple(row)), doubt)


def waiting(matching: Condition) -> Condition:
    return f"waiting AND {matching[0]}", *matching[1:]


def numbered(numbers: Iterable[int]) -> Condition:
    return f"waiting AND id IN {LISTED}", json.dumps(list(numbers))


def at(place: Place) -> Condition:
    return "waiting AND key = ? AND source = ? AND offset = ?", *place


def topics(store: Store) -> list[Topic]:
    return [
        Topic(*json.loads(each))
        for (each,) in store.execute("SELECT DISTINCT topic FROM suspects WHERE waiting")
    ]


def numbers(store: Store, topic: Topic) -> list[int]:
    return [
        each
        for (each,) in store.execute("SELECT id FROM suspects WHERE waiting AND topic = ?", [_json(topic)])
    ]


def sample(store: Store, topic: Topic, size: int) -> list[Suspect]:
    every = numbers(store, topic)
    return list(read(store, numbered(every[:: -(-len(every) // size)])))


def newest(store: Store, topic: Topic) -> int | None:
    """Of that dispute or, where another has claimed its events, of any."""
    query = "SELECT id FROM suspects WHERE waiting {} ORDER BY id DESC LIMIT 1"
    number: int | None = store.value(query.format("AND topic = ?"), _json(topic))
    return number or store.value(query.format(""))


def tie_unproven(store: Store, key: str, number: int) -> None:
    """The example's slots return if that suspect is trusted, and stay unknown if it goes in any other way."""
    store.execute("INSERT INTO unproven SELECT ?, id FROM examples WHERE key = ?", (number, key))


def unproven_with(number: int) -> Condition:
    """On examples."""
    return "id IN (SELECT example FROM unproven WHERE suspect = ?)", number


def count_unproven(store: Store) -> int:
    tied = "unproven JOIN suspects ON suspects.id = suspect JOIN examples ON examples.id = example"
    return int(store.value(f"SELECT count(*) FROM {tied} WHERE waiting"))


def is_kept(store: Store, place: Place) -> bool:
    """Whether the event is still stored. A repeat of a suspect is stored at the place of the first."""
    there = "SELECT 1 FROM {} WHERE key = ?1 AND source = ?2 AND offset = ?3".format
    query = f"{there('examples')} UNION {there('revisions')} UNION SELECT 1 FROM suspects WHERE key = ?1"
    return bool(store.value(query, *place))


def remove(store: Store, number: int) -> None:
    store.execute("DELETE FROM unproven WHERE suspect = ?", [number])
    store.execute("DELETE FROM suspects WHERE id = ?", [number])


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
