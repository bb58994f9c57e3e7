"""Open a file by what its first bytes say it is."""

import gzip
import io
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import IO, Any, NamedTuple

from producer import formats
from producer.containers import archives, docbin, folders, parquet
from producer.containers.folders import Place, RasaFiles
from producer.formats import rasa, refusals, seq
from producer.formats.reading import Reading
from producer.formats.source import Found, Source, Unreadable

_GZIP, _ZIP, _OFFICE, _PARQUET, _ZLIB = (
    b"\x1f\x8b",
    (b"PK\3\4", b"PK\5\6"),
    b"\xd0\xcf\x11\xe0",
    b"PAR1",
    b"x\x9c",
)
_START = 512


class Part(NamedTuple):
    """A file or a sheet. Its rows must be taken before the next part is."""

    name: str
    found: Iterable[Found]
    place: Place | None = None
    """What has its time."""


def read(chosen: Iterable[Place | RasaFiles], reading: Reading, *, is_named: bool = False) -> Iterator[Part]:
    """Unless the user has named it, a file of a kind that is not read is only left out."""
    for place in chosen:
        if isinstance(place, RasaFiles):
            yield from _project(place.files, reading)
        elif place.is_dir():
            reading.notes.formats.add("seq.in")
            yield Part(str(place / "seq.in"), seq.read(place), place)
        else:
            try:
                with place.open("rb") as file:
                    parts = read_file(str(place), file, reading, is_packed=isinstance(place, zipfile.Path))
                    yield from (part._replace(place=place) for part in parts)
            except Unreadable as error:
                if is_named:
                    raise
                reading.notes.left_out.add(str(error).partition(";")[0])


def read_file(name: str, file: Any, reading: Reading, *, is_packed: bool = False) -> Iterator[Part]:
    with ExitStack() as stack:
        is_plain = file.seekable() and not is_packed
        if file.peek(2).startswith(_GZIP):
            file, is_plain = io.BufferedReader(gzip.GzipFile(fileobj=file)), False
        start = file.peek(_START)[:_START]
        if start.startswith((*_ZIP, _OFFICE, _PARQUET)) and not is_plain:
            file = stack.enter_context(archives.copied(name, file))
        if start.startswith((*_ZIP, _OFFICE)):
            yield from _archive(name, file, start, reading, is_packed)
        elif start.startswith(_PARQUET):
            yield Part(name, parquet.read(name, file, reading))
        elif start.startswith(_ZLIB):
            yield Part(name, docbin.read(name, file, reading))
        elif what := refusals.of_bytes(start):
            raise Unreadable(f"{name} is {what}")
        else:
            yield Part(name, formats.read(_source(name, file, reading)))


def _archive(name: str, file: IO[bytes], start: bytes, reading: Reading, is_packed: bool) -> Iterator[Part]:
    from producer.containers import workbook

    if start.startswith(_ZIP):
        archive = archives.open_zip(name, file)
        if "[Content_Types].xml" in archive.namelist() and not workbook.is_one(archive):
            raise Unreadable(f"{name} is an Office document and no workbook; put its examples in a sheet")
        if not workbook.is_one(archive):
            if is_packed:
                raise Unreadable(f"{name} is an archive within an archive; unpack the outer one")
            yield from read(folders.parts(zipfile.Path(archive), reading), reading)
            return
        workbook.check_size(name, archive)
    file.seek(0)
    yield from (Part(*sheet) for sheet in workbook.read(name, file, reading))


def _project(files: list[Place], reading: Reading) -> Iterator[Part]:
    def sources() -> Iterator[Source]:
        for file in files:
            with file.open("rb") as opened:
                yield _source(str(file), opened, reading)

    reading.notes.formats.add("rasa")
    found = rasa.read_together(sources(), reading)
    return (Part(str(file), found[str(file)], file) for file in files)


def _source(name: str, file: IO[bytes], reading: Reading) -> Source:
    """A byte that is not UTF-8 gets its own row rejected."""
    return Source(name, io.TextIOWrapper(file, "utf-8-sig", errors="surrogateescape"), reading)
