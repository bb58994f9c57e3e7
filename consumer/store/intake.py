"""Store events: each becomes an example, a correction or a deletion, or is skipped or rejected.

The newest revision wins. One that has been here before is stale if its time is earlier than the last change.
"""

import math
import time
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress

from consumer.store import fingerprints, pins, rejections, revisions, suspects
from consumer.store.database import Condition, Store
from consumer.store.erasure import Eraser
from consumer.store.examples import expects_field
from consumer.store.fingerprints import Fingerprints
from consumer.store.readings import Readings
from consumer.store.receipt import MAX_BATCH, Outcome, Receipt
from consumer.store.rejections import Rejection
from consumer.store.revisions import Exact, Revision, merged
from consumer.store.selection import matching_revisions
from consumer.store.suspects import Doubt, Ruling
from consumer.store.writer import Holding, Writer
from policy.screening import Topic
from slotstream.errors import BadEvent
from slotstream.events import Event, Row, Skipped, decode_row, id_by_content, key_of_text
from slotstream.pins import MAX_PINS
from slotstream.utterance import Utterance, digest, text_key

MAX_LABELS = 2000
_MOST_SHARING = 1000  # Examples of one text that a correction without an id is compared with.
_SAME_QUERY = "text_key = ? AND text = ? AND expects IS ?"
_NEVER = -math.inf
_TRUSTING = Ruling()


def index_message_keys(store: Store) -> None:
    """For tombstones. Other streams need not pay for these indexes."""
    for table in ("examples", "revisions", "suspects", "entries", "rejections"):
        store.execute(f"CREATE INDEX IF NOT EXISTS {table}_by_message ON {table} (message_key)")


