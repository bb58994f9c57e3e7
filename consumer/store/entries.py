"""The values in slots' lists, and their patterns. Like examples they have revisions, and the newest holds."""

import json
import math
import time
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from consumer.store import fingerprints
from consumer.store.database import LISTED, Condition, Store
from consumer.store.entry_counts import ENTRY_COUNTS, IS_NEWEST, EntryCounts
from consumer.store.fingerprints import FOR_GOOD, Fingerprints
from consumer.store.receipt import Outcome
from consumer.store.renames import Renames
from consumer.store.scrubber import schedule_scrub
from slotstream.entries import MAX_LISTS, MAX_PATTERNS, Entry
from slotstream.errors import BadEvent
from slotstream.events import Event, Row
from slotstream.utterance import Utterance, text_key

_SAME = "text_key = ? AND text = ? AND slot = ? AND is_pattern = ?"
_NEWEST = "SELECT max(id) FROM entries GROUP BY text_key, text, slot, is_pattern"
_COLUMNS = "sent_slot, text, is_pattern, synonyms, labeller, updated_at, source, offset"
_INSERT = (
    f"INSERT INTO entries ({_COLUMNS}, reading, stored_at, message_key, slot, key, text_key) "
    f"VALUES ({', '.join('?' * 14)})"
)


class _Revision(NamedTuple):
    sent: Entry
    labeller: str | None
    updated_at: float
    source: str
    offset: int


def as_events(store: Store, slot: str | None = None, *, held: bool = False) -> Iterator[Event]:
    """The entries as they are served, oldest first, or else those that are `held` back."""
    chosen = (
        f"held AND {IS_NEWEST}" if held else f"id IN ({_NEWEST.replace('GROUP', 'WHERE NOT held GROUP')})"
    )
    columns = "slot, text, is_pattern, synonyms, labeller"
    query = f"SELECT {columns} FROM entries WHERE {chosen} AND coalesce(slot = ?, 1) ORDER BY id"
    for *fields, labeller in store.execute(query, [slot]):
        yield Event(Utterance(""), labeller=labeller, entry=_entry(*fields))


def held_numbers(store: Store, slot: str | None) -> list[int]:
    query = f"SELECT id FROM entries WHERE held AND {IS_NEWEST} AND coalesce(slot = ?, 1)"
    return [number for (number,) in store.execute(query, [slot])]


def counts_by_slot(store: Store) -> dict[str, dict[str, int]]:
    counts = {
        "values": "total(NOT is_pattern)",
        "synonyms": "total(json_array_length(synonyms))",
        "patterns": "total(is_pattern)",
        "held": "total(held)",
    }
    rows = store.execute(
        f"SELECT slot, {', '.join(counts.values())} FROM entries WHERE {IS_NEWEST} GROUP BY 1"
    )
    return {slot: dict(zip(counts, map(int, found), strict=True)) for slot, *found in rows}


def has_list(store: Store, slot: str) -> bool:
    return bool(store.value("SELECT 1 FROM entries WHERE slot = ?", slot))


