"""Orders in which to replay a dataset, and a burst of bad labels to put in one."""

import random
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import islice

from slotstream.errors import SlotstreamError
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


def with_noise(events: Iterable[Event], after: int, count: int, seed: int) -> Iterator[Event]:
    """One renaming of slots for a whole burst, as from a broken exporter. A model can learn that."""
    events = iter(events)
    yield from islice(events, after)
    burst, chance = list(islice(events, count)), random.Random(seed)
    names = others = sorted({span.label for event in burst for span in event.utterance.spans or ()})
    if len(names) < 2:
        raise SlotstreamError(
            f"the noise needs two slot names to mix up, and the events after {after} have {len(names)}"
        )
    while others == names:
        others = chance.sample(names, len(names))
    renamed = dict(zip(names, others, strict=True))
    for event in burst:
        spans = event.utterance.spans and tuple(
            s._replace(label=renamed[s.label]) for s in event.utterance.spans
        )
        yield event._replace(utterance=event.utterance._replace(spans=spans))
    yield from events
