"""A model that is being brought up to date, one pass at a time."""

import numpy as np

from consumer.store.examples import Examples
from policy.rehearsal import SAMPLE_SIZE, Rehearsal
from policy.settings import Settings
from slotstream.taggers import Tagger
from slotstream.utterance import Utterance

_REPEATS_OF_A_FIX, _MOST_REPEATS, _OLD_FOR_A_REPEAT = 16, 320, 2


class OnlineModel:
    """Has learned the store's log of changes up to `position`, and knows so many of its `renames`."""

    def __init__(
        self, tagger: Tagger, position: int, renames: int, examples: Examples, settings: Settings
    ) -> None:
        self.tagger, self.position, self.renames = tagger, position, renames
        self._examples = examples
        self._rehearsal = Rehearsal(settings, np.random.default_rng([settings.seed, position]))
        sample, total = examples.sample(position, SAMPLE_SIZE)
        self._rehearsal.resume(((example, utterance.labels) for example, utterance in sample), total)

    @property
    def is_behind(self) -> bool:
        return self.position < self._examples.position

    @property
    def owes_rehearsal(self) -> bool:
        return self._rehearsal.owed > 0

    def learn_changes(self, limit: int, *, shifting: bool = False) -> list[int]:
        """One pass over the next changes and a rehearsal sample. Returns the ids that were new."""
        up_to = min(self.position + limit, self._examples.position)
        fresh = self._examples.changed(self.position, up_to)
        self.position = up_to
        if fresh:
            labels = {example: utterance.labels for example, utterance in fresh.items()}
            old = self._fetch(self._rehearsal.draw_beside(labels, shifting=shifting))
            self.tagger.learn([*fresh.values(), *old, *self._fixes_repeated(fresh)])
        return list(fresh)

    def rehearse(self) -> None:
        self.tagger.learn(self._fetch(self._rehearsal.draw_owed()))

    def replace_tagger(self, tagger: Tagger) -> None:
        self.tagger = tagger

    def _fixes_repeated(self, fresh: dict[int, Utterance]) -> list[Utterance]:
        """One pass seldom overturns what a model has learned, and texts like a fixed one should gain too."""
        if not (fixes := [fresh[example] for example in self._examples.exact_among(fresh)]):
            return []
        repeats = fixes * min(_REPEATS_OF_A_FIX, _MOST_REPEATS // len(fixes))
        return repeats + self._fetch(self._rehearsal.draw_old(_OLD_FOR_A_REPEAT * len(repeats)))

    def _fetch(self, drawn: list[int]) -> list[Utterance]:
        found = self._examples.for_rehearsal(drawn)
        if gone := set(drawn) - found.keys():
            self._rehearsal.remove(gone)
        return [found[example] for example in drawn if example in found]
