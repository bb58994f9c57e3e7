"""Writes that a reader sees whole or not at all, even after a power cut."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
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
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise SlotstreamError(f"{path} exists; name a new or empty folder")
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = Path(tempfile.mkdtemp(".partial", f".{path.name}-", path.parent))
    try:
        yield partial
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
