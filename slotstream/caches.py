"""Somewhere to cache compiled code and downloads, for a user with no writable home."""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path


def ensure_writable_cache() -> None:
    """Numba, Hugging Face, pooch and Matplotlib all follow XDG_CACHE_HOME, and so do our subprocesses."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111 (never raises)
    nearest = next(each for each in (usual, *usual.absolute().parents) if os.access(each, os.F_OK))
    if usual.is_absolute() and nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
        return
    with suppress(OSError):  # With no temporary folder either, there is no cache.
        os.environ["XDG_CACHE_HOME"] = _private_folder()
        if os.access(usual / "huggingface", os.R_OK):  # An image may come with its encoder.
            os.environ.setdefault("HF_HOME", str(usual / "huggingface"))


def _private_folder() -> str:
    """Cached code is run, so a folder that another user could have filled will not do."""
    folder = Path(tempfile.gettempdir(), f"slotstream-cache-{os.getuid()}")
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700)
    about = folder.lstat()
    if stat.S_ISDIR(about.st_mode) and about.st_uid == os.getuid() and not about.st_mode & 0o077:
        return str(folder)
    return tempfile.mkdtemp(prefix="slotstream-cache-")
