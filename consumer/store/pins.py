"""Which revisions answer for their texts."""

import json
from collections import defaultdict
from collections.abc import Collection

from consumer.store import revisions
from consumer.store.database import LISTED, Store
from consumer.store.revisions import Revision
from slotstream.pins import pin_key

_PINNED = "pin_key NOT NULL AND exact = 'pinned'"


def answering(store: Store, keys: Collection[int] | None = None) -> dict[int, list[Revision]]:
    """By pin key: the newest pin, even if it was corrected since; or else the corrections, newest first."""
    chosen = ("pin_key NOT NULL",) if keys is None else (f"pin_key IN {LISTED}", json.dumps(list(keys)))
    found = [
        *revisions.earlier(store, f"{chosen[0]} AND {_PINNED}", *chosen[1:]),
        *revisions.current(store, f"{chosen[0]} AND NOT set_aside", *chosen[1:]),
    ]
    by_key = defaultdict[int, list[Revision]](list)
    for revision in sorted(found, key=lambda each: (each.is_pinned, each.example), reverse=True):
        answers = by_key[pin_key(revision.utterance.text)]
        if not answers or not answers[0].is_pinned:
            answers.append(revision)
    return by_key


def pin_of(store: Store, text: str) -> Revision | None:
    found = answering(store, [pin_key(text)]).values()
    return next((first for first, *_ in found if first.is_pinned), None)


def listed(store: Store) -> list[Revision]:
    """Oldest first."""
    return [first for first, *_ in answering(store).values() if first.is_pinned][::-1]


def count(store: Store) -> int:
    keys = " UNION ".join(
        f"SELECT pin_key FROM {table} WHERE {_PINNED}" for table in ("examples", "revisions")
    )
    return int(store.value(f"SELECT count(*) FROM ({keys})"))
