"""How a command reaches the one process that may change a state folder.

It leaves a request in the store. A running daemon answers between two batches; with none, the command
takes the lock and answers for itself. After a crash a request may be carried out again, which is harmless.
"""

import json
import time
from collections.abc import Callable
from contextlib import suppress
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
    number = store.execute("INSERT INTO requests (request) VALUES (?)", [json.dumps(request)]).lastrowid
    try:
        looks = 0
        while not (answered := store.value("SELECT answer FROM requests WHERE id = ?", number)):
            with suppress(InUse):
                answer_alone()
                continue
            time.sleep(_LOOK_EVERY_SECONDS)
            if (looks := looks + 1) == round(_LONG_WAIT_SECONDS / _LOOK_EVERY_SECONDS):
                waiting()
    finally:
        store.execute("DELETE FROM requests WHERE id = ?", [number])
    answer: Answer = json.loads(answered)
    if "error" in answer:
        raise SlotstreamError(answer["error"])
    return answer


def answer_all(store: Store, carry_out: Callable[[Request], Answer]) -> None:
    for number, request in store.execute("SELECT id, request FROM requests WHERE answer IS NULL").fetchall():
        try:
            answer = carry_out(json.loads(request))
        except SlotstreamError as error:
            answer = {"error": str(error)}
        store.execute(
            "UPDATE requests SET request = '', answer = ? WHERE id = ?", (json.dumps(answer), number)
        )
