"""The `linear` tagger: a CRF on hashed features, with an intent head. It needs no download and no torch."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from slotstream.taggers import Progress, Recipe, crf
from slotstream.taggers.base import Arrays, Asking, BaseTagger
from slotstream.taggers.batching import chunks
from slotstream.taggers.compiled import Floats, Ints
from slotstream.taggers.familiarity import Familiarity, Scale, cross_validated
from slotstream.taggers.hints import NO_HINTS, Hints, hints_for
from slotstream.taggers.labels import in_words
from slotstream.taggers.linear import packing, table
from slotstream.taggers.linear.features import Features, features_of
from slotstream.taggers.variation import WithVariants
from slotstream.utterance import Prediction, Utterance

_EPOCHS, _MOST_EPOCHS, _LEAST_EXAMPLES_SEEN = 5, 50, 10_000
_NAME_REPEATS = 3
_LEAD_WEIGHT = 0.16
_RATES = table.Rates(tags=0.3, transitions=0.2, intents=0.5, grams=0.25, smallest_gradient=0.01)
_HIDDEN_SHARE = 0.3  # Tokens learned without their own word, so that context learns to carry new words.
_CHARACTERS_TO_LEARN, _CHARACTERS_TO_TAG = 2_000_000, 30_000


class LinearTagger(BaseTagger):
    def __init__(self, recipe: Recipe, state: Path, seed: int) -> None:
        super().__init__(replace(recipe, encoder=None, encoder_layers=None), seed)
        self._forget()

    def uncache(self, texts: Sequence[str]) -> None:
        """It keeps no text."""

    def _train(self, examples: Sequence[Utterance], progress: Progress, fold: int | None) -> None:
        scale = cross_validated(examples, self._closeness_after, self._speller)
        self._begin()
        self._scale, epochs = scale, _epochs_for(examples)
        varied, seen = WithVariants(examples, self._random), 0
        # Past one chunk, features are cheaper to work out again than to keep.
        first = next(chunks(varied, _CHARACTERS_TO_LEARN), [])
        kept = self._prepared(first) if first and len(first) == len(varied) else None
        for order in (varied.epoch() for _ in range(epochs)):
            for count in [self._pass(*kept, order)] if kept else self._passes(varied, order.tolist()):
                seen += count
                progress(seen / (epochs * len(examples)))

    def _learn(self, examples: Sequence[Utterance]) -> None:
        sum(self._passes(examples, self._random.permutation(len(examples)).tolist()))

    def _fill_in(self, predictions: list[Prediction], asking: Asking) -> None:
        familiarity = Familiarity(self._labels, self._speller, self._scale)
        for chunk in chunks(predictions, _CHARACTERS_TO_TAG):
            features = self._features(chunk)
            hints = hints_for(chunk, features.offsets, features.bounds, self._labels, asking.hinter)
            spans, chances = table.tag(self._table, self._links, *self._sizes, features, hints)
            self._labels.add_spans(chunk, features.offsets, spans)
            self._labels.add_intents(chunk, chances, asking.top)
            familiarity.fill_in(
                chunk, _closeness(chances, features), chances, hints.vouched_shares(spans, features.bounds)
            )

    def _weights(self) -> tuple[dict[str, Any], Arrays]:
        arrays = self._packed if self._squares is None else packing.pack(self._table, self._squares)
        return {"scale": list(self._scale)}, arrays | {"transitions": self._transitions.copy()}

    def _restore(self, config: dict[str, Any], arrays: Arrays) -> None:
        self._packed, self._table = arrays, packing.unpack_weights(arrays)
        self._squares: Floats | None = None  # AdaGrad's. Most copies only ever tag.
        self._transitions = arrays["transitions"].copy()
        self._links, self._scale = crf.links(self._transitions[0]), Scale(*config.get("scale", ()))

    @property
    def _sizes(self) -> tuple[int, int]:
        return self._labels.tag_count, len(self._labels.intents)

    def _forget(self) -> None:
        nothing = packing.pack(np.zeros(table.SIZE, np.int16), np.zeros(1, np.float32))
        self._restore({}, nothing | {"transitions": np.zeros((2, 1, 1), np.float32)})

    def _begin(self) -> None:
        """Forget all but the intents' names. One such as `alarm_set` is as good as an example."""
        self._forget()
        self._learn([Utterance(in_words(name), None, name) for name in self._labels.intents] * _NAME_REPEATS)

    def _closeness_after(self, learned: list[Utterance], asked: list[Utterance]) -> Floats:
        self._begin()
        if with_intents := [each.with_spans(None) for each in learned if each.intent is not None]:
            prepared = self._prepared(with_intents)
            for _ in range(_epochs_for(learned)):
                self._pass(*prepared, self._random.permutation(len(with_intents)))
        features = self._features(asked)
        return _closeness(table.tag(self._table, self._links, *self._sizes, features, NO_HINTS)[1], features)

    def _features(self, chunk: Sequence[Utterance | Prediction]) -> Features:
        return features_of([each.text for each in chunk], is_first_edition=self.recipe.is_first_edition)

    def _prepared(self, chunk: Sequence[Utterance]) -> tuple[Features, Hints, Ints, Ints]:
        features, labels = self._features(chunk), self._labels
        tokens = chunk, features.offsets, features.bounds
        return features, hints_for(*tokens, labels), labels.tags(*tokens), labels.intent_numbers(chunk)

    def _passes(self, examples: Sequence[Utterance], order: Iterable[int]) -> Iterator[int]:
        for chunk in chunks(map(examples.__getitem__, order), _CHARACTERS_TO_LEARN):
            yield self._pass(*self._prepared(chunk), np.arange(len(chunk)))

    def _pass(self, features: Features, hints: Hints, tags: Ints, intents: Ints, order: Ints) -> int:
        if self._squares is None:
            self._squares = packing.unpack_squares(self._packed)
        if more := self._labels.transitions_needed(len(self._links)) - len(self._links):
            self._transitions = np.pad(self._transitions, [(0, 0), (0, more), (0, more)])
            self._links = crf.links(self._transitions[0])
        hidden = self._random.random(len(features.hashes), np.float32) < _HIDDEN_SHARE
        model = self._table, self._squares, self._transitions, self._links, *self._sizes
        table.learn(*model, features, hints, tags, intents, order, hidden, _RATES)
        return len(order)


def _epochs_for(examples: Sequence[Utterance]) -> int:
    return min(_MOST_EPOCHS, max(_EPOCHS, _LEAST_EXAMPLES_SEEN // max(1, len(examples))))


def _closeness(chances: Floats, features: Features) -> Floats:
    """How far the best intent leads the average one, for the text's length."""
    if chances.shape[1] < 2:
        return np.zeros(len(chances), np.float32)
    scores = np.log(chances + 1e-13)
    lead = (scores.max(1) - scores.mean(1)) / np.sqrt(np.diff(features.bounds), dtype=np.float32)
    closeness: Floats = _LEAD_WEIGHT * np.log(lead + 1e-3)
    return closeness
