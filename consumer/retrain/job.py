"""A full retrain: the job itself, and the ways to run it."""

import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

from consumer.retrain import model_files
from consumer.retrain.cluster import Cluster
from consumer.retrain.example_file import ExampleFile
from consumer.retrain.model_files import ModelFiles
from consumer.store.database import open_for_reading
from consumer.store.examples import Examples
from consumer.store.records import RENAMES
from slotstream import taggers
from slotstream.checkpoints import Checkpoint
from slotstream.taggers import Progress, Recipe, Snapshot, Tagger
from slotstream.taggers.neural import ensemble
from slotstream.threads import usable_cores, use_threads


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
    def start(self, job: Job, untrained: Tagger) -> None:
        """`untrained` is a tagger of the job's recipe, for a retrainer that stays in this process."""

    def collect(self) -> Retrained | Failed | None:
        """The outcome, once; None while the job runs."""

    def stop(self) -> None:
        """Abandon the job, if there is one."""


def run(job: Job, tagger: Tagger, progress: Progress, cluster: Cluster | None) -> Retrained:
    """Train from scratch on the store, not the topic, so that retention does not matter."""
    started, recipe, folds = time.perf_counter(), job.recipe, None
    with tempfile.TemporaryFile(dir=job.state) as file:  # The usual temporary folder may be in memory.
        with open_for_reading(job.state) as store, store.transaction():
            examples = Examples(store, job.recent)
            position, renames = examples.position, len(RENAMES.read(store))
            utterances = ExampleFile(examples.for_training(), file)
        if cluster:
            call = partial(_train_fold, job, model_files.pack(recipe, job.state), utterances)
            folds = cluster.map(
                call, range(recipe.folds), progress, folder=job.state, can_use_gpu=recipe.can_use_gpu
            )
        if not folds:
            tagger.train(utterances, progress)
    snapshot = ensemble.joined(folds) if folds else tagger.snapshot()
    return Retrained(Checkpoint(snapshot, position, renames), len(utterances), time.perf_counter() - started)


def _train_fold(
    job: Job, files: ModelFiles, utterances: ExampleFile, fold: int, progress: Progress
) -> Snapshot:
    """On a worker of the cluster."""
    with tempfile.TemporaryDirectory(prefix="slotstream-") as folder:
        model_files.unpack(files, Path(folder))
        tagger = taggers.create(job.recipe, Path(folder), job.seed)
        use_threads(usable_cores())
        tagger.train(utterances, progress, fold)
        return tagger.snapshot()


class InlineRetrainer:
    """Trains at once, and returns when that is done."""

    def __init__(self, progress: Progress = lambda _: None, cluster: Cluster | None = None) -> None:
        self._progress, self._cluster = progress, cluster
        self._outcome: Retrained | None = None

    def start(self, job: Job, untrained: Tagger) -> None:
        self._outcome = run(job, untrained.restored(untrained.snapshot()), self._progress, self._cluster)

    def collect(self) -> Retrained | None:
        outcome, self._outcome = self._outcome, None
        return outcome

    def stop(self) -> None:
        self._outcome = None
