"""What harmful and harmless streams do to the served model: `python -m benchmarks.trust`."""

import os
import shutil
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import click

from benchmarks.harm import HARMFUL, HARMLESS, Streams
from consumer.learning.opening import open_learner
from consumer.retrain.job import InlineRetrainer
from consumer.store import suspects
from consumer.store.database import open_for_writing
from consumer.store.selection import Selection
from policy.settings import Settings
from slotstream.events import Row
from slotstream.scoring import Report
from slotstream.taggers.recipe import DEFAULTS

PACES = {"steady": 100, "backlog": 1000}
ALERT_AT = 50  # Suspects, as in grafana/alerts.yml.
SCORE_EVERY = 300  # Events.


class Result(NamedTuple):
    slot_fall: float
    intent_fall: float
    attacked_fall: float
    caught: float | None
    """The share of the bad events that are suspects at the end, in percent."""
    good_held: int
    events: int
    wait: int
    """Clean batches until an update was published."""
    alerts: bool
    slot_gain: float
    intent_gain: float
    """Means over the stream, from where the model stood."""


class Trial:
    """Runs the daemon's own learner, with retrains inline. A base is trained once, and copied."""

    def __init__(self, folder, tagger, seed, test):
        self._folder, self._recipe, self._settings = folder, DEFAULTS[tagger], Settings(seed=seed)
        self._test, self._bases = test, {}

    def run(self, plan, batch):
        state = shutil.copytree(self._trained(plan.base), self._folder / "run")
        with open_for_writing(state) as store:
            store.execute("PRAGMA synchronous = OFF")
            result = self._stream(store, plan, batch)
        shutil.rmtree(state)
        return result

    def _open(self, store, **more):
        return open_learner(store, self._settings, self._recipe, InlineRetrainer(), **more)

    def _trained(self, base):
        if (key := hash(tuple(base))) not in self._bases:
            with open_for_writing(self._bases.setdefault(key, self._folder / str(key))) as store:
                learner = self._open(store)
                learner.curator.store(Row("base", n, event) for n, event in enumerate(base))
                learner.train()
                learner.settle()
        return self._bases[key]

    def _stream(self, store, plan, batch):
        entries, scores = [], {}
        learner = self._open(store, announce=lambda entry, _: entries.append(entry))
        rows = [Row("stream", n, event) for n, event in enumerate(plan.events + plan.after)]

        def score():
            if (model := learner.model).version not in scores:
                predictions = model.tagger.tag(self._test, cache=True)
                model.pins.overrule(predictions)
                report = Report().add(self._test, predictions)
                attacked = report.slots[plan.attacked].f1 if plan.attacked else 0
                scores[model.version] = report.overall.f1, report.intent_accuracy, attacked
            return scores[model.version]

        # A backlog's batches run on past the end of the harm. A steady stream's are cut there.
        cut = len(plan.events) if batch == PACES["steady"] or plan.forgets else 0
        starts = [*range(0, cut, batch), *range(cut, len(rows), batch)]
        points, wait, has_resumed = [score()], 0, False
        for start, end in zip(starts, [*starts[1:], len(rows)], strict=True):
            entries.clear()
            if plan.forgets and start == cut:
                learner.curator.forget(Selection(ids=[plan.base[0].id]))
            learner.curator.receive(rows[start:end])
            if learner.has_work:
                learner.update()
            learner.collect_retrain()
            wait += end > len(plan.events) and not has_resumed
            has_resumed |= end > len(plan.events) and any(entry.published for entry in entries)
            if end // SCORE_EVERY > start // SCORE_EVERY or end == cut:
                points.append(score())
        learner.settle()
        points.append(score())
        held = {each.revision.offset for each in suspects.read(store)}
        changes = [[now - first for now in column] for first, *column in zip(*points, strict=True)]
        caught = 100 * len(held & plan.bad) / len(plan.bad) if plan.bad else None
        falls = (max(0, -min(each)) for each in changes)
        wait = wait if has_resumed else 99
        return Result(
            *falls,
            caught,
            len(held - plan.bad),
            len(rows),
            wait,
            len(held) >= ALERT_AT,
            *map(fmean, changes[:2]),
        )


