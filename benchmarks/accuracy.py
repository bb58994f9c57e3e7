"""Accuracy by the number of examples, beside SetFit and DIET: `python -m benchmarks.accuracy`."""

import random
import tempfile
from pathlib import Path
from statistics import fmean, median

import click

from benchmarks import datasets
from benchmarks.few_shot_peers import Diet, SetFit
from benchmarks.report import note, print_machine, print_table
from benchmarks.training import train_and_score, trained
from slotstream.taggers.recipe import BEST, DEFAULTS

OURS, PEERS = DEFAULTS | {"best": BEST}, {"diet": Diet, "setfit": SetFit}
DATA = ("massive:300", "massive:1000", "massive", "clinc150:1500", "clinc150", *datasets.SLOT_BENCHMARKS)


def sample(data, score_on, seed):
    """`data` is a dataset's name, and perhaps how many random examples to take of it."""
    name, _, size = data.partition(":")
    learn, test = datasets.load(name, score_on)
    return random.Random(seed).sample(learn, int(size or len(learn))), test


def measure(model, data, score_on, seed, state):
    learn, test = sample(data, score_on, seed)
    if model in OURS:
        return train_and_score(OURS[model], state, seed, learn, test)
    found = trained(PEERS[model](seed), learn, test)
    return found._replace(f1=None) if model == "setfit" else found  # It finds no slots.


@click.command()
@click.option(
    "--model", "models", type=click.Choice([*OURS, *PEERS]), multiple=True, default=["linear", "rnn"]
)
@click.option("--data", "chosen", metavar="NAME[:EXAMPLES]", multiple=True, default=DATA)
@click.option("--score-on", type=click.Choice(["test", "dev"]), default="test", help="Tune on dev only.")
@click.option("--seeds", default=3, help="Each also draws its own examples.")
@click.option("--state", type=click.Path(path_type=Path), help="A folder that keeps the encoders.")
def main(models, chosen, score_on, seeds, state):
    print_machine()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for data in chosen:
            for model in models:
                runs = [measure(model, data, score_on, seed, state or Path(folder)) for seed in range(seeds)]
                f1, intents, seconds = zip(*runs, strict=True)
                means = (None if each[0] is None else f"{fmean(each):.2f}" for each in (f1, intents))
                rows.append((data, model, *means, median(seconds)))
                note(*rows[-1], runs)
    print_table(("Data", "Model", "Slot F1", "Intent accuracy", "CPU seconds to train"), rows)


if __name__ == "__main__":
    main()
