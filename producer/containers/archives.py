"""Zip archives, which workbooks are too, and the limits on what is unpacked."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import IO

from slotstream.errors import SlotstreamError

MAX_BYTES, MAX_FILES = 2_000_000_000, 10_000
_PIECE = 1 << 20


def open_zip(name: str, file: IO[bytes]) -> zipfile.ZipFile:
    """No file yields more than the size that the archive states for it."""
    archive = zipfile.ZipFile(file)
    archive.filename, members = name, archive.infolist()
    if len(members) > MAX_FILES or sum(each.file_size for each in members) > MAX_BYTES:
        raise SlotstreamError(
            f"{name} unpacks to over {MAX_BYTES} bytes or {MAX_FILES} files; name its files instead"
        )
    if any(each.flag_bits & 1 for each in members):
        raise SlotstreamError(f"{name} has a password; unpack it, and name its folder")
    return archive


@contextmanager
def copied(name: str, stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """To a nameless file, for a container that is read from its end but comes as a stream."""
    with TemporaryFile() as copy:
        while piece := stream.read(_PIECE):
            if copy.write(piece) and copy.tell() > MAX_BYTES:
                raise SlotstreamError(f"{name} is over {MAX_BYTES} bytes; unpack it to a file")
        copy.seek(0)
        yield copy