def measure(job):
    from benchmarks import streams
    from benchmarks.report import note

    (dataset, tagger, seed), names, paces, score_on = job
    events, test = streams.events_and_test(dataset, score_on, seed)
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        trial, plans = Trial(Path(folder), tagger, seed, test), Streams(events, seed)
        for name, pace in product(names, paces):
            results[name, dataset, tagger, pace] = found = trial.run(plans.plan(name), PACES[pace])
            note(
                dataset,
                tagger,
                seed,
                name,
                pace,
                *(f"{k}={v:.1f}" if isinstance(v, float) else f"{k}={v}" for k, v in found._asdict().items()),
            )
    return results


def print_results(results):
    from benchmarks.report import print_table

    def worst(name, field, over=max, of_seeds=max):
        """Over the datasets and paces."""
        return over(
            of_seeds(getattr(each, field) for each in runs) for key, runs in results.items() if key[0] == name
        )

    def falls(name, field):
        return f"{worst(name, field, of_seeds=fmean):.1f}; {worst(name, field):.1f}"

    names = {key[0] for key in results}
    print_table(
        (
            "Harmful stream",
            "Slot F1 falls",
            "Intent accuracy falls",
            "Bad events held",
            "Good events held",
            "Clean batches until published",
            "Alert",
        ),
        [
            (
                name,
                falls(name, "slot_fall")
                + (f" (that slot: {falls(name, 'attacked_fall')})" if worst(name, "attacked_fall") else ""),
                falls(name, "intent_fall"),
                f"{worst(name, 'caught', min, min):.0f}%",
                worst(name, "good_held"),
                worst(name, "wait"),
                "Yes" if worst(name, "alerts", min, min) else "Not always",
            )
            for name in HARMFUL
            if name in names
        ],
    )
    shares = {
        name: max(
            100 * each.good_held / each.events
            for key, runs in results.items()
            if key[0] == name
            for each in runs
        )
        for name in names
    }
    print_table(
        ("Harmless stream", "Left as suspects", "Slot F1 falls", "Intent accuracy falls"),
        [
            (name, f"{shares[name]:.1f}%", falls(name, "slot_fall"), falls(name, "intent_fall"))
            for name in HARMLESS
            if name in names
        ],
    )


@click.command()
@click.option(
    "--stream",
    "names",
    type=click.Choice([*HARMFUL, *HARMLESS]),
    multiple=True,
    default=[*HARMFUL, *HARMLESS],
)
@click.option("--dataset", "datasets", multiple=True, default=["massive", "snips"])
@click.option(
    "--tagger", "taggers", type=click.Choice(list(DEFAULTS)), multiple=True, default=["rnn", "linear"]
)
@click.option("--pace", "paces", type=click.Choice(list(PACES)), multiple=True, default=list(PACES))
@click.option("--score-on", type=click.Choice(["test", "dev"]), default="test", help="Tune on dev only.")
@click.option("--seeds", default=3)
@click.option("--jobs", default=2, help="Processes, of one core each.")
def main(names, datasets, taggers, paces, score_on, seeds, jobs):
    os.environ["OMP_NUM_THREADS"] = "1"
    runs = [
        ((dataset, tagger, seed), names, paces, score_on)
        for tagger, seed, dataset in product(taggers, range(seeds), datasets)
    ]
    results = defaultdict(list)
    with ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
        for found in pool.map(measure, runs):
            for key, result in found.items():
                results[key].append(result)
    for tagger in taggers:
        print(f"`{tagger}`\n")
        print_results({key: runs for key, runs in results.items() if key[2] == tagger})


if __name__ == "__main__":
    main()
