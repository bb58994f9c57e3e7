"""Rank examples by how likely their labels are wrong, each judged by a model that never saw its text."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from consumer.choosing.findings import RANKED_INTENTS, Finding, chance_wrong, findings
from consumer.choosing.habits import Habits
from slotstream.errors import SlotstreamError
from slotstream.taggers import Progress, Tagger
from slotstream.taggers.batching import chunks
from slotstream.utterance import Utterance, text_key

FOLDS = 3
LEAST_EXAMPLES = 30
_MOST_LEARNED = 30_000
_CHARACTERS_AT_ONCE = 100_000
_DOUBTFUL = 0.5
_KEPT_FOR_EACH = 5  # A labeller's rate is known only at the end, and changes the order.
_PRIOR_EXAMPLES = 50


class Doubted(NamedTuple):
    chance: float
    """That some label is wrong."""
    number: int
    """Its place among the examples."""
    found: list[Finding]


class Rate(NamedTuple):
    examples: int
    doubtful: int


class Audit(NamedTuple):
    doubted: list[Doubted]
    """The worst first. Each differs from its model somewhere."""
    labellers: dict[str | None, Rate]
    """The highest rate first."""


def audit(
    examples: Sequence[Utterance],
    labellers: Sequence[str | None],
    tagger: Tagger,
    count: int,
    progress: Progress = lambda _: None,
) -> Audit:
    """`tagger` is trained afresh for each fold."""
    worst, doubtful = list[Doubted](), Counter[str | None]()
    for each in _judged(examples, tagger, progress):
        doubtful[labellers[each.number]] += each.chance > _DOUBTFUL
        (heapq.heappush if len(worst) < _KEPT_FOR_EACH * count else heapq.heappushpop)(worst, each)
    rates = {name: Rate(total, doubtful[name]) for name, total in Counter(labellers).items()}
    usual = (doubtful.total() + 1) / (len(examples) + 1)

    def weighed(each: Doubted) -> Doubted:
        """A doubt counts for more if its labeller is often doubted."""
        rate = rates[labellers[each.number]]
        lift = (rate.doubtful / usual + _PRIOR_EXAMPLES) / (rate.examples + _PRIOR_EXAMPLES)
        return each._replace(chance=lift * each.chance / (lift * each.chance + 1 - each.chance))

    by_rate = sorted(rates.items(), key=lambda item: -item[1].doubtful / item[1].examples)
    return Audit(heapq.nlargest(count, map(weighed, worst)), dict(by_rate))


def _judged(examples: Sequence[Utterance], tagger: Tagger, progress: Progress) -> Iterator[Doubted]:
    def progress_of(fold: int, done: float) -> None:
        progress((fold + done) / FOLDS)

    keys = np.fromiter((text_key(examples[at].text) for at in range(len(examples))), np.int64)
    distinct, places = np.unique(keys, return_inverse=True)
    if len(distinct) < LEAST_EXAMPLES:
        raise SlotstreamError(
            f"an audit needs {LEAST_EXAMPLES} distinct texts, and there are {len(distinct)}"
        )
    folds, order = places % FOLDS, np.random.default_rng(0).permutation(len(keys))
    for fold in range(FOLDS):
        numbers = np.sort(order[(folds != fold)[order]][:_MOST_LEARNED])
        learned = [examples[at] for at in numbers.tolist()]
        tagger.train(learned, partial(progress_of, fold))
        habits, own = Habits(learned), ((at, examples[at]) for at in map(int, np.flatnonzero(folds == fold)))
        for chunk in chunks(own, _CHARACTERS_AT_ONCE, lambda pair: len(pair[1].text)):
            guesses = tagger.tag([example for _, example in chunk], cache=True, top=RANKED_INTENTS)
            for (at, example), guess in zip(chunk, guesses, strict=True):
                if found := findings(example, guess, habits):
                    yield Doubted(chance_wrong(found), at, found)
