"""The SQLite database of a state folder: its connection, transactions and notes."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from slotstream.errors import SlotstreamError

FORMAT = 1
_FILE = "store.sqlite"


class Store:
    def __init__(self, state: Path, connection: sqlite3.Connection, begin: str) -> None:
        self._begin = begin
        self.state = state
        self.execute = connection.execute
        self._connection = connection

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of the writes or none of them; and for reads, one unchanging view."""
        with self._connection:
            self.execute(self._begin)
            yield

    def value(self, query: str, *parameters: object) -> Any:
        """The first column of the first row, or None."""
        row = self.execute(query, parameters).fetchone()
        return None if row is None else row[0]

    def note(self, name: str) -> Any:
        return json.loads(self.value("SELECT value FROM notes WHERE name = ?", name) or "null")

    def set_note(self, name: str, value: object) -> None:
        self.execute("REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(value)))


@contextmanager
def open_for_writing(state: Path) -> Iterator[Store]:
    """Create the state folder if need be, and lock it: only one process learns in it at a time."""
    state.mkdir(mode=0o700, parents=True, exist_ok=True)  # It will hold what people said.
    try:
        lock = FileLock(state / "lock").acquire(blocking=False)
    except Timeout:
        raise SlotstreamError(f"another slotstream process is learning in {state}; stop it first") from None
    with lock, _connected(state) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        if not _format(connection):
            schema = files("consumer").joinpath("schema.sql").read_text()
            connection.executescript(f"BEGIN; {schema}; PRAGMA user_version = {FORMAT}; COMMIT;")
        yield Store(state, connection, "BEGIN IMMEDIATE")  # A deferred one would not wait for a lock.


@contextmanager
def open_for_reading(state: Path) -> Iterator[Store]:
    """Works beside a running daemon."""
    if (state / _FILE).is_file():
        with _connected(state) as connection:
            if _format(connection):
                connection.execute("PRAGMA query_only = ON")
                yield Store(state, connection, "BEGIN")
                return
    raise SlotstreamError(f"{state} is not a state folder; `slotstream train` or `consume` makes one")


@contextmanager
def _connected(state: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(state / _FILE, timeout=30, isolation_level=None)) as connection:
            if (found := _format(connection)) > FORMAT:
                raise SlotstreamError(f"{state} has format {found}, from a newer slotstream; upgrade")
            yield connection
    except sqlite3.Error as error:
        raise SlotstreamError(f"cannot use {state / _FILE}: {error}") from error


def _format(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])
