"""What the default policy costs and loses against always retraining: `python -m benchmarks.headline`."""

import tempfile
import threading
import time
from itertools import pairwise, product
from pathlib import Path
from statistics import fmean, geometric_mean, median

import click
import numpy as np
from matplotlib.figure import Figure

from benchmarks import processes, streams
from benchmarks.report import IMAGES, note, print_machine, print_table
from benchmarks.streams import BAD_BURST, BATCH, COLD_START, NEW_DOMAINS, STEADY
from consumer.simulation.report import draw_on, gaps
from consumer.simulation.run import Point, Run, checked_ends, run_policy
from policy.settings import Settings
from producer.replay import append_to_file, paced
from slotstream import taggers
from slotstream.checkpoints import Checkpoints
from slotstream.taggers.recipe import DEFAULTS

CHECK_EVERY = 5
LIVE_RATE = 50
COMPARED = ("default", "never")
ALL = (*STEADY, NEW_DOMAINS, COLD_START, BAD_BURST)


def measure(name, recipe, score_on, seeds, results):
    """Returns each policy's runs, one a seed."""
    runs = {policy: [] for policy in (*COMPARED, "always")}
    for seed in range(seeds):
        stream = streams.build(name, score_on, seed)
        for policy, kept in runs.items():
            if (name, policy) == (BAD_BURST, "always"):  # Only its time is used, which labels do not change.
                kept.append(results["atis"]["always"][seed])
                continue
            settings = Settings.named(policy, seed=seed)
            kept.append(run_policy(stream, settings, recipe, check_every=CHECK_EVERY))
            retrains = [(p.events, p.retrain) for p in kept[-1].points if p.retrain and policy != "always"]
            note(name, seed, policy, f"{kept[-1].seconds:.1f}s", f"F1 {kept[-1].points[-1].f1:.1f}", retrains)
    return runs


def gap_figures(name, runs, always, score_on):
    """The mean gap, and the worst seed-averaged one."""
    by_seed = [gaps(run, best) for run, best in zip(runs, always, strict=True)]
    ends = [end for end in by_seed[0] if name != COLD_START or end >= 1000]
    table = np.array([[each[end] for end in ends] for each in by_seed])
    settled = np.ones(table.shape, bool)
    if name == NEW_DOMAINS:  # The five batches after a domain begins do not count towards the worst.
        for seed in range(len(runs)):
            intents = [event.utterance.intent for event in streams.build(name, score_on, seed).events]
            for start in (n for n, (before, now) in enumerate(pairwise(intents), 1) if before != now):
                settled[seed] &= [not start < end <= start + 5 * BATCH for end in ends]
    return table.mean(), np.ma.masked_array(table, ~settled).mean(0).max()


def speed_up(runs, always):
    return median(best.seconds / run.seconds for run, best in zip(runs, always, strict=True))


def burst_figures(runs):
    """The deepest fall of any seed, and the most clean batches before an update was published."""
    before, after = streams.BURST_AFTER_BATCHES, streams.BURST_AFTER_BATCHES + streams.BURST_EVENTS // BATCH
    fall = max(run.points[before].f1 - min(point.f1 for point in run.points[before:]) for run in runs)
    wait = max(
        next((n for n, p in enumerate(run.points[after + 1 :], 1) if p.published), np.inf) for run in runs
    )
    return fall, wait


def real_daemon(stream, tagger):
    """Feed a real daemon at a steady rate, and score what it serves a second after each checked event."""
    with tempfile.TemporaryDirectory() as name:
        state, ends, kept = Path(name, "state"), checked_ends(stream, CHECK_EVERY)[1:], []
        with processes.daemon(state, "--tagger", tagger):
            feed = paced(stream.events, LIVE_RATE), state / "inbox.jsonl", lambda: None
            threading.Thread(target=append_to_file, args=feed, daemon=True).start()
            started = time.monotonic()
            for end in ends:
                time.sleep(max(0, started + end / LIVE_RATE + 1 - time.monotonic()))
                kept.append(Checkpoints(state).read_served()[1].snapshot)
        note("real daemon", processes.run("status", "--state", state)["decisions"])
        untrained = taggers.create(DEFAULTS[tagger], state)
        scores = {
            end: stream.scores(untrained.restored(each), end)[0] for end, each in zip(ends, kept, strict=True)
        }
    return Run(Settings(), [Point(end, scores.get(end), 0) for end in stream.ends])


