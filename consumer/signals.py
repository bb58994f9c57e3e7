"""Turn SIGTERM and Ctrl-C into a request to stop, which is met within ten seconds."""

import logging
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)

GRACE_SECONDS = 8
_SIGNALS = signal.SIGTERM, signal.SIGINT


@contextmanager
def stop_on_signal() -> Iterator[threading.Event]:
    """The work in hand has a few seconds to finish. Then, or at a second signal, the process ends.

    That loses nothing, just as a kill does not.
    """
    stopping = threading.Event()

    def request_stop(number: int, _: object) -> None:
        stopping.set()
        signal.signal(number, signal.SIG_DFL)

    # A handler waits until the main thread is back from SQLite or torch. The pipe is written at once.
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    threading.Thread(target=_end_if_slow, args=(reading,), name="stop", daemon=True).start()
    pipe_before = signal.set_wakeup_fd(writing)
    before = {number: signal.signal(number, request_stop) for number in _SIGNALS}
    try:
        yield stopping
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(pipe_before)
        os.close(writing)


def _end_if_slow(pipe: int) -> None:
    with open(pipe, "rb", buffering=0) as signals:
        while number := signals.read(1):
            if number[0] in _SIGNALS:
                time.sleep(GRACE_SECONDS)
                threading.Timer(0.5, os._exit, [0]).start()  # Even if the log is what blocks.
                log.warning("Stopped before the work in hand was done. The next start does it again")
                os._exit(0)
