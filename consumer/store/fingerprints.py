"""Hashes of what was corrected, deleted or forgotten, each with the time before which it is stale."""

import hashlib
import json
import math

from consumer.store.database import Store
from consumer.store.records import FORMAT_2_ENDED
from slotstream.entries import Entry
from slotstream.utterance import Utterance, digest

FOR_GOOD = math.inf


def of_labels(key: str, utterance: Utterance, *, pin: bool = False) -> bytes:
    marks = (
        *["pin"] * pin,
        *["partial"] * utterance.partial,
        *utterance.canonicals,
        *[[utterance.expects]] * bool(utterance.expects),
    )
    return digest(json.dumps([key, *utterance[:3], *marks]))


def of_entry(entry: Entry) -> bytes:
    return digest(json.dumps([entry.key, entry.synonyms or ()]))


def of_deletion(key: str) -> bytes:
    return of_labels(key, Utterance(""))


def of_event(labels: bytes, source: str, offset: int) -> bytes:
    """The same labels at the same place are the same event, whatever time the source gives it now."""
    return digest(json.dumps([labels.hex(), source, offset]))


def of_payload(payload: bytes) -> bytes:
    return hashlib.blake2b(payload.strip(), digest_size=16, person=b"rejected").digest()


class Fingerprints:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.exist = bool(store.value("SELECT 1 FROM fingerprints"))
        self._format_2_ended = FORMAT_2_ENDED.read(store)

    def stale_before(self, fingerprint: bytes) -> float | None:
        """None if it has not been met."""
        query = "SELECT coalesce(stale_before, ?) FROM fingerprints WHERE hash = ?"
        return self._store.value(query, self._format_2_ended, fingerprint) if self.exist else None

    def is_untimed(self, fingerprint: bytes) -> bool:
        return bool(
            self._store.value("SELECT stale_before ISNULL FROM fingerprints WHERE hash = ?", fingerprint)
        )

    def add(self, fingerprint: bytes, stale_before: float) -> None:
        self.exist = True
        self._store.execute(
            "INSERT INTO fingerprints VALUES (?1, ?2) "
            "ON CONFLICT DO UPDATE SET stale_before = max(?2, coalesce(stale_before, ?2))",
            (fingerprint, stale_before),
        )

    def remove(self, fingerprint: bytes) -> None:
        self._store.execute("DELETE FROM fingerprints WHERE hash = ?", [fingerprint])
