"""Every way in which the stored examples change, for the one process that holds the folder's lock."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from consumer.store import conventions, entries, pins, readings, revisions, suspects
from consumer.store.database import Store
from consumer.store.erasure import Eraser
from consumer.store.fingerprints import Fingerprints
from consumer.store.intake import Intake
from consumer.store.readings import next_offset
from consumer.store.receipt import Receipt
from consumer.store.records import Rename
from consumer.store.renames import expecting, has_label, in_force
from consumer.store.reservoir import StoredReservoir
from consumer.store.revisions import Revision
from consumer.store.suspects import Doubt, Place, Ruling, Suspect
from consumer.store.writer import Writer
from slotstream.errors import BadEvent, SlotstreamError
from slotstream.events import Row
from slotstream.pins import pin_key
from slotstream.utterance import Utterance

CONVERSIONS = "convention"
"""The source of the revisions that bring earlier examples in line with accepted suspects."""


class Editor:
    def __init__(self, store: Store, reservoir: StoredReservoir, *, tombstones: bool = False) -> None:
        known = Fingerprints(store)
        self._store, self._writer = store, Writer(store, reservoir, known)
        self._eraser = Eraser(store, self._writer, known)
        intake = self._intake = Intake(store, self._writer, self._eraser, known, tombstones=tombstones)
        self.retry_rejections = intake.retry_rejections
        self.forget, self.discard = self._eraser.forget, self._eraser.discard

    def accept(self, rows: Iterable[Row], ruling: Ruling | None = None) -> Receipt:
        """What the ruling says of earlier events is done first."""
        if not ruling or not (ruling.retracted or ruling.let_go):
            return self._intake.accept(rows, ruling)
        with self._store.transaction():
            with self._writer.changing() as earlier:
                self._trust(
                    [
                        each
                        for place in ruling.let_go
                        for each in suspects.read(self._store, suspects.at(place))
                    ]
                )
                retracted = sum(self._retract(place, doubt) for place, doubt in ruling.retracted.items())
            receipt = self._intake.accept(rows, ruling)
        receipt.pin_keys |= earlier.pin_keys
        receipt.retracted = retracted
        return receipt

    def trust(self, found: Sequence[Suspect], *, convert: bool = False) -> tuple[int, int, Receipt]:
        """Make suspects examples. With `convert`, the examples that they contradict follow their convention.

        Returns how many there were of each.
        """
        outdated = list(conventions.outdated(self._store, found)) if convert else []
        with self._writer.changing() as receipt:
            for offset, (old, labels) in enumerate(outdated, next_offset(self._store, CONVERSIONS)):
                self._convert(old, labels, offset)
            readings.skip(self._store, CONVERSIONS, len(outdated))
            trusted = self._trust(found)
        return trusted, len(outdated), receipt

    def unpin(self, texts: list[str]) -> Receipt:
        """The examples stay, and the model answers for them again."""
        keys, now = set(map(pin_key, texts)), time.time()
        with self._writer.changing() as receipt:
            for key in pins.answering(self._store, keys):
                for read in (revisions.current, revisions.earlier):
                    for revision in list(read(self._store, "pin_key = ? AND exact = 'pinned'", key)):
                        self._eraser.remember(revision, now)
                for table in ("examples", "revisions"):
                    self._store.execute(
                        f"UPDATE {table} SET exact = NULL, pin_key = NULL WHERE pin_key = ?", [key]
                    )
                receipt.pin_keys.add(key)
        return receipt

    def discard_entries(self, numbers: list[int]) -> int:
        with self._writer.changing():
            return self._writer.entries.discard(numbers)

    def rename(self, kind: str, old: str, new: str) -> Receipt:
        had, has = (self._writer.labels[f"{kind}:{name}"] for name in (old, new))
        if not had and not (kind == "slot" and entries.has_list(self._store, old)):
            raise SlotstreamError(f"no example has the {kind} {old!r}")
        rename = Rename(kind, old, new, time.time(), old_is_commoner=had > has)
        with self._writer.changing() as receipt:
            self._writer.relabel(kind, old, new)
            self._writer.renames.append(rename)
            if kind == "slot":
                self._writer.entries.follow_rename(old, new)
        return receipt

    def undo_rename(self, place: int) -> tuple[bool, Receipt]:
        """Also returns whether both names are now in use, which takes a retrain to tell apart."""
        renames = self._writer.renames
        if place != max(in_force(renames.log), default=None):
            raise SlotstreamError("that is no longer the last rename; see `slotstream labels`")
        rename = renames.log[place]
        (labelled, name), (expected, slot) = has_label(rename.kind, rename.new), expecting(rename.new)
        undoing = Rename(rename.kind, rename.new, rename.old, time.time(), undoes=place)
        with self._writer.changing() as receipt:
            renames.append(undoing)
            self._writer.entries.follow_rename(rename.old, rename.new)
            for key in revisions.matching_keys(
                self._store, (f"as_sent NOT NULL AND ({labelled} OR {expected})", name, slot)
            ):
                if history := revisions.history(self._store, key):
                    self._writer.rewrite(history, history)
            if is_split := bool(self._writer.labels[f"{rename.kind}:{rename.new}"]):
                renames.replace_last(replace(undoing, new=rename.new))  # No model can just be renamed.
        return is_split, receipt

    def _trust(self, found: Iterable[Suspect]) -> int:
        """One that is past a limit goes on waiting."""
        count = 0
        for number, revision, _ in found:
            with suppress(BadEvent):
                self._intake.trust(revision)
                for old in list(revisions.current(self._store, *suspects.unproven_with(number))):
                    self._writer.restore_slots(old)
                suspects.remove(self._store, number)
                count += 1
        return count

    def _retract(self, place: Place, doubt: Doubt) -> bool:
        history = revisions.history(self._store, place.key)
        if not history or (history[-1].source, history[-1].offset) != place[1:] or history[-1].is_pinned:
            return False
        doubted = history[-1].example
        self._writer.rewrite(history, [each for each in history if each.example != doubted])
        for revision in history:
            if revision.example == doubted:
                suspects.add(self._store, revision, doubt)
        return True

    def _convert(self, old: Revision, labels: Utterance | None, offset: int) -> None:
        """As a revision, so that forgetting it brings the earlier labels back."""
        now, labels_now = time.time(), labels or old.utterance
        exact = old.exact if labels else None
        place = CONVERSIONS, offset, 0, now, old.message_key
        new = Revision(
            old.key, old.text_key, labels_now, labels_now, exact, None, now, *place, int(not labels)
        )
        self._eraser.remember(old, now)
        self._writer.correct(old, new)