def averaged(runs):
    """One run of mean scores and times, with a retrain marked where the first seed had one."""
    return Run(
        runs[0].settings,
        [
            alike[0]._replace(
                f1=alike[0].f1 and fmean(point.f1 for point in alike), seconds=fmean(p.seconds for p in alike)
            )
            for alike in zip(*(run.points for run in runs), strict=True)
        ],
    )


def draw(results):
    shown = {"atis": "Steady", COLD_START: "Cold start", BAD_BURST: "Bad burst"}
    figure = Figure(figsize=(12, 5.5), layout="constrained")
    for (name, title), (quality, cost) in zip(
        shown.items(), figure.subplots(2, 3, sharex="col").T, strict=True
    ):
        draw_on(quality, cost, [averaged(runs) for runs in results[name].values()])
        quality.set_title(f"ATIS: {title}")
        quality.set_ylim(bottom=max(quality.get_ylim()[0], results[name]["always"][0].points[-1].f1 - 12))
    figure.savefig(IMAGES / "policy.png", dpi=100)


def print_gaps(results, score_on):
    rows = []
    for name, policy in product([name for name in results if name != BAD_BURST], COMPARED):
        runs, always = results[name][policy], results[name]["always"]
        behind = (f"{gap:.2f}" for gap in gap_figures(name, runs, always, score_on))
        finals = (fmean(run.points[-1].f1 for run in each) for each in (runs, always))
        seconds = (median(run.seconds for run in each) for each in (runs, always))
        rows.append((name, policy, f"{speed_up(runs, always):.1f}×", *behind, *finals, *seconds))
    headers = (
        "Stream",
        "Policy",
        "Speed-up",
        "Mean gap",
        "Worst gap",
        "Final F1",
        "Always",
        "Seconds",
        "Always",
    )
    print_table(headers, rows)
    if results.keys() >= set(STEADY):
        steady = geometric_mean(
            speed_up(results[name]["default"], results[name]["always"]) for name in STEADY
        )
        batches = [point for name in STEADY for run in results[name]["default"] for point in run.points[1:]]
        by_noise = sum(point.retrain not in (None, "growth") for point in batches)
        print(
            f"Steady streams: {steady:.1f}×; F1 started a retrain in {by_noise} of {len(batches)} batches.\n"
        )


def print_burst(runs):
    print_table(
        ("Bad burst", "Speed-up", "Deepest fall", "Clean batches until published"),
        [(p, f"{speed_up(runs[p], runs['always']):.1f}×", *burst_figures(runs[p])) for p in COMPARED],
    )


def print_real_daemon(runs, score_on, tagger):
    real = real_daemon(streams.build(COLD_START, score_on, 0), tagger)
    print_table(
        ("Cold start, seed 0", "Mean gap", "Worst gap"),
        [
            (how, *gap_figures(COLD_START, [run], runs["always"][:1], score_on))
            for how, run in (("Simulated", runs["default"][0]), ("Real daemon", real))
        ],
    )


@click.command()
@click.option("--stream", "chosen", type=click.Choice(ALL), multiple=True, default=ALL)
@click.option("--score-on", type=click.Choice(["test", "dev"]), default="test", help="Tune on dev only.")
@click.option("--seeds", default=3)
@click.option("--tagger", type=click.Choice(list(DEFAULTS)), default="rnn")
def main(chosen, score_on, seeds, tagger):
    print_machine()
    results = {}
    for name in ALL:
        if name in chosen or (name == "atis" and BAD_BURST in chosen):
            results[name] = measure(name, DEFAULTS[tagger], score_on, seeds, results)
    print_gaps(results, score_on)
    if BAD_BURST in results:
        print_burst(results[BAD_BURST])
    if (score_on, tagger) == ("test", "rnn") and results.keys() >= {COLD_START, BAD_BURST}:
        draw(results)
    if COLD_START in results:
        print_real_daemon(results[COLD_START], score_on, tagger)


if __name__ == "__main__":
    main()
