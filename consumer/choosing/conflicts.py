"""Find the texts that are stored with labels which cannot all be right."""

from collections.abc import Iterator
from itertools import combinations

from consumer.choosing.wording import words_of
from consumer.store import texts
from consumer.store.database import Store
from consumer.store.revisions import Revision
from slotstream.utterance import Span, Utterance, overlaps

_MOST_WAYS = 20


def conflicts(store: Store) -> Iterator[list[Revision]]:
    """For each such text, an example of each way. Labels that are unknown contradict nothing."""
    for examples in texts.shared(store):
        ways: dict[Utterance, Revision] = {}
        for each in examples:
            if len(ways) < _MOST_WAYS:
                ways.setdefault(_without_spacing(each.utterance), each)
        if any(_contradict(*pair) for pair in combinations(ways, 2)):
            yield list(ways.values())


def _without_spacing(example: Utterance) -> Utterance:
    """Its spans count letters and numbers alone, so those of two spellings can be compared."""

    def place(at: int) -> int:
        return sum(map(len, words_of(example.text[:at])))

    spans = example.spans and tuple(
        Span(place(start), place(end), slot) for start, end, slot in example.spans
    )
    return Utterance("", spans, example.intent, example.partial)


def _contradict(one: Utterance, other: Utterance) -> bool:
    if one.intent and other.intent and one.intent != other.intent:
        return True
    return _denies(one, other) or _denies(other, one)


def _denies(one: Utterance, other: Utterance) -> bool:
    if (own := one.spans) is None:
        return False
    return any(span not in own and (not one.partial or overlaps(span, own)) for span in other.spans or ())
