"""Tag concurrent requests together: a batch costs little more than one text."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

from slotstream.model import Model
from slotstream.threads import use_threads
from slotstream.utterance import Prediction

MAX_WAITING_CHARACTERS = 20_000_000
_CHARACTERS_AT_ONCE = 50_000


class Overloaded(Exception):
    pass


class Batcher:
    """No request waits for company: a batch is whatever arrived while the last one was being tagged."""

    def __init__(self, current: Callable[[], Model]) -> None:
        self._current = current
        self._waiting = deque[tuple[list[str], int, Future[list[Prediction]]]]()
        self._characters = 0
        self._lock = threading.Lock()
        self._worker = ThreadPoolExecutor(1, "tag")

    def submit(self, texts: list[str]) -> Future[list[Prediction]]:
        answer, size = Future[list[Prediction]](), sum(map(len, texts)) + 20 * len(texts)
        answer.set_running_or_notify_cancel()  # A caller that goes away cannot then upset its batch.
        with self._lock:
            if self._characters + size > MAX_WAITING_CHARACTERS:
                raise Overloaded
            self._characters += size
            self._waiting.append((texts, size, answer))
        self._worker.submit(self._tag_waiting)
        return answer

    def close(self) -> None:
        self._worker.shutdown()

    def _tag_waiting(self) -> None:
        batch, characters = [], 0
        with self._lock:
            while self._waiting and characters < _CHARACTERS_AT_ONCE:
                texts, size, answer = self._waiting.popleft()
                batch.append((texts, answer))
                characters += size
            self._characters -= characters
        if not batch:
            return
        try:
            model = self._current()
            use_threads(1)  # For this thread alone. A large batch is still shared out by chunks.
            predictions = iter(model.tag([text for texts, _ in batch for text in texts]))
        except Exception as error:
            for _, answer in batch:
                answer.set_exception(error)
        else:
            for texts, answer in batch:
                answer.set_result(list(islice(predictions, len(texts))))
