"""Which old examples an update replays, so that learning the new ones does not erase them."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from policy.reservoir import Reservoir
from policy.settings import Settings

SAMPLE_SIZE = 10_000
_NEWEST = 300
_PER_LABEL = 50
_NEWEST_SHARE = 0.25
_LABEL_SHARE = 0.15
_EFFORT_IN_A_SHIFT = 4
_FAMILIAR = 10  # Examples of a label.
_SMALLEST_BATCH = 30  # A trickle of single events still needs enough steps to be learned.


class Rehearsal:
    """Draws example ids from three bounded pools, so an update costs the same at any size of store.

    A uniform sample keeps the old, the newest examples get the repeats that older ones have had, and
    a pool for each label keeps rare labels alive. A large batch, as under a backlog, is rehearsed
    less than it should be; the rest is `owed`, and is drawn once the stream is quiet.
    """

    def __init__(self, settings: Settings, random: np.random.Generator) -> None:
        self.owed = 0
        self._settings, self._random = settings, random
        self._uniform = Reservoir[int](SAMPLE_SIZE, random, horizon=settings.recent)
        self._newest = deque[int](maxlen=_NEWEST)
        self._by_label = defaultdict[str, deque[int]](lambda: deque(maxlen=_PER_LABEL))

    def resume(self, sample: Iterable[tuple[int, Iterable[str]]], total: int) -> None:
        """Begin from a uniform sample of `total` examples that are already well learned."""
        for example, labels in sample:
            self._add(example, labels)
        self._uniform.seen = max(total, self._uniform.seen)
        self._newest.clear()

    def _add(self, example: int, labels: Iterable[str]) -> None:
        self._uniform.offer(example)
        self._newest.append(example)
        for label in labels:
            self._by_label[label].append(example)

    def remove(self, examples: set[int]) -> None:
        self._uniform.remove(examples.__contains__)
        for pool in (self._newest, *self._by_label.values()):
            for example in [example for example in pool if example in examples]:
                pool.remove(example)

    def draw_beside(self, batch: Mapping[int, Sequence[str]], *, shifting: bool = False) -> list[int]:
        """Take in a batch of ids with their labels, and draw what to replay beside it.

        It draws more while the stream is `shifting`, and for a batch that is largely about new labels.
        """
        fresh, usual_batch = len(batch), self._settings.batch
        unfamiliar = {
            label for label in set().union(*batch.values()) if len(self._by_label.get(label, ())) < _FAMILIAR
        }
        is_novel = fresh - sum(map(unfamiliar.isdisjoint, batch.values())) >= fresh / 2
        for example, labels in batch.items():
            self._add(example, labels)
        effort = _EFFORT_IN_A_SHIFT if shifting or is_novel else 1
        least = usual_batch if is_novel else min(_SMALLEST_BATCH, usual_batch)
        due = round(self._settings.rehearsal * max(fresh, effort * min(max(fresh, least), usual_batch)))
        count = min(due, max(fresh, effort * self._usual))
        self.owed = min(self.owed + due - count, round(self._settings.rehearsal * SAMPLE_SIZE))
        newest = self._pick(
            list(batch) if is_novel or fresh > _NEWEST else self._newest, round(count * _NEWEST_SHARE)
        )
        return newest + self.draw_old(count - len(newest))

    def draw_owed(self) -> list[int]:
        count = min(self.owed, 4 * max(self._usual, _SMALLEST_BATCH))
        self.owed -= count
        return self.draw_old(count)

    @property
    def _usual(self) -> int:
        return round(self._settings.rehearsal * self._settings.batch)

    def draw_old(self, count: int) -> list[int]:
        pools = [pool for pool in self._by_label.values() if pool]
        chosen = self._pick(range(len(pools)), round(count * _LABEL_SHARE))
        places = self._random.random(len(chosen)).tolist()
        drawn = [pools[n][int(place * len(pools[n]))] for n, place in zip(chosen, places, strict=True)]
        return drawn + self._pick(self._uniform.items, count - len(drawn))

    def _pick(self, pool: Sequence[int], count: int) -> list[int]:
        """Without replacement, going round again if the pool is too small."""
        if not pool:
            return []
        places = self._random.choice(len(pool), min(count, len(pool)), replace=False)
        return [pool[place] for place in np.resize(places, count).tolist()]
