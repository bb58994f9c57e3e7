"""How well `audit` finds spoiled labels, and what it costs: `python -m benchmarks.audit`."""

import random
import re
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

import click
import numpy as np

from benchmarks import datasets
from benchmarks.report import note, print_table
from consumer.choosing.auditing import audit
from consumer.choosing.findings import mended, worth_mending
from slotstream import taggers
from slotstream.taggers.recipe import DEFAULTS
from slotstream.utterance import overlaps

EXAMPLES, SPOILED_SHARE = 4000, 0.2
MISTAKES = {"labels": ("dropped", "renamed", "intent"), "spans": ("dropped", "edges")}


def spoiled(examples, kinds, draw):
    """A fifth get one mistake each, of a kind that they can have."""
    slots = sorted({span.label for each in examples for span in each.spans})
    intents = sorted({each.intent for each in examples} - {None})

    def spoil(example, kind):
        if kind == "intent":
            return example.intent and example._replace(
                intent=draw.choice([i for i in intents if i != example.intent])
            )
        if not (spans := list(example.spans)):
            return None
        span = spans.pop(draw.randrange(len(spans)))
        if kind == "renamed":
            spans.append(span._replace(label=draw.choice([slot for slot in slots if slot != span.label])))
        elif kind == "edges":
            if not (moved := [new for new in _a_word_off(example.text, span) if not overlaps(new, spans)]):
                return None
            spans.append(draw.choice(moved))
        return example.with_spans(sorted(spans))

    result, left = list(examples), round(SPOILED_SHARE * len(examples))
    for at in draw.sample(range(len(examples)), len(examples)):
        if left and (ways := [way for kind in kinds if (way := spoil(examples[at], kind))]):
            result[at], left = draw.choice(ways), left - 1
    return result


def _a_word_off(text, span):
    starts, ends = zip(*(word.span() for word in re.finditer(r"\S+", text)), strict=True)
    first, last = np.searchsorted(starts, span.start, "right") - 1, np.searchsorted(ends, span.end)
    places = (first - 1, last), (first + 1, last), (first, last - 1), (first, last + 1)
    return [span._replace(start=starts[a], end=ends[b]) for a, b in places if 0 <= a <= b < len(ends)]


def average_precision(are_spoiled):
    """Of a ranking of all the examples."""
    hits = np.array(are_spoiled)
    return float((hits.cumsum() / np.arange(1, len(hits) + 1))[hits].mean())


def drawn(name, tuning=False):
    """Tuning takes other examples than reporting does."""
    random.Random(0).shuffle(examples := datasets.load(name, "dev").learn)
    return examples[EXAMPLES : 2 * EXAMPLES] if tuning else examples[:EXAMPLES]


@click.command()
@click.option("--data", "names", multiple=True, default=("massive", "snips"))
@click.option(
    "--tagger", "kinds", type=click.Choice(list(DEFAULTS)), multiple=True, default=("linear", "rnn")
)
@click.option("--mistakes", "mixes", type=click.Choice(list(MISTAKES)), multiple=True, default=list(MISTAKES))
@click.option("--seed", default=0)
@click.option("--cost/--no-cost", default=True, help="Also time one training on the same examples.")
def main(names, kinds, mixes, seed, cost):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for kind, name, mix in product(kinds, names, mixes):
            clean, create = drawn(name), partial(taggers.create, DEFAULTS[kind], Path(folder))
            examples = spoiled(clean, MISTAKES[mix], random.Random(seed))
            taggers.warm_up(tagger := create())
            found, seconds = _timed(audit, examples, [None] * len(examples), tagger, len(examples))
            retrains = seconds / _timed(create().train, examples)[1] if cost else None
            rows.append((f"`{kind}`", name, mix, *_scores(found.doubted, examples, clean), retrains))
            note(*rows[-1], seconds)
    headers = "Average precision", "Spoiled, of the top 100", "Of those, rightly mended", "Cost in trainings"
    print_table(("Tagger", "Data", "Mistakes", *headers), rows)


def _timed(work, *arguments):
    started = time.process_time()
    return work(*arguments), time.process_time() - started


def _scores(doubted, examples, clean):
    listed = [each.number for each in doubted]
    rest = sorted(set(range(len(examples))).difference(listed))  # They were shuffled.
    hits = [examples[at] != clean[at] for at in listed + rest]
    right = [mended(examples[at], worth_mending(found)) == clean[at] for _, at, found in doubted[:100]]
    return average_precision(hits), sum(hits[:100]), sum(right)


if __name__ == "__main__":
    main()
