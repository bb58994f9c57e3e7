"""Store events: each becomes an example, a correction or a deletion, or is skipped or rejected."""

import json
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from pydantic_core import to_json

from consumer.store import fingerprints, rejections
from consumer.store.database import Store
from consumer.store.erasure import schedule_scrub
from consumer.store.examples import IS_LEARNED, to_utterance
from consumer.store.fingerprints import DELETION, Fingerprints
from consumer.store.records import TOTALS, Totals
from consumer.store.rejections import Rejection
from consumer.store.reservoir import StoredReservoir
from consumer.store.selection import Selection
from policy.holdout import too_scarce_to_hold
from slotstream.errors import BadEvent
from slotstream.events import Event, Row, Skipped, decode_row, key_in
from slotstream.utterance import Utterance, digest, text_key

MAX_LABELS = 2000
MAX_BATCH = 1000
_FIND = "SELECT id, key, text_key, held_out, replaying, text, spans, intent FROM examples WHERE "
_INSERT = (
    "INSERT INTO examples (key, text_key, text, spans, intent, held_out, source, offset, stored_at, "
    "message_key) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
)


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
    """`rejected` and `unseen` hold no more than one batch of the daemon's, however many rows there were."""

    outcomes: Counter[Outcome] = field(default_factory=Counter)
    rejected: list[tuple[Row, BadEvent]] = field(default_factory=list)
    unseen: list[Utterance] = field(default_factory=list)
    """Examples with known slots whose texts no model has learned."""
    erased: list[str] = field(default_factory=list)
    """The texts that were deleted, or replaced by others."""


class _Stored(NamedTuple):
    id: int
    key: str
    text_key: int
    held_out: bool
    replaying: bool
    utterance: Utterance


def index_message_keys(store: Store) -> None:
    """For tombstones. Other streams need not pay for these indexes."""
    for table in ("examples", "rejections"):
        store.execute(f"CREATE INDEX IF NOT EXISTS {table}_by_message ON {table} (message_key)")


