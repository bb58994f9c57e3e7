"""One policy over one stream, with retrains inline."""

import tempfile
import time
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from consumer.learning.opening import open_learner
from consumer.retrain import model_files
from consumer.retrain.job import InlineRetrainer
from consumer.retrain.model_files import ModelFiles
from consumer.simulation.stream import Stream
from consumer.store.database import open_for_writing
from consumer.store.examples import Examples
from consumer.store.history import Entry
from consumer.store.suspect_counts import count_suspects
from policy.decision import Kind
from policy.settings import Settings
from slotstream.events import Row
from slotstream.taggers import Progress, Recipe


class Point(NamedTuple):
    """The end of a batch. Point 0 is the end of the warm start."""

    events: int
    f1: float | None
    """The served model on the test set; None where `always` was not run."""
    seconds: float
    retrain: str | None = None
    """The reason, if one ran."""
    published: bool = True
    intent_accuracy: float | None = None
    suspects: int = 0


@dataclass(frozen=True)
class Run:
    settings: Settings
    points: list[Point]

    @property
    def seconds(self) -> float:
        return sum(point.seconds for point in self.points[1:])


def run_policy(
    stream: Stream,
    settings: Settings,
    recipe: Recipe,
    progress: Progress = lambda _: None,
    check_every: int = 1,
    files: ModelFiles | None = None,
) -> Run:
    """A batch is charged all of its time: storing, encoding, learning, scoring, publishing and retraining.

    `always` is charged its retrains alone. It runs only every `check_every` batches, and its time between
    those is interpolated.
    """
    ends = stream.ends
    if settings.name != "always":
        return Run(settings, _learn(stream, ends, settings, recipe, files or {}, progress))
    checked = _learn(
        stream,
        checked_ends(stream, check_every),
        replace(settings, rehearsal=0),
        recipe,
        files or {},
        progress,
    )
    seconds = np.interp(ends, [point.events for point in checked], [point.seconds for point in checked])
    ran = {point.events: point for point in checked}
    points = (ran.get(n, Point(n, None, 0)) for n in ends)
    return Run(
        settings,
        [
            p._replace(seconds=float(s), retrain="schedule", published=True)
            for p, s in zip(points, seconds, strict=True)
        ],
    )


def checked_ends(stream: Stream, check_every: int) -> list[int]:
    return [*stream.ends[:-1:check_every], stream.ends[-1]]


def _learn(
    stream: Stream, ends: list[int], settings: Settings, recipe: Recipe, files: ModelFiles, progress: Progress
) -> list[Point]:
    points: list[Point] = []
    entries: list[Entry] = []
    with tempfile.TemporaryDirectory(prefix="slotstream-") as folder, open_for_writing(Path(folder)) as store:
        model_files.unpack(files, store.state)
        if recipe.pretrain_text:
            Examples(store).never_hold_out(recipe.unlabelled_file(store.state).read_text("utf-8").split("\n"))
        retrainer = InlineRetrainer(lambda done: progress((len(points) + done) / len(ends)))
        # A new tagger for each run, so that none inherits features that another paid for.
        learner = open_learner(
            store, settings, recipe, retrainer, announce=lambda entry, _: entries.append(entry)
        )
        for start, end in pairwise([0, *ends]):
            entries.clear()
            started = time.perf_counter()
            learner.curator.receive([Row("stream", n, stream.events[n]) for n in range(start, end)])
            learner.observe_pace(busy=end < ends[-1])
            if end and not points:
                learner.train()
            learner.settle()
            seconds = time.perf_counter() - started
            if settings.name == "always":
                seconds = sum(entry.seconds for entry in entries if entry.kind == Kind.SWAP)
            retrain = next((entry.reason for entry in entries if entry.kind == Kind.RETRAIN), None)
            published = any(entry.published for entry in entries)
            f1, accuracy = stream.scores(learner.model.tagger if learner.model else None, end)
            points.append(Point(end, f1, seconds, retrain, published, accuracy, count_suspects(store).events))
            progress(len(points) / len(ends))
    return points
