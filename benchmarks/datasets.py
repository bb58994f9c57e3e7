"""The public datasets that the benchmarks use: from a local folder if there is one, or else downloaded."""

import os
import random
from pathlib import Path
from typing import NamedTuple

from producer import readers
from slotstream.events import Event
from slotstream.utterance import Utterance

DATA = Path(os.environ.get("SLOTSTREAM_DATA", Path(__file__).parents[2] / "shared" / "data"))
SLOT_BENCHMARKS = ("atis", "snips", "mit-restaurant", "restaurants-8k")
NAMES = (*SLOT_BENCHMARKS, "massive")
"""Those with slots. CLINC150 has only intents."""


class Split(NamedTuple):
    learn: list[Utterance]
    score: list[Utterance]


def load(name: str, score_on: str = "test") -> Split:
    """Train and dev against test, for reporting; or train against dev, for tuning."""
    train = read(name, "train")
    if name == "restaurants-8k":
        random.Random(0).shuffle(train)  # It comes with no dev split.
        train, dev = train[1000:], train[:1000]
    else:
        dev = read(name, "dev")
    return Split(train + dev, read(name, "test")) if score_on == "test" else Split(train, dev)


def read(name: str, split: str) -> list[Utterance]:
    """A few rows of Restaurants-8k have overlapping spans, and are rejected."""
    rows = readers.read([name], splits=[split], data=str(DATA) if DATA.exists() else None)
    return [row.content.utterance for row in rows if isinstance(row.content, Event)]
