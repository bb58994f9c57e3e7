"""The `rnn` tagger: frozen contextual features, a BiLSTM and a CRF."""

import copy
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from slotstream.taggers import DEFAULT_ENCODER, Progress, Recipe, Snapshot, crf
from slotstream.taggers.batching import by_length, within
from slotstream.taggers.encoder import Encoder
from slotstream.taggers.features import FeatureCache, Features
from slotstream.taggers.labels import UNKNOWN, Labels
from slotstream.taggers.network import Batch, Network
from slotstream.taggers.schedule import warmup_cosine
from slotstream.utterance import Prediction, Utterance

_BATCH = 32
# Examples sorted by length at a time. It bounds the features held beyond the cache.
_CHUNK, _CHUNK_CHARACTERS = 64 * _BATCH, 300_000
_TOKENS_AT_ONCE = 2048
_EPOCHS = 8
_LEAST_STEPS = 300  # Eight epochs of a small dataset are too few steps.
_PEAK_RATE = 7e-3
_UPDATE_RATE = 2e-3
_AVERAGED_STEPS = 40
_INTENT_WEIGHT = 0.4


def native_dtype() -> torch.dtype:
    """bfloat16 is several times faster where the CPU has it, and far slower where it is emulated."""
    cpu = torch.cpu.get_capabilities()
    return torch.bfloat16 if cpu.get("avx512_bf16") or cpu.get("amx_bf16") else torch.float32


class _Student:
    """The network that takes the gradient steps."""

    def __init__(self, start: Network) -> None:
        self.network = copy.deepcopy(start).train()
        self.optimiser = torch.optim.AdamW(
            self.network.parameters(), betas=(0.9, 0.98), weight_decay=0.2, fused=True
        )
        self._steps = 0

    def step(self, examples: list[Utterance], features: list[Features], labels: Labels, rate: float) -> None:
        batch = Batch.of(features)
        tag_scores, intent_scores = self.network(batch)
        pairs = zip(examples, features, strict=True)
        by_tag, by_transition = crf.gradients(
            crf.potentials(tag_scores.detach().numpy()),
            crf.links(self.network.transitions.detach().numpy()),
            batch.bounds,
            np.array([tag for example, each in pairs for tag in labels.tags(example, each.tokens)]),
        )
        # The CRF gives its own gradients; this sum has the same ones.
        loss = (tag_scores * torch.from_numpy(by_tag)).sum()
        loss += (self.network.transitions * torch.from_numpy(by_transition)).sum()
        if labels.intents:
            intents = torch.tensor([labels.intent(example) for example in examples])
            loss += _INTENT_WEIGHT * cross_entropy(
                intent_scores, intents, ignore_index=UNKNOWN, reduction="sum"
            )
        (loss / len(examples)).backward()
        self._steps += 1
        # Adam's first steps are blind to scale, and would jolt a restored model.
        self.optimiser.param_groups[0]["lr"] = rate * min(1, self._steps / 10)
        self.optimiser.step()
        self.optimiser.zero_grad()

    def tensors_shaped_like(self, name: str) -> list[torch.Tensor]:
        weights = self.network.get_parameter(name)
        return [weights, *(value for key, value in self.optimiser.state[weights].items() if key != "step")]


class RnnTagger:
    """Tags with a moving average of the student's weights, which is steadier from update to update."""

    def __init__(self, recipe: Recipe, state: Path, seed: int) -> None:
        self.recipe = recipe
        self._features = FeatureCache(Encoder(recipe.encoder or DEFAULT_ENCODER, state, native_dtype()))
        self._random = np.random.default_rng(seed)
        self._forget()

    def train(self, examples: Sequence[Utterance], progress: Progress | None = None) -> None:
        self._forget()
        student = self._student_for(examples)
        epochs = max(_EPOCHS, math.ceil(_LEAST_STEPS / max(1, math.ceil(len(examples) / _BATCH))))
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
        student = self._student_for(examples)
        pairs = list(zip(self._average.parameters(), student.network.parameters(), strict=True))
        for batch, features in self._shuffled_batches(examples):
            student.step(batch, features, self._labels, _UPDATE_RATE)
            self._steps += 1
            # Early weights are soon outdated, so the average begins short.
            weight = 1 / min(_AVERAGED_STEPS, 1 + self._steps / 10)
            for average, now in pairs:
                average.data.lerp_(now.data, weight)

    @torch.no_grad()
    def tag(self, texts: Sequence[str], *, again: bool = False) -> list[Prediction]:
        predictions = [Prediction(text, []) for text in texts]
        visible = [prediction for prediction in predictions if prediction.text.strip()]
        links = crf.links(self._average.transitions.detach().numpy())
        features_of = self._features.get if again else self._features.compute
        sizes = [len(prediction.text) for prediction in visible]
        for indices in _split(np.arange(len(visible)), _CHUNK, sizes, _CHUNK_CHARACTERS):
            chunk = [visible[i] for i in indices]
            features = features_of([prediction.text for prediction in chunk])
            for batch in by_length([len(each.tokens) for each in features], _TOKENS_AT_ONCE):
                self._predict([chunk[i] for i in batch], [features[i] for i in batch], links)
        return predictions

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
        self._average = Network(self._features.width, len(labels.slots), len(labels.intents)).eval()
        self._student: _Student | None = None  # Most copies only ever tag.

    def _student_for(self, examples: Sequence[Utterance]) -> _Student:
        """Add rows for new labels to the weights, their average and the optimiser's moments."""
        self._student = self._student or _Student(self._average)
        self._labels.extend(examples)
        for name, shape in Network.head_shapes(len(self._labels.slots), len(self._labels.intents)).items():
            average = self._average.get_parameter(name)
            if average.shape != shape:
                for tensor in (average, *self._student.tensors_shaped_like(name)):
                    grown = torch.zeros(shape)
                    grown[tuple(map(slice, tensor.shape))] = tensor.data
                    tensor.data = grown
        return self._student

    def _shuffled_batches(
        self, examples: Sequence[Utterance]
    ) -> Iterator[tuple[list[Utterance], list[Features]]]:
        order, sizes = self._random.permutation(len(examples)), [len(each.text) for each in examples]
        for indices in _split(order, _CHUNK, sizes, _CHUNK_CHARACTERS):
            chunk = [examples[i] for i in indices]
            features = self._features.get([example.text for example in chunk])
            lengths = [len(each.tokens) for each in features]
            ranked = np.argsort(lengths * self._random.uniform(1, 1.2, len(chunk)))  # Like, not equal.
            batches = _split(ranked, _BATCH, lengths, _TOKENS_AT_ONCE)
            for batch in (batches[number] for number in self._random.permutation(len(batches))):
                yield [chunk[i] for i in batch], [features[i] for i in batch]

    def _predict(self, predictions: list[Prediction], features: list[Features], links: crf.Floats) -> None:
        batch = Batch.of(features)
        tag_scores, intent_scores = self._average(batch)
        decoded = crf.decode(crf.potentials(tag_scores.numpy()), links, batch.bounds)
        self._labels.add_spans(predictions, [each.tokens for each in features], decoded)
        if self._labels.intents:
            self._labels.add_intents(predictions, intent_scores.softmax(1).numpy())


def _split(indices: crf.Ints, count: int, sizes: Sequence[int], most: int) -> list[list[int]]:
    """Equal parts of at most `count` indices, and smaller ones where their sizes would pass `most`."""
    parts = np.array_split(indices, max(1, math.ceil(len(indices) / count)))
    return [small for part in parts for small in within(part.tolist(), sizes, most)]
