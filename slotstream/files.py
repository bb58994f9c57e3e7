"""Writes that a reader sees whole or not at all, even after a power cut."""

import os
from pathlib import Path


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content)
    move_into_place(partial, path)


def move_into_place(partial: Path, path: Path) -> None:
    """Sync a finished file or flat folder, then give it its real name."""
    for written in [*partial.glob("*"), partial]:
        _sync(written)
    partial.replace(path)
    _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
