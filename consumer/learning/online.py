"""A model that is being brought up to date, one pass at a time."""

import math

import numpy as np

from consumer.learning.corrections import Corrections
from consumer.store.examples import Examples
from policy.rehearsal import SAMPLE_SIZE, Rehearsal
from policy.settings import Settings
from slotstream.taggers import Tagger
from slotstream.utterance import Utterance

_REPEAT_ROUNDS, _REPEATS_A_ROUND = 25, 64


class OnlineModel:
    """Has learned the store's log of changes up to `position`."""

    def __init__(self, tagger: Tagger, position: int, examples: Examples, settings: Settings) -> None:
        self.tagger, self.position = tagger, position
        self._examples = examples
        self._rehearsal = Rehearsal(settings, np.random.default_rng([settings.seed, position]))
        sample, total = examples.sample(position, SAMPLE_SIZE)
        self._rehearsal.resume(((example, utterance.labels) for example, utterance in sample), total)
        self._corrections = Corrections(examples, position)
        self.has_unlearned_corrections = False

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
        self._corrections.take(self.position, up_to)
        self.position = up_to
        if fresh:
            labels = {example: utterance.labels for example, utterance in fresh.items()}
            old = self._fetch(
                self._rehearsal.draw_beside(labels, shifting=shifting) + self._corrections.stubborn
            )
            self.tagger.learn([*fresh.values(), *old])
        return list(fresh)

    def rehearse(self) -> None:
        self.tagger.learn(self._fetch(self._rehearsal.draw_owed()))

    def check_corrections(self, published: Tagger) -> None:
        self.has_unlearned_corrections = bool(self._corrections.unlearned(published))

    def repeat_corrections(self) -> list[int]:
        """Repeat the corrections that the model gets wrong, among old examples, until it gets them right."""
        repeated = wrong = self._corrections.unlearned(self.tagger)
        for _ in range(_REPEAT_ROUNDS):
            if not wrong:
                break
            repeats = [*wrong.values()] * math.ceil(_REPEATS_A_ROUND / len(wrong))
            self.tagger.learn(repeats + self._fetch(self._rehearsal.draw_old(3 * len(repeats))))
            wrong = self._corrections.unlearned(self.tagger)
        self._corrections.give_up(list(wrong))  # Such as a span that ends inside a word.
        self.has_unlearned_corrections = False
        return list(repeated)

    def rewind(self, served: Tagger, giving_up: list[int]) -> None:
        self.tagger = served
        self._corrections.give_up(giving_up)

    def _fetch(self, drawn: list[int]) -> list[Utterance]:
        found = self._examples.for_rehearsal(drawn)
        if gone := set(drawn) - found.keys():
            self._rehearsal.remove(gone)
        return [found[example] for example in drawn if example in found]
