"""Tag any number of texts once, and keep two samples of a fixed size: of the doubtful ones, and of all."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import compress, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from consumer.choosing.known import Keys, Known, query_key
from slotstream.utterance import Prediction, Query, text_key

Tag = Callable[[Sequence[Query]], list[Prediction]]
"""It ranks two intents."""
_AT_ONCE = 2048
_LEAST_DOUBT, _OUT_OF_SCOPE_DOUBT = 0.05, 0.5


def intent_doubt(guess: Prediction) -> float:
    """1 if the two likeliest intents are level."""
    ranking = guess.intent_ranking or ()
    return 1 - ranking[0].confidence + ranking[1].confidence if len(ranking) > 1 else 0.0


def doubt(guess: Prediction) -> float:
    """About how many labels would have to be mended. Some is left for the spans that were missed."""
    total = _LEAST_DOUBT + intent_doubt(guess)
    for span in guess.spans:
        total += 1 - span.confidence
    return total


class Pool(NamedTuple):
    doubtful: list[Prediction]
    at_random: list[Prediction]
    """In a random order."""
    counts: Counter[str]
    """Of the texts that were `read`, and of those among them that were `stored` or `too long`."""


def gather(queries: Iterable[Query], tag: Tag, known: Known, sizes: tuple[int, int], seed: int) -> Pool:
    """`sizes` are those of the two samples.

    The doubtful are drawn by weight, and not taken from the top. The top of a million texts is all oddities.
    """
    doubtful, at_random = (_Sample(size, [seed, number]) for number, size in enumerate(sizes))
    counts, rest = Counter[str](), iter(queries)
    while batch := list(islice(rest, _AT_ONCE)):
        fitting = [each for each in batch if len(each.text) <= known.longest]
        keys = np.array([query_key(text_key(text), expects) for text, expects in fitting], np.int64)
        are_new = ~known.has(keys)
        guesses, keys = tag(list(compress(fitting, are_new.tolist()))), keys[are_new]
        weights = np.array([doubt(each) + _OUT_OF_SCOPE_DOUBT * each.out_of_scope for each in guesses])
        doubtful.offer(guesses, keys, weights**2)
        at_random.offer(guesses, keys, np.ones(len(keys)))
        counts.update(
            {"read": len(batch), "too long": len(batch) - len(fitting), "stored": len(fitting) - len(keys)}
        )
    return Pool(doubtful.taken(), at_random.taken(), counts)


class _Sample:
    """Efraimidis and Spirakis's weighted sample. A text's luck is a hash, so its repeats change nothing."""

    def __init__(self, size: int, seed: list[int]) -> None:
        self._size, self._salt = size, np.random.default_rng(seed).integers(1 << 64, dtype=np.uint64)
        self._kept: dict[int, tuple[float, Prediction]] = {}
        self._bar = np.inf

    def offer(self, guesses: Sequence[Prediction], keys: Keys, weights: NDArray[np.float64]) -> None:
        mixed = (keys.view(np.uint64) ^ self._salt) * np.uint64(0x2545F4914F6CDD1D)
        waits = -np.log((mixed + 1.0) / 2.0**64) / weights
        for at in np.flatnonzero(waits < self._bar).tolist():
            self._kept.setdefault(int(keys[at]), (float(waits[at]), guesses[at]))
        if len(self._kept) > 1.5 * self._size:
            self._trim()

    def taken(self) -> list[Prediction]:
        self._trim()
        return [guess for _, guess in self._kept.values()]

    def _trim(self) -> None:
        ranked = sorted(self._kept.items(), key=lambda item: item[1][0])
        self._kept = dict(ranked[: self._size])
        if len(ranked) > self._size:
            self._bar = ranked[self._size][1][0]
