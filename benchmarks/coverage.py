"""How often the reservoir's 95% interval holds the true score: `python -m benchmarks.coverage`."""

import random
import tempfile
from pathlib import Path
from statistics import fmean

import click

from benchmarks import streams
from benchmarks.report import print_table
from consumer.learning.scored import overall_scores
from consumer.store.database import open_for_writing
from consumer.store.editor import Editor
from consumer.store.reservoir import StoredReservoir
from policy import evidence
from policy.settings import Settings
from slotstream import taggers
from slotstream.events import Row
from slotstream.taggers import Recipe
from slotstream.utterance import text_key

TRAINED_ON, DISTINCT, REPEATS = 1500, 1500, 1000


def reservoir_of(utterances, seed):
    with tempfile.TemporaryDirectory() as folder, open_for_writing(Path(folder)) as store:
        reservoir = StoredReservoir(store, Settings(seed=seed))
        Editor(store, reservoir).accept(Row("", n, e) for n, e in enumerate(streams.with_ids(utterances)))
        return list(reservoir.examples().values())


def measure(name, trials):
    """One model, and many shuffled streams of texts that it has not seen, a few of which repeat often."""
    events, _ = streams.events_and_test(name, "test", seed=0)
    distinct = list({text_key(event.utterance.text): event.utterance for event in events}.values())
    unseen = distinct[TRAINED_ON:]
    with tempfile.TemporaryDirectory() as folder:
        tagger = taggers.create(Recipe(), Path(folder))
        tagger.train(distinct[:TRAINED_ON])
        answers = dict(zip(unseen, tagger.tag([each.text for each in unseen]), strict=True))
    truth = evidence.f1(overall_scores(answers, list(answers.values()))[evidence.SLOTS]).value
    estimates = []
    for seed in range(trials):
        chance = random.Random(seed)
        stream = chance.sample(unseen, DISTINCT)
        stream += chance.choices(stream, [1 / rank for rank in range(1, DISTINCT + 1)], k=REPEATS)
        chance.shuffle(stream)
        held = reservoir_of(stream, seed)
        estimates.append(evidence.f1(overall_scores(held, [answers[each] for each in held])[evidence.SLOTS]))
    covered = fmean(each.low <= truth <= each.high for each in estimates)
    return (
        name,
        truth,
        fmean(e.value for e in estimates),
        fmean(e.high - e.low for e in estimates),
        f"{covered:.1%}",
    )


@click.command()
@click.option("--trials", default=200)
def main(trials):
    headers = "Data", "True F1", "Mean reservoir F1", "Interval width", "Covered"
    print_table(headers, [measure(name, trials) for name in streams.STEADY])


if __name__ == "__main__":
    main()
