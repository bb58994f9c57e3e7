"""Writes that a reader sees whole or not at all, even after a power cut."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from slotstream.errors import SlotstreamError


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_bytes(content)
        move_into_place(partial, path)
    except OSError:
        partial.unlink(missing_ok=True)  # It may be what fills the disk.
        raise


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yields a folder to fill, for its owner alone, which becomes `path` if all goes well."""
    path, named = path.resolve(), path
    # An empty folder is filled from within: it may be a mount point, or in a folder that is read-only.
    if exists := path.exists():
        if not path.is_dir() or any(each.name != "lost+found" for each in path.iterdir()):
            raise SlotstreamError(f"{named} exists; name a new or empty folder")
        with suppress(PermissionError):  # It is another user's.
            path.chmod(0o700)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = Path(tempfile.mkdtemp(".partial", f".{path.name}-", path if exists else path.parent))
    try:
        yield partial
        if exists:
            # What readers look for comes last: the checkpoints, then the store.
            for each in sorted(
                partial.iterdir(), key=lambda each: (each.is_file(), each.name == "checkpoints")
            ):
                move_into_place(each, path / each.name)
        else:
            move_into_place(partial, path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def move_into_place(partial: Path, path: Path) -> None:
    """Sync a finished file or folder, then give it its real name."""
    for written in [*partial.rglob("*"), partial]:
        _sync(written)
    partial.replace(path)
    _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
