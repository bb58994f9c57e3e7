"""`slotstream simulate`."""

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from consumer.commands import options as learning
from policy.settings import POLICY_NAMES, Settings
from producer import options as data
from slotstream.cli import options
from slotstream.cli.help import Sectioned
from slotstream.cli.output import err, good_events, out, points, print_json, progress_bar, table, warn

if TYPE_CHECKING:
    from consumer.simulation.stream import Stream

_USUAL_CHECKS = 6
_OF_INTENTS = ("final_intent_accuracy", "mean_intent_gap", "worst_intent_gap")
_HEADERS = ("policy", "final F1", "mean gap", "worst gap", "seconds", "retrained", "speed-up")


@click.command(cls=Sectioned, epilog=data.SOURCES)
@data.dataset("train,dev")
@options.option("--test", metavar="SOURCE", help="Data to score on.  [default: a fifth of SOURCE, set aside]")
@options.option(
    "--policy",
    "policies",
    metavar="NAME",
    multiple=True,
    default=("default", "never"),
    help=f"Repeat to compare {POLICY_NAMES}. `always` runs in any case.",
)
@options.option(
    "--epsilon",
    "epsilons",
    type=click.FloatRange(0, 100),
    multiple=True,
    help="Repeat to compare values.  [default: 2; 5 for `paper`]",
)
@options.option(
    "--warm-start",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.5,
    help="Share trained on at the start.",
)
@options.option(
    "--order",
    type=click.Choice(["shuffled", "file", "intent"]),
    default="shuffled",
    help="Of the stream. `intent` scores on the intents seen so far.",
)
@options.option(
    "--check-every",
    type=click.IntRange(1),
    help=f"Batches between real retrains of `always`.  [default: so that there are {_USUAL_CHECKS}]",
)
@options.option(
    "--plot",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    default="slotstream-simulation.png",
    help="Where to draw F1 and cost: .png, .svg or .pdf.",
)
@learning.model
@learning.holdout
@learning.updates
@learning.cluster
@options.as_json
@options.config
def simulate(
    dataset: data.Dataset,
    test: str | None,
    policies: tuple[str, ...],
    epsilons: tuple[float, ...],
    warm_start: float,
    order: str,
    check_every: int | None,
    plot: Path,
    ray_address: str | None,
    as_json: bool,
    **chosen: Any,
) -> None:
    """See what each policy and ε would cost and lose on your data.

    Runs the daemon's own learner with retrains inline. A gap is how many points the served model is
    below `always`, which retrains from scratch after every batch.
    """
    from consumer.retrain.cluster import Cluster
    from consumer.simulation import report
    from consumer.simulation.sweep import run_all

    if plot.suffix.lower() not in (".png", ".svg", ".pdf") or not plot.parent.is_dir():
        raise click.UsageError("--plot needs a .png, .svg or .pdf file in a folder that exists")
    choice = learning.take_choice(chosen)
    compared = _compared(policies, epsilons, chosen)
    stream = _stream(dataset, test, order, warm_start, compared[0])
    batches = len(stream.ends) - 1
    stride = check_every or math.ceil(batches / _USUAL_CHECKS)
    cluster = Cluster(ray_address, warn) if ray_address else None
    with progress_bar() as bar:
        task = bar.add_task("Simulating", total=1)
        runs = run_all(
            stream, compared, choice, stride, lambda done: bar.update(task, completed=done), cluster
        )
    results = [report.summarise(run, always=runs[-1]) for run in runs]
    if as_json:
        print_json(
            {
                "batches": batches,
                "check_every": stride,
                "test_utterances": len(stream.test),
                "results": results,
            }
        )
    else:
        rows = [(report.title(run), *_cells(result)) for run, result in zip(runs, results, strict=True)]
        out.print(table(_HEADERS, rows))
        if results[0]["final_intent_accuracy"] is not None:
            rows = [
                (report.title(run), *(points(each[name]) for name in _OF_INTENTS), str(each["suspects"]))
                for run, each in zip(runs, results, strict=True)
            ]
            out.print("", table(("policy", "intent accuracy", "mean gap", "worst gap", "suspects"), rows))
    if stride > 1:
        err.print(f"`always` ran every {stride} batches: gaps are taken there, and its time is interpolated.")
    report.draw(runs, plot)
    err.print(f"Drew {plot}.")


def _compared(
    policies: tuple[str, ...], epsilons: tuple[float, ...], chosen: dict[str, Any]
) -> list[Settings]:
    """`always` comes last. It holds nothing out, and ε does not tell scheduled policies apart."""
    compared = [
        learning.policy_settings(name, epsilon=epsilon, **chosen)
        for name in dict.fromkeys(policies)
        if name != "always"
        for epsilon in (epsilons if name in ("default", "paper") else epsilons[:1]) or [None]
    ]
    return [*compared, learning.policy_settings("always", **chosen | {"reservoir": None})]


def _stream(
    dataset: data.Dataset,
    test: str | None,
    order: str,
    warm_start: float,
    settings: Settings,
) -> "Stream":
    from consumer.simulation.stream import Stream, set_test_aside
    from slotstream.ordering import by_intent, shuffled

    events = list(good_events(dataset.rows()))
    if test:
        tested = good_events(replace(dataset, sources=[test], splits=["test"]).rows())
        scored = [event.utterance for event in tested if not event.deleted]
    else:
        events, scored = set_test_aside(events, settings.seed)
    if order != "file":
        events = shuffled(events, settings.seed)
    if order == "intent":
        events = by_intent(events)
    return Stream(events, scored, int(len(events) * warm_start), settings.batch, by_intent=order == "intent")


def _cells(result: dict[str, Any]) -> list[str]:
    figures = [points(result[name]) for name in ("final_f1", "mean_gap", "worst_gap", "seconds")]
    return [*figures, f"{result['retrained_share']:.0%}", f"{result['speed_up']:.1f}×"]
