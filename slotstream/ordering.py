"""Orders in which to replay a dataset."""

import random
from collections import defaultdict, deque
from collections.abc import Iterable

from slotstream.events import Event


def shuffled(events: Iterable[Event], seed: int) -> list[Event]:
    """Events about one example keep their order, so that a correction still follows what it corrects."""
    queues = defaultdict[str, deque[Event]](deque)
    keys = []
    for event in events:
        keys.append(event.key)
        queues[keys[-1]].append(event)
    random.Random(seed).shuffle(keys)
    return [queues[key].popleft() for key in keys]


def by_intent(events: Iterable[Event]) -> list[Event]:
    """One domain after another: the order in which a model forgets most."""
    return sorted(events, key=lambda event: event.utterance.intent or "")
