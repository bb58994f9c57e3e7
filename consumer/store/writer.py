"""Change the stored examples, and keep the totals, the reservoir and the log of changes in step."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from itertools import product

from consumer.store.database import Store
from consumer.store.entries import Entries
from consumer.store.examples import IS_LEARNED
from consumer.store.fingerprints import Fingerprints
from consumer.store.receipt import MAX_BATCH, Outcome, Receipt
from consumer.store.records import TOTALS, Totals
from consumer.store.renames import Renames, as_span_end, expecting, has_label
from consumer.store.reservoir import StoredReservoir
from consumer.store.revisions import COLUMNS, PLACES, Revision, merged
from policy.holdout import too_scarce_to_hold
from slotstream.pins import pin_key

_EXPECTED_NOW = "SELECT DISTINCT iif(value = ?2, ?1, value) AS name FROM json_each(expects) ORDER BY 1"
_INSERT = f"INSERT INTO examples ({COLUMNS}, id, held_out) VALUES ({PLACES}, ?, ?)"
_ARCHIVE = f"INSERT INTO revisions ({COLUMNS}, example) VALUES ({PLACES}, ?)"


class Holding(Enum):
    """Whether a revision's text may be held out."""

    OFFER = auto()
    AS_IT_IS = auto()
    NEVER = auto()


