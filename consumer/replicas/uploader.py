"""Upload what a state folder serves to a shared location."""

import logging
import threading
import uuid
from collections import deque
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from consumer.replicas.location import Location, Manifest, hash_of
from consumer.status import FolderReports
from consumer.store import history
from consumer.store.database import Store, open_for_reading
from consumer.store.records import LOCATION, ORIGIN
from slotstream.checkpoints import Checkpoints, list_files
from slotstream.errors import SlotstreamError
from slotstream.taggers import Recipe

log = logging.getLogger(__name__)

_KEPT_VERSIONS = 5  # A replica may still be fetching one that is no longer the newest.
_DECISIONS_SHOWN = 300
_REST_SECONDS, _RETRY_SECONDS = 0.5, 3.0


def remember(store: Store, location: Location | None) -> None:
    """So that a rollback reaches the replicas even while no daemon runs."""
    with store.transaction():
        ORIGIN.write(store, ORIGIN.read(store) or uuid.uuid4().hex)
        LOCATION.write(store, location.url if location else None)


def upload_if_shared(store: Store) -> None:
    if url := LOCATION.read(store):
        try:
            Uploader(store.state, Location(url)).upload()
        except SlotstreamError as error:
            raise SlotstreamError(
                f"done in {store.state}, but the replicas were not told: {error}"
            ) from error


class Uploader:
    """Learning never waits for it. When versions come faster than it uploads, it skips to the newest."""

    def __init__(self, state: Path, location: Location) -> None:
        self._state, self.location = state, location
        self._recent = deque[set[str]](maxlen=_KEPT_VERSIONS)
        self._hash_as_of = lru_cache(maxsize=256)(lambda path, _: hash_of(path))
        self._wanted, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep_uploading, name="upload", daemon=True)
        self.failure: str | None = None

    def note_change(self) -> None:
        self._wanted.set()
        if self._thread.ident is None:
            self._thread.start()

    def finish(self, patience: float | None) -> None:
        """Upload once more."""
        self._stopping.set()
        self.note_change()
        self._thread.join(patience)

    def upload(self) -> None:
        location, reports = self.location, FolderReports(self._state)
        before = location.manifest()
        with open_for_reading(self._state) as store:
            origin = ORIGIN.read(store)
            if before:
                self._check_is_ours(before, store)
        if (status := reports.status())["version"] is None:
            return
        checkpoint = Checkpoints(self._state).path(status["version"])
        encoder = Recipe.stored_in(status).encoder_folder(self._state).glob("*")
        encoder_hashes, list_hashes = self._hashes(encoder), self._hashes(list_files(checkpoint))
        # The checkpoint first, since it may soon be pruned.
        hashes = {checkpoint: hash_of(checkpoint)} | list_hashes | encoder_hashes
        there = location.sizes()
        for path, name in hashes.items():
            if there.get(name) != path.stat().st_size:
                location.upload(path, name)
        manifest = Manifest(
            origin=str(origin),
            version=status["version"],
            checkpoint=hashes[checkpoint],
            encoder={path.name: name for path, name in encoder_hashes.items()},
            lists={path.name: name for path, name in list_hashes.items()},
            status=status,
            history=reports.history(_DECISIONS_SHOWN),
        )
        location.point_at(manifest)
        # The files of earlier lists go at once, since they may hold a value that was deleted.
        kept = (each.hashes.difference(each.lists.values()) for each in (before, manifest) if each)
        self._recent.extend(each for each in kept if each not in self._recent)
        for name in there.keys() - manifest.hashes.union(*self._recent):
            location.remove(name)

    def _hashes(self, files: Iterable[Path]) -> dict[Path, str]:
        return {path: self._hash_as_of(path, path.stat().st_mtime_ns) for path in files}

    def _check_is_ours(self, published: Manifest, store: Store) -> None:
        """A backup has the same origin, but lacks the decisions that were made after it."""
        url = self.location.url
        if published.origin != ORIGIN.read(store):
            raise SlotstreamError(f"{url} has another state folder's model; empty it, or name another")
        if published.history and not history.has_made(store, published.history[-1]["time"]):
            raise SlotstreamError(
                f"{url} has version {published.version}, from after this folder was copied or backed up; "
                "to take the replicas back to this folder's model, empty it"
            )

    def _keep_uploading(self) -> None:
        while self._wanted.wait():
            self._wanted.clear()
            is_last = self._stopping.is_set()
            self._try_to_upload()
            if is_last:
                return
            if self._stopping.wait(_RETRY_SECONDS if self.failure else _REST_SECONDS) or self.failure:
                self._wanted.set()

    def _try_to_upload(self) -> None:
        before = self.failure
        try:
            self.upload()
            self.failure = None
        except (SlotstreamError, OSError) as error:
            if self._wanted.is_set() and isinstance(error.__cause__ or error, FileNotFoundError):
                return  # A newer version has come, and this one was pruned.
            self.failure = str(error)
        if self.failure and not before:
            log.error("Cannot publish to the replicas: %s. Learning goes on", self.failure)
        elif before and not self.failure:
            log.info("Publishing to %s again", self.location.url)
