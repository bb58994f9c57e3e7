"""Events that could not be learned, kept with their payloads so that they can be mended or retried."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from consumer.store.database import LISTED, Store
from consumer.store.records import PRUNED_REJECTIONS

MOST_KEPT, MOST_BYTES = 10_000, 100_000_000


class Rejection(NamedTuple):
    source: str
    offset: int
    code: str
    reason: str
    payload: bytes
    stored_at: float


def add(store: Store, rejection: Rejection, reading: int, message_key: bytes | None) -> None:
    from slotstream.events import Identity, identity_in  # It loads too slowly for `status`.

    columns = *Rejection._fields, *Identity._fields, "reading", "message_key"
    values = (*rejection, *identity_in(rejection.payload), reading, message_key)
    store.execute(
        f"INSERT INTO rejections ({', '.join(columns)}) "
        f"VALUES ({', '.join('?' * len(values))}) ON CONFLICT DO UPDATE SET reading = excluded.reading",
        values,
    )


def read(store: Store, last: int | None = None) -> Iterator[Rejection]:
    """Oldest first."""
    newest = "SELECT id FROM rejections ORDER BY id DESC LIMIT ?"
    query = f"SELECT {', '.join(Rejection._fields)} FROM rejections WHERE id IN ({newest}) ORDER BY id"
    return map(Rejection._make, store.execute(query, [last or -1]))


def unwrap(store: Store, unwrapped: Callable[[bytes], bytes]) -> None:
    """Replace each payload with the event inside it, where that can now be read."""
    from slotstream.events import Identity, identity_in

    columns = ", ".join(f"{name} = ?" for name in ("payload", *Identity._fields))
    with store.transaction():
        for number, payload in store.execute("SELECT id, payload FROM rejections").fetchall():
            if (inner := unwrapped(payload)) != payload:
                query = f"UPDATE OR REPLACE rejections SET {columns} WHERE id = ?"
                store.execute(query, (inner, *identity_in(inner), number))


def count_by_code(store: Store) -> dict[str, int]:
    return dict(store.execute("SELECT code, count(*) FROM rejections GROUP BY code"))


def latest_reasons(store: Store, count: int) -> list[dict[str, Any]]:
    """Newest first, and without their payloads."""
    names = "source", "offset", "code", "reason"
    rows = store.execute(f"SELECT {', '.join(names)} FROM rejections ORDER BY id DESC LIMIT ?", [count])
    return [dict(zip(names, row, strict=True)) for row in rows]


def remove(store: Store, ids: Iterable[int]) -> None:
    store.execute(f"DELETE FROM rejections WHERE id IN {LISTED}", [json.dumps(list(ids))])


def prune(store: Store) -> None:
    """Keep the newest, and go on counting the rest."""
    ranked = (
        "SELECT id, row_number() OVER newer AS rank, sum(length(payload)) OVER newer AS bytes "
        "FROM rejections WINDOW newer AS (ORDER BY id DESC)"
    )
    last = store.value(f"SELECT max(id) FROM ({ranked}) WHERE rank > ? OR bytes > ?", MOST_KEPT, MOST_BYTES)
    if last is not None:
        pruned = store.execute("DELETE FROM rejections WHERE id <= ?", [last]).rowcount
        PRUNED_REJECTIONS.write(store, PRUNED_REJECTIONS.read(store) + pruned)
