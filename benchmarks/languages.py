"""Thai and Chinese, with each encoder and beside CRFsuite: `python -m benchmarks.languages`.

The data is made from model-labelled templates. A third of the sentences and values are only in the test.
"""

import random
import tempfile
import tomllib
from pathlib import Path
from statistics import fmean
from string import Formatter

import click

from benchmarks.peers import Crfsuite
from benchmarks.report import note, print_table
from benchmarks.training import train_and_score, trained
from slotstream.taggers import Recipe
from slotstream.taggers.recipe import DEFAULTS
from slotstream.utterance import Span, Utterance

LANGUAGES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
OURS = {
    "`linear`": DEFAULTS["linear"],
    "`rnn`": Recipe(),
    "`rnn`, multilingual encoder": Recipe(
        encoder="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    ),
}


def made_from(lists, count, chance):
    for _ in range(count):
        text, spans = "", []
        for words, slot, *_ in Formatter().parse(chance.choice(lists["sentences"])):
            text += words
            if slot:
                value = chance.choice(lists["city" if slot == "origin" else slot])
                spans.append(Span(len(text), len(text := text + value), slot))
        yield Utterance(text, tuple(spans))


def split(language, seed):
    chance = random.Random(seed)
    known = {name: chance.sample(each, len(each) * 2 // 3) for name, each in LANGUAGES[language].items()}
    return list(made_from(known, 200, chance)), list(made_from(LANGUAGES[language], 600, chance))


@click.command()
@click.option("--seeds", default=3)
def main(seeds):
    rows = []
    with tempfile.TemporaryDirectory() as state:
        for language in LANGUAGES:
            splits = [split(language, seed) for seed in range(seeds)]
            scores = [fmean(trained(Crfsuite(), *each).f1 for each in splits)]
            for recipe in OURS.values():
                scores.append(
                    fmean(
                        train_and_score(recipe, Path(state), seed, *each).f1
                        for seed, each in enumerate(splits)
                    )
                )
            rows.append((language.capitalize(), *scores))
            note(*rows[-1])
    print_table(("Slot F1", "CRFsuite", *OURS), rows)


if __name__ == "__main__":
    main()
