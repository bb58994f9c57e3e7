"""Find the runs of events that differ from a model far more often than good events do.

No single event can be called wrong, since the model is often wrong itself. So each way of differing has a
running log-likelihood ratio (Page's CUSUM, 1954), for all events and for each labeller and label. When one
passes a threshold, a dispute opens, and the differing events since the run began are held. It closes in the
same way, and the events since the run ended are let go.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from typing import Generic, NamedTuple, TypeVar

E = TypeVar("E", bound=Hashable)

ANYTHING, CORRECTION = "anything", "correction"
USUAL_FOR_A_NEW_LABEL = 0.7
LEAST_EVENTS = 20
"""Fewer cannot be told from a new kind of text, and do too little harm to be worth a person's time."""
_THRESHOLD, _FIRM = 12.0, 40.0
_WRONG_OF_A_LABEL, _WRONG_OF_ALL = 0.8, 0.3  # The share of wrong labels that each kind of test looks for.
_MOST_WATCHED = 20_000


Check = tuple[str, str | None, bool, float]
"""One thing that a model says of an event: its kind and label, whether the event differs there, and the
chance that a good event would."""


class Topic(NamedTuple):
    """What a dispute is about. None stands for every labeller, or every label."""

    kind: str
    label: str | None = None
    labeller: str | None = None


@dataclass
class Run(Generic[E]):
    began: int = 0
    """Events are counted as they are observed."""
    reached: int = 0
    """Where the score of a dispute was last at the threshold."""
    score: float = 0.0
    evidence: float = 0.0
    """The score without its cap."""
    tail: list[E] = field(default_factory=list)
    """The events that are let go if the score falls to zero."""
    fresh: list[E] = field(default_factory=list)
    """Those that are held, and whose texts have yet to be looked at."""
    least: int = 6
    """Differing events that it takes to open a dispute."""
    is_familiar: bool = False
    """Its texts have been found to be like trusted ones."""
    is_firm: bool = False
    """The evidence has been such that its events stay held after it closes."""


