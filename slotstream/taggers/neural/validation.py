"""Validation on a part of the training data. The reservoir is never among it."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from slotstream.taggers.compiled import Ints
from slotstream.taggers.neural.layers import own_copy
from slotstream.taggers.neural.network import Network
from slotstream.utterance import Utterance, text_key

NEVER = -1
_MOST_CHECKS_AN_EPOCH = 8
_Item = TypeVar("_Item")


class Part(Sequence[_Item]):
    """Some of a sequence, which may lie on disk."""

    def __init__(self, whole: Sequence[_Item], indices: Ints) -> None:
        self._whole, self._indices = whole, indices

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        return self._whole[int(self._indices[index])]


def stratified_folds(examples: Sequence[Utterance], folds: int, random: np.random.Generator) -> Ints:
    """Each example's fold. A text is in one fold, with the stratum of its rarest label.

    A stratum with too few texts to go round is NEVER validated on, so that every network learns its label.
    """
    counts = Counter(label for example in examples for label in example.labels)
    ranks = {label: rank for rank, label in enumerate(sorted(counts, key=lambda each: (counts[each], each)))}
    rows = (
        (text_key(example.text), min((ranks[label] for label in example.labels), default=len(ranks)))
        for example in examples
    )
    keys, rarest = np.fromiter(rows, np.dtype((np.int64, 2)), len(examples)).T
    texts, text_of = np.unique(keys, return_inverse=True)
    strata = np.full(len(texts), len(ranks))
    np.minimum.at(strata, text_of, rarest)
    fold_of = np.empty(len(texts), np.int64)
    fold_of[np.lexsort([random.random(len(texts)), strata])] = np.arange(len(texts)) % folds
    fold_of[np.bincount(strata)[strata] < folds] = NEVER
    return fold_of[text_of]


class BestKeeper:
    """Checks twice as often after each new best score, and half as often after a miss."""

    def __init__(self, score: Callable[[Network], float], epochs: int) -> None:
        self._score, self._epoch = score, 1 / epochs
        self._interval = self._due = self._epoch
        self.best: Network | None = None
        self.best_score = -1.0

    def check_if_due(self, network: Network, done: float) -> None:
        if done < min(self._due, 1):
            return
        score = self._score(network)
        self._interval *= 0.5 if score > self.best_score else 2
        self._interval = min(self._epoch, max(self._epoch / _MOST_CHECKS_AN_EPOCH, self._interval))
        self._due = done + self._interval
        if score >= self.best_score:  # Of two that tie, the later has learned more.
            self.best, self.best_score = own_copy(network), score
