"""Store events: each becomes an example, a correction or a deletion, or is skipped or rejected."""

import json
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from consumer.examples import to_utterance
from consumer.holdout import HoldOut
from consumer.store import Store
from policy.holdout import too_scarce_to_hold
from slotstream.errors import BadEvent
from slotstream.events import Event, Row
from slotstream.utterance import Utterance, digest, text_key

MAX_LABELS = 2000
_DELETION = Utterance("")


class Outcome(StrEnum):
    ADDED = "added"
    HELD_OUT = "held_out"
    CORRECTED = "corrected"
    DELETED = "deleted"
    DUPLICATE = "duplicate"
    SUPERSEDED = "superseded"
    SKIPPED = "skipped"
    REJECTED = "rejected"


@dataclass
class Receipt:
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    rejected: list[tuple[Row, BadEvent]] = field(default_factory=list)
    unseen: list[Utterance] = field(default_factory=list)
    """Examples with known slots whose texts no model has learned."""


class _Stored(NamedTuple):
    id: int
    text_key: int
    held_out: bool
    replaying: bool
    utterance: Utterance


class Intake:
    def __init__(self, store: Store, holdout: HoldOut) -> None:
        self._store, self._holdout = store, holdout
        census = store.note("census") or {"examples": 0, "labels": {}}
        self._size: int = census["examples"]
        self._labels = Counter[str](census["labels"])

    def accept(self, rows: Iterable[Row], cursors: Mapping[str, object]) -> Receipt:
        """Commit the rows together with how far their source has been read. A crash keeps both or neither."""
        receipt = Receipt()
        with self._store.transaction():
            for row in rows:
                try:
                    receipt.outcomes[self._apply(row, receipt)] += 1
                except BadEvent as error:
                    self._reject(row, error)
                    receipt.outcomes[Outcome.REJECTED] += 1
                    receipt.rejected.append((row, error))
            self._holdout.save()
            self._store.set_note("census", {"examples": self._size, "labels": self._labels})
            for name, cursor in cursors.items():
                self._store.set_note(name, cursor)
        return receipt

    def _apply(self, row: Row, receipt: Receipt) -> Outcome:
        event = row.content
        if isinstance(event, BadEvent):
            raise event
        if event is None:
            return Outcome.SKIPPED
        old = self._find(event.key)
        if event.deleted:
            return self._delete(event.key, old)
        utterance = _merged(old.utterance, event.utterance) if old else event.utterance
        self._check_room_for(utterance.labels)
        is_new_version = self._remember(event.key, event.utterance)
        if old and utterance == old.utterance:
            if not event.holdout:
                self._holdout.release(old.text_key)
            self._set_replaying(old, False)
            return Outcome.DUPLICATE
        if not is_new_version and not event.restore:
            self._set_replaying(old, True)
            return Outcome.SUPERSEDED
        if old:
            self._remember(event.key, utterance)
            self._remove(old)
        return self._add(row, event._replace(utterance=utterance), receipt, corrects=old is not None)

    def _add(self, row: Row, event: Event, receipt: Receipt, *, corrects: bool) -> Outcome:
        text, spans, intent = utterance = event.utterance
        key, labels = text_key(text), utterance.labels
        unseen = spans is not None and not self._store.value("SELECT ? IN learned_texts", key)
        if corrects or not event.holdout or too_scarce_to_hold(self._size, (self._labels[n] for n in labels)):
            self._holdout.release(key)
        elif unseen and not self._holdout.holds(key):
            self._holdout.offer(key)
        held = self._holdout.holds(key)
        spans_json = None if spans is None else json.dumps(spans)
        example = self._store.execute(
            "INSERT INTO examples (key, text_key, text, spans, intent, held_out, source, offset, stored_at) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (event.key, key, text, spans_json, intent, held, row.source, row.offset, time.time()),
        ).lastrowid
        self._size += 1
        self._labels.update(labels)
        if unseen:
            receipt.unseen.append(utterance)
        if held:
            return Outcome.HELD_OUT
        outcome = Outcome.CORRECTED if corrects else Outcome.ADDED
        self._store.execute("INSERT OR IGNORE INTO learned_texts VALUES (?)", [key])
        self._log(example, outcome)
        return outcome

    def _delete(self, key: str, old: _Stored | None) -> Outcome:
        """All deletions of one example look alike, so only its neighbours show that one is replayed."""
        is_first = self._remember(key, _DELETION)
        if old is None:
            return Outcome.SKIPPED
        if old.replaying and not is_first:
            return Outcome.SUPERSEDED
        self._remove(old)
        if not old.held_out:
            self._log(old.id, Outcome.DELETED)
        return Outcome.DELETED

    def _remove(self, old: _Stored) -> None:
        self._store.execute("DELETE FROM examples WHERE id = ?", [old.id])
        self._size -= 1
        self._labels -= Counter(old.utterance.labels)
        if not self._store.value(
            "SELECT 1 FROM examples WHERE text_key = ? AND spans NOT NULL", old.text_key
        ):
            self._holdout.release(old.text_key)

    def _set_replaying(self, old: _Stored | None, replaying: bool) -> None:
        if old and old.replaying != replaying:
            self._store.execute("UPDATE examples SET replaying = ? WHERE id = ?", (replaying, old.id))

    def _find(self, key: str) -> _Stored | None:
        query = "SELECT id, text_key, held_out, replaying, text, spans, intent FROM examples WHERE key = ?"
        row = self._store.execute(query, [key]).fetchone()
        return _Stored(row[0], row[1], row[2], row[3], to_utterance(*row[4:])) if row else None

    def _remember(self, key: str, utterance: Utterance) -> bool:
        """Whether this version of the example is new."""
        version = digest(json.dumps([key, *utterance]))
        return self._store.execute("INSERT OR IGNORE INTO versions VALUES (?)", [version]).rowcount == 1

    def _check_room_for(self, labels: list[str]) -> None:
        if len(self._labels) + sum(label not in self._labels for label in labels) > MAX_LABELS:
            raise BadEvent("too_many_labels", f"the limit is {MAX_LABELS} distinct slots and intents")

    def _log(self, example: int | None, kind: Outcome) -> None:
        self._store.execute("INSERT INTO changes (example, kind) VALUES (?, ?)", (example, kind))

    def _reject(self, row: Row, error: BadEvent) -> None:
        self._store.execute(
            "INSERT OR IGNORE INTO rejections (source, offset, code, reason, payload, stored_at) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            (row.source, row.offset, error.code, str(error), row.payload, time.time()),
        )


def _merged(old: Utterance, new: Utterance) -> Utterance:
    """In a correction of the same text, an absent field keeps its value."""
    if new.text != old.text:
        return new
    return Utterance(new.text, old.spans if new.spans is None else new.spans, new.intent or old.intent)
