"""A replica's copy of what a shared location serves."""

import shutil
from pathlib import Path
from typing import Any

from consumer.replicas.location import Location, Manifest
from slotstream import checkpoints
from slotstream.errors import NoModel, SlotstreamError
from slotstream.model import Model
from slotstream.utterance import digest


class Mirror:
    """Its reports are the daemon's, as of the model that it has loaded."""

    def __init__(self, location: Location, folder: Path) -> None:
        self.state, self._location = folder, location
        self._loaded: Manifest | None = None
        self._lists: dict[str, str] = {}

    def status(self) -> dict[str, Any]:
        return self._or_no_model(self._loaded).status

    def history(self, last: int) -> list[dict[str, Any]]:
        return self._or_no_model(self._loaded).history[-last:]

    def latest(self, model: Model | None) -> Model:
        while True:
            manifest = self._or_no_model(self._location.manifest())
            try:
                if not (model and self._loaded and self._loaded.hashes == manifest.hashes):
                    model = self._load(manifest, model)
            except SlotstreamError:
                if self._or_no_model(self._location.manifest()).hashes == manifest.hashes:
                    raise
                continue  # It was pruned just now.
            self._loaded = manifest
            return model

    def _load(self, manifest: Manifest, like: Model | None) -> Model:
        file = self.state / "checkpoints" / "served.safetensors"
        file.parent.mkdir(exist_ok=True)
        self._location.download(manifest.checkpoint, file)
        self._fetch_lists(manifest)
        checkpoint = checkpoints.read(file)
        # A new state folder may have other weights under the same encoder's name.
        folder = self.state / digest(str(sorted(manifest.encoder.items()))).hex()
        encoder = checkpoint.snapshot.recipe.encoder_folder(folder)
        encoder.mkdir(parents=True, exist_ok=True)
        for name, content in manifest.encoder.items():
            if not (encoder / name).exists():
                self._location.download(content, encoder / name)
        model = Model.of(
            folder, manifest.version, checkpoint, like.tagger if like and like.state == folder else None
        )
        if like and like.state != folder:
            shutil.rmtree(like.state)
        return model.warmed()

    def _fetch_lists(self, manifest: Manifest) -> None:
        """Only the files that have changed. A loaded model needs none of them."""
        folder = checkpoints.lists_folder(self.state)
        folder.mkdir(exist_ok=True)
        for name, content in manifest.lists.items():
            if self._lists.get(name) != content:
                self._location.download(content, folder / name)
                self._lists[name] = content
        for name in self._lists.keys() - manifest.lists.keys():
            del self._lists[name]
            (folder / name).unlink()

    def _or_no_model(self, manifest: Manifest | None) -> Manifest:
        if manifest is None:
            raise NoModel(
                f"no model has been loaded from {self._location.url}; `consume --publish` puts one there"
            )
        return manifest
