"""Tag concurrent requests together: a batch costs little more than one text."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

from slotstream.model import Model
from slotstream.threads import use_threads
from slotstream.utterance import Prediction, Query

MAX_WAITING_CHARACTERS = 20_000_000
_CHARACTERS_AT_ONCE = 50_000


class Overloaded(Exception):
    pass


class _Request(NamedTuple):
    queries: Sequence[str | Query]
    top: int
    size: int
    answer: Future[list[Prediction]]


class Batcher:
    """No request waits for company: a batch is whatever arrived while the last one was being tagged."""

    def __init__(self, current: Callable[[], Model]) -> None:
        self._current = current
        self._waiting = deque[_Request]()
        self._characters = 0
        self._lock = threading.Lock()
        self._worker = ThreadPoolExecutor(1, "tag")

    def submit(self, queries: Sequence[str | Query], top: int = 0) -> Future[list[Prediction]]:
        """The queries must have been checked: a bad one would fail its whole batch."""
        answer, size = Future[list[Prediction]](), sum(map(_size, queries)) + (20 + top) * len(queries)
        answer.set_running_or_notify_cancel()  # A caller that goes away cannot then upset its batch.
        with self._lock:
            if self._characters + size > MAX_WAITING_CHARACTERS:
                raise Overloaded
            self._characters += size
            self._waiting.append(_Request(queries, top, size, answer))
        self._worker.submit(self._tag_waiting)
        return answer

    def close(self) -> None:
        self._worker.shutdown()

    def _tag_waiting(self) -> None:
        batch, characters = [], 0
        with self._lock:
            while self._waiting and characters < _CHARACTERS_AT_ONCE:
                batch.append(request := self._waiting.popleft())
                characters += request.size
            self._characters -= characters
        if not batch:
            return
        try:
            model = self._current()
            use_threads(1)  # For this thread alone. A large batch is still shared out by chunks.
            queries = [query for request in batch for query in request.queries]
            predictions = iter(model.tag(queries, top=max(request.top for request in batch)))
        except Exception as error:
            for request in batch:
                request.answer.set_exception(error)
        else:
            for request in batch:
                results = list(islice(predictions, len(request.queries)))
                for each in results:  # The batch was ranked as far as any of its requests asked.
                    if each.intent_ranking is not None:
                        each.intent_ranking = each.intent_ranking[: request.top] if request.top else None
                request.answer.set_result(results)


def _size(query: str | Query) -> int:
    return len(query) if isinstance(query, str) else len(query.text) + len(query.expects)
