"""The bundled stream: an assistant's requests, into which a new domain, music, arrives halfway."""

import random
import re
import tomllib
from collections.abc import Iterator
from importlib.resources import files

from slotstream.events import Event
from slotstream.utterance import Span, Utterance

SIZE = 2400
_NEW_DOMAIN_SHARE = 0.6


def demo_events() -> Iterator[Event]:
    """The same distinct texts every time."""
    data = tomllib.loads(files("producer").joinpath("demo_data.toml").read_text("utf-8"))
    lists = {name: values.split(", ") for name, values in data["lists"].items()}
    chance = random.Random(0)
    seen: set[str] = set()
    while len(seen) < SIZE:
        is_new = len(seen) >= SIZE / 2 and chance.random() < _NEW_DOMAIN_SHARE
        intent, patterns = chance.choice(list(data["new_domain" if is_new else "first_domains"].items()))
        text, spans = _fill(chance.choice(patterns), lists, chance)
        if text not in seen:
            seen.add(text)
            yield Event(Utterance(text, spans, intent))


def _fill(pattern: str, lists: dict[str, list[str]], chance: random.Random) -> tuple[str, tuple[Span, ...]]:
    chosen = re.sub(r"\((.*?)\)", lambda choice: chance.choice(choice[1].split("|")), pattern)
    text, *pieces = re.split(r"\{(.*?)\}", " ".join(chosen.split()))
    spans = []
    for placeholder, words in zip(pieces[::2], pieces[1::2], strict=True):
        slot, _, source = placeholder.partition(":")
        value = chance.choice(lists[source or slot])
        value = value.lower() if chance.random() < 0.3 else value  # As people type.
        spans.append(Span(len(text), len(text) + len(value), slot))
        text += value + words
    return text, tuple(spans)
