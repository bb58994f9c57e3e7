"""Judge corrections by a model that has not learned the labels that they replace."""

from collections.abc import Sequence

from consumer.store.database import Store
from consumer.store.examples import Examples
from slotstream import taggers
from slotstream.taggers import Tagger
from slotstream.taggers.recipe import DEFAULTS
from slotstream.utterance import Prediction, Query, text_key

_MOST_EXAMPLES = 3000


class SecondOpinion:
    """Two `linear` taggers, each trained on half of the texts and asked about the other half.

    They take a fraction of a second to train, and are trained again once the data has changed by half.
    """

    def __init__(self, store: Store, examples: Examples) -> None:
        self._state, self._examples = store.state, examples
        self._halves: dict[int, tuple[int, Tagger]] = {}

    def tag(self, queries: Sequence[Query]) -> list[Prediction]:
        answers: dict[Query, Prediction] = {}
        for half in {text_key(each.text) & 1 for each in queries}:
            own = [each for each in queries if text_key(each.text) & 1 == half]
            answers |= zip(own, self._trained_without(half).tag(own), strict=True)
        return [answers[each] for each in queries]

    def reset(self) -> None:
        self._halves = {}

    def _trained_without(self, half: int) -> Tagger:
        position = self._examples.position
        if half not in self._halves or position > 1.5 * self._halves[half][0]:
            tagger = taggers.create(DEFAULTS["linear"], self._state)
            tagger.train(self._examples.of_half(1 - half, _MOST_EXAMPLES))
            self._halves[half] = position, tagger.restored(tagger.snapshot())
        return self._halves[half][1]
