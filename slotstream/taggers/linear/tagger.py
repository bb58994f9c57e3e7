"""The `linear` tagger: a CRF on hashed features, with an intent head. It needs no download and no torch."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from slotstream.taggers import Progress, Recipe, Snapshot, crf
from slotstream.taggers.batching import chunks
from slotstream.taggers.compiled import Floats
from slotstream.taggers.labels import Labels
from slotstream.taggers.linear import packing, table
from slotstream.taggers.linear.features import features_of
from slotstream.utterance import Prediction, Utterance

_EPOCHS = 5
_LEAST_EXAMPLES_SEEN = 5000
_RATES = table.Rates(tags=0.3, transitions=0.2, intents=0.5, smallest_gradient=0.01)
_HIDDEN_SHARE = 0.3  # Tokens learned without their own word, so that context learns to carry new words.
_CHARACTERS_TO_LEARN, _CHARACTERS_TO_TAG = 2_000_000, 30_000


class LinearTagger:
    def __init__(self, recipe: Recipe, state: Path, seed: int) -> None:
        self.recipe = replace(recipe, encoder=None, encoder_layers=None)
        self.fold_f1: list[float] = []
        self._random = np.random.default_rng(seed)
        self._forget()

    def train(
        self, examples: Sequence[Utterance], progress: Progress | None = None, fold: int | None = None
    ) -> None:
        self._forget()
        epochs = min(50, max(_EPOCHS, _LEAST_EXAMPLES_SEEN // max(1, len(examples))))
        self._learn(examples, epochs, progress)

    def learn(self, examples: Sequence[Utterance]) -> None:
        self._learn(examples, 1, None)

    def tag(self, texts: Sequence[str], *, cache: bool = False) -> list[Prediction]:
        predictions = [Prediction(text, []) for text in texts]
        for chunk in chunks((each for each in predictions if each.text.strip()), _CHARACTERS_TO_TAG):
            features = features_of([prediction.text for prediction in chunk])
            spans, chances = table.tag(self._weights, self._links, *self._sizes, features)
            self._labels.add_spans(chunk, features.offsets, spans)
            self._labels.add_intents(chunk, chances)
        return predictions

    def uncache(self, texts: Sequence[str]) -> None:
        """It keeps no text."""

    def snapshot(self) -> Snapshot:
        arrays = self._packed if self._squares is None else packing.pack(self._weights, self._squares)
        arrays = arrays | {"transitions": self._transitions.copy()}
        return Snapshot(self.recipe, {"labels": self._labels.to_dict()}, arrays)

    def restored(self, snapshot: Snapshot) -> Self:
        twin = copy.copy(self)
        twin._start(Labels(**snapshot.config["labels"]), snapshot.arrays)
        return twin

    @property
    def _sizes(self) -> tuple[int, int]:
        return self._labels.tag_count, len(self._labels.intents)

    def _forget(self) -> None:
        nothing = packing.pack(np.zeros(table.SIZE, np.int16), np.zeros(1, np.float32))
        self._start(Labels(), nothing | {"transitions": np.zeros((2, 1, 1), np.float32)})

    def _start(self, labels: Labels, arrays: packing.Arrays) -> None:
        self._labels, self._packed = labels, arrays
        self._weights = packing.unpack_weights(arrays)
        self._squares: Floats | None = None  # AdaGrad's. Most copies only ever tag.
        self._transitions = arrays["transitions"].copy()
        self._links = crf.links(self._transitions[0])

    def _learn(self, examples: Sequence[Utterance], epochs: int, progress: Progress | None) -> None:
        labels, random = self._labels, self._random
        examples = labels.admit(examples)
        if self._squares is None:
            self._squares = packing.unpack_squares(self._packed)
        if more := labels.transitions_needed(len(self._links)) - len(self._links):
            self._transitions = np.pad(self._transitions, [(0, 0), (0, more), (0, more)])
            self._links = crf.links(self._transitions[0])
        seen = 0
        while seen < epochs * len(examples):
            shuffled = map(examples.__getitem__, map(int, random.permutation(len(examples))))
            for chunk in chunks(shuffled, _CHARACTERS_TO_LEARN):
                features = features_of([example.text for example in chunk])
                gold = labels.tags(chunk, features.offsets, features.bounds), labels.intent_numbers(chunk)
                # Past one chunk, features are cheaper to work out again than to keep.
                for _ in range(epochs if len(chunk) == len(examples) else 1):
                    hidden = random.random(len(features.hashes), np.float32) < _HIDDEN_SHARE
                    model = self._weights, self._squares, self._transitions, self._links, *self._sizes
                    table.learn(*model, features, *gold, random.permutation(len(chunk)), hidden, _RATES)
                    seen += len(chunk)
                    if progress:
                        progress(seen / (epochs * len(examples)))
