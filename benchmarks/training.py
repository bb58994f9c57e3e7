"""What the benchmarks of full training share."""

import os
import time
from typing import NamedTuple

from benchmarks.processes import run, write_events
from slotstream import load, taggers
from slotstream.events import Event
from slotstream.scoring import Report
from slotstream.taggers import warm_up


class Trained(NamedTuple):
    f1: float
    intent_accuracy: float | None
    seconds: float
    """Of CPU time, so that other work on the machine changes it little."""


def timed(work, *arguments):
    started = time.perf_counter()
    result = work(*arguments)
    return result, time.perf_counter() - started


def tag_names(labels):
    return ["O", *(f"{prefix}-{slot}" for slot in labels.slots for prefix in "BI")]


def report_on(tagger, test):
    return Report().add(test, tagger.tag(test))


def _cpu_seconds():
    return sum(os.times()[:4])  # With those of the processes that it has waited for.


def trained(tagger, learn, test):
    started = _cpu_seconds()
    tagger.train(learn)
    seconds = _cpu_seconds() - started
    report = report_on(tagger, test)
    return Trained(report.overall.f1, report.intent_accuracy, seconds)


def train_and_score(recipe, state, seed, learn, test):
    tagger = taggers.create(recipe, state, seed)
    warm_up(tagger)  # As a peer's import does.
    return trained(tagger, learn, test)


def served(tagger, learn, folder):
    """The model that the `train` command makes, and so with its reservoir held out."""
    source = write_events(folder / "events.jsonl", map(Event, learn))
    run("train", source, "--state", folder / "state", "--tagger", tagger)
    return load(folder / "state")
