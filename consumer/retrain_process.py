"""Run a retrain in a child process, so that the daemon keeps learning and outlives its failure.

The two sides share only the `retrain` folder. The child is started by exec: a forked Kafka client or
torch thread pool can hang.
"""

import os
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

from pydantic import TypeAdapter

from consumer import retraining
from consumer.retraining import Failed, Job, Retrained
from slotstream import checkpoints, taggers
from slotstream.errors import SlotstreamError
from slotstream.taggers import Tagger
from slotstream.threads import daemon_threads, usable_cores, use_threads

SILENCE_LIMIT_SECONDS = 600.0
_JOB = TypeAdapter(Job)


class _Files:
    def __init__(self, state: Path) -> None:
        self.folder = state / "retrain"
        self.job = self.folder / "job.json"
        self.log = self.folder / "log.txt"
        self.heartbeat = self.folder / "heartbeat"
        self.model = self.folder / "model.safetensors"
        self.examples = self.folder / "examples.txt"


class SubprocessRetrainer:
    """The parent's side."""

    def __init__(self, state: Path, silence_limit: float = SILENCE_LIMIT_SECONDS) -> None:
        self._files, self._silence_limit = _Files(state), silence_limit
        self.child: subprocess.Popen[bytes] | None = None
        self._started = 0.0

    def start(self, job: Job, blank: Tagger) -> None:
        files = self._files
        shutil.rmtree(files.folder, ignore_errors=True)
        files.folder.mkdir()
        files.job.write_bytes(_JOB.dump_json(job))
        files.heartbeat.touch()
        self._started = time.monotonic()
        # Our settings hold secrets, and the job says all that the child needs.
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith("SLOTSTREAM_")
        }
        with files.log.open("wb") as log:
            self.child = subprocess.Popen(
                # -P keeps the working folder, and any consumer.py in it, off the import path.
                [sys.executable, "-P", "-m", "slotstream", "retrain-child", f"--state={job.state}"],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=environment | {"OMP_NUM_THREADS": str(max(1, usable_cores() - daemon_threads()))},
                process_group=0,  # Ctrl-C goes to the daemon alone, which then stops the child.
            )

    def collect(self) -> Retrained | Failed | None:
        if self.child is None:
            return None
        status, seconds = self.child.poll(), time.monotonic() - self._started
        if status is None and time.time() - self._files.heartbeat.stat().st_mtime < self._silence_limit:
            return None
        self.stop()
        if status is None:
            return Failed(f"no progress for {self._silence_limit:.0f} seconds", seconds)
        if status != 0:
            ending = f"killed by signal {-status}" if status < 0 else f"exit status {status}"
            return Failed(f"{ending}; see {self._files.log}", seconds)
        try:
            return Retrained(
                checkpoints.read(self._files.model), int(self._files.examples.read_text()), seconds
            )
        except (SlotstreamError, OSError, ValueError) as error:
            return Failed(str(error), seconds)
        finally:
            self._files.model.unlink(missing_ok=True)

    def stop(self) -> None:
        if self.child is not None:
            with self.child:  # Closes its input and waits for it.
                self.child.kill()  # It has nothing to save.
            self.child = None


def run_child(state: Path) -> None:
    """The child's side."""
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.nice(10)  # Updates and queries come first.
    files = _Files(state)
    job = _JOB.validate_json(files.job.read_bytes())
    tagger = taggers.create(job.recipe, job.state, job.seed)
    use_threads(usable_cores())
    with files.heartbeat.open("r+b", buffering=0) as heartbeat:

        def beat(done: float) -> None:
            os.pwrite(heartbeat.fileno(), b"%.6f" % done, 0)

        retrained = retraining.run(job, tagger, beat)
    checkpoints.write(files.model, retrained.checkpoint)
    files.examples.write_text(str(retrained.examples))


def _exit_with_parent() -> None:
    """The parent holds the other end of our input, which the kernel closes however the parent ends."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)
