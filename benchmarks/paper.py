"""The paper's Figures 2 and 3 and its Table 2, on our tagger: `python -m benchmarks.paper`."""

import tempfile
from pathlib import Path

import click
import numpy as np
from matplotlib.figure import Figure

from benchmarks import streams
from benchmarks.report import IMAGES, note, print_machine, print_table
from benchmarks.streams import BATCH
from consumer.simulation.report import summarise
from consumer.simulation.run import run_policy
from policy.reservoir import Reservoir
from policy.settings import Settings
from slotstream import taggers
from slotstream.taggers import Recipe
from slotstream.threads import usable_cores, use_threads

SHARES = (0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
METHODS = {"One-shot SGD": 0, "With a reservoir of 100": 100}
PUBLISHED = {"atis": ("ATIS", 91.8, "78.57%", "22.43%"), "restaurants-8k": ("OpenTable", 87.54, "90%", "10%")}


def incremental(start, initial, arriving, sample_size):
    """One pass over each batch and the reservoir, with no guard and no retrain. Yields each model."""
    tagger = start.restored(start.snapshot())
    reservoir = Reservoir(sample_size, np.random.default_rng(0))
    for example in initial:
        reservoir.offer(example)
    for first in range(0, len(arriving), BATCH):
        batch = arriving[first : first + BATCH]
        tagger.learn(batch + reservoir.items)
        for example in batch:
            reservoir.offer(example)
        yield tagger


def curves(stream, tagger):
    """Test F1 by share of the data, as {panel: {line: {share: F1}}}."""
    data = [event.utterance for event in stream.events]
    half = len(data) // 2
    ratio, growing, initial_size = ({name: {} for name in METHODS} for _ in range(3))
    ratio["Initial data alone"] = {}

    def score(model):
        return stream.f1(model, len(data))

    for share in SHARES:
        initial = data[: int(len(data) * share)]
        tagger.train(initial)
        ratio["Initial data alone"][share] = score(tagger)
        for name, size in METHODS.items():
            for number, model in enumerate(incremental(tagger, initial, data[len(initial) :], size), 1):
                if share == 0.5:
                    growing[name][min(0.5, number * BATCH / len(data))] = score(model)
            ratio[name][share] = score(model)
            if share <= 0.5:
                *_, model = incremental(tagger, initial, data[half:], size)
                initial_size[name][share] = score(model)
    tagger.train(data)
    ratio["Full training"] = dict.fromkeys(SHARES, score(tagger))
    return {
        "Figure 2: initial share, the rest incremental": ratio,
        "Figure 3: incremental share, after a 50% start": growing,
        "Figure 3: initial share, then another 50%": initial_size,
    }


def table_2(name, stream):
    always, *runs = (
        run_policy(stream, Settings.named(policy), Recipe(), check_every=8)
        for policy in ("always", "paper", "default")
    )
    title, f1, retrained, saved = PUBLISHED[name]
    yield title, "published, ε = 5", str(f1), "", retrained, saved
    for run in (*runs, always):
        result = summarise(run, always)
        shares = f"{result['retrained_share']:.0%}", f"{1 - 1 / result['speed_up']:.0%}"
        yield name, f"`{run.settings.name}`", result["final_f1"], result["seconds"], *shares


@click.command()
def main():
    print_machine()
    figure, rows = Figure(figsize=(12, 6.5), layout="constrained"), []
    for name, panels in zip(PUBLISHED, figure.subplots(2, 3), strict=True):
        stream = streams.build(name, "test", seed=0)
        with tempfile.TemporaryDirectory() as folder:
            tagger = taggers.create(Recipe(), Path(folder))
            use_threads(usable_cores())
            drawn = curves(stream, tagger)
        for axes, (label, lines) in zip(panels, drawn.items(), strict=True):
            for line, scores in lines.items():
                axes.plot([100 * share for share in scores], list(scores.values()), marker=".", label=line)
            axes.set(title=name, xlabel=f"{label} (%)", ylabel="Test F1")
            axes.grid(alpha=0.25)
        panels[0].legend(frameon=False)
        by_ratio = next(iter(drawn.values()))
        print_table(
            (f"{name}, initial share", *(f"{share:.0%}" for share in SHARES)),
            [(line, *scores.values()) for line, scores in by_ratio.items()],
        )
        rows += table_2(name, stream)
        note(rows[-4:])
    print_table(("Data", "Policy", "Final F1", "Seconds", "Retrained", "Time saved"), rows)
    figure.savefig(IMAGES / "paper.png", dpi=100)


if __name__ == "__main__":
    main()
