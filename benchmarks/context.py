"""What `expects` gains on Restaurants-8k: `python -m benchmarks.context`."""

import tempfile
from pathlib import Path
from statistics import fmean

import click

from benchmarks import datasets
from benchmarks.report import note, print_machine, print_table
from benchmarks.training import report_on
from slotstream import taggers
from slotstream.taggers.recipe import DEFAULTS


def without_context(examples):
    return [each._replace(expects=()) for each in examples]


def scores(tagger, learn, test):
    """The mean of the slots' F1, asked with context and without."""
    tagger.train(learn)
    reports = (report_on(tagger, asked) for asked in (test, without_context(test)))
    return [fmean(counts.f1 for counts in report.slots.values()) for report in reports]


@click.command()
@click.option(
    "--tagger", "names", type=click.Choice(list(DEFAULTS)), multiple=True, default=["linear", "rnn"]
)
@click.option("--score-on", type=click.Choice(["test", "dev"]), default="test", help="Tune on dev only.")
@click.option("--seeds", default=3)
def main(names, score_on, seeds):
    print_machine()
    (learn, test), rows = datasets.load("restaurants-8k", score_on), []
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            for how, examples in ("with", learn), ("without", without_context(learn)):
                made = (taggers.create(DEFAULTS[name], Path(folder), seed) for seed in range(seeds))
                runs = [scores(tagger, examples, test) for tagger in made]
                rows.append((name, how, *(f"{fmean(each):.2f}" for each in zip(*runs, strict=True))))
                note(*rows[-1], runs)
    print_table(("Tagger", "Trained with `expects`", "Asked with it", "Asked without"), rows)


if __name__ == "__main__":
    main()
