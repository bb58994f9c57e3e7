"""What many slots cost, and a long event's new one: `python -m benchmarks.many_labels`."""

import tempfile
import time
from pathlib import Path

import click

from benchmarks import datasets
from benchmarks.report import note, print_table
from benchmarks.streams import with_ids
from consumer.learning.opening import open_learner
from consumer.retrain.job import InlineRetrainer
from consumer.store.database import open_for_writing
from policy.settings import Settings
from slotstream.events import MAX_TEXT_LENGTH, Event, Row
from slotstream.taggers.recipe import DEFAULTS
from slotstream.utterance import Utterance

EXAMPLES, SLOTS = 2000, (100, 500, 2000)


def cpu_seconds(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def measure(tagger, slots):
    """Each example keeps one span, and takes the next slot in turn."""
    with_spans = [each for each in datasets.load("mit-restaurant").learn if each.spans]
    examples = [
        each.with_spans([each.spans[0]._replace(label=f"slot{number % slots}")])
        for number, each in enumerate(with_spans[: EXAMPLES + 100])
    ]
    rows = [Row("", number, event) for number, event in enumerate(with_ids(examples))]
    with tempfile.TemporaryDirectory() as folder, open_for_writing(Path(folder)) as store:
        learner = open_learner(store, Settings(), DEFAULTS[tagger], InlineRetrainer())
        learner.warm_up()

        def learn(batch):
            learner.curator.store(batch)
            learner.update()

        def long_event(slot):
            text = " ".join([slot, *(each.text for each in with_spans)])[:MAX_TEXT_LENGTH]
            span = examples[0].spans[0]._replace(start=0, end=len(slot), label=slot)
            return [Row(slot, 0, Event(Utterance(text, (span,)), holdout=False))]

        learner.curator.store(rows[:EXAMPLES])
        costs = [cpu_seconds(lambda: (learner.train(), learner.collect_retrain()))]
        costs.append(cpu_seconds(lambda: learn(rows[EXAMPLES:])))
        costs.append(
            1000 * cpu_seconds(lambda: learner.model.tag([each.text for each in examples])) / len(examples)
        )
        if slots == SLOTS[0]:
            new, known = (cpu_seconds(lambda slot=slot: learn(long_event(slot))) for slot in ("new", "slot0"))
            print(
                f"`{tagger}`: a long event takes {new:.2f} s with a new slot, {known:.2f} s with a known one"
            )
        return costs


@click.command()
@click.option(
    "--tagger", "names", type=click.Choice(list(DEFAULTS)), multiple=True, default=["linear", "rnn"]
)
def main(names):
    rows = []
    for name in names:
        for slots in SLOTS:
            rows.append((f"`{name}`", f"{slots:,}", *measure(name, slots)))
            note(*rows[-1])
    print_table(("Tagger", "Slots", "CPU seconds to train", "For a batch", "ms to tag a text"), rows)


if __name__ == "__main__":
    main()
