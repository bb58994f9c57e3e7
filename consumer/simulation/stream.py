"""A dataset laid out as a stream, with the test set that each point of it is scored on."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from consumer.learning.scored import overall_scores
from policy.evidence import INTENTS, SLOTS, Tally
from slotstream.errors import SlotstreamError
from slotstream.events import Event
from slotstream.taggers import Tagger
from slotstream.utterance import Prediction, Utterance, text_key

_TEST_SHARE, _MOST_TEST_TEXTS = 0.2, 2000


@dataclass(frozen=True)
class Stream:
    events: Sequence[Event]
    test: Sequence[Utterance]
    warm_start: int
    """How many events are trained on fully before the stream begins."""
    batch: int
    by_intent: bool = False
    """Score on the intents seen so far, in proportion: no policy can know a domain that has yet to come."""

    def __post_init__(self) -> None:
        if self.warm_start >= len(self.events):
            raise SlotstreamError("no events are left to stream after the warm start and the test set")
        if not any(example.spans or example.intent for example in self.test):
            raise SlotstreamError("the test set has no spans or intents to score; give more data, or --test")
        if self.by_intent and not {e.intent for e in self.test} & {
            e.utterance.intent for e in self.events
        } - {None}:
            raise SlotstreamError("ordering by intent needs the same intents in the stream and the test set")

    @property
    def ends(self) -> list[int]:
        """How many events have come by the end of the warm start, then of each batch."""
        return [*range(self.warm_start, len(self.events), self.batch), len(self.events)]

    def scores(self, tagger: Tagger | None, events_seen: int) -> tuple[float | None, float | None]:
        """Slot F1 and intent accuracy. Each is None if the test set has none of its labels."""
        texts = [each.text for each in self.test]
        predictions = (
            tagger.tag(self.test, cache=True) if tagger else [Prediction(text, []) for text in texts]
        )
        found, weights = overall_scores(self.test, predictions), np.ones(len(texts))
        if self.by_intent:
            seen = Counter(event.utterance.intent for event in self.events[:events_seen])
            in_test = Counter(example.intent for example in self.test)
            weights = np.array([seen[example.intent] / in_test[example.intent] for example in self.test])
        with_slots = np.array([each.spans is not None for each in self.test])
        with_intents = np.array([each.intent is not None for each in self.test])
        return _points(found[SLOTS], weights[with_slots]), _points(found[INTENTS], weights[with_intents])


def _points(tally: Tally, weights: NDArray[np.float64]) -> float | None:
    if not tally[:, 2].any():
        return None
    correct, predicted, gold = weights @ tally
    return float(200 * correct / (predicted + gold)) if correct else 0.0


def set_test_aside(events: Sequence[Event], seed: int) -> tuple[list[Event], list[Utterance]]:
    """Split by text, so that no repeat of a test text is learned."""
    keys = [text_key(event.utterance.text) for event in events]
    latest = {key: e.utterance for key, e in zip(keys, events, strict=True) if not e.deleted}
    chosen = random.Random(seed).sample(list(latest), min(_MOST_TEST_TEXTS, round(len(latest) * _TEST_SHARE)))
    test = {key: latest[key] for key in chosen}
    return [event for key, event in zip(keys, events, strict=True) if key not in test], list(test.values())
