"""The `linear` tagger beside CRFsuite and Vowpal Wabbit: `python -m benchmarks.linear`. Needs `bench`."""

import random
import time
from pathlib import Path
from statistics import fmean, median

import click

from benchmarks import datasets
from benchmarks.peers import Crfsuite, VowpalWabbit
from benchmarks.report import note, print_table
from slotstream import taggers
from slotstream.scoring import Report
from slotstream.taggers import Recipe

CONTENDERS = {
    "`linear`": lambda seed: taggers.create(Recipe("linear"), Path(), seed),
    "CRFsuite": lambda _: Crfsuite(),
    "Vowpal Wabbit": lambda _: VowpalWabbit(),
}


def measure(tagger, learn, test):
    """From raw text, both ways. Returns F1, seconds to train, and texts tagged a second."""
    texts = [each.text for each in test]
    started = time.perf_counter()
    tagger.train(learn)
    trained = time.perf_counter()
    predictions = tagger.tag(texts)
    rate = len(texts) / (time.perf_counter() - trained)
    return Report().add(test, predictions).overall.f1, trained - started, rate


@click.command()
@click.option("--seeds", default=3)
def main(seeds):
    rows = []
    for name in datasets.NAMES:
        learn, test = datasets.load(name)
        measure(
            CONTENDERS["`linear`"](0), learn[:50], test[:50]
        )  # Loads the compiled code, as an import would.
        results = {contender: [] for contender in CONTENDERS}
        for seed in range(seeds):
            shuffled = random.Random(seed).sample(learn, len(learn))
            for contender, create in CONTENDERS.items():
                results[contender].append(measure(create(seed), shuffled, test))
                note(name, contender, results[contender][-1])
        for contender, runs in results.items():
            scores, seconds, rates = zip(*runs, strict=True)
            rows.append((name, contender, fmean(scores), f"{median(seconds):.2f}", f"{median(rates):,.0f}"))
    print_table(("Data", "Tagger", "Test F1", "Seconds to train", "Texts tagged a second"), rows)


if __name__ == "__main__":
    main()
