"""A uniform sample of a stream, after Vitter, "Random Sampling with a Reservoir" (1985)."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")


class Offer(NamedTuple):
    admitted: bool
    evicted: Any = None


_PASSED_OVER = Offer(False)


class Reservoir(Generic[T]):
    """Admits the i-th item with chance min(share, capacity / i), and evicts only when full.

    The first capacity / share items are sampled by selection, which fills the reservoir exactly at the
    last of them. Independent coin tosses would fill it early or late, and so favour one end of the stream.
    From there on this is Algorithm R, except that places which were emptied fill again at the first pace.
    With a `horizon`, the caller removes items older than that many,
    and the chance stops falling, so that the sample follows the recent stream.

    >>> reservoir = Reservoir(3, np.random.default_rng(0))
    >>> for item in range(1000):
    ...     _ = reservoir.offer(item)
    >>> len(reservoir.items), reservoir.seen
    (3, 1000)
    """

    def __init__(
        self, capacity: int, random: np.random.Generator, share: float = 1.0, horizon: int | None = None
    ) -> None:
        self.items: list[T] = []
        self.seen = 0
        self._capacity, self._random, self._share, self._horizon = capacity, random, share, horizon
        self._filled_at = round(capacity / share)
        self._selected = 0

    def offer(self, item: T) -> Offer:
        self.seen += 1
        if self.seen <= self._filled_at and self._horizon is None:
            chance = (self._capacity - self._selected) / (self._filled_at - self.seen + 1)
        elif len(self.items) < self._capacity and self._horizon is None:
            chance = self._share
        else:
            chance = min(self._share, self._capacity / min(self.seen, self._horizon or self.seen))
        if (draw := self._random.random()) >= chance:
            return _PASSED_OVER
        self._selected += 1
        if len(self.items) < self._capacity:
            self.items.append(item)
            return Offer(True)
        slot = int(draw / chance * self._capacity)  # Given that it was admitted, the draw is uniform again.
        evicted, self.items[slot] = self.items[slot], item
        return Offer(True, evicted)

    def remove(self, unwanted: Callable[[T], bool]) -> None:
        self.items = [item for item in self.items if not unwanted(item)]

    def state(self) -> dict[str, Any]:
        """JSON values, if the items are, from which `restore` goes on exactly as this one would."""
        return {
            "items": list(self.items),
            "seen": self.seen,
            "selected": self._selected,
            "sizes": [self._capacity, self._share, self._horizon],
            "random": self._random.bit_generator.state,
        }

    def restore(self, state: dict[str, Any]) -> list[T]:
        """Resume from `state`. Returns the items that no longer fit, if the capacity has shrunk."""
        self._random.bit_generator.state = state["random"]
        items, self.seen, self._selected = list(state["items"]), state["seen"], state["selected"]
        if state["sizes"] != [self._capacity, self._share, self._horizon]:
            self._random.shuffle(items)
            self._selected = round(self.seen * self._share)
        self.items = items[: self._capacity]
        return items[self._capacity :]
