"""Which revisions answer for their texts."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import takewhile
from operator import attrgetter

from consumer.store import revisions
from consumer.store.database import LISTED, Store
from consumer.store.revisions import Revision
from slotstream.pins import pin_key
from slotstream.utterance import Utterance

_PINNED = "pin_key NOT NULL AND exact = 'pinned'"


def answering(store: Store, keys: Collection[int] | None = None) -> dict[int, list[Revision]]:
    """By pin key. For each `expects`: the newest pin, though corrected since, or else the corrections."""
    chosen = ("pin_key NOT NULL",) if keys is None else (f"pin_key IN {LISTED}", json.dumps(list(keys)))
    found = [
        *revisions.earlier(store, f"{chosen[0]} AND {_PINNED}", *chosen[1:]),
        *revisions.current(store, f"{chosen[0]} AND NOT set_aside", *chosen[1:]),
    ]
    by_key = defaultdict[int, list[Revision]](list)
    for revision in sorted(found, key=lambda each: (each.is_pinned, each.example), reverse=True):
        answers = by_key[pin_key(revision.utterance.text)]
        if not _pin_among(takewhile(attrgetter("is_pinned"), answers), revision.utterance):
            answers.append(revision)
    return by_key


def pin_of(store: Store, utterance: Utterance) -> Revision | None:
    return _pin_among(answering(store, [key := pin_key(utterance.text)]).get(key, ()), utterance)


def _pin_among(answers: Iterable[Revision], asked: Utterance) -> Revision | None:
    return next(
        (each for each in answers if each.is_pinned and each.utterance.expects == asked.expects), None
    )


def listed(store: Store) -> list[Revision]:
    """Oldest first."""
    return [each for found in answering(store).values() for each in found if each.is_pinned][::-1]


def count(store: Store) -> int:
    keys = " UNION ".join(
        f"SELECT pin_key FROM {table} WHERE {_PINNED}" for table in ("examples", "revisions")
    )
    return int(store.value(f"SELECT count(*) FROM ({keys})"))