class Screen(Generic[E]):
    """`observe` a batch, `confirm` or `clear` each dispute's fresh events, then take the `changes`."""

    def __init__(self, disputed: Iterable[Topic] = ()) -> None:
        self.count = 0
        self.disputes = {
            topic: Run[E](score=_THRESHOLD, is_familiar=True, is_firm=True) for topic in disputed
        }
        self.closed: list[tuple[Topic, Run[E]]] = []
        """In this batch."""
        self._watched: dict[Topic, Run[E]] = {}
        self._holds = Counter[E]()
        self._changes: dict[E, Topic | None] = {}

    @property
    def runs(self) -> list[tuple[Topic, Run[E]]]:
        return [*self.closed, *self.disputes.items()]

    def observe(self, event: E, labeller: str | None, checks: Iterable[Check], *, may_be_news: bool) -> None:
        """A check that a dispute is already about counts for that one alone, so that no wider one opens.

        No dispute opens on a few events that `may_be_news`, such as the first examples of a label.
        """
        self.count += 1
        is_explained, disputes, watched = False, self.disputes, self._watched
        for kind, label, differs, usual in checks:
            if is_explained and kind == ANYTHING:
                continue
            topics = _topics(kind, label, labeller)
            if disputes and (disputed := [each for each in topics if each in disputes]):
                self._go_on(disputed[0], event, differs, usual)
                is_explained |= differs
                continue
            for topic in topics:
                if (differs or topic in watched) and self._watch(topic, event, differs, usual, may_be_news):
                    for wider in (*topics, *_topics(ANYTHING, None, labeller)):
                        watched.pop(wider, None)
                    is_explained = True
                    break

    def is_held(self, event: E) -> bool:
        return self._holds[event] > 0

    def join(self, topic: Topic, run: Run[E], event: E, number: int) -> None:
        """Hold one more event of a dispute, for a reason that is no evidence."""
        is_settled = run.is_firm and number <= run.reached
        if is_settled or self.disputes.get(topic) is run:
            run.tail += [event] * (not is_settled)
            self._hold(event, topic)

    def confirm(self, run: Run[E]) -> None:
        run.fresh, run.is_familiar = [], True

    def clear(self, topic: Topic, run: Run[E], events: Iterable[E]) -> None:
        """Let some fresh events go. If that leaves too few, the dispute is over."""
        cleared = set(events)
        if cleared and not run.is_familiar and len(run.fresh) - len(cleared) < LEAST_EVENTS:
            cleared, run.is_firm = set(run.fresh), False
            if self.disputes.get(topic) is run:
                del self.disputes[topic]
        self._let_go(run, cleared)

    def changes(self) -> dict[E, Topic | None]:
        """Since the last call: the events that are held, each with why, and with None those let go."""
        changes, self._changes, self.closed = self._changes, {}, []
        unsettled = {event for run in self.disputes.values() for event in (*run.tail, *run.fresh)}
        self._holds = Counter({event: self._holds[event] for event in unsettled})
        for topic in list(self._watched)[:-_MOST_WATCHED]:
            del self._watched[topic]
        return changes

    def _watch(self, topic: Topic, event: E, differs: bool, usual: float, may_be_news: bool) -> bool:
        """Whether a dispute has opened."""
        run = self._watched.get(topic) or self._watched.setdefault(topic, Run(self.count))
        run.score += _evidence(topic, differs, usual)
        if run.score <= 0:
            del self._watched[topic]
        elif differs and event not in run.tail[-1:]:
            run.tail.append(event)
            run.least = max(run.least, LEAST_EVENTS * may_be_news)
            if run.score >= _THRESHOLD and len(run.tail) >= run.least:
                run.evidence, run.score, run.fresh = run.score, _THRESHOLD, run.tail.copy()
                self.disputes[topic] = run
                for each in run.tail:
                    self._hold(each, topic)
                _reach(run, self.count)
                return True
        return False

    def _go_on(self, topic: Topic, event: E, differs: bool, usual: float) -> None:
        run = self.disputes[topic]
        if differs and event not in run.fresh[-1:]:
            run.tail.append(event)
            run.fresh.append(event)
            self._hold(event, topic)
        evidence = _evidence(topic, differs, usual)
        run.score, run.evidence = min(_THRESHOLD, run.score + evidence), run.evidence + evidence
        if run.score >= _THRESHOLD:
            _reach(run, self.count)
        elif run.score <= 0:
            self._let_go(run, set(run.tail))
            self.closed.append((topic, self.disputes.pop(topic)))

    def _hold(self, event: E, topic: Topic) -> None:
        self._holds[event] += 1
        if not self._changes.get(event):
            self._changes[event] = topic

    def _let_go(self, run: Run[E], events: set[E]) -> None:
        for event in dict.fromkeys((*run.tail, *run.fresh)):  # In order, so that a run can be repeated.
            if event in events:
                self._holds[event] -= 1
                if self._holds[event] <= 0:
                    self._changes[event] = None
        run.tail, run.fresh = (
            [each for each in held if each not in events] for held in (run.tail, run.fresh)
        )


def _reach(run: Run[E], count: int) -> None:
    run.reached = count
    run.is_firm |= run.evidence >= _FIRM
    if run.is_firm:
        run.tail = []


@lru_cache(maxsize=_MOST_WATCHED)
def _topics(kind: str, label: str | None, labeller: str | None) -> tuple[Topic, ...]:
    """Those that a check bears on, narrowest first."""
    return tuple(dict.fromkeys(Topic(kind, *each) for each in product((label, None), (labeller, None))))


def _evidence(topic: Topic, differs: bool, usual: float) -> float:
    wrong = _WRONG_OF_A_LABEL if topic.label is not None or topic.kind == CORRECTION else _WRONG_OF_ALL
    return math.log(1 + wrong * (1 - usual) / usual if differs else 1 - wrong)


class UsualRates:
    """How often good events differ from a model, from its checks on held-out examples.

    With few of those, the rate errs on the high side, so a weak or new model disputes little.
    """

    _PRIOR_WEIGHT = 5

    def __init__(self, checks: Iterable[tuple[str, str | None, bool]]) -> None:
        self._all, self._differing = Counter[tuple[str, str | None]](), Counter[tuple[str, str | None]]()
        for (kind, label, differs), count in Counter(checks).items():
            for key in {(kind, None), (kind, label)}:
                self._all[key] += count
                self._differing[key] += count * differs

    def of(self, kind: str, label: str | None, *, is_new: bool) -> float:
        count = self._all[kind, None] + 2
        rate = (self._differing[kind, None] + 1) / count
        rate = min(0.99, rate + 1.5 * math.sqrt(rate * (1 - rate) / count))
        if label is None:
            return rate
        prior = max(rate, USUAL_FOR_A_NEW_LABEL * is_new)
        own = (self._differing[kind, label] + self._PRIOR_WEIGHT * prior) / (
            self._all[kind, label] + self._PRIOR_WEIGHT
        )
        return max(own, rate / 2)
