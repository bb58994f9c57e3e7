"""How a command reaches the one process that may change a state folder.

It leaves a request in a file. A running daemon answers between two batches, on the file's second line; with
none, the command takes the folder's lock and answers for itself. After a crash a request may be carried out
again, which is harmless.

Requests stay out of the store so that only one process ever writes to it. Before 3.51.3, SQLite can corrupt
a database when one connection writes while another copies the log back.

A command locks its file while it waits. The kernel frees that however the command ends, so the request of
a command that was killed is dropped.
"""

import fcntl
import json
import os
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from consumer.store.database import FILE, InUse, Store
from slotstream.errors import SlotstreamError

Request = dict[str, Any]
Answer = dict[str, Any]

_LOOK_EVERY_SECONDS, _LONG_WAIT_SECONDS = 0.05, 5
_PREFIX, _DRAFT = "request-", ".request-"


def ask(
    store: Store, request: Request, answer_alone: Callable[[], None], waiting: Callable[[], None]
) -> Answer:
    """`answer_alone` raises InUse while another process holds the lock. `waiting` is called if that lasts."""
    with _new_file(store.state) as file:
        asked, looks = _write_line(file, 0, request), 0
        while not (answered := _line_at(file, asked)):
            with suppress(InUse):
                answer_alone()
                continue
            time.sleep(_LOOK_EVERY_SECONDS)
            if (looks := looks + 1) == round(_LONG_WAIT_SECONDS / _LOOK_EVERY_SECONDS):
                waiting()
    answer: Answer = json.loads(answered)
    if "error" in answer:
        raise SlotstreamError(answer["error"])
    return answer


def are_waiting(store: Store) -> bool:
    return any(each.name.startswith((_PREFIX, _DRAFT)) for each in store.state.iterdir())


def answer_all(store: Store, carry_out: Callable[[Request], Answer]) -> None:
    for draft in store.state.glob(f"{_DRAFT}*"):  # Its command was killed, or else makes another.
        draft.unlink(missing_ok=True)
    for path in sorted(store.state.glob(f"{_PREFIX}*")):  # Oldest first.
        try:
            file = path.open("r+b")
        except FileNotFoundError:
            continue
        with file:
            if _is_abandoned(file):
                path.unlink(missing_ok=True)
            elif (request := _line_at(file, 0)) and not _line_at(file, len(request)):
                try:
                    answer = carry_out(json.loads(request))
                except SlotstreamError as error:
                    answer = {"error": str(error)}
                _write_line(file, len(request), answer)


@contextmanager
def _new_file(state: Path) -> Iterator[BinaryIO]:
    """It is a draft until it is locked and has the store's owner, since only the command may run as root."""
    like, name = (state / FILE).stat(), f"{time.time_ns()}-{uuid.uuid4().hex}"
    draft, path = state / f"{_DRAFT}{name}", state / f"{_PREFIX}{name}"
    try:
        while True:
            with draft.open("x+b") as file:
                os.fchmod(file.fileno(), like.st_mode)
                with suppress(PermissionError):
                    os.fchown(file.fileno(), like.st_uid, like.st_gid)
                fcntl.flock(file, fcntl.LOCK_EX)
                try:
                    draft.rename(path)
                except FileNotFoundError:
                    continue
                yield file
                return
    finally:
        draft.unlink(missing_ok=True)
        path.unlink(missing_ok=True)


def _is_abandoned(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _write_line(file: BinaryIO, offset: int, content: dict[str, Any]) -> int:
    file.seek(offset)
    written = file.write(json.dumps(content).encode() + b"\n")
    file.flush()
    return written


def _line_at(file: BinaryIO, offset: int) -> bytes | None:
    """None until it is whole."""
    line, end, _ = os.pread(file.fileno(), os.fstat(file.fileno()).st_size, offset).partition(b"\n")
    return line + end if end else None
