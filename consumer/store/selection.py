"""Which revisions and rejections a command is about."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from consumer.store.database import LISTED, Condition, Store
from consumer.store.readings import IS_LATEST
from consumer.store.renames import has_label
from slotstream.events import key_of_text
from slotstream.utterance import text_key


class Effect(NamedTuple):
    """Of forgetting a selection."""

    examples: int
    """Those that go altogether."""
    restored: int
    """Those whose earlier labels return."""
    revisions: int
    rejections: int
    entries: int
    """Revisions of list values and patterns."""


@dataclass(frozen=True)
class Selection:
    """Every part that is given must hold. Both ends of a range count."""

    ids: list[str] | None = None
    texts: list[str] | None = None
    labellers: list[str] | None = None
    sources: list[str] | None = None
    first_offset: int | None = None
    last_offset: int | None = None
    since: float | None = None
    until: float | None = None

    @property
    def takes_whole_examples(self) -> bool:
        """Ids and texts name examples. The other parts name events."""
        return replace(self, ids=None, texts=None) == Selection()

    def as_of_now(self) -> Self:
        """Leave out the events that arrive while the user is asked to confirm."""
        now = time.time()
        return replace(self, until=min(now, self.until or now))

    def revisions(self) -> Condition:
        texts = self.texts or []
        by_text = f"text_key IN {LISTED} AND text IN {LISTED}"
        return self._with(by_text, _list(map(text_key, texts)), _list(texts))

    def rejections(self) -> Condition:
        """A text also selects those about its example, and those that are unreadable but quote it."""
        texts = self.texts or []
        stored, *parameters = Selection(texts=texts).revisions()
        quoted = [json.dumps(text, ensure_ascii=escaped) for text in texts for escaped in (False, True)]
        quotes = "SELECT 1 FROM json_each(?) WHERE instr(payload, CAST(value AS BLOB))"
        by_text = (
            f"(text_hash IN {LISTED} OR (text_hash ISNULL AND EXISTS ({quotes})) "
            f"OR key IN (SELECT key FROM examples WHERE {stored}))"
        )
        return self._with(by_text, _list(map(key_of_text, texts)), _list(quoted), *parameters)

    def suspects(self) -> Condition:
        condition, *parameters = self.revisions()
        if not self.takes_whole_examples:
            return condition, *parameters
        return f"({condition} OR key IN (SELECT key FROM examples WHERE {condition}))", *parameters * 2

    def matches(self, store: Store) -> dict[str, set[int] | None]:
        """By example, the numbers of the revisions that are selected. None stands for all."""
        return matching_revisions(store, self.revisions(), whole=self.takes_whole_examples)

    def effect(self, store: Store) -> Effect:
        sizes = dict(store.execute("SELECT key, count(*) + 1 FROM revisions GROUP BY key"))
        gone = restored = removed = 0
        for key, numbers in self.matches(store).items():
            size = sizes.get(key, 1)
            removed += size if numbers is None else len(numbers)
            if numbers is None or len(numbers) == size:
                gone += 1
            else:
                restored += 0 in numbers
        condition, *parameters = self.suspects()
        counts = "count(*), count(DISTINCT key) FILTER (WHERE key NOT IN (SELECT key FROM examples))"
        suspects, new = store.execute(
            f"SELECT {counts} FROM suspects WHERE {condition}", parameters
        ).fetchone()
        gone, removed = gone + new, removed + suspects
        restored += 0 if self.takes_whole_examples else suspects - new
        condition, *parameters = self.rejections()
        rejections = store.value(f"SELECT count(*) FROM rejections WHERE {condition}", *parameters)
        condition, *parameters = self.revisions()
        entries = store.value(f"SELECT count(*) FROM entries WHERE {condition}", *parameters)
        return Effect(gone, restored, removed, rejections, entries)

    def _with(self, by_text: str, *parameters: object) -> Condition:
        parts = {
            f"key IN {LISTED}": self.ids and _list(f"id:{each}" for each in self.ids),
            f"labeller IN {LISTED}": self.labellers and _list(self.labellers),
            f"source IN {LISTED}": None if self.sources is None else _list(self.sources),
            f"offset >= ? AND {IS_LATEST}": self.first_offset,
            f"offset <= ? AND {IS_LATEST}": self.last_offset,
            "stored_at >= ?": self.since,
            "stored_at <= ?": self.until,
        }
        given: list[Condition] = [(sql, value) for sql, value in parts.items() if value is not None]
        return all_of([*given, (by_text, *parameters)] if self.texts else given)


def matching_revisions(store: Store, matching: Condition, *, whole: bool) -> dict[str, set[int] | None]:
    """With `whole`, a current revision that matches takes all the others with it."""
    condition, *parameters = matching
    found: dict[str, set[int]] = {}
    for key, number in store.execute(f"SELECT key, id FROM revisions WHERE {condition}", parameters):
        found.setdefault(key, set()).add(number)
    current = store.execute(f"SELECT key FROM examples WHERE {condition}", parameters)
    return {**found, **{key: None if whole else {0, *found.get(key, ())} for (key,) in current}}


def searching(selection: Selection, text: str | None, label: str | None) -> Condition:
    """Here a text matches whatever its case and spacing."""
    parts = [selection.revisions()]
    if text is not None:
        parts.append(("text_key = ?", text_key(text)))
    if label is not None:
        slot, intent = has_label("slot", label), has_label("intent", label)
        parts.append((f"({slot[0]} OR {intent[0]})", slot[1], intent[1]))
    return all_of(parts)


def all_of(parts: list[Condition]) -> Condition:
    return " AND ".join(sql for sql, *_ in parts) or "1", *(each for _, *values in parts for each in values)


def known_sources(store: Store) -> list[str]:
    tables = "examples", "revisions", "suspects", "entries", "rejections"
    return [
        name for (name,) in store.execute(" UNION ".join(f"SELECT source FROM {each}" for each in tables))
    ]


def _list(values: Iterable[object]) -> str:
    return json.dumps(list(values))
