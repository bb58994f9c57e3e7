"""A revision is one labelling of an example. This reads them; `writer.py` changes them."""

import json
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from consumer.store.database import LISTED, Condition, Store
from consumer.store.examples import UTTERANCE, to_fields, to_utterance
from slotstream.events import Event
from slotstream.pins import pin_key
from slotstream.utterance import Query, Utterance, overlaps, text_key

COLUMNS = (
    f"key, text_key, {UTTERANCE}, as_sent, pin_key, "
    "exact, labeller, updated_at, source, offset, reading, stored_at, message_key, set_aside"
)
PLACES = ", ".join("?" * (COLUMNS.count(",") + 1))
_LABELS = f"SELECT key, {UTTERANCE} FROM examples WHERE"
_CURRENT = f"SELECT {COLUMNS}, id, held_out, 0 FROM examples WHERE "
_EARLIER = f"SELECT {COLUMNS}, example, 0, id FROM revisions WHERE "


class Exact(StrEnum):
    """Why a revision's text is answered with its labels, and not by the model."""

    PINNED = "pinned"
    CORRECTED = "corrected"


class Revision(NamedTuple):
    key: str
    text_key: int
    utterance: Utterance
    """With the fields that it kept from the revision before, and with labels under their present names."""
    sent: Utterance
    exact: str | None
    labeller: str | None
    updated_at: float
    source: str
    offset: int
    reading: int
    stored_at: float
    message_key: bytes | None
    set_aside: int = 0
    """1 if a change of convention has outdated it."""
    example: int | None = None
    held_out: bool = False
    number: int = 0
    """Its row among the earlier revisions; 0 for the current one."""

    @property
    def id(self) -> str | None:
        return self.key.removeprefix("id:") if self.key.startswith("id:") else None

    @property
    def is_pinned(self) -> bool:
        return self.exact == Exact.PINNED

    def as_event(self) -> Event:
        return Event(merged(self.sent, self.utterance), self.id, labeller=self.labeller, pin=self.is_pinned)

    def values(self) -> tuple[Any, ...]:
        """For COLUMNS."""
        return (
            self.key,
            self.text_key,
            *to_fields(self.utterance),
            None if self.sent == self.utterance else to_json(to_fields(self.sent)[1:]).decode(),
            pin_key(self.utterance.text) if self.exact else None,
            *self[4:13],
        )


def merged(old: Utterance, new: Utterance) -> Utterance:
    """In a correction of the same text, an absent field keeps its value, and partial spans replace only
    those that they overlap.
    """
    if new.text != old.text:
        return new
    intent, expects = new.intent or old.intent, new.expects or old.expects
    if new.spans is None:
        return old._replace(intent=intent, expects=expects)
    if not new.partial or old.spans is None:
        return new._replace(intent=intent, expects=expects)
    given = set(new.spans)
    kept = old.with_spans(span for span in old.spans if span in given or not overlaps(span, new.spans))
    spans, canonicals = given.union(kept.spans or ()), dict(kept.canonicals + new.canonicals).items()
    return Utterance(new.text, tuple(sorted(spans)), intent, old.partial, tuple(sorted(canonicals)), expects)


def current(store: Store, condition: str, *parameters: object) -> Iterator[Revision]:
    return map(from_row, store.execute(_CURRENT + condition, parameters))


def earlier(store: Store, condition: str, *parameters: object) -> Iterator[Revision]:
    return map(from_row, store.execute(_EARLIER + condition, parameters))


def history(store: Store, key: str) -> list[Revision]:
    """Oldest first. The last is the current one."""
    return [*earlier(store, "key = ? ORDER BY id", key), *current(store, "key = ?", key)]


def with_ids(store: Store, examples: Iterable[int]) -> list[Revision]:
    return list(current(store, f"id IN {LISTED} ORDER BY id", json.dumps(list(examples))))


def labels_by_key(store: Store, keys: list[str]) -> dict[str, Utterance]:
    rows = store.execute(f"{_LABELS} key IN {LISTED}", [json.dumps(keys)])
    return {key: to_utterance(*fields) for key, *fields in rows}


def only_ones_with_texts(store: Store, texts: list[str]) -> dict[Query, tuple[str, Utterance]]:
    """By text and `expects`, the key and labels of the example that alone has them."""
    query = f"{_LABELS} text_key IN {LISTED} GROUP BY text, expects HAVING count(*) = 1"
    rows = store.execute(query, [json.dumps(list(map(text_key, texts)))])
    found = ((key, to_utterance(*fields)) for key, *fields in rows)
    return {utterance.query: (key, utterance) for key, utterance in found}


def matching_keys(store: Store, matching: Condition, last: int | None = None) -> list[str]:
    """Of the examples with any revision that matches, suspects included. Oldest first."""
    condition, *parameters = matching
    tables = "examples", "revisions", "suspects"
    rows = " UNION ALL ".join(f"SELECT key, stored_at FROM {table} WHERE {condition}" for table in tables)
    query = f"SELECT key FROM ({rows}) GROUP BY key ORDER BY max(stored_at) DESC LIMIT ?"
    return [key for (key,) in store.execute(query, (*parameters * len(tables), last or -1))][::-1]


def as_events(store: Store) -> Iterator[Event]:
    """Every example. A pin that was corrected since comes first, since it is still the answer."""
    pins = {each.key: each for each in earlier(store, "pin_key NOT NULL AND exact = 'pinned' ORDER BY id")}
    for revision in current(store, "1 ORDER BY id"):
        if revision.key in pins and not revision.is_pinned:
            yield pins[revision.key].as_event()
        yield revision.as_event()


def from_row(row: tuple[Any, ...]) -> Revision:
    key, plain, text, spans, intent, partial, canonicals, expects, as_sent, _, *rest = row
    utterance = to_utterance(text, spans, intent, partial, canonicals, expects)
    sent = to_utterance(text, *from_json(as_sent)) if as_sent else utterance
    return Revision(key, plain, utterance, sent, *rest)
