"""Every way in which the stored examples change, for the one process that holds the folder's lock."""

import time
from dataclasses import replace

from consumer.store import pins, revisions
from consumer.store.database import Store
from consumer.store.erasure import Eraser
from consumer.store.fingerprints import Fingerprints
from consumer.store.intake import Intake
from consumer.store.receipt import Receipt
from consumer.store.records import Rename
from consumer.store.renames import has_label, in_force
from consumer.store.reservoir import StoredReservoir
from consumer.store.writer import Writer
from slotstream.errors import SlotstreamError
from slotstream.pins import pin_key


class Editor:
    def __init__(self, store: Store, reservoir: StoredReservoir, *, tombstones: bool = False) -> None:
        self._store, self._writer, known = store, Writer(store, reservoir), Fingerprints(store)
        self._eraser = Eraser(store, self._writer, known)
        intake = Intake(store, self._writer, self._eraser, known, tombstones=tombstones)
        self.accept, self.retry_rejections = intake.accept, intake.retry_rejections
        self.forget = self._eraser.forget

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

    def rename(self, kind: str, old: str, new: str) -> Receipt:
        had, has = (self._writer.labels[f"{kind}:{name}"] for name in (old, new))
        if not had:
            raise SlotstreamError(f"no example has the {kind} {old!r}")
        rename = Rename(kind, old, new, time.time(), old_is_commoner=had > has)
        with self._writer.changing() as receipt:
            self._writer.relabel(kind, old, new)
            self._writer.renames.append(rename)
        return receipt

    def undo_rename(self, place: int) -> tuple[bool, Receipt]:
        """Also returns whether both names are now in use, which takes a retrain to tell apart."""
        renames = self._writer.renames
        if place != max(in_force(renames.log), default=None):
            raise SlotstreamError("that is no longer the last rename; see `slotstream labels`")
        rename = renames.log[place]
        condition, name = has_label(rename.kind, rename.new)
        undoing = Rename(rename.kind, rename.new, rename.old, time.time(), undoes=place)
        with self._writer.changing() as receipt:
            renames.append(undoing)
            renamed = list(revisions.histories(self._store, (f"as_sent NOT NULL AND {condition}", name)))
            for history in renamed:
                self._writer.rewrite(history, history)
            if is_split := bool(self._writer.labels[f"{rename.kind}:{rename.new}"]):
                renames.replace_last(replace(undoing, new=rename.new))  # No model can just be renamed.
        return is_split, receipt
