"""Versioned checkpoints in a state folder.

Each is one safetensors file with its description as JSON in the header, so loading runs no code.
`current.json` names the one being served. Both appear by rename, so no reader sees half of either.
"""

import json
import logging
import math
import shutil
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from zlib import crc32

import safetensors

from slotstream.errors import Damaged, NoModel, SlotstreamError
from slotstream.files import write_atomically
from slotstream.taggers import Recipe, Snapshot

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from slotstream.lists.catalogue import Catalogue

log = logging.getLogger(__name__)

FORMAT = 3
_PINS = "pins/"
_KEEP_NEWEST = 5
_KEEP_DAYS, _DAY_SECONDS = 14, 86_400
_KEEP_PERIODS, _PERIOD_SECONDS = 12, 600


class Checkpoint(NamedTuple):
    snapshot: Snapshot
    position: int
    """How far into the store's log of changes it has learned."""
    renames: int = 0
    """How much of the store's log of renames its labels reflect."""
    pins: "dict[str, NDArray[Any]] | None" = None
    """The arrays of a `Pins`."""
    calibration: dict[str, Any] | None = None
    """The fields of a `Calibration`."""
    lists: "Catalogue | None" = None
    """The header names its segments, which are files of their own, shared between versions."""


class Pointer(NamedTuple):
    version: int
    abandoned: list[int]
    """Versions that a rollback left behind. Nothing falls back to them."""


def lists_folder(state: Path) -> Path:
    return state / "lists"


def list_files(path: Path) -> list[Path]:
    """Those that the checkpoint at `path` needs."""
    from slotstream.lists.segment import files_of

    names = (_header(path).get("lists") or {}).get("segments", ())
    return [file for name in names for file in files_of(lists_folder(path.parent.parent), name)]


def _header(path: Path) -> dict[str, Any]:
    """Empty if it is damaged."""
    damage = safetensors.SafetensorError, ValueError, KeyError, TypeError
    with suppress(*damage), safetensors.safe_open(path, "numpy") as file:
        return dict(json.loads(file.metadata()["slotstream"]))
    return {}


def write(path: Path, checkpoint: Checkpoint) -> None:
    from safetensors.numpy import save  # NumPy loads too slowly for `status`.

    recipe, config, arrays = checkpoint.snapshot
    header = {"format": FORMAT, "recipe": asdict(recipe), "config": config, "position": checkpoint.position}
    if checkpoint.lists:
        checkpoint.lists.write(lists_folder(path.parent.parent))
        header["lists"] = checkpoint.lists.to_dict()
    description = json.dumps(header | {"renames": checkpoint.renames, "calibration": checkpoint.calibration})
    arrays = arrays | {_PINS + name: array for name, array in (checkpoint.pins or {}).items()}
    write_atomically(path, save(arrays, {"slotstream": description, "crc32": _checksum(description, arrays)}))


def read(path: Path) -> Checkpoint:
    from slotstream.lists.catalogue import Catalogue

    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata()
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (no __iter__)
        header = json.loads(metadata["slotstream"])
        if header["format"] > FORMAT:
            raise SlotstreamError(f"{path} has format {header['format']}, from a newer slotstream; upgrade")
        if metadata["crc32"] != _checksum(metadata["slotstream"], arrays):
            raise ValueError("its checksum is wrong")
        pins = {name.removeprefix(_PINS): arrays.pop(name) for name in list(arrays) if name.startswith(_PINS)}
        snapshot = Snapshot(Recipe.stored_in(header["recipe"]), header["config"], arrays)
        lists = (
            Catalogue.read(lists_folder(path.parent.parent), header["lists"]) if "lists" in header else None
        )
        return Checkpoint(
            snapshot, header["position"], header.get("renames", 0), pins, header.get("calibration"), lists
        )
    except FileNotFoundError:
        raise Damaged(f"{path} is missing") from None
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise Damaged(f"{path} is damaged: {error}") from error


def _checksum(description: str, arrays: "dict[str, NDArray[Any]]") -> str:
    total = crc32(description.encode())
    for name, array in sorted(arrays.items()):
        total = crc32(array.data, crc32(f"{name} {array.dtype} {array.shape}".encode(), total))
    return str(total)


