"""What models are scored on: the reservoir, and the user's test set if there is one."""

import math

from consumer.learning.scored import Judge, ScoredModel
from consumer.store import own_test_set
from consumer.store.database import Store
from consumer.store.renames import Renames
from consumer.store.reservoir import StoredReservoir
from policy.evidence import ON_TEST_SET, Scores


class Judges:
    """A judge is made anew only when the store changes, so that a model can keep its scores on it."""

    def __init__(self, store: Store, reservoir: StoredReservoir) -> None:
        self._store, self._stored = store, reservoir
        self._reservoir = Judge({})
        self.reload_test_set()

    @property
    def reservoir(self) -> Judge:
        if (examples := self._stored.examples()) is not self._reservoir.examples:
            self._reservoir = Judge(examples)
        return self._reservoir

    @property
    def all(self) -> list[Judge]:
        return [self.reservoir, self.test_set] if self.test_set else [self.reservoir]

    def scores_of(self, model: ScoredModel) -> Scores:
        scores = model.scores(self.reservoir)
        return scores | model.scores(self.test_set) if self.test_set else scores

    def reload_test_set(self) -> None:
        renames = Renames(self._store)
        examples = [renames.applied_to(each, math.inf) for each in own_test_set.read(self._store)]
        self.test_set = Judge(dict(enumerate(examples)), ON_TEST_SET) if examples else None
