"""Out-of-scope texts and calibration, as `train` serves them: `python -m benchmarks.scope`."""

import tempfile
from pathlib import Path
from statistics import fmean

import click
import numpy as np
from scipy.stats import mannwhitneyu

from benchmarks import datasets
from benchmarks.accuracy import sample
from benchmarks.report import note, print_machine, print_table
from benchmarks.training import served
from slotstream.scoring import judged
from slotstream.taggers.recipe import DEFAULTS

DATA = ("clinc150", "clinc150:1500", "clinc150:450", "snips", "snips:100", "massive", "massive:300", "atis")
HEADERS = (
    *(
        "Data",
        "Tagger",
        "AUROC",
        "In scope, flagged %",
        "Out of scope, flagged %",
        "Out of scope, over 0.9 %",
    ),
    *("Intent ECE", "Span ECE"),
)
BINS = 10


def calibration_error(outcomes):
    """Of (confidence, is right), in bins of equal width."""
    if not outcomes:
        return None
    confidences, right = np.array(outcomes, float).T
    gaps = np.bincount(np.minimum(confidences * BINS, BINS - 1).astype(int), confidences - right)
    return f"{np.abs(gaps).sum() / len(right):.3f}"


def calibration_errors(test, answers):
    pairs = list(zip(test, answers, strict=True))
    intents = [
        (answer.intent_confidence, answer.intent == truth.intent) for truth, answer in pairs if truth.intent
    ]
    spans = [
        (span.confidence, (span.start, span.end, span.label) in truth.spans)
        for truth, answer in pairs
        for span in judged(truth, answer)
    ]
    return calibration_error(intents), calibration_error(spans)


def measure(model, test, strange):
    inside, outside = model.tag(each.query for each in test), model.tag(each.text for each in strange)
    wins = mannwhitneyu(*([each.familiarity for each in side] for side in (inside, outside))).statistic
    return (
        f"{wins / len(inside) / len(outside):.3f}",
        *(100 * fmean(each.out_of_scope for each in side) for side in (inside, outside)),
        100 * fmean((each.intent_confidence or 0) > 0.9 for each in outside),
        *calibration_errors(test, inside),
    )


@click.command()
@click.option(
    "--tagger", "names", type=click.Choice(list(DEFAULTS)), multiple=True, default=["linear", "rnn"]
)
@click.option("--data", "chosen", metavar="NAME[:EXAMPLES]", multiple=True, default=DATA)
@click.option("--score-on", type=click.Choice(["test", "dev"]), default="test", help="Tune on dev only.")
@click.option("--labelled", default=0, help="Also learn so many of CLINC150's out-of-scope training rows.")
def main(names, chosen, score_on, labelled):
    """CLINC150's out-of-scope rows stand for off-topic texts on every dataset."""
    print_machine()
    strange, rows = datasets.read("clinc150", f"oos_{score_on}"), []
    taught = datasets.read("clinc150", "oos_train")[:labelled]
    for data in chosen:
        learn, test = sample(data, score_on, seed=0)
        for name in names:
            with tempfile.TemporaryDirectory() as folder:
                rows.append((data, name, *measure(served(name, learn + taught, Path(folder)), test, strange)))
            note(*rows[-1])
    print_table(HEADERS, rows)


if __name__ == "__main__":
    main()
