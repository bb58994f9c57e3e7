"""`linear` and `rnn` beside their peers: `python -m benchmarks.speed`. Needs the `bench` extra."""

import gc
import random
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median

import click

import slotstream
from benchmarks import datasets, processes
from benchmarks.peers import Crfsuite, Spacy, VowpalWabbit
from benchmarks.report import note, print_machine, print_table
from benchmarks.streams import with_ids
from benchmarks.training import report_on, timed
from slotstream import taggers
from slotstream.scoring import Report
from slotstream.taggers import Recipe, warm_up

PEERS = {"CRFsuite": lambda _: Crfsuite(), "Vowpal Wabbit": lambda _: VowpalWabbit(), "spaCy": Spacy}
OURS = ("linear", "rnn")
SINGLES = 300


def measure(tagger, learn, test):
    """Everything from raw text."""
    texts = [each.text for each in test]
    gc.collect()
    one_pass, training = timed(tagger.train, learn)
    gc.collect()
    predictions, tagging = timed(tagger.tag, texts)
    return {
        "f1": Report().add(test, predictions).overall.f1,
        "training": training,
        "tagging": len(texts) / tagging,
        "latency": 1000 * median(timed(tagger.tag, [text])[1] for text in texts[:SINGLES]),
    } | ({"learning": len(learn) / one_pass} if one_pass else {})


def backlog(name, learn, test, seed, *arguments):
    """A real daemon meets the whole dataset in a file. Returns its rate, the seconds after, and its F1."""
    with tempfile.TemporaryDirectory() as folder:
        source, state = processes.write_events(Path(folder, "events"), with_ids(learn)), Path(folder, "state")
        options = "--from", source, "--tagger", name, "--seed", seed, "--policy", "never", "--until-idle"
        with processes.daemon(state, *options, *arguments) as daemon:
            rate = daemon.rate(len(learn))
            return (
                rate,
                daemon.lines()[-1]["time"] - daemon.batches()[-1]["time"],
                report_on(slotstream.load(state), test).overall.f1,
            )


def run_all(dataset, seeds, spacy_seeds, score_on, state):
    learn, test = datasets.load(dataset, score_on)
    gc.freeze()
    runs = defaultdict(lambda: defaultdict(list))
    for seed in range(seeds):
        shuffled = random.Random(seed).sample(learn, len(learn))
        for name in (*OURS, *PEERS):
            if name in OURS:
                warm_up(tagger := taggers.create(Recipe(name), state, seed))  # As a peer's import does.
                found = measure(tagger, shuffled, test)
                found["learning"], found["owed"], found["backlog_f1"] = backlog(name, shuffled, test, seed)
                if seed == 0:
                    found["steady"], _, found["steady_f1"] = backlog(
                        name, shuffled, test, seed, "--max-batch", 100
                    )
            elif name == "spaCy" and seed >= spacy_seeds:
                continue
            else:
                found = measure(PEERS[name](seed), shuffled, test)
            note(dataset, name, seed, found)
            for key, value in found.items():
                runs[name][key].append(value)
    return {
        name: {key: (fmean if "f1" in key else median)(values) for key, values in found.items()}
        for name, found in runs.items()
    }


def ratios(found):
    linear, rnn, crfsuite, vowpal, spacy = (found[name] for name in (*OURS, *PEERS))
    rivals = {
        "linear": (linear, crfsuite, vowpal, max(crfsuite["tagging"], vowpal["tagging"])),
        "rnn": (rnn, spacy, spacy, spacy["tagging"]),
    }
    for name, (ours, trainer, learner, tagging) in rivals.items():
        speeds = trainer["training"] / ours["training"], ours["learning"] / learner["learning"]
        speeds += ours["tagging"] / tagging, spacy["latency"] / ours["latency"]
        yield name, [f"{speed:.1f}×" for speed in speeds]


@click.command()
@click.option("--dataset", "chosen", type=click.Choice(datasets.NAMES), multiple=True, default=datasets.NAMES)
@click.option("--score-on", type=click.Choice(["test", "dev"]), default="test", help="Tune on dev only.")
@click.option("--seeds", default=3)
@click.option("--spacy-seeds", default=3, help="Each takes about ten minutes.")
def main(chosen, score_on, seeds, spacy_seeds):
    """A full run writes its tables into the docs."""
    print_machine()
    warnings.filterwarnings("ignore", r"\[W030\]")  # spaCy's tokens miss some spans' edges.
    with tempfile.TemporaryDirectory() as state:
        results = {dataset: run_all(dataset, seeds, spacy_seeds, score_on, Path(state)) for dataset in chosen}
    full = (chosen, score_on) == (datasets.NAMES, "test") and seeds >= 3
    print_table(
        ("Tagger", "Data", "Full training", "Daemon on a backlog", "Batch tagging", "One utterance"),
        sorted(
            (f"`{name}`", data, *cells) for data, found in results.items() for name, cells in ratios(found)
        ),
        write_as=full and "ratios",
    )
    rows = [
        (data, f"`{name}`" if name in OURS else name, each)
        for data in results
        for name, each in results[data].items()
    ]
    print_table(
        ("Data", "Tagger", "F1", "Seconds to train", "Learned a second", "Tagged a second", "ms for one"),
        [
            (*row, f"{each['f1']:.2f}", *map(each.get, ("training", "learning", "tagging", "latency")))
            for *row, each in rows
        ],
        write_as=full and "peers",
    )
    print_table(
        ("Data", "Tagger", "Seconds of owed rehearsal", "Final F1", "At batch 100: F1", "Events a second"),
        [
            (*row, *map(each.get, ("owed", "backlog_f1", "steady_f1", "steady")))
            for *row, each in rows
            if "owed" in each
        ],
        write_as=full and "backlog",
    )


if __name__ == "__main__":
    main()
