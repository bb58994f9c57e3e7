"""Follow a JSON Lines file, as `tail -F` does."""

import logging
import os
import time
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

from consumer.sources import MOST_BYTES
from consumer.sources.unwrapping import Unwrapper
from consumer.store.database import Store
from consumer.store.records import FileCursor, file_cursor
from slotstream.errors import BadEvent
from slotstream.events import MAX_EVENT_BYTES, Row, is_blank, read_line

log = logging.getLogger(__name__)

_FINGERPRINT_BYTES = 1024
_CHUNK_BYTES = 1 << 20
_NAP_SECONDS = 0.1
_REST = 100  # Times the last whole check's length, so that a growing file spends 1% of its time on them.
_UNFINISHED = {"bad_json", "bad_utf8", "too_large"}
_BEGINNING = FileCursor(0, 0, crc32(b""), crc32(b""))


class FileSource:
    """A file that is replaced or rewritten is read again from its start; the store skips what it has."""

    def __init__(self, path: Path) -> None:
        self._cursor = file_cursor(str(path.resolve()))
        self.name = self._cursor.name
        self.lag, self.unwrapper = 0, Unwrapper()
        self.problems: list[str] = []
        self._path = path
        self._file = path.open("rb")
        self._start_from(_BEGINNING)
        self._at_end = False

    def resume(self, store: Store) -> None:
        self._start_from(self._cursor.read(store) or _BEGINNING)

    def save_cursor(self, store: Store) -> None:
        cursor = FileCursor(self._offset, self._lines, self._fingerprint, self._checksum)
        self._cursor.write_if_changed(store, cursor)

    def poll(self, limit: int, seconds: float) -> list[Row]:
        rows = self._read(limit)
        if not rows and self._reopen_if_rotated():
            rows = self._read(limit)
        if not rows:
            time.sleep(min(seconds, _NAP_SECONDS))
        return rows

    def acknowledge(self) -> None:
        pass

    def is_caught_up(self) -> bool:
        return self._at_end

    def close(self) -> None:
        self._file.seek(self._offset)
        if self._at_end and not is_blank(read_line(self._file)):
            log.warning("%s:%d is not a whole event yet, and was left unread", self._path, self._lines + 1)
        self._file.close()

    def _start_from(self, cursor: FileCursor) -> None:
        self._offset, self._lines, self._fingerprint, checksum = cursor
        self._checksum = _checksum(self._file, 0, self._offset) if checksum is None else checksum
        self._checked_change, self._check_after = 0, 0.0

    def _was_rewritten(self) -> bool:
        """Its ends are checked each time. An edit between them shows only in a check of all that was read."""
        if _fingerprint(self._file, self._offset) != self._fingerprint:
            return True
        change, started = os.fstat(self._file.fileno()).st_ctime_ns, time.monotonic()
        if change == self._checked_change or started < self._check_after:
            return False
        checksum = _checksum(self._file, 0, self._offset)
        self._checked_change, self._check_after = change, started + _REST * (time.monotonic() - started)
        return checksum != self._checksum

    def _read(self, limit: int) -> list[Row]:
        if self._was_rewritten():
            log.warning("%s was replaced or rewritten; reading it from the start", self._path)
            self._start_from(_BEGINNING)
        rows: list[Row] = []
        self._file.seek(0, os.SEEK_END)  # Drops the read buffer, which may hold rewritten bytes.
        self._file.seek(self._offset)
        source, start, stop = str(self._path), self._offset, self._offset + MOST_BYTES
        while len(rows) < limit and self._offset < stop and (line := read_line(self._file)):
            row = None if is_blank(line) else self.unwrapper.row(source, self._lines + 1, line)
            ended = line.endswith(b"\n")
            if not ended and row and isinstance(row.content, BadEvent) and row.content.code in _UNFINISHED:
                break  # The writer may be midway. Whole JSON needs no newline: nothing can extend it.
            # Asking the file costs a system call, and only a line that was cut needs it.
            self._offset = self._offset + len(line) if len(line) <= MAX_EVENT_BYTES else self._file.tell()
            self._lines += ended
            rows += [row] if row else []
        self._at_end = len(rows) < limit and self._offset < stop
        self._fingerprint = _fingerprint(self._file, self._offset)
        self._checksum = _checksum(self._file, start, self._offset, self._checksum)
        about = os.fstat(self._file.fileno())  # After reading, so that no line is newer than its time.
        unread = about.st_size - self._offset
        self.lag = 0 if self._at_end else round(unread * self._lines / self._offset)
        return [row.at(about.st_mtime) for row in rows]

    def _reopen_if_rotated(self) -> bool:
        """Only once the old file has been read to its end."""
        try:
            if os.path.samestat(self._path.stat(), os.fstat(self._file.fileno())):
                return False
            old, self._file = self._file, self._path.open("rb")
        except FileNotFoundError:
            return False
        old.close()
        self._start_from(_BEGINNING)
        return True


def _fingerprint(file: BinaryIO, offset: int) -> int:
    """Of the first and last bytes read. Unlike an inode number, it survives a copy of the file."""
    size = min(offset, _FINGERPRINT_BYTES)
    return crc32(os.pread(file.fileno(), size, 0) + os.pread(file.fileno(), size, offset - size))


def _checksum(file: BinaryIO, start: int, end: int, before: int = 0) -> int:
    for offset in range(start, end, _CHUNK_BYTES):
        before = crc32(os.pread(file.fileno(), min(_CHUNK_BYTES, end - offset), offset), before)
    return before
