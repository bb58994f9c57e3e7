"""The public datasets that the benchmarks use, read from a local folder."""

import json
import os
import random
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from slotstream.errors import BadEvent
from slotstream.events import checked, from_tags
from slotstream.utterance import Span, Utterance

DATA = Path(os.environ.get("SLOTSTREAM_DATA", Path(__file__).parents[2] / "shared" / "data"))
NAMES = ("atis", "snips", "mit-restaurant", "restaurants-8k")


class Split(NamedTuple):
    learn: list[Utterance]
    score: list[Utterance]


def load(name: str, score_on: str = "test") -> Split:
    """Train and dev against test, for reporting; or train against dev, for tuning."""
    folder = DATA / name
    if name == "restaurants-8k":
        rows = _restaurants(folder / "train_0.json")
        random.Random(0).shuffle(rows)  # It comes with no dev split.
        train, dev, test = rows[1000:], rows[:1000], _restaurants(folder / "test.json")
    elif name == "mit-restaurant":
        train, dev, test = (_mit(folder / part) for part in ("train", "valid", "test"))
    else:
        train, dev, test = (_seq(folder / part) for part in ("train", "dev", "test"))
    return Split(train + dev, test) if score_on == "test" else Split(train, dev)


def _seq(folder: Path) -> list[Utterance]:
    columns = [(folder / name).read_text().splitlines() for name in ("seq.in", "seq.out", "label")]
    return [from_tags(a.split(), b.split(), c) for a, b, c in zip(*columns, strict=True)]


def _mit(path: Path) -> list[Utterance]:
    utterances = []
    for line in path.read_text(encoding="utf-8").splitlines():
        tokens, tags = zip(*(pair.rsplit(":", 1) for pair in line.split(" <=> ")[0].split()), strict=True)
        utterances.append(from_tags(tokens, tags))
    return utterances


def _restaurants(path: Path) -> list[Utterance]:
    utterances = []
    for row in json.loads(path.read_bytes()):
        spans = [
            Span(label["valueSpan"].get("startIndex", 0), label["valueSpan"]["endIndex"], label["slot"])
            for label in row.get("labels", [])
        ]
        with suppress(BadEvent):  # A few rows have overlapping spans, which the product rejects.
            utterances.append(checked(row["userInput"]["text"], spans, None))
    return utterances
