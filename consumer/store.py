"""The SQLite database of a state folder: its connection, format, transactions and notes."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

from slotstream.errors import SlotstreamError

FORMAT = 2
FILE = "store.sqlite"
LISTED = "(SELECT value FROM json_each(?))"
"""SQL for a list of any length, given as one JSON parameter."""
_PATIENCE_SECONDS = 60


class InUse(SlotstreamError):
    """Another process holds the folder's lock."""


class Store:
    def __init__(self, state: Path, connection: sqlite3.Connection, begin: str) -> None:
        self._begin = begin
        self.state = state
        self.connection = connection
        self.execute = connection.execute

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of the writes or none of them; and for reads, one unchanging view."""
        with self.connection:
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
    """Create or upgrade the state folder, and lock it: only one process learns in it at a time."""
    from filelock import FileLock, Timeout  # It imports asyncio, which `status` has no time for.

    state.mkdir(mode=0o700, parents=True, exist_ok=True)  # It will hold what people said.
    try:
        lock = FileLock(state / "lock").acquire(blocking=False)
    except Timeout:
        raise InUse(f"another slotstream process is learning in {state}; stop it first") from None
    with lock, _connected(state) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA cache_size = -131072")  # In KiB: the indexes of a million examples.
        connection.execute("PRAGMA wal_autocheckpoint = 10000")  # Fewer pages would copy each index often.
        connection.execute("PRAGMA journal_size_limit = 67108864")
        _upgrade(connection)
        yield Store(state, connection, "BEGIN IMMEDIATE")  # A deferred one would not wait for a lock.


@contextmanager
def open_for_reading(state: Path) -> Iterator[Store]:
    """Works beside a running daemon, and on every format."""
    with _existing(state) as connection:
        connection.execute("PRAGMA query_only = ON")
        yield Store(state, connection, "BEGIN")


@contextmanager
def open_for_asking(state: Path) -> Iterator[Store]:
    """In the newest format, beside a running daemon. Only the `requests` table may be written."""
    with _existing(state) as connection:
        if _format(connection) < FORMAT:
            with open_for_writing(state):
                pass
        yield Store(state, connection, "BEGIN")


@contextmanager
def _existing(state: Path) -> Iterator[sqlite3.Connection]:
    if (state / FILE).is_file():
        with _connected(state) as connection:
            if _format(connection):
                yield connection
                return
    raise SlotstreamError(f"{state} is not a state folder; `slotstream train` or `consume` makes one")


@contextmanager
def _connected(state: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(state / FILE, _PATIENCE_SECONDS, isolation_level=None)) as connection:
            if (found := _format(connection)) > FORMAT:
                raise SlotstreamError(f"{state} has format {found}, from a newer slotstream; upgrade")
            connection.execute("PRAGMA secure_delete = ON")
            yield connection
    except sqlite3.Error as error:
        raise SlotstreamError(f"cannot use {state / FILE}: {error}") from error


def _upgrade(connection: sqlite3.Connection) -> None:
    from slotstream.events import key_in

    connection.create_function("key_in", 1, key_in)
    numbers = range(_format(connection) + 1, FORMAT + 1)
    if steps := "".join((files("consumer") / "schema" / f"{number}.sql").read_text() for number in numbers):
        connection.executescript(f"BEGIN IMMEDIATE; {steps} PRAGMA user_version = {FORMAT}; COMMIT;")


def _format(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])