class Intake:
    """With `tombstones`, a Kafka tombstone deletes what came with its key."""

    def __init__(self, store: Store, reservoir: StoredReservoir, *, tombstones: bool = False) -> None:
        self._store, self._reservoir, self._tombstones = store, reservoir, tombstones
        self._fingerprints = Fingerprints(store)
        totals = TOTALS.read(store)
        self._size, self._labels = totals.examples, Counter(totals.labels)
        self._receipt = Receipt()
        self._unlogged: list[tuple[int | None, Outcome]] = []

    def accept(self, rows: Iterable[Row]) -> Receipt:
        with self._changing() as receipt:
            for row in rows:
                try:
                    receipt.outcomes[self._apply(row)] += 1
                except BadEvent as error:
                    receipt.outcomes[self._reject(row, error)] += 1
            if receipt.rejected:
                rejections.prune(self._store)
        return receipt

    def forget(self, selection: Selection) -> Receipt:
        """Remove the selected examples and rejections."""
        with self._changing() as receipt:
            receipt.outcomes[Outcome.DELETED] = self._erase_examples(*selection.examples())
            receipt.outcomes[Outcome.REJECTED] = self._erase_rejections(*selection.rejections())
        return receipt

    def retry_rejections(self) -> Receipt:
        """One that fails again stays as it is. None undoes what has been sent for its example since."""
        query = "SELECT id, key, stored_at, source, offset, payload, message_key FROM rejections ORDER BY id"
        with self._changing() as receipt:
            began, mended = time.time(), []
            for rejection, key, stored_at, *place in self._store.execute(query).fetchall():
                outcome = Outcome.REJECTED
                sent_again_at = self._store.value("SELECT stored_at FROM examples WHERE key = ?", key)
                if sent_again_at and stored_at < sent_again_at < began:
                    outcome = Outcome.SUPERSEDED
                else:
                    with suppress(BadEvent):
                        outcome = self._apply(decode_row(*place))
                receipt.outcomes[outcome] += 1
                mended += [rejection] * (outcome is not Outcome.REJECTED)
            rejections.remove(self._store, mended)
        return receipt

    @contextmanager
    def _changing(self) -> Iterator[Receipt]:
        receipt = self._receipt = Receipt()
        with self._store.transaction():
            yield receipt
            self._write_log()
            self._reservoir.save()
            TOTALS.write(self._store, Totals(self._size, self._labels))
        self._receipt = Receipt()

    def _apply(self, row: Row) -> Outcome:
        event = row.content
        if isinstance(event, BadEvent):
            raise event
        if isinstance(event, Skipped):
            return Outcome.SKIPPED
        if event is None:
            return self._bury(row.message_key)
        if event.numbered and event.id:
            event = self._apart_from_other_files(event)
        key, utterance = event.key, event.utterance
        old = self._find("key = ?", key)
        if event.deleted:
            return self._delete(key, old)
        if old:
            return self._revise(row, event, old)
        if (
            self._fingerprints.exist
            and not event.restore
            and fingerprints.of_example(key, utterance) in self._fingerprints
        ):
            return Outcome.SUPERSEDED
        return self._add(row, key, utterance, self._labels_within_limit(utterance), may_hold=event.holdout)

    def _apart_from_other_files(self, event: Event) -> Event:
        """The first text to come with a row's number keeps it. For any other, the text joins the id."""
        apart = event._replace(id=f"{event.id}-{digest(event.utterance.text).hex()}")
        if self._has_met(event):
            return event
        return apart if self._find("key = ?", event.key) or self._has_met(apart) else event

    def _has_met(self, event: Event) -> bool:
        """Whether its id has this text now, or once had these very labels."""
        old = self._find("key = ?", event.key)
        if old and old.utterance.text == event.utterance.text:
            return True
        return (
            self._fingerprints.exist
            and fingerprints.of_example(event.key, event.utterance) in self._fingerprints
        )

    def _revise(self, row: Row, event: Event, old: _Stored) -> Outcome:
        utterance = _merged(old.utterance, event.utterance)
        if event.utterance == old.utterance:
            is_new = False
        else:
            labels = self._labels_within_limit(utterance)
            is_new = self._fingerprints.add(fingerprints.of_example(old.key, event.utterance))
        if utterance == old.utterance:
            if not event.holdout:
                self._reservoir.release(old.text_key)
            self._set_replaying(old, False)
            return Outcome.DUPLICATE
        if not is_new and not event.restore:
            self._set_replaying(old, True)
            return Outcome.SUPERSEDED
        self._remove(old)
        if utterance.text != old.utterance.text:
            self._note_erased(old.utterance.text)
        return self._add(row, old.key, utterance, labels, may_hold=False, outcome=Outcome.CORRECTED)

    def _add(
        self,
        row: Row,
        key: str,
        utterance: Utterance,
        labels: list[str],
        *,
        may_hold: bool,
        outcome: Outcome = Outcome.ADDED,
    ) -> Outcome:
        text, spans, intent = utterance
        reservoir, counts, plain = self._reservoir, self._labels, text_key(text)
        unseen = spans is not None and not self._store.value(f"SELECT {IS_LEARNED.format('?1')}", plain)
        if not may_hold or too_scarce_to_hold(self._size, map(counts.__getitem__, labels)):
            reservoir.release(plain)
        elif unseen and not reservoir.holds(plain):
            reservoir.offer(plain)
        held = reservoir.holds(plain)
        spans_json = None if spans is None else to_json(spans).decode()
        place = row.source, row.offset, time.time(), row.message_key
        example = self._store.execute(
            _INSERT, (key, plain, text, spans_json, intent, int(held), *place)
        ).lastrowid
        self._size += 1
        for label in labels:
            counts[label] += 1
        if unseen and len(self._receipt.unseen) < MAX_BATCH:
            self._receipt.unseen.append(utterance)
        if held:
            return Outcome.HELD_OUT
        self._log(example, outcome)
        return outcome

    def _delete(self, key: str, old: _Stored | None) -> Outcome:
        """All deletions of one example look alike, so only its neighbours show that one is replayed."""
        is_first = self._fingerprints.add(fingerprints.of_example(key, DELETION))
        if old and old.replaying and not is_first:
            return Outcome.SUPERSEDED
        return self._erase("key = ?", key)

    def _bury(self, message_key: bytes | None) -> Outcome:
        return self._erase("message_key = ?", message_key) if self._tombstones else Outcome.SKIPPED

    def _erase(self, condition: str, value: object) -> Outcome:
        count = self._erase_examples(condition, value) + self._erase_rejections(condition, value)
        return Outcome.DELETED if count else Outcome.SKIPPED

    def _erase_examples(self, condition: str, *parameters: object) -> int:
        ids = self._store.execute(f"SELECT id FROM examples WHERE {condition}", parameters).fetchall()
        for old in filter(None, (self._find("id = ?", example) for (example,) in ids)):
            self._remove(old)
            self._note_erased(old.utterance.text)
            if not old.held_out:
                self._log(old.id, Outcome.DELETED)
        return len(ids)

    def _erase_rejections(self, condition: str, *parameters: object) -> int:
        erased = self._store.execute(
            f"DELETE FROM rejections WHERE {condition} RETURNING payload", parameters
        )
        payloads = erased.fetchall()
        for (payload,) in payloads:
            self._fingerprints.add(fingerprints.of_payload(payload))
            schedule_scrub(self._store)
        return len(payloads)

    def _note_erased(self, text: str) -> None:
        if not self._receipt.erased:
            schedule_scrub(self._store)
        self._receipt.erased.append(text)

    def _remove(self, old: _Stored) -> None:
        self._fingerprints.add(fingerprints.of_example(old.key, old.utterance))
        self._store.execute("DELETE FROM examples WHERE id = ?", [old.id])
        if not old.held_out:
            self._store.execute("INSERT OR IGNORE INTO learned_texts VALUES (?)", [old.text_key])
        self._size -= 1
        for label in old.utterance.labels:
            self._labels[label] -= 1
            if not self._labels[label]:
                del self._labels[label]
        if not self._store.value(
            "SELECT 1 FROM examples WHERE text_key = ? AND spans NOT NULL", old.text_key
        ):
            self._reservoir.release(old.text_key)

    def _set_replaying(self, old: _Stored, replaying: bool) -> None:
        if old.replaying != replaying:
            self._store.execute("UPDATE examples SET replaying = ? WHERE id = ?", (replaying, old.id))

    def _find(self, condition: str, value: object) -> _Stored | None:
        row = self._store.execute(_FIND + condition, (value,)).fetchone()
        return _Stored._make([*row[:5], to_utterance(*row[5:])]) if row else None

    def _labels_within_limit(self, utterance: Utterance) -> list[str]:
        labels = utterance.labels
        if len(self._labels) + len(labels) > MAX_LABELS < len(self._labels.keys() | labels):
            raise BadEvent("too_many_labels", f"the limit is {MAX_LABELS} distinct slots and intents")
        return labels

    def _log(self, example: int | None, kind: Outcome) -> None:
        self._unlogged.append((example, kind))
        if len(self._unlogged) >= MAX_BATCH:
            self._write_log()

    def _write_log(self) -> None:
        """In one statement, which costs far less than one for each."""
        changes = "SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(?)"
        self._store.execute(f"INSERT INTO changes (example, kind) {changes}", [json.dumps(self._unlogged)])
        self._unlogged.clear()

    def _reject(self, row: Row, error: BadEvent) -> Outcome:
        if self._fingerprints.exist and fingerprints.of_payload(row.payload) in self._fingerprints:
            return Outcome.SUPERSEDED
        rejection = Rejection(row.source, row.offset, error.code, str(error), row.payload, time.time())
        rejections.add(self._store, rejection, key_in(row.payload), row.message_key)
        if len(self._receipt.rejected) < MAX_BATCH:
            self._receipt.rejected.append((row._replace(payload=b""), error))
        return Outcome.REJECTED


def _merged(old: Utterance, new: Utterance) -> Utterance:
    """In a correction of the same text, an absent field keeps its value."""
    if new.text != old.text:
        return new
    return Utterance(new.text, old.spans if new.spans is None else new.spans, new.intent or old.intent)