class Intake:
    """With `tombstones`, a Kafka tombstone deletes what came with its key."""

    def __init__(
        self, store: Store, writer: Writer, eraser: Eraser, known: Fingerprints, *, tombstones: bool
    ) -> None:
        self._store, self._writer, self._eraser, self._known = store, writer, eraser, known
        self._tombstones = tombstones
        self._pins: int | None = None
        self._has_suspects = False

    def accept(self, rows: Iterable[Row], ruling: Ruling | None = None) -> Receipt:
        readings, ruling = Readings(self._store), ruling or _TRUSTING
        with self._changing() as receipt:
            for row in rows:
                reading = readings.of(row)
                try:
                    receipt.outcomes[self._apply(row, reading, receipt, ruling)] += 1
                except BadEvent as error:
                    receipt.outcomes[self._reject(row, reading, error, receipt)] += 1
            if receipt.rejected:
                rejections.prune(self._store)
            readings.save()
        return receipt

    def trust(self, suspect: Revision) -> Outcome:
        """Within the writer's `changing`."""
        renamed = self._writer.renames.applied_to(suspect.sent, suspect.stored_at)
        self._check_limits(new := suspect._replace(utterance=renamed))
        for old in list(revisions.current(self._store, "key = ?", new.key)):
            new = new._replace(
                utterance=merged(old.utterance, renamed), updated_at=max(new.updated_at, old.updated_at)
            )
            if new.utterance == old.utterance and not old.set_aside:
                return Outcome.DUPLICATE
            self._eraser.remember(old, new.updated_at)
            return self._writer.correct(old, new)
        return self._writer.add(new, Holding.OFFER)

    def retry_rejections(self) -> Receipt:
        """One that fails again stays as it is. None undoes what has been sent for its example since."""
        columns = "id, key, stored_at, reading, source, offset, payload, message_key"
        query = f"SELECT {columns} FROM rejections ORDER BY id"
        with self._changing() as receipt:
            began, mended = time.time(), []
            for rejection, key, stored_at, reading, *place in self._store.execute(query).fetchall():
                outcome = Outcome.REJECTED
                sent_again_at = self._store.value("SELECT stored_at FROM examples WHERE key = ?", key)
                if sent_again_at and stored_at < sent_again_at < began:
                    outcome = Outcome.STALE
                else:
                    with suppress(BadEvent):
                        outcome = self._apply(decode_row(*place).at(stored_at), reading, receipt)
                receipt.outcomes[outcome] += 1
                mended += [rejection] * (outcome is not Outcome.REJECTED)
            rejections.remove(self._store, mended)
        return receipt

    def _changing(self) -> AbstractContextManager[Receipt]:
        if self._pins and self._pins >= MAX_PINS:  # Some may have gone. Counting is slow, so only now.
            self._pins = None
        self._has_suspects = suspects.exist(self._store)
        return self._writer.changing()

    def _apply(self, row: Row, reading: int, receipt: Receipt, ruling: Ruling = _TRUSTING) -> Outcome:
        event, now = row.content, time.time()
        if isinstance(event, BadEvent):
            raise event
        if isinstance(event, Skipped) or (event is None and not self._tombstones):
            return Outcome.SKIPPED
        if event is None:
            keyed = "message_key = ?", row.message_key
            outcome = self._delete(keyed, keyed, None, when := row.sent_at or now, receipt)
            return (
                Outcome.DELETED if self._writer.entries.delete_sent_with(row.message_key, when) else outcome
            )
        when = now if event.restore or (given := row.time) is None else given
        if event.entry:
            return self._writer.entries.accept(event, event.entry, row, reading, when)
        if event.numbered and event.id:
            event = self._apart_from_other_files(event)
        key, sent = event.key, event.utterance
        if event.deleted:
            by_id = "key = ?", key
            if event.id is None:
                renamed = self._writer.renames.applied_to(sent, now)
                stored = _with_query(renamed) if sent.expects else _with_text(sent.text)
                return self._delete(stored, ("text_hash = ?", key_of_text(sent.text)), key, when, receipt)
            return self._delete(by_id, by_id, key, when, receipt)
        renamed = self._writer.renames.applied_to(sent, now)
        place = row.source, row.offset, reading, now, row.message_key
        exact = Exact.PINNED.value if event.pin else None
        new = Revision(key, text_key(sent.text), renamed, sent, exact, event.labeller, when, *place)
        doubt, doubted = ruling.held.get(row[:2]), ruling.doubted
        holding = Holding.AS_IT_IS if None in doubted or event.labeller in doubted else Holding.OFFER
        holding = holding if event.holdout and not event.pin else Holding.NEVER
        meant = self._examples_meant(event, new)
        if len(meant) == 1:
            return self._revise(event, new, meant[0], doubt, holding)
        deleted_at = self._known.stale_before(fingerprints.of_deletion(key)) if self._known.exist else None
        changed_at = max(deleted_at or _NEVER, self._pinned_at(new))
        if self._is_stale(event, new, changed_at):
            return Outcome.STALE
        if meant and not event.pin:
            raise BadEvent(
                "ambiguous", "several examples have this text; give the `id` of the one to correct"
            )
        new = self._admitted(event, new, changed_at)
        return self._held_back(new, doubt) or self._add(new, holding, ruling.unproven.get(row[:2]))

    def _add(self, new: Revision, holding: Holding, dispute: Topic | None) -> Outcome:
        if not (suspect := dispute and suspects.newest(self._store, dispute)):
            return self._writer.add(new, holding)
        outcome = self._writer.add(new._replace(utterance=new.utterance.with_spans(None)), Holding.AS_IT_IS)
        suspects.tie_unproven(self._store, new.key, suspect)
        return outcome

    def _held_back(self, new: Revision, doubt: Doubt | None) -> Outcome | None:
        """None if it is trusted. Sending a suspect again does not make it so."""
        if self._has_suspects and not new.is_pinned and suspects.is_waiting(self._store, new):
            return Outcome.DUPLICATE
        if doubt:
            suspects.add(self._store, new, doubt)
            self._writer.note_if_unseen(new)
            self._has_suspects = True
            return Outcome.SUSPECT
        if self._has_suspects:
            suspects.overtake(self._store, new)
        return None

    def _examples_meant(self, event: Event, new: Revision) -> list[Revision]:
        """Without an id: the one sent without an id, or one that has these labels, or all with this text."""
        if event.id is not None:
            return list(revisions.current(self._store, "key = ?", new.key))
        sharing, asked = list[Revision](), (new.text_key, new.sent.text, expects_field(new.utterance.expects))
        for each in revisions.current(self._store, f"{_SAME_QUERY} LIMIT {_MOST_SHARING}", *asked):
            if not sharing and (own := list(revisions.current(self._store, "key = ?", new.key))):
                return own
            if merged(each.utterance, new.utterance) == each.utterance:
                return [each]
            sharing.append(each)
        # A dataset's other readings of a text can overtake its first one on the way through Kafka.
        return [each for each in sharing if each.id != id_by_content(each.sent)]

    def _revise(
        self, event: Event, new: Revision, old: Revision, doubt: Doubt | None, holding: Holding
    ) -> Outcome:
        if new.key != old.key:  # Should the example be deleted, this event must not add it again.
            self._known.add(_fingerprint(new), _after(new.updated_at))
        new = new._replace(key=old.key, utterance=merged(old.utterance, new.utterance))
        is_repeat = new.utterance == old.utterance or (
            new.sent == old.sent and new.updated_at <= old.updated_at
        )
        is_repeat &= not (old.set_aside and event.restore)
        if is_repeat and (not event.pin or pins.pin_of(self._store, new.utterance) == old):
            return self._repeat(event, new, old)
        changed_at = max(old.updated_at, self._pinned_at(new))
        if self._is_stale(event, new, changed_at, is_stored=True):
            for each in revisions.earlier(self._store, "key = ? AND offset = ?", old.key, new.offset):
                if (each.source, each.sent) == (new.source, new.sent):
                    self._writer.restamp(each, each.updated_at, new.reading)
            return Outcome.STALE
        new = self._admitted(event, new._replace(exact=new.exact or Exact.CORRECTED.value), changed_at)
        if outcome := self._held_back(new, doubt):
            return outcome
        self._eraser.remember(old, new.updated_at)
        return self._writer.correct(old, new, holding)

    def _repeat(self, event: Event, new: Revision, old: Revision) -> Outcome:
        """It changes no label. A second labeller's is kept, so that it outlives the first being forgotten."""
        if new.sent != old.sent:
            self._known.add(_fingerprint(new), new.updated_at)
        if new.labeller not in (None, old.labeller) and not self._is_stale(
            event, new, _NEVER, is_stored=True
        ):
            agreed = "key = ? AND example = ? AND labeller = ?", old.key, old.example, new.labeller
            if not list(revisions.earlier(self._store, *agreed)):
                exact = new.exact or (old.exact and Exact.CORRECTED.value)
                self._writer.archive(new._replace(example=old.example, exact=exact))
        if self._has_suspects and new.sent == old.sent and not old.set_aside:
            suspects.overtake(self._store, new)
        if not event.holdout:
            self._writer.release(old)
        reading = new.reading if (new.source, new.offset) == (old.source, old.offset) else old.reading
        self._writer.restamp(old, max(old.updated_at, new.updated_at), reading)
        return Outcome.DUPLICATE

    def _is_stale(self, event: Event, new: Revision, changed_at: float, *, is_stored: bool = False) -> bool:
        if event.restore or not (self._known.exist or event.pin):
            return False
        known, labels = self._known, _fingerprint(new)
        if (stale_before := known.stale_before(labels)) is None:
            return False
        # Format 2 noted a deletion beside what it removed. Where it did not, `forget` removed it.
        was_forgotten = not is_stored and changed_at == _NEVER and known.is_untimed(labels)
        if was_forgotten or known.stale_before(fingerprints.of_event(labels, new.source, new.offset)):
            return True
        return new.updated_at < max(stale_before, changed_at)

    def _admitted(self, event: Event, new: Revision, changed_at: float) -> Revision:
        """It counts as later than what it replaces, so that the file which that came from cannot undo it."""
        self._check_limits(new)
        if event.restore and self._known.exist:
            self._known.remove(labels := _fingerprint(new))
            self._known.remove(fingerprints.of_event(labels, new.source, new.offset))
        if new.is_pinned:  # A later pin may be of another example, which leaves this one as it is.
            self._known.add(_fingerprint(new), _NEVER)
        return new if new.updated_at >= changed_at else new._replace(updated_at=_after(changed_at))

    def _pinned_at(self, new: Revision) -> float:
        """A pin also replaces the pin of any other spelling of its text."""
        pin = pins.pin_of(self._store, new.utterance) if new.is_pinned else None
        return pin.updated_at if pin else _NEVER

    def _delete(
        self, stored: Condition, rejected: Condition, key: str | None, when: float, receipt: Receipt
    ) -> Outcome:
        outcomes = {Outcome.DELETED} if self._eraser.remove_rejections(*rejected) else set()
        is_repeat = bool(key) and self._known.stale_before(fingerprints.of_deletion(str(key))) is not None
        since = f"{stored[0]} AND updated_at <= ?", *stored[1:], when if is_repeat else math.inf
        if self._has_suspects and self._eraser.remove_suspects(since, when, receipt):
            outcomes.add(Outcome.DELETED)
        for example, numbers in matching_revisions(self._store, stored, whole=True).items():
            deletion = fingerprints.of_deletion(example)
            changed_at = self._store.value("SELECT updated_at FROM examples WHERE key = ?", example)
            if when < changed_at and (is_repeat or self._known.stale_before(deletion) is not None):
                outcomes.add(Outcome.STALE)
                continue
            deleted_at = when if when >= changed_at else _after(changed_at)
            self._eraser.remove(example, numbers, deleted_at, receipt)
            if numbers is None:
                self._eraser.remove_rejections("key = ?", example)
                self._eraser.remove_suspects(("key = ?", example), deleted_at, receipt)
                self._known.add(deletion, deleted_at)
            outcomes.add(Outcome.DELETED)
        if key:
            self._known.add(fingerprints.of_deletion(key), when)
        return min(outcomes, key=list(Outcome).index, default=Outcome.SKIPPED)

    def _apart_from_other_files(self, event: Event) -> Event:
        """The first text to come with a row's number keeps it. For any other, the text joins the id."""
        apart = event._replace(id=f"{event.id}-{digest(event.utterance.text).hex()}")
        if self._has_met(event):
            return event
        is_taken = self._store.value("SELECT 1 FROM examples WHERE key = ?", event.key)
        return apart if is_taken or self._has_met(apart) else event

    def _has_met(self, event: Event) -> bool:
        """Whether its id has this text now, or once had it with these very labels."""
        if self._store.value("SELECT text FROM examples WHERE key = ?", event.key) == event.utterance.text:
            return True
        return self._known.stale_before(fingerprints.of_labels(event.key, event.utterance)) is not None

    def _check_limits(self, new: Revision) -> None:
        stored, labels = self._writer.labels, new.utterance.labels
        if len(stored) + len(labels) > MAX_LABELS < len(stored.keys() | labels):
            raise BadEvent("too_many_labels", f"the limit is {MAX_LABELS} distinct slots and intents")
        if new.is_pinned and not pins.pin_of(self._store, new.utterance):
            if self._pins is None:
                self._pins = pins.count(self._store)
            if self._pins >= MAX_PINS:
                raise BadEvent("too_many_pins", f"the limit is {MAX_PINS} pins; remove some first")
            self._pins += 1

    def _reject(self, row: Row, reading: int, error: BadEvent, receipt: Receipt) -> Outcome:
        if self._known.stale_before(fingerprints.of_payload(row.payload)):
            return Outcome.STALE
        rejection = Rejection(row.source, row.offset, error.code, str(error), row.payload, time.time())
        rejections.add(self._store, rejection, reading, row.message_key)
        if len(receipt.rejected) < MAX_BATCH:
            receipt.rejected.append((row._replace(payload=b""), error))
        return Outcome.REJECTED


def _with_text(text: str) -> Condition:
    return "text_key = ? AND text = ?", text_key(text), text


def _with_query(asked: Utterance) -> Condition:
    return _SAME_QUERY, text_key(asked.text), asked.text, expects_field(asked.expects)


def _fingerprint(revision: Revision) -> bytes:
    return fingerprints.of_labels(revision.key, revision.sent, pin=revision.is_pinned)


def _after(moment: float) -> float:
    return math.nextafter(moment, math.inf)