class Entries:
    """Changes them, within the writer's `changing`."""

    def __init__(self, store: Store, known: Fingerprints, renames: Renames) -> None:
        self._store, self._known, self._renames = store, known, renames
        self._counts = Counter(dict(enumerate(ENTRY_COUNTS.read(store))))  # By `is_pattern`.

    def save(self) -> None:
        ENTRY_COUNTS.write(self._store, EntryCounts(self._counts[False], self._counts[True]))

    def accept(self, event: Event, sent: Entry, row: Row, reading: int, when: float) -> Outcome:
        slot = self._renames.name_now("slot", sent.slot)
        same = _same(sent._replace(slot=slot))
        if event.deleted:
            return self._delete(sent, same, when)
        history = self._read(same)
        old = history[-1] if history else None
        deleted_at = self._known.stale_before(fingerprints.of_deletion(sent.key))
        changed_at = old.updated_at if old else deleted_at or -math.inf
        if old and sent.synonyms is None:
            sent = sent._replace(synonyms=old.sent.synonyms)
        is_repeat = old is not None and (sent.synonyms or ()) == (old.sent.synonyms or ())
        if is_repeat and event.labeller in (None, *(each.labeller for each in history)):
            newest = f"(SELECT max(id) FROM entries WHERE {_SAME})"
            self._store.execute(
                f"UPDATE entries SET updated_at = max(updated_at, ?) WHERE id = {newest}", (when, *same[1:])
            )
            return Outcome.DUPLICATE
        if not event.restore and self._is_stale(sent, row, when, changed_at):
            return Outcome.STALE
        if not old:
            self._check_limits(slot, is_pattern=sent.is_pattern)
        when = max(when, math.nextafter(changed_at, math.inf))
        if old and not is_repeat:
            self._known.add(fingerprints.of_entry(old.sent), when)
        self._counts[sent.is_pattern] += not old
        synonyms = None if sent.synonyms is None else json.dumps(sent.synonyms, ensure_ascii=False)
        place = row.source, row.offset, reading, time.time(), row.message_key
        self._store.execute(
            _INSERT, (*sent[:3], synonyms, event.labeller, when, *place, slot, sent.key, same[1])
        )
        return Outcome.DUPLICATE if is_repeat else Outcome.CORRECTED if old else Outcome.ADDED

    def delete_sent_with(self, message_key: bytes | None, when: float) -> bool:
        """For a Kafka tombstone."""
        query = "SELECT DISTINCT slot, text, is_pattern, NULL FROM entries WHERE message_key = ?"
        found = [_entry(*row) for row in self._store.execute(query, [message_key])]
        return Outcome.DELETED in [self._delete(each, _same(each), when) for each in found]

    def forget(self, matching: Condition, stale_before: float) -> None:
        """The revisions from before those that match return."""
        removed = self._remove(matching, stale_before)
        for each in removed:
            self._known.add(fingerprints.of_event(fingerprints.of_entry(each.sent), *each[3:]), FOR_GOOD)
        if removed:
            self._count_again()

    def discard(self, numbers: list[int]) -> int:
        """Of those that are held back, with their earlier revisions that are too."""
        same = "(text_key, text, slot, is_pattern)"
        chosen = f"SELECT {same[1:-1]} FROM entries WHERE held AND id IN {LISTED}"
        count = self._store.value(f"SELECT count(*) FROM ({chosen})", listed := json.dumps(numbers))
        self.forget((f"held AND {same} IN ({chosen})", listed), time.time())
        return int(count)

    def follow_rename(self, old: str, new: str) -> None:
        """Or its undoing."""
        query = "SELECT id, sent_slot, stored_at FROM entries WHERE slot IN (?, ?)"
        self._store.connection.executemany(
            "UPDATE entries SET slot = ? WHERE id = ?",
            [
                (self._renames.name_now("slot", slot, stored_at), number)
                for number, slot, stored_at in self._store.execute(query, (old, new))
            ],
        )
        self._count_again()

    @cached_property
    def _slots(self) -> set[str]:
        return {slot for (slot,) in self._store.execute("SELECT DISTINCT slot FROM entries")}

    def _check_limits(self, slot: str, *, is_pattern: bool) -> None:
        if is_pattern and self._counts[True] >= MAX_PATTERNS:
            raise BadEvent(
                "too_large", f"the limit is {MAX_PATTERNS} patterns; join some with |, or delete some"
            )
        if slot not in self._slots and len(self._slots) >= MAX_LISTS:
            raise BadEvent("too_many_labels", f"the limit is {MAX_LISTS} slots with lists or patterns")
        self._slots.add(slot)

    def _delete(self, sent: Entry, same: Condition, when: float) -> Outcome:
        deletion = fingerprints.of_deletion(sent.key)
        changed_at = self._store.value(f"SELECT max(updated_at) FROM entries WHERE {_SAME}", *same[1:])
        if changed_at is not None:
            if when < changed_at and self._known.stale_before(deletion) is not None:
                return Outcome.STALE
            self._remove(same, when := max(when, math.nextafter(changed_at, math.inf)))
            self._counts[sent.is_pattern] -= 1
        self._known.add(deletion, when)
        return Outcome.SKIPPED if changed_at is None else Outcome.DELETED

    def _is_stale(self, sent: Entry, row: Row, when: float, changed_at: float) -> bool:
        if (stale_before := self._known.stale_before(met := fingerprints.of_entry(sent))) is None:
            return False
        was_forgotten = self._known.stale_before(fingerprints.of_event(met, row.source, row.offset))
        return bool(was_forgotten) or when < max(stale_before, changed_at)

    def _remove(self, matching: Condition, stale_before: float) -> list[_Revision]:
        if removed := self._read(matching):
            self._store.execute(f"DELETE FROM entries WHERE {matching[0]}", matching[1:])
            schedule_scrub(self._store)
            if len(self._slots) >= MAX_LISTS:  # One may have gone. Finding out takes a scan.
                del self._slots
        for each in removed:
            for form in {each.sent, each.sent._replace(synonyms=None)}:
                self._known.add(fingerprints.of_entry(form), stale_before)
        return removed

    def _read(self, matching: Condition) -> list[_Revision]:
        rows = self._store.execute(
            f"SELECT {_COLUMNS} FROM entries WHERE {matching[0]} ORDER BY id", matching[1:]
        )
        return [_Revision(_entry(*row[:4]), *row[4:]) for row in rows]

    def _count_again(self) -> None:
        query = f"SELECT is_pattern, count(*) FROM entries WHERE id IN ({_NEWEST}) GROUP BY 1"
        self._counts = Counter(dict(self._store.execute(query)))


def _same(entry: Entry) -> Condition:
    return _SAME, text_key(entry.text), entry.text, entry.slot, entry.is_pattern


def _entry(slot: str, text: str, is_pattern: int, synonyms: str | None) -> Entry:
    return Entry(slot, text, bool(is_pattern), None if synonyms is None else tuple(json.loads(synonyms)))
