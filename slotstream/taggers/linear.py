"""The `linear` tagger: a CRF on hashed features, with an intent head. It needs no download and no torch."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from slotstream.taggers import Progress, Recipe, Snapshot, crf, hashed
from slotstream.taggers.batching import within
from slotstream.taggers.crf import Floats, Ints
from slotstream.taggers.hashed import TABLE_SIZE, Features
from slotstream.taggers.labels import UNKNOWN, Labels
from slotstream.utterance import Prediction, Utterance

_BATCH = 16
_EPOCHS = 5
_LEAST_EXAMPLES_SEEN = 5000
_RATE, _TRANSITION_RATE, _INTENT_RATE = 0.3, 0.2, 0.5
_HIDDEN_SHARE = 0.3  # Tokens learned without their own word, so that context learns to carry new words.
_CHARACTERS_TO_LEARN, _CHARACTERS_TO_TAG = 2_000_000, 10_000


class LinearTagger:
    def __init__(self, recipe: Recipe, state: Path, seed: int) -> None:
        self.recipe = replace(recipe, encoder=None)
        self._random = np.random.default_rng(seed)
        self._start(Labels())

    def train(self, examples: Sequence[Utterance], progress: Progress | None = None) -> None:
        self._start(Labels())
        epochs = min(50, max(_EPOCHS, _LEAST_EXAMPLES_SEEN // max(1, len(examples))))
        self._learn(examples, epochs, progress)

    def learn(self, examples: Sequence[Utterance]) -> None:
        self._learn(examples, 1, None)

    def tag(self, texts: Sequence[str], *, again: bool = False) -> list[Prediction]:
        predictions = [Prediction(text, []) for text in texts]
        visible = [number for number, text in enumerate(texts) if text.strip()]
        for part in within(visible, list(map(len, texts)), _CHARACTERS_TO_TAG):
            chunk = [predictions[number] for number in part]
            features = Features.of([prediction.text for prediction in chunk])
            intents = np.full(len(chunk), UNKNOWN)
            if self._labels.intents:
                chances = self._intent_chances(features.places, features.bounds)
                intents = chances.argmax(1)
                self._labels.add_intents(chunk, chances)
            hashed.add_intents(features.places, features.words, features.bounds, intents)
            emissions = self._emissions(features.places, np.zeros(len(features.places), bool))
            self._labels.add_spans(
                chunk, features.tokens, crf.decode(emissions, self._links, features.bounds)
            )
        return predictions

    def snapshot(self) -> Snapshot:
        """Only the places in use are kept."""
        used = np.flatnonzero(self._table[1] != 0)
        arrays = {"places": used.astype(np.int32), "table": self._table.take(used, axis=1)}
        arrays["transitions"] = self._transitions.copy()
        return Snapshot(self.recipe, {"labels": self._labels.to_dict()}, arrays)

    def restored(self, snapshot: Snapshot) -> Self:
        twin = copy.copy(self)
        twin._start(Labels(**snapshot.config["labels"]))
        twin._table[:, snapshot.arrays["places"]] = snapshot.arrays["table"]
        twin._transitions[:] = snapshot.arrays["transitions"]
        twin._links = crf.links(twin._transitions[0])
        return twin

    def _start(self, labels: Labels) -> None:
        self._labels = labels
        # In both, weights first and then AdaGrad's sums of squares.
        self._table = np.zeros((2, TABLE_SIZE), np.float32)
        self._transitions = np.zeros((2, labels.tag_count, labels.tag_count), np.float32)
        self._links = crf.links(self._transitions[0])

    def _learn(self, examples: Sequence[Utterance], epochs: int, progress: Progress | None) -> None:
        self._labels.extend(examples)
        more = self._labels.tag_count - self._transitions.shape[1]
        self._transitions = np.pad(self._transitions, [(0, 0), (0, more), (0, more)])
        self._links = crf.links(self._transitions[0])
        order, sizes = self._random.permutation(len(examples)).tolist(), [len(each.text) for each in examples]
        chunks, seen = within(order, sizes, _CHARACTERS_TO_LEARN), 0
        for epoch in range(epochs):
            for chunk in chunks:
                if (
                    epoch == 0 or len(chunks) > 1
                ):  # Past one chunk, features are cheaper to redo than to keep.
                    features, gold, intents = self._prepare([examples[number] for number in chunk])
                for start in (_BATCH * self._random.permutation(-(-len(chunk) // _BATCH))).tolist():
                    bounds = features.bounds[start : start + _BATCH + 1]
                    rows = slice(bounds[0], bounds[-1])
                    self._step(
                        features, rows, bounds - bounds[0], gold[rows], intents[start : start + _BATCH]
                    )
                seen += len(chunk)
                if progress:
                    progress(seen / (epochs * len(examples)))

    def _prepare(self, examples: list[Utterance]) -> tuple[Features, Ints, Ints]:
        features = Features.of([example.text for example in examples])
        gold = np.fromiter(chain.from_iterable(map(self._labels.tags, examples, features.tokens)), np.int64)
        return features, gold, np.array(list(map(self._labels.intent, examples)))

    def _step(self, features: Features, rows: slice, bounds: Ints, gold: Ints, intents: Ints) -> None:
        places, (weights, squares) = features.places[rows], self._table
        if self._labels.intents:
            errors, known = self._intent_chances(places, bounds), intents != UNKNOWN
            guesses = errors.argmax(1)
            errors[known, intents[known]] -= 1
            by_token = np.repeat(errors * known[:, None], np.diff(bounds), axis=0)
            shown = np.zeros(len(places), bool)
            hashed.descend(weights, squares, hashed.intent_places(places), by_token, shown, _INTENT_RATE)
            intents = guesses  # The tags must learn from the intent that they will be given.
        hashed.add_intents(places, features.words[rows], bounds, intents)
        hidden = self._random.random(len(places)) < _HIDDEN_SHARE
        by_tag, by_transition = crf.gradients(self._emissions(places, hidden), self._links, bounds, gold)
        hashed.descend(weights, squares, places, by_tag, hidden, _RATE)
        self._transitions[1] += by_transition * by_transition
        self._transitions[0] -= _TRANSITION_RATE * by_transition / np.sqrt(self._transitions[1] + 1)
        self._links = crf.links(self._transitions[0])

    def _emissions(self, places: hashed.Places, hidden: NDArray[np.bool_]) -> Floats:
        return crf.potentials(hashed.scores(self._table[0], places, self._labels.tag_count, hidden))

    def _intent_chances(self, places: hashed.Places, bounds: Ints) -> Floats:
        shown = np.zeros(len(places), bool)
        by_token = hashed.scores(
            self._table[0], hashed.intent_places(places), len(self._labels.intents), shown
        )
        odds = crf.potentials(np.add.reduceat(by_token, bounds[:-1]))
        chances: Floats = odds / odds.sum(1, keepdims=True)
        return chances
