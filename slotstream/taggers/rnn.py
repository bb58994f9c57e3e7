"""The `rnn` tagger: frozen contextual features, a BiLSTM and a CRF."""

import copy
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch

from slotstream.taggers import Progress, Recipe, Snapshot, crf
from slotstream.taggers.batching import chunks, within
from slotstream.taggers.compiled import Ints
from slotstream.taggers.encoder import Encoder
from slotstream.taggers.features import CHARACTERS_AT_ONCE, FeatureCache, Features
from slotstream.taggers.labels import Labels
from slotstream.taggers.network import Frozen, Network
from slotstream.taggers.parallel import for_each
from slotstream.taggers.schedule import warmup_cosine
from slotstream.taggers.student import Student
from slotstream.utterance import Prediction, Utterance

_BATCH = 32
# Examples sorted by length at a time. It bounds the features held beyond the cache.
_CHUNK, _CHUNK_CHARACTERS = 64 * _BATCH, 300_000
_TOKENS_AT_ONCE = 2048
_EPOCHS, _LEAST_EPOCHS = 10, 3
_LEAST_STEPS, _ENOUGH_EXAMPLES_SEEN = 300, 160_000
_PEAK_RATE = 7e-3
_UPDATE_RATE = 2e-3
_AVERAGED_STEPS = 40


def native_dtype() -> torch.dtype:
    """bfloat16 is several times faster where the CPU has it, and far slower where it is emulated."""
    cpu = torch.cpu.get_capabilities()
    return torch.bfloat16 if cpu.get("avx512_bf16") or cpu.get("amx_bf16") else torch.float32


