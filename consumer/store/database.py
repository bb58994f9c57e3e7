"""The SQLite database of a state folder: its connection, format and transactions."""

import errno
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from slotstream.errors import SlotstreamError

FORMAT = 3
_FIRST_FORMAT = 2
FILE = "store.sqlite"
LISTED = "(SELECT value FROM json_each(?))"
"""SQL for a list of any length, given as one JSON parameter."""
Condition = tuple[str, *tuple[Any, ...]]
"""SQL, then its parameters."""
_PATIENCE_SECONDS = 60
_SCHEMA = Path(__file__).with_name("schema")


class InUse(SlotstreamError):
    """Another process holds the folder's lock."""


class Store:
    def __init__(self, state: Path, connection: sqlite3.Connection, begin: str) -> None:
        self._begin = begin
        self.state = state
        self.connection = connection
        self.execute = connection.execute

    @property
    def format(self) -> int:
        return _format(self.connection)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of the writes or none of them; and for reads, one unchanging view. They may nest."""
        if self.connection.in_transaction:
            yield
            return
        with self.connection:
            self.execute(self._begin)
            yield

    def value(self, query: str, *parameters: object) -> Any:
        """The first column of the first row, or None."""
        row = self.execute(query, parameters).fetchone()
        return None if row is None else row[0]

    @contextmanager
    def copied_to(self, folder: Path) -> "Iterator[Store]":
        """Yields the copy, which keeps this store's format."""
        with closing(sqlite3.connect(folder / FILE, isolation_level=None)) as copy:
            self.connection.backup(copy)
            yield Store(folder, copy, "BEGIN")


def is_out_of_room(error: Exception) -> bool:
    if isinstance(error, sqlite3.OperationalError):
        return error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
    return getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def open_for_writing(state: Path) -> Iterator[Store]:
    """Create or upgrade the state folder, and lock it: only one process learns in it at a time."""
    from filelock import FileLock, Timeout  # It imports asyncio, which `status` has no time for.

    state.mkdir(mode=0o700, parents=True, exist_ok=True)  # It will hold what people said.
    _check_writable(state)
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
        with suppress(UnicodeEncodeError):
            # VACUUM makes a whole copy. The usual temporary folder may be small, in memory or read-only.
            folder = str(state.resolve()).replace("'", "''")
            connection.execute(f"PRAGMA temp_store_directory = '{folder}'")
        _upgrade(connection)
        yield Store(state, connection, "BEGIN IMMEDIATE")  # A deferred one would not wait for a lock.


@contextmanager
def open_for_reading(state: Path) -> Iterator[Store]:
    """Works beside a running daemon, and on every format. Read only what every format has."""
    with _existing(state) as connection:
        connection.execute("PRAGMA query_only = ON")
        yield Store(state, connection, "BEGIN")


@contextmanager
def open_for_browsing(state: Path) -> Iterator[Store]:
    """Like `open_for_reading`, in the newest format. An older folder is left as it is: this reads a copy."""
    with open_for_reading(state) as store, closing(sqlite3.connect("", isolation_level=None)) as copy:
        if _format(store.connection) < FORMAT:
            store.connection.backup(copy)
            _upgrade(copy)
            store = Store(state, copy, "BEGIN")
        with store.transaction():
            yield store


@contextmanager
def open_for_asking(state: Path) -> Iterator[Store]:
    """In the newest format, beside a running daemon. Changes go through `requests`."""
    with open_for_reading(state) as store:
        _check_writable(state)
        if store.format < FORMAT:
            with open_for_writing(state):
                pass
        yield store


def _check_writable(state: Path) -> None:
    if not os.access(state, os.W_OK):
        raise SlotstreamError(
            f"{state} is read-only; `slotstream backup` can copy it to a folder that is not"
        )


def _address(state: Path) -> str:
    """Even a reader makes the log's files. Where there are none and it cannot, one file holds it all."""
    is_frozen = not os.access(state, os.W_OK) and not (state / f"{FILE}-wal").exists()
    return (state / FILE).absolute().as_uri() + "?immutable=1" * is_frozen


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
        connection = sqlite3.connect(_address(state), _PATIENCE_SECONDS, isolation_level=None, uri=True)
        with closing(connection):
            if (found := _format(connection)) > FORMAT:
                raise SlotstreamError(f"{state} has format {found}, from a newer slotstream; upgrade")
            if 0 < found < _FIRST_FORMAT:
                raise SlotstreamError(f"{state} has format {found}, which no release wrote")
            connection.execute("PRAGMA secure_delete = ON")
            yield connection
    except sqlite3.Error as error:
        raise SlotstreamError(f"cannot use {state / FILE}: {error}") from error


def _upgrade(connection: sqlite3.Connection) -> None:
    numbers = range(max(_FIRST_FORMAT, _format(connection) + 1), FORMAT + 1)
    if steps := "".join((_SCHEMA / f"{number}.sql").read_text("utf-8") for number in numbers):
        _define_functions(connection)
        connection.executescript(f"BEGIN IMMEDIATE; {steps} PRAGMA user_version = {FORMAT}; COMMIT;")


def _define_functions(connection: sqlite3.Connection) -> None:
    """For the schema's files."""
    from slotstream.events import identity_in
    from slotstream.pins import pin_key

    connection.create_function("pin_key", 1, pin_key)
    connection.create_function("text_hash_in", 1, lambda payload: identity_in(payload).text_hash)
    connection.create_function("labeller_in", 1, lambda payload: identity_in(payload).labeller)


def _format(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])
