"""Run a retrain in a child process, so that the daemon keeps learning and outlives its failure.

The child reads the store, and writes only in the `retrain` folder.
"""

import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from pydantic import TypeAdapter

from consumer.retrain.child import Child, be_child
from consumer.retrain.cluster import Cluster
from consumer.retrain.job import Failed, Job, Retrained, run
from slotstream import checkpoints, taggers
from slotstream.errors import SlotstreamError
from slotstream.files import write_atomically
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
        self.fallback = self.folder / "fallback.txt"
        self.model = self.folder / "model.safetensors"
        self.examples = self.folder / "examples.txt"


class SubprocessRetrainer:
    """The parent's side. `falling_back` is told why a retrain has left the cluster."""

    def __init__(
        self,
        state: Path,
        silence_limit: float = SILENCE_LIMIT_SECONDS,
        ray_address: str | None = None,
        falling_back: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._files, self._silence_limit = _Files(state), silence_limit
        self._options, self._falling_back = [f"--ray-address={ray_address}"] * bool(ray_address), falling_back
        self.child: Child | None = None
        self._started = 0.0

    def start(self, job: Job, untrained: Tagger) -> None:
        files = self._files
        shutil.rmtree(files.folder, ignore_errors=True)
        files.folder.mkdir()
        files.job.write_bytes(_JOB.dump_json(job))
        self._started = time.monotonic()
        with files.log.open("wb") as log:
            self.child = Child(
                ["retrain-child", f"--state={job.state}", *self._options],
                log,
                files.heartbeat.open("w+b"),
                self._silence_limit,
                OMP_NUM_THREADS=str(max(1, usable_cores() - daemon_threads())),
            )

    def collect(self) -> Retrained | Failed | None:
        child, files = self.child, self._files
        if child is None:
            return None
        has_ended, seconds = child.has_ended(), time.monotonic() - self._started
        if files.fallback.exists():
            self._falling_back(files.fallback.read_text("utf-8"))
            files.fallback.unlink()
        if not has_ended:
            return None
        self.child = None
        if child.failure:
            return Failed(f"{child.failure}; see {files.log}", seconds)
        try:
            return Retrained(checkpoints.read(files.model), int(files.examples.read_text()), seconds)
        except (SlotstreamError, OSError, ValueError) as error:
            return Failed(str(error), seconds)
        finally:
            files.model.unlink(missing_ok=True)

    def stop(self) -> None:
        if self.child is not None:
            self.child.close()
            self.child = None


def run_child(state: Path, ray_address: str | None, heartbeat: int) -> None:
    """The child's side."""
    beat, files = be_child(heartbeat), _Files(state)
    os.nice(10)  # Updates and queries come first.
    job = _JOB.validate_json(files.job.read_bytes())
    tagger = taggers.create(job.recipe, job.state, job.seed)
    use_threads(usable_cores())

    def falling_back(why: str) -> None:
        write_atomically(files.fallback, why.encode())

    cluster = Cluster(ray_address, falling_back) if ray_address else None
    retrained = run(job, tagger, beat, cluster)
    checkpoints.write(files.model, retrained.checkpoint)
    files.examples.write_text(str(retrained.examples))
