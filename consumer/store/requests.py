"""How a command reaches the one process that may change a state folder.

It leaves a request in the store. A running daemon answers between two batches; with none, the command
takes the lock and answers for itself. After a crash a request may be carried out again, which is harmless.

A command holds a lock of its own while it waits. The kernel frees that however the command ends, so the
request of a command that was killed is dropped.
"""

import fcntl
import json
import os
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from consumer.store.database import InUse, Store
from slotstream.errors import SlotstreamError

Request = dict[str, Any]
Answer = dict[str, Any]

_LOOK_EVERY_SECONDS, _LONG_WAIT_SECONDS = 0.05, 5


def ask(
    store: Store, request: Request, answer_alone: Callable[[], None], waiting: Callable[[], None]
) -> Answer:
    """`answer_alone` raises InUse while another process holds the lock. `waiting` is called if that lasts."""
    name, looks = uuid.uuid4().hex, 0
    with _lock_file(store, name).open("wb") as lock:
        os.fchmod(lock.fileno(), 0o644)  # The command may run as root, and the daemon not.
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            store.execute("INSERT INTO requests (request, lock) VALUES (?, ?)", (json.dumps(request), name))
            while not (answered := store.value("SELECT answer FROM requests WHERE lock = ?", name)):
                with suppress(InUse):
                    answer_alone()
                    continue
                time.sleep(_LOOK_EVERY_SECONDS)
                if (looks := looks + 1) == round(_LONG_WAIT_SECONDS / _LOOK_EVERY_SECONDS):
                    waiting()
        finally:
            _remove(store, name)
    answer: Answer = json.loads(answered)
    if "error" in answer:
        raise SlotstreamError(answer["error"])
    return answer


def answer_all(store: Store, carry_out: Callable[[Request], Answer]) -> None:
    for name, request in store.execute("SELECT lock, request FROM requests ORDER BY id").fetchall():
        if _is_abandoned(store, name):
            _remove(store, name)
        elif request:
            try:
                answer = carry_out(json.loads(request))
            except SlotstreamError as error:
                answer = {"error": str(error)}
            query = "UPDATE requests SET request = '', answer = ? WHERE lock = ?"
            store.execute(query, (json.dumps(answer), name))


def _is_abandoned(store: Store, name: str) -> bool:
    try:
        with _lock_file(store, name).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except FileNotFoundError:
        pass
    return True


def _remove(store: Store, name: str) -> None:
    store.execute("DELETE FROM requests WHERE lock = ?", [name])
    _lock_file(store, name).unlink(missing_ok=True)


def _lock_file(store: Store, name: str) -> Path:
    return store.state / f"request-{name}.lock"