class Checkpoints:
    def __init__(self, state: Path) -> None:
        self._state = state
        self._folder = state / "checkpoints"
        self._pointer = self._folder / "current.json"

    def path(self, version: int) -> Path:
        return self._folder / f"{version:08d}.safetensors"

    def versions(self) -> list[int]:
        """Those that are kept, oldest first."""
        return sorted(int(path.stem) for path in self._folder.glob("*.safetensors") if path.stem.isdecimal())

    def before(self, pointer: Pointer) -> list[int]:
        """What was served before it and is still kept, newest first."""
        return [
            each for each in self.versions()[::-1] if each < pointer.version and each not in pointer.abandoned
        ]

    def save(self, version: int, checkpoint: Checkpoint) -> None:
        self._folder.mkdir(exist_ok=True)
        write(self.path(version), checkpoint)

    def read(self, version: int) -> Checkpoint:
        return read(self.path(version))

    def read_kept(self, version: int, *, up_to: float = math.inf) -> Checkpoint:
        """One that the user has named."""
        if version not in (kept := [each for each in self.versions() if each <= up_to]):
            raise SlotstreamError(
                f"version {version} is not kept; choose from {', '.join(map(str, kept)) or 'none'}"
            )
        return self.read(version)

    def serve(self, pointer: Pointer) -> None:
        write_atomically(self._pointer, json.dumps(pointer._asdict()).encode())

    def pointer(self) -> Pointer:
        try:
            fields = json.loads(self._pointer.read_bytes())
            return Pointer(int(fields["version"]), fields.get("abandoned", []))
        except (FileNotFoundError, NotADirectoryError):
            raise NoModel(
                f"{self._state} holds no model yet; run `slotstream train` or `slotstream consume` on it"
            ) from None
        except (ValueError, KeyError, TypeError) as error:
            raise Damaged(f"{self._pointer} is damaged; `slotstream consume` writes it again") from error

    def pointer_or_none(self) -> Pointer | None:
        try:
            return self.pointer()
        except (NoModel, Damaged):
            return None

    def read_newest_whole(self, pointer: Pointer) -> tuple[int, Checkpoint, str | None]:
        """Returns the version, and what is wrong with the one that was pointed at if this is another."""
        try:
            return pointer.version, self.read(pointer.version), None
        except Damaged as damage:
            for version in self.before(pointer):
                with suppress(Damaged):
                    return version, self.read(version), str(damage)
            raise

    def read_served(self, *, fall_back: bool = True) -> tuple[int, Checkpoint]:
        while True:
            pointer = self.pointer()
            try:
                return pointer.version, self.read(pointer.version)
            except Damaged:
                if self.pointer() != pointer:  # It was pruned just now.
                    continue
                if not fall_back:
                    raise
            version, checkpoint, damage = self.read_newest_whole(pointer)
            log.warning("%s; using version %d", damage, version)
            return version, checkpoint

    def prune(self, keep: set[int], keep_while_recent: int | None) -> None:
        """Also keeps the newest few, and the first of each recent day and of each last active ten minutes."""
        versions = self.versions()
        times = {version: self.path(version).stat().st_mtime for version in reversed(versions)}
        firsts = {written // _PERIOD_SECONDS: version for version, written in times.items()}
        days = {written // _DAY_SECONDS: version for version, written in times.items()}
        keep = keep | {
            version for day, version in days.items() if time.time() // _DAY_SECONDS - day <= _KEEP_DAYS
        }
        recent = sorted(firsts.values())[-_KEEP_PERIODS:]
        if keep_while_recent and keep_while_recent > recent[0]:
            recent.append(keep_while_recent)
        for version in set(versions) - {*keep, *versions[-_KEEP_NEWEST:], *recent}:
            self.path(version).unlink()

    def prune_lists(self) -> None:
        """After `prune`. A reader that misses a segment finds that its checkpoint has gone too."""
        if unused := set(lists_folder(self._state).glob("*")):
            for file in unused.difference(*(list_files(self.path(each)) for each in self.versions())):
                file.unlink()

    def prune_encoders(self, in_use: Recipe) -> None:
        """Remove those that neither this recipe nor a kept checkpoint needs."""
        wanted = in_use.encoder_folder(self._state)
        unused = set(wanted.parent.glob("*")) - {wanted}
        for version in self.versions() if unused else ():
            with suppress(ValueError, KeyError, TypeError):  # It is damaged.
                recipe = Recipe.stored_in(_header(self.path(version))["recipe"])
                unused.discard(recipe.encoder_folder(self._state))
        for folder in unused:
            shutil.rmtree(folder, ignore_errors=True)