class Writer:
    """Every change is made within `changing`."""

    def __init__(self, store: Store, reservoir: StoredReservoir, known: Fingerprints) -> None:
        self._store, self._reservoir = store, reservoir
        self.renames = Renames(store)
        self.entries = Entries(store, known, self.renames)
        totals = TOTALS.read(store)
        self._size, self.labels, self._stale = totals.examples, Counter(totals.labels), totals.stale
        self._receipt = Receipt()
        self._unlogged: list[tuple[int | None, Outcome]] = []

    @contextmanager
    def changing(self) -> Iterator[Receipt]:
        receipt = self._receipt = Receipt()
        with self._store.transaction():
            yield receipt
            self._write_log()
            self._reservoir.save()
            self.entries.save()
            self._stale += receipt.outcomes[Outcome.STALE]
            TOTALS.write(self._store, Totals(self._size, self.labels, self._stale))
        self._receipt = Receipt()

    def add(self, new: Revision, holding: Holding, outcome: Outcome = Outcome.ADDED) -> Outcome:
        reservoir, plain, labels = self._reservoir, new.text_key, new.utterance.labels
        unseen = self.note_if_unseen(new)
        if holding is Holding.OFFER and too_scarce_to_hold(self._size, map(self.labels.__getitem__, labels)):
            holding = Holding.NEVER
        if holding is Holding.OFFER and new.utterance.partial:  # It cannot show a model's false spans.
            holding = Holding.AS_IT_IS
        if holding is Holding.NEVER:
            reservoir.release(plain)
        elif holding is Holding.OFFER and unseen and not reservoir.holds(plain):
            reservoir.offer(plain)
        example = self._insert(new, labels)
        if reservoir.holds(plain) and outcome is Outcome.ADDED:
            return Outcome.HELD_OUT
        self._log(example, outcome)  # A correction that is held out is not learned, but it is answered.
        return outcome

    def correct(self, old: Revision, new: Revision, holding: Holding = Holding.AS_IT_IS) -> Outcome:
        """A text that is held out stays so, or else corrections could drain the reservoir."""
        self.archive(old)
        self._drop(old)
        if holding is Holding.OFFER and new.text_key == old.text_key:
            holding = Holding.AS_IT_IS
        self.add(new, holding, Outcome.CORRECTED)
        self._release_if_gone(old.text_key)
        return Outcome.CORRECTED

    def note_if_unseen(self, new: Revision) -> bool:
        unseen = not self._store.value(f"SELECT {IS_LEARNED.format('?1')}", new.text_key)
        if unseen and len(self._receipt.unseen) < MAX_BATCH:
            self._receipt.unseen.append(new.utterance)
        return unseen

    def archive(self, revision: Revision) -> None:
        self._store.execute(_ARCHIVE, (*revision.values(), revision.example))

    def release(self, revision: Revision) -> None:
        self._reservoir.release(revision.text_key)

    def restamp(self, revision: Revision, updated_at: float, reading: int) -> None:
        table, row = ("revisions", revision.number) if revision.number else ("examples", revision.example)
        if (updated_at, reading) != (revision.updated_at, revision.reading):
            query = f"UPDATE {table} SET updated_at = ?, reading = ? WHERE id = ?"
            self._store.execute(query, (updated_at, reading, row))

    def rewrite(self, history: list[Revision], kept: list[Revision]) -> None:
        """Make an example what it would be had only the `kept` revisions come. With none, it is gone."""
        old, rebuilt = history[-1], list[Revision]()
        for revision in kept:
            renamed = self.renames.applied_to(revision.sent, revision.stored_at)
            if revision.utterance.spans is None:  # Any that it was sent with are unproven.
                renamed = renamed.with_spans(None)
            utterance = merged(rebuilt[-1].utterance, renamed) if rebuilt else renamed
            rebuilt.append(revision._replace(utterance=utterance))
        for revision in history:
            self._note_answer(revision)
        if len(history) > 1:
            self._store.execute("DELETE FROM revisions WHERE key = ?", [old.key])
        for revision in rebuilt[:-1]:
            self.archive(revision)
        self._drop(old)
        new = rebuilt[-1] if rebuilt else None
        if new:
            self._insert(new, new.utterance.labels)
        if new and new.example == old.example:
            self._reservoir.reread()
        else:
            if not old.held_out:
                self._log(old.example, Outcome.DELETED)
            if new and not self._reservoir.holds(new.text_key):
                self._log(new.example, Outcome.CORRECTED)
        self._release_if_gone(old.text_key)

    def restore_slots(self, old: Revision) -> None:
        """Those that it was sent with."""
        self._drop(old)
        new = old._replace(utterance=self.renames.applied_to(old.sent, old.stored_at))
        self._log(self._insert(new, new.utterance.labels), Outcome.CORRECTED)
        self._reservoir.reread()

    def relabel(self, kind: str, old: str, new: str) -> None:
        changes = [("intent = ?1", new, *has_label(kind, old))]
        if kind == "slot":
            changes = [
                ("spans = replace(spans, ?2, ?1)", as_span_end(new), *has_label(kind, old)),
                (f"expects = (SELECT json_group_array(name) FROM ({_EXPECTED_NOW}))", new, *expecting(old)),
            ]
        as_sent = "coalesce(as_sent, json_array(spans, intent, partial, canonicals, expects))"
        for table, (change, to, condition, name) in product(("examples", "revisions"), changes):
            changed = self._store.execute(
                f"UPDATE {table} SET as_sent = {as_sent}, "
                f"{change} WHERE {condition.replace('?', '?2')} RETURNING pin_key",
                (to, name),
            )
            self._receipt.pin_keys.update(key for (key,) in changed if key is not None)
        condition, name = has_label(kind, new)
        del self.labels[f"{kind}:{old}"]
        if count := self._store.value(f"SELECT count(*) FROM examples WHERE {condition}", name):
            self.labels[f"{kind}:{new}"] = count
        self._reservoir.reread()

    def _insert(self, new: Revision, labels: list[str]) -> int | None:
        held = int(self._reservoir.holds(new.text_key))
        self._size += 1
        for label in labels:
            self.labels[label] += 1
        self._note_answer(new)
        return self._store.execute(_INSERT, (*new.values(), new.example, held)).lastrowid

    def _drop(self, old: Revision) -> None:
        self._store.execute("DELETE FROM examples WHERE id = ?", [old.example])
        if not self._reservoir.holds(old.text_key):
            self._store.execute("INSERT OR IGNORE INTO learned_texts VALUES (?)", [old.text_key])
        self._size -= 1
        for label in old.utterance.labels:
            self.labels[label] -= 1
            if not self.labels[label]:
                del self.labels[label]
        self._note_answer(old)

    def _note_answer(self, revision: Revision) -> None:
        if revision.exact:
            self._receipt.pin_keys.add(pin_key(revision.utterance.text))

    def _release_if_gone(self, plain: int) -> None:
        if not self._store.value("SELECT 1 FROM examples WHERE text_key = ?", plain):
            self._reservoir.release(plain)

    def _log(self, example: int | None, kind: Outcome) -> None:
        self._unlogged.append((example, kind))
        if len(self._unlogged) >= MAX_BATCH:
            self._write_log()

    def _write_log(self) -> None:
        """In one statement, which costs far less than one for each."""
        changes = "SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(?)"
        self._store.execute(f"INSERT INTO changes (example, kind) {changes}", [json.dumps(self._unlogged)])
        self._unlogged.clear()
