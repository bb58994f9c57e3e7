"""How well one batch teaches a new intent: `python -m benchmarks.new_intent`.

Each of several intents is left out of the training. Then 15 of its examples come among 85 others.
"""

import random
import tempfile
from collections import Counter
from pathlib import Path

import click
import numpy as np

from benchmarks import datasets
from benchmarks.report import note, print_table
from benchmarks.streams import with_ids
from benchmarks.training import report_on
from consumer.learning.opening import open_learner
from consumer.retrain.job import InlineRetrainer
from consumer.store.database import open_for_writing
from policy.settings import Settings
from slotstream.events import Row
from slotstream.taggers.recipe import DEFAULTS

BASE, NEW, BATCH, INTENTS = 3000, 15, 100, 6


def measure(dataset, tagger, score_on, seed):
    """For each new intent: its accuracy at the next version, and what that version cost the others."""
    learn, test = datasets.load(dataset, score_on)
    chance = random.Random(seed)
    chance.shuffle(learn)
    counts = Counter(each.intent for each in test)
    chosen = chance.sample(sorted(intent for intent, count in counts.items() if count >= 20), INTENTS)
    traffic = iter([each for each in learn if each.intent not in chosen])
    others, sent = [each for each in test if each.intent not in chosen], 0
    with tempfile.TemporaryDirectory() as folder, open_for_writing(Path(folder)) as store:
        learner = open_learner(store, Settings(seed=seed), DEFAULTS[tagger], InlineRetrainer())

        def rows(examples):
            nonlocal sent
            sent += len(examples)
            return [
                Row("", n, e._replace(id=str(n)))
                for n, e in enumerate(with_ids(examples), sent - len(examples))
            ]

        learner.curator.store(rows([next(traffic) for _ in range(BASE)]))
        learner.train()
        learner.settle()
        for intent in chosen:
            before = report_on(learner.model, others).intent_accuracy
            batch = [each for each in learn if each.intent == intent][:NEW] + [
                next(traffic) for _ in range(BATCH - NEW)
            ]
            learner.curator.receive(rows(chance.sample(batch, len(batch))))
            learner.update()
            own = report_on(learner.model, [each for each in test if each.intent == intent]).intent_accuracy
            yield own, before - report_on(learner.model, others).intent_accuracy
            note(dataset, intent, own)


@click.command()
@click.option("--dataset", "chosen", multiple=True, default=["massive", "clinc150"])
@click.option("--tagger", type=click.Choice(list(DEFAULTS)), default="rnn")
@click.option("--score-on", type=click.Choice(["test", "dev"]), default="test", help="Tune on dev only.")
@click.option("--seeds", default=3)
def main(chosen, tagger, score_on, seeds):
    rows = []
    for dataset in chosen:
        own, lost = np.array(
            [each for seed in range(seeds) for each in measure(dataset, tagger, score_on, seed)]
        ).T
        rows.append((dataset, own.mean(), own.min(), lost.mean(), lost.max()))
    print_table(("Data", "The new intent's accuracy", "Least", "The others lose", "Most"), rows)


if __name__ == "__main__":
    main()
