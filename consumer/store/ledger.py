"""The annotations that Label Studio has told of, and the events that are yet to be delivered.

It is a database of its own. Label Studio gives only the number of an annotation that it has deleted, tells of
each annotation apart from the others of its task, and never sends anything twice.
"""

import math
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from slotstream.errors import SlotstreamError
from slotstream.events import Event, decode, encode
from slotstream.utterance import Utterance

_APPLICATION = 0x534C4C53
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION};
-- When each last changed, so that a webhook that was overtaken changes nothing. Infinite once it is deleted.
CREATE TABLE annotations (project TEXT, id INTEGER, changed_at REAL, PRIMARY KEY (project, id));
CREATE TABLE votes (
    project TEXT, annotation INTEGER, task INTEGER, example TEXT, is_truth INTEGER, made_at REAL, event BLOB
);
CREATE INDEX votes_by_annotation ON votes (project, annotation);
CREATE INDEX votes_by_task ON votes (project, task);
CREATE INDEX votes_by_example ON votes (example, is_truth, made_at);
-- Examples with labels that no annotation here accounts for. They are never deleted.
CREATE TABLE kept (example TEXT PRIMARY KEY);
CREATE TABLE outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, event BLOB);
CREATE TABLE clock (last REAL);
INSERT INTO clock VALUES (0);
"""
_AT_ONCE = 5000

IsShared = Callable[[str], bool]
"""Whether the example with this key is known to have labels from elsewhere too."""


class Vote(NamedTuple):
    """What one annotation says of one example."""

    event: Event
    task: int
    is_truth: bool
    was_stored: bool
    """The example had labels before Label Studio gave it any."""


class Ledger:
    """An example has the labels of its ground truth, or else of its newest annotation. For any thread."""

    def __init__(self, path: Path, connection: sqlite3.Connection, is_shared: IsShared) -> None:
        self._path, self._connection, self._execute = path, connection, connection.execute
        self._is_shared, self._lock = is_shared, threading.Lock()

    def record(self, project: str, changes: Iterable[tuple[int, float, Sequence[Vote]]]) -> None:
        """Each annotation's number, its time, and all that it now says."""
        with self._transaction():
            before: dict[str, bytes | None] = {}
            for annotation, changed_at, votes in changes:
                if self._is_news(project, annotation, changed_at):
                    self._replace(project, annotation, changed_at, votes, before)
            for example, winner in before.items():
                self._settle(example, winner)

    def withdraw(self, project: str, annotations: Iterable[int]) -> None:
        self.record(project, ((annotation, math.inf, ()) for annotation in annotations))

    def release(self, project: str, tasks: Iterable[int]) -> None:
        """The tasks are gone, and their examples keep the labels that they have."""
        with self._transaction():
            for task in tasks:
                of_task = "FROM votes WHERE project = ? AND task = ?"
                self._execute(f"INSERT OR IGNORE INTO kept SELECT example {of_task}", (project, task))
                self._execute(f"DELETE {of_task}", (project, task))

    def undelivered(self) -> dict[int, Event]:
        """The oldest of them, in order."""
        with self._transaction():
            rows = self._execute("SELECT id, event FROM outbox ORDER BY id LIMIT ?", (_AT_ONCE,)).fetchall()
        return {number: decode(event) for number, event in rows}

    def delivered(self, up_to: int) -> None:
        with self._transaction():
            self._execute("DELETE FROM outbox WHERE id <= ?", (up_to,))

    def _is_news(self, project: str, annotation: int, changed_at: float) -> bool:
        query = (
            "INSERT INTO annotations VALUES (?1, ?2, ?3) "
            "ON CONFLICT DO UPDATE SET changed_at = ?3 WHERE changed_at <= ?3"
        )
        return bool(self._execute(query, (project, annotation, changed_at)).rowcount)

    def _replace(
        self, project: str, annotation: int, at: float, votes: Sequence[Vote], before: dict[str, bytes | None]
    ) -> None:
        """Notes in `before` what each example that it touches had."""
        its_own = "FROM votes WHERE project = ? AND annotation = ?"
        earlier = [
            example for (example,) in self._execute(f"SELECT example {its_own}", (project, annotation))
        ]
        for example in (*earlier, *(vote.event.key for vote in votes)):
            before.setdefault(example, self._winner(example))
        self._execute(f"DELETE {its_own}", (project, annotation))
        for event, task, is_truth, was_stored in votes:
            row = project, annotation, task, event.key, is_truth, at, encode(event)
            self._execute("INSERT INTO votes VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            if was_stored:
                self._execute("INSERT OR IGNORE INTO kept VALUES (?)", (event.key,))

    def _winner(self, example: str) -> bytes | None:
        query = "SELECT event FROM votes WHERE example = ? ORDER BY is_truth DESC, made_at DESC, rowid DESC"
        row = self._execute(f"{query} LIMIT 1", (example,)).fetchone()
        return bytes(row[0]) if row else None

    def _settle(self, example: str, before: bytes | None) -> None:
        winner = self._winner(example)
        if winner and winner != before:
            self._send(decode(winner))
        elif before and not winner:
            last = decode(before)
            is_kept = self._execute("SELECT 1 FROM kept WHERE example = ?", (example,)).fetchone()
            if last.id and not is_kept and not self._is_shared(example):
                self._send(Event(Utterance(""), last.id, deleted=True, labeller=last.labeller))

    def _send(self, event: Event) -> None:
        """Its time is now, and never goes back: else labels that return would be taken for a replay."""
        self._execute("UPDATE clock SET last = max(last + 1e-5, ?)", (time.time(),))
        (now,) = self._execute("SELECT last FROM clock").fetchone()
        self._execute("INSERT INTO outbox (event) VALUES (?)", (encode(event._replace(updated_at=now)),))

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._lock, _explaining_errors(self._path), self._connection:
            yield


@contextmanager
def open_ledger(path: Path, is_shared: IsShared = lambda _: False) -> Iterator[Ledger]:
    """For one process at a time."""
    if not path.exists():
        path.touch(0o600)  # It will hold what people said.
    with _explaining_errors(path), closing(sqlite3.connect(path, 0, check_same_thread=False)) as connection:
        connection.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT; PRAGMA secure_delete = ON;"
        )
        if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            connection.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
        elif connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
            raise SlotstreamError(f"{path} is another kind of database; choose another --ledger")
        connection.execute("PRAGMA journal_mode = TRUNCATE")  # A journal that stays would keep deleted texts.
        yield Ledger(path, connection, is_shared)


@contextmanager
def _explaining_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise SlotstreamError(
                f"another process uses {path}; stop it, or choose another --ledger"
            ) from None
        raise SlotstreamError(f"cannot use {path}: {error}") from error
