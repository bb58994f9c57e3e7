"""Follow a JSON Lines file, as `tail -F` does."""

import logging
import os
import time
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

from consumer.sources import MOST_BYTES
from consumer.store.database import Store
from consumer.store.records import FileCursor, file_cursor
from slotstream.errors import BadEvent
from slotstream.events import MAX_EVENT_BYTES, Row, decode_row, is_blank, read_line

log = logging.getLogger(__name__)

_FINGERPRINT_BYTES = 1024
_NAP_SECONDS = 0.1
_UNFINISHED = {"bad_json", "bad_utf8", "too_large"}


class FileSource:
    """A file that is replaced or rewritten is read again from its start; the store skips what it has."""

    def __init__(self, path: Path) -> None:
        self._cursor = file_cursor(str(path.resolve()))
        self.name = self._cursor.name
        self.lag, self.connected = 0, True
        self._path = path
        self._file = path.open("rb")
        self._offset = self._lines = 0
        self._fingerprint = _fingerprint(self._file, 0)
        self._at_end = False

    def resume(self, store: Store) -> None:
        beginning = FileCursor(0, 0, _fingerprint(self._file, 0))
        self._offset, self._lines, self._fingerprint = self._cursor.read(store) or beginning

    def save_cursor(self, store: Store) -> None:
        self._cursor.write(store, FileCursor(self._offset, self._lines, self._fingerprint))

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

    def _read(self, limit: int) -> list[Row]:
        if _fingerprint(self._file, self._offset) != self._fingerprint:
            log.warning("%s was replaced or rewritten; reading it from the start", self._path)
            self._offset = self._lines = 0
        rows: list[Row] = []
        self._file.seek(0, os.SEEK_END)  # Drops the read buffer, which may hold rewritten bytes.
        self._file.seek(self._offset)
        source, stop = str(self._path), self._offset + MOST_BYTES
        while len(rows) < limit and self._offset < stop and (line := read_line(self._file)):
            row = None if is_blank(line) else decode_row(source, self._lines + 1, line)
            ended = line.endswith(b"\n")
            if not ended and row and isinstance(row.content, BadEvent) and row.content.code in _UNFINISHED:
                break  # The writer may be midway. Whole JSON needs no newline: nothing can extend it.
            # Asking the file costs a system call, and only a line that was cut needs it.
            self._offset = self._offset + len(line) if len(line) <= MAX_EVENT_BYTES else self._file.tell()
            self._lines += ended
            rows += [row] if row else []
        self._at_end = len(rows) < limit and self._offset < stop
        self._fingerprint = _fingerprint(self._file, self._offset)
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
        self._offset = self._lines = 0
        self._fingerprint = _fingerprint(self._file, 0)
        return True


def _fingerprint(file: BinaryIO, offset: int) -> int:
    """Of the first and last bytes read. Unlike an inode number, it survives a copy of the file."""
    size = min(offset, _FINGERPRINT_BYTES)
    return crc32(os.pread(file.fileno(), size, 0) + os.pread(file.fileno(), size, offset - size))
