"""The `transformer` tagger's accuracy and cost, on one seed: `python -m benchmarks.transformer`."""

import tempfile
from pathlib import Path

import click

from benchmarks import datasets
from benchmarks.report import note, print_machine, print_table
from benchmarks.stock_trainer import StockTrainer
from benchmarks.training import train_and_score, trained
from slotstream import taggers
from slotstream.taggers.recipe import BEST, DEFAULTS

DEFAULT = DEFAULTS["transformer"]
RUNS = {"default": "`transformer`", "stock": "Stock `Trainer`", "best": "`--preset best`"}


def measure(run, state, learn, test):
    if run != "stock":
        return train_and_score(BEST if run == "best" else DEFAULT, state, 0, learn, test)
    ours = taggers.create(DEFAULT, state)
    return trained(
        StockTrainer(DEFAULT.encoder, ours.design.epochs.count_for(len(learn)), ours.design.rate, 0),
        learn,
        test,
    )


@click.command()
@click.option("--dataset", "chosen", type=click.Choice(datasets.NAMES), multiple=True, default=datasets.NAMES)
@click.option("--run", "runs", type=click.Choice(list(RUNS)), multiple=True, default=list(RUNS))
@click.option("--score-on", type=click.Choice(["test", "dev"]), default="test", help="Tune on dev only.")
def main(chosen, runs, score_on):
    print_machine()
    rows = []
    with tempfile.TemporaryDirectory() as state:
        for dataset in chosen:
            for run in runs:
                f1, intents, seconds = measure(run, Path(state), *datasets.load(dataset, score_on))
                rows.append((dataset, RUNS[run], f"{f1:.2f}", intents or None, seconds))
                note(*rows[-1])
    is_full = (chosen, runs, score_on) == (datasets.NAMES, tuple(RUNS), "test")
    headers = "Data", "Tagger", "F1", "Intent accuracy", "CPU seconds to train"
    print_table(headers, rows, write_as=is_full and "transformer")


if __name__ == "__main__":
    main()
