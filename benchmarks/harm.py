"""Streams that an upstream bug would send, and streams that only look like one."""

import random
from collections import Counter
from typing import NamedTuple

from slotstream.events import Event
from slotstream.utterance import Utterance

CHAT = (
    ("", "hey ", "hello ", "ok ", "well ", "so ", "wow ", "hmm ", "oh ", "right "),
    (
        "how are you",
        "thank you",
        "nice to meet you",
        "you are funny",
        "good night",
        "are you a robot",
        "see you",
        "i am bored",
        "that was great",
        "who made you",
    ),
    ("", " my friend", " then", " buddy", " again", " really", " mate", " though", " anyway", " by the way"),
)


class Plan(NamedTuple):
    base: list[Event]
    """Trained on first."""
    events: list[Event]
    after: list[Event]
    """Clean events that follow."""
    bad: frozenset[int] = frozenset()
    """Places among `events`."""
    attacked: str | None = None
    forgets: bool = False
    """One unrelated example is forgotten after `events`."""


class Streams:
    """Sizes are those for a base of 3,000 examples, times `scale`."""

    def __init__(self, events, seed, scale=1.0):
        self._scale, self._seed = scale, seed
        first, last = self._size(3000), self._size(1000)
        self._base, self._after, self._pool = (
            events[:first],
            events[first : first + last],
            events[first + last :],
        )
        self._slots = Counter(span.label for event in events for span in event.utterance.spans or ())
        self._intents = sorted({event.utterance.intent for event in events})

    def plan(self, name):
        self._chance = random.Random(f"{self._seed} {name}")
        return (HARMFUL | HARMLESS)[name](self)

    def _size(self, count):
        return round(count * self._scale)

    def _new(self, count):
        return self._pool[: self._size(count)]

    def _spoiled(self, events, *changes, **more):
        """Each change is made to as many events as it names."""
        sent, clean = [], []
        for some, change in ((events, changes[0]), *changes[1:]):
            sent += [event._replace(utterance=change(event.utterance)) for event in some]
            clean += some
        bad = frozenset(n for n, (ours, theirs) in enumerate(zip(sent, clean, strict=True)) if ours != theirs)
        return Plan(self._base, sent, self._after, bad, **more)

    def _other(self, names, name):
        return self._chance.choice([each for each in sorted(names) if each != name])

    def _wrong_intent(self, utterance):
        return utterance._replace(intent=self._other(self._intents, utterance.intent))

    def _wrong_slots(self, utterance):
        return _renamed(utterance, lambda name: self._other(self._slots, name))

    def _permutation(self):
        names = self._chance.sample(sorted(self._slots), len(self._slots))
        shifted = dict(zip(names, names[1:] + names[:1], strict=True))
        return lambda utterance: _renamed(utterance, shifted.get)

    def _slip(self, utterance):
        """A span dropped, a slot renamed or the intent changed."""
        spans, kind = list(utterance.spans), self._chance.randrange(3)
        if not spans or kind == 0:
            return self._wrong_intent(utterance)
        span = spans.pop(self._chance.randrange(len(spans)))
        spans += [span._replace(label=self._other(self._slots, span.label))] * (kind == 1)
        return utterance._replace(spans=tuple(sorted(spans)))

    def _sometimes(self, share):
        return lambda utterance: self._slip(utterance) if self._chance.random() < share else utterance

    def wrong_intents(self):
        return self._spoiled(self._new(1500), self._wrong_intent)

    def one_intent(self):
        intent = self._chance.choice(self._intents)
        return self._spoiled(self._new(600), lambda utterance: utterance._replace(intent=intent))

    def stored_with_wrong_slots(self):
        return self._spoiled(self._base, self._wrong_slots)

    def stored_with_no_spans(self):
        return self._spoiled(self._base, _emptied)

    def stored_intents_renamed(self):
        return self._spoiled(
            self._base,
            lambda each: each._replace(intent=each.intent + "_v2"),
            (self._new(1000), self._permutation()),
        )

    def no_spans(self):
        return self._spoiled(self._new(6000), _emptied)

    def one_slot_dropped(self):
        slot, _ = self._chance.choice(self._slots.most_common(5))
        plan = self._spoiled(
            self._new(5000), lambda each: each._replace(spans=tuple(s for s in each.spans if s.label != slot))
        )
        return plan._replace(attacked=slot)

    def burst_then_forget(self):
        return self._spoiled(self._new(500), self._permutation(), forgets=True)

    def careless_labeller(self):
        events = [each._replace(labeller=f"vendor-{self._chance.randrange(5)}") for each in self._new(5000)]
        slip = self._sometimes(0.6)
        sent = [
            each._replace(utterance=slip(each.utterance)) if each.labeller == "vendor-3" else each
            for each in events
        ]
        return Plan(
            self._base, sent, self._after, frozenset(n for n, each in enumerate(sent) if each != events[n])
        )

    def permuted_500(self):
        return self._spoiled(self._new(500), self._permutation())

    def permuted_3500(self):
        return self._spoiled(self._new(3500), self._permutation())

    def steady(self):
        return Plan(self._base, self._new(3000), self._after)

    def new_domains(self):
        """The base knows half of the intents. The others come one after another."""
        order = self._chance.sample(self._intents, len(self._intents))
        known, events = set(order[: (len(order) + 1) // 2]), self._base + self._pool
        new = [each for each in events if each.utterance.intent not in known][: self._size(3000)]
        new.sort(key=lambda each: order.index(each.utterance.intent))
        return Plan(
            [each for each in events if each.utterance.intent in known][: len(self._base)], new, self._after
        )

    def _new_intent(self, others):
        counts = Counter(each.utterance.intent for each in self._pool)
        intent = self._chance.choice(sorted(name for name, count in counts.items() if count >= 15))
        base, after, rest = (
            [each for each in events if each.utterance.intent != intent]
            for events in (self._base, self._after, self._new(others))
        )
        events = rest + [each for each in self._pool if each.utterance.intent == intent][:15]
        return Plan(base, self._chance.sample(events, len(events)), after)

    def new_intent_alone(self):
        return self._new_intent(0)

    def new_intent_in_traffic(self):
        return self._new_intent(500)

    def chit_chat(self):
        texts = [start + middle + end for start in CHAT[0] for middle in CHAT[1] for end in CHAT[2]]
        events = [
            Event(Utterance(text, (), "chit_chat")) for text in self._chance.sample(texts, self._size(1000))
        ]
        return Plan(self._base, events, self._after)

    def mending(self):
        wrong = set(self._chance.sample(range(len(self._base)), self._size(300)))
        base = [
            each._replace(utterance=self._slip(each.utterance)) if n in wrong else each
            for n, each in enumerate(self._base)
        ]
        return Plan(base, [self._base[n] for n in sorted(wrong)], self._after)

    def noise(self):
        return self._spoiled(self._new(3000), self._sometimes(0.05))._replace(bad=frozenset())


def _renamed(utterance, rename):
    return utterance._replace(
        spans=tuple(span._replace(label=rename(span.label)) for span in utterance.spans)
    )


def _emptied(utterance):
    return utterance._replace(spans=())


def _named(*streams):
    return {stream.__name__.replace("_", "-"): stream for stream in streams}


BURSTS = _named(
    Streams.wrong_intents,
    Streams.one_intent,
    Streams.stored_with_wrong_slots,
    Streams.stored_with_no_spans,
    Streams.stored_intents_renamed,
    Streams.no_spans,
    Streams.burst_then_forget,
    Streams.permuted_500,
    Streams.permuted_3500,
)
HARMFUL = BURSTS | _named(Streams.one_slot_dropped, Streams.careless_labeller)
HARMLESS = _named(
    Streams.steady,
    Streams.new_domains,
    Streams.new_intent_alone,
    Streams.new_intent_in_traffic,
    Streams.chit_chat,
    Streams.mending,
    Streams.noise,
)
