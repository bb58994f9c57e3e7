"""The public datasets that the benchmarks use: from a local folder if there is one, or else downloaded."""

import os
import random
from pathlib import Path
from typing import NamedTuple

from producer import readers
from producer.datasets import NAMED
from slotstream.events import Event
from slotstream.utterance import Utterance

DATA = Path(os.environ.get("SLOTSTREAM_DATA", Path(__file__).parents[2] / "shared" / "data"))
NAMES = tuple(NAMED)


class Split(NamedTuple):
    learn: list[Utterance]
    score: list[Utterance]


def load(name: str, score_on: str = "test") -> Split:
    """Train and dev against test, for reporting; or train against dev, for tuning."""
    train = _read(name, "train")
    if name == "restaurants-8k":
        random.Random(0).shuffle(train)  # It comes with no dev split.
        train, dev = train[1000:], train[:1000]
    else:
        dev = _read(name, "dev")
    return Split(train + dev, _read(name, "test")) if score_on == "test" else Split(train, dev)


def _read(name: str, split: str) -> list[Utterance]:
    """A few rows of Restaurants-8k have overlapping spans, and are rejected."""
    source = name if name in NAMED else str(next((DATA / name).glob("*.jsonl")))  # As MASSIVE is.
    rows = readers.read([source], splits=[split], data=str(DATA) if DATA.exists() else None)
    return [row.content.utterance for row in rows if isinstance(row.content, Event)]
