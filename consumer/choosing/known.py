"""What is labelled already. It is read at once, so that no transaction stays open beside the daemon."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from consumer.choosing.wording import NearDuplicates, phrases_of, words_of
from consumer.store import texts
from consumer.store.database import Store
from consumer.store.examples import Examples
from slotstream.utterance import Utterance, short_digest

_MOST_SAMPLED = 30_000
_LONGEST_ANYWAY = 500  # Characters.

Keys = NDArray[np.int64]


def query_key(text_key: int, expects: tuple[str, ...]) -> int:
    return text_key ^ short_digest("\n".join(expects)) if expects else text_key


class Known:
    def __init__(self, keys: Iterable[int], sample: Sequence[Utterance]) -> None:
        """Every text has its `query_key`. Their words are known from a `sample`."""
        self._keys = np.sort(np.fromiter(keys, np.int64))
        self.phrases, self.near = Counter[Hashable](), NearDuplicates()
        self.sampled = len(sample)
        lengths = sorted(len(each.text) for each in sample) or [0]
        self.longest = max(_LONGEST_ANYWAY, 2 * lengths[len(lengths) * 99 // 100])
        """A text with more characters is taken for something pasted."""
        for each in sample:
            words = words_of(each.text[: self.longest])
            self.phrases.update(phrases_of(words))
            self.near.add(words, each.expects)

    @classmethod
    def in_store(cls, store: Store) -> "Known":
        return cls((query_key(*each) for each in texts.met(store)), Examples(store).some(_MOST_SAMPLED))

    def has(self, keys: Keys) -> NDArray[np.bool_]:
        return np.less(self._keys.searchsorted(keys), self._keys.searchsorted(keys, "right"))
