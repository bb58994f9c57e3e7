"""The streams that the policy is measured on."""

import random
from string import ascii_lowercase

from benchmarks import datasets
from consumer.simulation.stream import Stream
from slotstream.events import Event
from slotstream.ordering import by_intent, shuffled, with_noise
from slotstream.utterance import Utterance

BATCH = 100
BURST_AFTER_BATCHES, BURST_EVENTS = 5, 500
NEW_DOMAINS, COLD_START, BAD_BURST = "new-domains", "cold-start", "bad-burst"
STEADY = ("atis", "mit-restaurant", "restaurants-8k")


def with_ids(utterances):
    """Every row is an example of its own, repeats included."""
    return [Event(utterance, str(number)) for number, utterance in enumerate(utterances)]


def ever_new(count):
    """MIT Restaurant over and over, with a word never seen before in a slot of each utterance."""
    chance, utterances = (
        random.Random(0),
        [each for each in datasets.load("mit-restaurant").learn if each.spans],
    )
    for number in range(count):
        text, spans, *_ = chance.choice(utterances)
        word, end = " " + "".join(chance.choices(ascii_lowercase, k=7)), spans[-1].end
        spans = (*spans[:-1], spans[-1]._replace(end=end + len(word)))
        yield Event(Utterance(text[:end] + word + text[end:], spans), str(number))


def events_and_test(dataset: str, score_on: str, seed: int):
    learn, score = datasets.load(dataset, score_on)
    return shuffled(with_ids(learn), seed), score


def build(name: str, score_on: str, seed: int) -> Stream:
    if name == NEW_DOMAINS:
        events, test = events_and_test("snips", score_on, seed)
        return Stream(by_intent(events[:7000]), test, 1000, BATCH, by_intent=True)
    events, test = events_and_test(name if name in STEADY else "atis", score_on, seed)
    warm_start = 0 if name == COLD_START else len(events) // 2
    if name == BAD_BURST:
        first = warm_start + BURST_AFTER_BATCHES * BATCH
        events = list(with_noise(events, first, BURST_EVENTS, seed))
    return Stream(events, test, warm_start, BATCH)
