"""Hashes of what was corrected, deleted or forgotten, so that a replay cannot bring it back."""

import hashlib
import json

from consumer.store.database import Store
from slotstream.utterance import Utterance, digest

DELETION = Utterance("")
"""Stands for the content of a deletion."""


def of_example(key: str, utterance: Utterance) -> bytes:
    return digest(json.dumps([key, *utterance]))


def of_payload(payload: bytes) -> bytes:
    return hashlib.blake2b(payload.strip(), digest_size=16, person=b"rejected").digest()


class Fingerprints:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.exist = bool(store.value("SELECT 1 FROM versions"))

    def __contains__(self, fingerprint: bytes) -> bool:
        return bool(self._store.value("SELECT ? IN versions", fingerprint))

    def add(self, fingerprint: bytes) -> bool:
        """Whether it is new."""
        self.exist = True
        return self._store.execute("INSERT OR IGNORE INTO versions VALUES (?)", [fingerprint]).rowcount == 1
