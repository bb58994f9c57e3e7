"""Versioned checkpoints in a state folder.

Each is one safetensors file with its description as JSON in the header, so loading runs no code.
`current.json` names the one being served. Both appear by rename, so no reader sees half of either.
"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import safetensors
import safetensors.numpy

from slotstream.errors import NoModel, SlotstreamError
from slotstream.files import write_atomically
from slotstream.taggers import Recipe, Snapshot

FORMAT = 1
_KEEP_NEWEST = 5
_KEEP_PERIODS, _PERIOD_SECONDS = 12, 600


class Checkpoint(NamedTuple):
    snapshot: Snapshot
    position: int
    """How far into the store's log of changes it has learned."""


def write(path: Path, checkpoint: Checkpoint) -> None:
    recipe, config, arrays = checkpoint.snapshot
    header = {"format": FORMAT, "recipe": asdict(recipe), "config": config, "position": checkpoint.position}
    write_atomically(path, safetensors.numpy.save(arrays, {"slotstream": json.dumps(header)}))


def read(path: Path) -> Checkpoint:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads(file.metadata()["slotstream"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (no __iter__)
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise SlotstreamError(f"{path} is damaged: {error}") from error
    if header["format"] > FORMAT:
        raise SlotstreamError(f"{path} has format {header['format']}, from a newer slotstream; upgrade")
    return Checkpoint(Snapshot(Recipe(**header["recipe"]), header["config"], arrays), header["position"])


class Checkpoints:
    def __init__(self, state: Path) -> None:
        self._state = state
        self._folder = state / "checkpoints"
        self._pointer = self._folder / "current.json"

    def path(self, version: int) -> Path:
        return self._folder / f"{version:08d}.safetensors"

    def save(self, version: int, checkpoint: Checkpoint) -> None:
        self._folder.mkdir(exist_ok=True)
        write(self.path(version), checkpoint)

    def serve(self, version: int) -> None:
        write_atomically(self._pointer, json.dumps({"version": version}).encode())

    def served_version(self) -> int:
        try:
            return int(json.loads(self._pointer.read_bytes())["version"])
        except (FileNotFoundError, NotADirectoryError):
            raise NoModel(
                f"{self._state} holds no model yet; run `slotstream train` or `slotstream consume` on it"
            ) from None

    def read_served(self) -> tuple[int, Checkpoint]:
        while True:
            version = self.served_version()
            try:
                return version, read(self.path(version))
            except FileNotFoundError:
                if self.served_version() == version:  # Otherwise it was pruned just now: follow the pointer.
                    raise SlotstreamError(f"{self.path(version)} is missing") from None

    def prune(self, keep: set[int]) -> None:
        """Keep these versions, the newest few, and the first of each of the last active ten minutes."""
        paths = sorted(self._folder.glob("[0-9]*.safetensors"))
        firsts = {path.stat().st_mtime // _PERIOD_SECONDS: path for path in reversed(paths)}
        kept = {*map(self.path, keep), *paths[-_KEEP_NEWEST:], *sorted(firsts.values())[-_KEEP_PERIODS:]}
        for path in set(paths) - kept:
            path.unlink()
