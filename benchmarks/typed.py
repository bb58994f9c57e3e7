"""What each habit of typing costs a tagger that was not told of it: `python -m benchmarks.typed`."""

import tempfile
from pathlib import Path

import click
import numpy as np

from benchmarks.accuracy import sample
from benchmarks.report import note, print_table
from benchmarks.training import report_on
from benchmarks.typing_habits import HABITS, plain, retyped
from slotstream import taggers
from slotstream.taggers.recipe import DEFAULTS

DATA = ("snips:4000", "massive:4000", "restaurants-8k:4000")
MOST_SCORED = 1500


def costs(tagger, test):
    """The clean scores, then what each habit takes from them."""
    reports = [
        report_on(tagger, each)
        for each in (test, *(retyped(test, habit) for habit in (*HABITS.values(), plain)))
    ]
    clean, *varied = np.array([(each.overall.f1, each.intent_accuracy) for each in reports], float)
    return [clean, *(clean - each for each in varied)]


@click.command()
@click.option("--tagger", "names", type=click.Choice(list(DEFAULTS)), multiple=True, default=list(DEFAULTS))
@click.option("--data", "chosen", metavar="NAME[:EXAMPLES]", multiple=True, default=DATA)
@click.option("--score-on", type=click.Choice(["test", "dev"]), default="test", help="Tune on dev only.")
@click.option("--seeds", default=3)
@click.option("--by-updates", is_flag=True, help="Train on half, and learn the rest in batches of 100.")
@click.option("--state", type=click.Path(path_type=Path), help="A folder that keeps the encoders.")
def main(names, chosen, score_on, seeds, by_updates, state):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            for data in chosen:
                runs = []
                for seed in range(seeds):
                    learn, test = sample(data, score_on, seed)
                    tagger, trained_on = (
                        taggers.create(DEFAULTS[name], state or Path(folder), seed),
                        len(learn) // (1 + by_updates),
                    )
                    tagger.train(learn[:trained_on])
                    for first in range(trained_on, len(learn), 100):
                        tagger.learn(learn[first : first + 100])
                    runs.append(costs(tagger, test[:: -(-len(test) // MOST_SCORED)]))
                cells = (
                    ", ".join(f"{round(x, 1) + 0:.1f}" for x in pair if not np.isnan(x))
                    for pair in np.mean(runs, 0)
                )
                rows.append((f"`{name}`", data, *cells))
                note(*rows[-1])
    print_table(("Tagger", "Data", "Clean", *HABITS, "No capitals or stops"), rows)


if __name__ == "__main__":
    main()
