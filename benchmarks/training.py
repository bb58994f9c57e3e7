"""`slotstream train` beside spaCy's NER: `python -m benchmarks.training`. Needs the `bench` extra."""

import random
import tempfile
import time
from pathlib import Path
from statistics import fmean, median

import click
import spacy
from spacy.training import Example

from benchmarks import datasets, processes
from benchmarks.report import note, print_machine, print_table
from benchmarks.streams import with_ids
from slotstream.scoring import Report
from slotstream.utterance import PredictedSpan, Prediction


def ours(learn, test, seed):
    """The whole command: starting Python, storing, encoding, training and publishing."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source = processes.write_events(folder / "learn.jsonl", with_ids(learn))
        started = time.perf_counter()
        processes.run("train", source, "--state", folder / "state", "--seed", seed)
        seconds = time.perf_counter() - started
        scored = processes.write_events(folder / "test.jsonl", with_ids(test))
        return processes.run("evaluate", scored, "--state", folder / "state")["f1"], seconds


def spacy_ner(learn, test, seed):
    """A blank English pipeline with the stock NER: 8 epochs, batches of 32. Its import is not timed."""
    spacy.util.fix_random_seed(seed)
    started = time.perf_counter()
    nlp = spacy.blank("en")
    nlp.add_pipe("ner")
    examples = [Example.from_dict(nlp.make_doc(each.text), {"entities": list(each.spans)}) for each in learn]
    optimiser = nlp.initialize(lambda: examples)
    for _ in range(8):
        random.shuffle(examples)
        for batch in spacy.util.minibatch(examples, 32):
            nlp.update(batch, sgd=optimiser)
    seconds = time.perf_counter() - started
    predictions = [
        Prediction(doc.text, [PredictedSpan(e.start_char, e.end_char, e.label_, e.text, 1) for e in doc.ents])
        for doc in nlp.pipe(each.text for each in test)
    ]
    return Report().add(test, predictions).overall.f1, seconds


@click.command()
@click.option("--dataset", type=click.Choice(datasets.NAMES), default="atis")
@click.option("--seeds", default=3)
def main(dataset, seeds):
    print_machine()
    split = datasets.load(dataset)
    contenders = {"`slotstream train`": ours, f"spaCy {spacy.__version__} NER, 8 epochs": spacy_ner}
    results = {name: [] for name in contenders}
    for seed in range(seeds):
        for name, train in contenders.items():
            results[name].append(train(*split, seed))
            note(name, seed, results[name][-1])
    rows = [
        (name, f"{fmean(f1 for f1, _ in runs):.2f}", median(s for _, s in runs))
        for name, runs in results.items()
    ]
    print_table(
        (dataset, "Test F1", "Seconds", "Speed"), [(*row, f"{rows[-1][2] / row[2]:.1f}×") for row in rows]
    )


if __name__ == "__main__":
    main()
