"""The six fine-tuning techniques, added one at a time: `python -m benchmarks.techniques`.

The defaults are set from this table, so it never reads a test split.
"""

import random
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import fmean, median, stdev

import click

from benchmarks import datasets
from benchmarks.report import note, print_machine, print_table
from benchmarks.training import train_and_score
from slotstream.taggers.recipe import DEFAULTS

OFF = {"cosine": False, "layer_rates": False, "attention_pooling": False, "keep_best": False}
STEPS = {
    "None": OFF | {"pretrain_epochs": 0, "folds": 1},
    "+ cosine decay": {"cosine": True},
    "+ layer rates": {"layer_rates": True},
    "+ attention pooling": {"attention_pooling": True},
    "+ keeping the best": {"keep_best": True},
    "+ pretraining, 3 epochs": {"pretrain_epochs": 3},
    "+ 3 folds": {"folds": 3},
}
DATASETS = ("mit-restaurant", "atis")
SCORED = 2500


def rows_for(dataset, examples, seeds, state):
    pool = datasets.load(dataset).learn
    random.Random(0).shuffle(pool)
    learn, score = pool[:examples], pool[examples:][:SCORED]
    recipe = DEFAULTS["transformer"]
    for name, changes in STEPS.items():
        recipe = replace(recipe, **changes)
        if changes == {"attention_pooling": True} and learn[0].intent is None:
            continue  # It reads nothing but the intent.
        runs = [train_and_score(recipe, state, seed, learn, score) for seed in range(seeds)]
        note(dataset, name, runs)
        f1, intents, seconds = zip(*runs, strict=True)
        yield dataset, name, spread(f1), intents[0] and spread(intents), median(seconds)


def spread(scores):
    return f"{fmean(scores):.2f} ± {stdev(scores):.2f}"


@click.command()
@click.option("--dataset", "chosen", type=click.Choice(datasets.NAMES), multiple=True, default=DATASETS)
@click.option("--examples", default=2000, help="To train on. Others of train and dev are scored on.")
@click.option("--seeds", type=click.IntRange(2), default=3)
def main(chosen, examples, seeds):
    print_machine()
    with tempfile.TemporaryDirectory() as state:
        rows = [row for dataset in chosen for row in rows_for(dataset, examples, seeds, Path(state))]
    headers = "Data", "Techniques", "F1", "Intent accuracy", "CPU seconds"
    print_table(headers, rows, write_as=chosen == DATASETS and "techniques")


if __name__ == "__main__":
    main()
