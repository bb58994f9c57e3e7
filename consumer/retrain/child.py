"""A child process that must keep showing progress, and that never outlives its parent.

It is started by exec: a forked Kafka client or torch thread pool can hang.
"""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from typing import IO

from slotstream.taggers import Progress

_SHARE = b"%.6f"


class Child:
    """The parent's side. The command's arguments are the descriptors of `heartbeat`, then of `shared`."""

    def __init__(
        self,
        command: Sequence[str],
        log: IO[bytes],
        heartbeat: IO[bytes],
        silence_limit: float,
        shared: Sequence[IO[bytes]] = (),
        **variables: str,
    ) -> None:
        self._heartbeat, self._silence_limit = heartbeat, silence_limit
        descriptors = [file.fileno() for file in (heartbeat, *shared)]
        # Our settings hold secrets, and the child is told all that it needs.
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith("SLOTSTREAM_")
        }
        self.failure: str | None = None
        self.process = subprocess.Popen(
            # -P keeps the working folder, and any consumer.py in it, off the import path.
            [sys.executable, "-P", "-m", "slotstream", *command, *map(str, descriptors)],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=descriptors,
            env=environment | variables,
            process_group=0,  # Ctrl-C goes to the parent alone, which then stops the child.
        )

    @property
    def done(self) -> float:
        return float(os.pread(self._heartbeat.fileno(), len(_SHARE % 0), 0) or 0)

    def has_ended(self) -> bool:
        """If so, `failure` says what went wrong. One that has been silent for too long is ended here."""
        status = self.process.poll()
        if status is None:
            if time.time() - os.fstat(self._heartbeat.fileno()).st_mtime < self._silence_limit:
                return False
            self.failure = f"no progress for {self._silence_limit:.0f} seconds"
        elif status:
            self.failure = f"killed by signal {-status}" if status < 0 else f"exit status {status}"
        self.close()
        return True

    def close(self) -> None:
        self._heartbeat.close()
        with self.process:  # Closes its input and waits for it.
            self.process.kill()  # It has nothing to save.


def be_child(heartbeat: int) -> Progress:
    """The child's side. Returns what it shows its progress with."""

    def beat(done: float) -> None:
        os.pwrite(heartbeat, _SHARE % done, 0)

    threading.Thread(target=_exit_with_parent, daemon=True).start()
    return beat


def _exit_with_parent() -> None:
    """The parent holds the other end of our input, which the kernel closes however the parent ends."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)