def epochs_for(examples: int) -> int:
    """More for a small dataset, to take enough steps. Fewer for a large one, which is encoded in each.

    >>> [epochs_for(examples) for examples in (100, 5000, 40_000, 1_000_000)]
    [75, 10, 4, 3]
    """
    usual = min(_EPOCHS, max(_LEAST_EPOCHS, _ENOUGH_EXAMPLES_SEEN // max(1, examples)))
    return max(usual, math.ceil(_LEAST_STEPS / max(1, math.ceil(examples / _BATCH))))


class RnnTagger:
    """Tags with a moving average of the student's weights, which is steadier from update to update."""

    def __init__(self, recipe: Recipe, state: Path, seed: int) -> None:
        self.recipe = recipe
        self._features = FeatureCache(Encoder(recipe, state, native_dtype()))
        self._random = np.random.default_rng(seed)
        self._forget()

    def train(self, examples: Sequence[Utterance], progress: Progress | None = None) -> None:
        self._forget()
        examples = self._labels.admit(examples)
        student = self._grown_student()
        epochs = epochs_for(len(examples))
        seen = 0
        for _ in range(epochs):
            for batch, features in self._shuffled_batches(examples):
                done = (seen + len(batch) / 2) / (epochs * len(examples))
                student.step(batch, features, self._labels, _PEAK_RATE * warmup_cosine(done))
                seen += len(batch)
                self._steps += 1
                if progress:
                    progress(done)
        self._average.load_state_dict(student.network.state_dict())

    def learn(self, examples: Sequence[Utterance]) -> None:
        examples = self._labels.admit(examples)
        student = self._grown_student()
        pairs = list(zip(self._average.parameters(), student.network.parameters(), strict=True))
        for batch, features in self._shuffled_batches(examples):
            student.step(batch, features, self._labels, _UPDATE_RATE)
            self._steps += 1
            # Early weights are soon outdated, so the average begins short.
            weight = 1 / min(_AVERAGED_STEPS, 1 + self._steps / 10)
            for average, now in pairs:
                average.data.lerp_(now.data, weight)

    def tag(self, texts: Sequence[str], *, again: bool = False) -> list[Prediction]:
        predictions = [Prediction(text, []) for text in texts]
        visible = (prediction for prediction in predictions if prediction.text.strip())
        if again:
            for chunk in chunks(visible, _CHUNK_CHARACTERS):
                self._predict_from_cache(chunk)
        else:
            for_each(self._predict_afresh, list(chunks(visible, CHARACTERS_AT_ONCE)))
        return predictions

    def uncache(self, texts: Sequence[str]) -> None:
        self._features.drop(texts)

    def snapshot(self) -> Snapshot:
        arrays = {name: weights.numpy().copy() for name, weights in self._average.state_dict().items()}
        return Snapshot(self.recipe, {"labels": self._labels.to_dict(), "steps": self._steps}, arrays)

    def restored(self, snapshot: Snapshot) -> Self:
        twin = copy.copy(self)
        twin._start(Labels(**snapshot.config["labels"]), snapshot.config["steps"])
        twin._average.load_state_dict({name: torch.from_numpy(a) for name, a in snapshot.arrays.items()})
        return twin

    def _forget(self) -> None:
        torch.manual_seed(int(self._random.integers(1 << 32)))
        self._start(Labels(), steps=0)

    def _start(self, labels: Labels, steps: int) -> None:
        self._labels, self._steps = labels, steps
        self._average = Network(self._features.width, labels.tag_count, len(labels.intents)).eval()
        self._student: Student | None = None  # Most copies only ever tag.
        self._frozen: Frozen | None = None

    def _grown_student(self) -> Student:
        """Add rows for new labels to the weights, their average and the optimiser's moments."""
        self._student = self._student or Student(self._average)
        self._frozen = None
        for name, shape in Network.head_shapes(self._labels.tag_count, len(self._labels.intents)).items():
            average = self._average.get_parameter(name)
            if average.shape != shape:
                for tensor in (average, *self._student.tensors_shaped_like(name)):
                    grown = torch.zeros(shape)
                    grown[tuple(map(slice, tensor.shape))] = tensor.data
                    tensor.data = grown
        return self._student

    def _shuffled_batches(self, examples: Sequence[Utterance]) -> Iterator[tuple[list[Utterance], Features]]:
        for indices in _equal_parts(self._random.permutation(len(examples)), _CHUNK):
            for chunk in chunks(map(examples.__getitem__, indices), _CHUNK_CHARACTERS):
                encoded = self._features.get([example.text for example in chunk])
                lengths = list(map(len, encoded))
                ranked = np.argsort(lengths * self._random.uniform(1, 1.2, len(chunk)))  # Like, not equal.
                parts = _equal_parts(ranked, _BATCH)
                batches = [batch for part in parts for batch in within(part, lengths, _TOKENS_AT_ONCE)]
                for batch in (batches[number] for number in self._random.permutation(len(batches))):
                    yield [chunk[i] for i in batch], self._features.joined([encoded[i] for i in batch])

    def _predict_from_cache(self, predictions: list[Prediction]) -> None:
        encoded = self._features.get([prediction.text for prediction in predictions])

        def predict(batch: list[int]) -> None:
            self._predict([predictions[i] for i in batch], self._features.joined([encoded[i] for i in batch]))

        for_each(predict, within(list(range(len(encoded))), list(map(len, encoded)), _TOKENS_AT_ONCE // 2))

    def _predict_afresh(self, predictions: list[Prediction]) -> None:
        self._predict(predictions, self._features.compute([prediction.text for prediction in predictions]))

    @torch.inference_mode()
    def _predict(self, predictions: list[Prediction], features: Features) -> None:
        frozen = self._frozen = self._frozen or Frozen(self._average, features.vectors.dtype)
        tag_scores, intent_chances = frozen(features)
        self._labels.add_spans(
            predictions, features.offsets, crf.decode(tag_scores, frozen.links, features.bounds)
        )
        self._labels.add_intents(predictions, intent_chances)


def _equal_parts(indices: Ints, most: int) -> Iterator[list[int]]:
    return (part.tolist() for part in np.array_split(indices, max(1, math.ceil(len(indices) / most))))
