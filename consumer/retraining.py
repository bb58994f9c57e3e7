"""A full retrain: the job itself, and the ways to run it."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from consumer.examples import Examples
from consumer.spill import Spill
from consumer.store import open_for_reading
from slotstream.checkpoints import Checkpoint
from slotstream.taggers import Progress, Recipe, Tagger


@dataclass(frozen=True)
class Job:
    state: Path
    recipe: Recipe
    seed: int
    recent: int | None


class Retrained(NamedTuple):
    checkpoint: Checkpoint
    examples: int
    seconds: float


class Failed(NamedTuple):
    error: str
    seconds: float


class Retrainer(Protocol):
    def start(self, job: Job, blank: Tagger) -> None:
        """`blank` is an untrained tagger of the job's recipe, for a retrainer that stays in this process."""

    def collect(self) -> Retrained | Failed | None:
        """The outcome, once; None while the job runs."""

    def stop(self) -> None:
        """Abandon the job, if there is one."""


def run(job: Job, tagger: Tagger, progress: Progress | None) -> Retrained:
    """Train from scratch on the store, not the topic, so that retention does not matter."""
    started = time.perf_counter()
    with tempfile.TemporaryFile(dir=job.state) as file:  # The usual temporary folder may be in memory.
        with open_for_reading(job.state) as store, store.transaction():
            examples = Examples(store, job.recent)
            position, utterances = examples.position, Spill(examples.for_training(), file)
        tagger.train(utterances, progress)
    return Retrained(Checkpoint(tagger.snapshot(), position), len(utterances), time.perf_counter() - started)


class InlineRetrainer:
    """Trains at once, in this process."""

    def __init__(self, progress: Callable[[float], None] | None = None) -> None:
        self._progress = progress
        self._outcome: Retrained | None = None

    def start(self, job: Job, blank: Tagger) -> None:
        self._outcome = run(job, blank.restored(blank.snapshot()), self._progress)

    def collect(self) -> Retrained | None:
        outcome, self._outcome = self._outcome, None
        return outcome

    def stop(self) -> None:
        self._outcome = None
