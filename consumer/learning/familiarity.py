"""Whether disputed texts are like the trusted ones that they contradict."""

from collections.abc import Hashable, Sequence
from functools import cache, cached_property
from itertools import chain, pairwise

from consumer.learning.checks import SLOT, bearing_on, subject
from consumer.learning.incoming import Incoming
from consumer.store.examples import Examples
from policy.novelty import is_novel
from policy.screening import LEAST_EVENTS, Topic
from slotstream.taggers.tokeniser import tokenise
from slotstream.utterance import text_key

_MOST_COMPARED, _MOST_SAMPLED = 150, 5000


class Familiarity:
    """For one batch. It reads the trusted examples only if it is asked."""

    def __init__(self, examples: Examples) -> None:
        self._examples = examples

    def are_novel(self, topic: Topic, events: Sequence[Incoming], *, strictly: bool = False) -> bool:
        """Each text is paired with a trusted one that has the labels which the model gave it."""
        distinct = {text_key(each.labels.text): each for each in events}
        pools, taken = cache(lambda labels: iter(self.trusted.get(labels, ()))), set(distinct)
        sample, pairs = list(distinct.values())[:: -(-len(distinct) // _MOST_COMPARED)], []
        for each in sample:
            kind, label = subject(next(iter(bearing_on(each.found, topic.kind, topic.label)), each.found[0]))
            slot = label if kind == SLOT else None
            pool = chain(pools((each.intent, slot)), pools((None, slot)) if slot else ())
            if match := next((text for text in pool if text_key(text) not in taken), None):
                taken.add(text_key(match))
                pairs.append((each.labels.text, match))
        if 2 * len(pairs) < min(len(sample), LEAST_EVENTS):  # Hardly any trusted example says otherwise.
            return not strictly
        disputed, trusted = (_features(side) for side in zip(*pairs, strict=True))
        # A long dispute is looked at again and again. Chosen texts stand a little apart by being chosen.
        are_chosen = 2 * sum(each.chosen for each in sample) > len(sample)
        return is_novel(disputed, trusted, strictly=strictly or are_chosen)

    @cached_property
    def trusted(self) -> dict[tuple[str | None, str | None], list[str]]:
        return self._examples.texts_by_labels(_MOST_SAMPLED)


def _features(texts: Sequence[str]) -> list[set[Hashable]]:
    """Words, and pairs of words."""
    tokens, features = tokenise(texts), list[set[Hashable]]()
    for text, (first, stop) in zip(texts, pairwise(tokens.bounds), strict=True):
        words = [text[start:end].casefold() for start, end in tokens.offsets[first:stop].tolist()]
        features.append({*words, *pairwise(["", *words])})
    return features
