"""All that the `rnn` and `transformer` taggers do alike, which is everything but their networks."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
import torch

from slotstream.scoring import Report
from slotstream.taggers import Progress, Recipe, Snapshot, ensemble
from slotstream.taggers.committee import Committee
from slotstream.taggers.features import FeatureCache
from slotstream.taggers.labels import Labels
from slotstream.taggers.layers import converted, own_copy, with_weights
from slotstream.taggers.member import Member
from slotstream.taggers.schedule import Epochs, shuffled_batches, warmup_cosine
from slotstream.taggers.scorer import Scorer
from slotstream.taggers.student import Student
from slotstream.taggers.validation import BestKeeper, Part, stratified_folds
from slotstream.utterance import Prediction, Utterance

_LEAST_SLICES = 10  # Without folds, `keep_best` validates on at most a tenth.
_MOST_VALIDATED = 1000
# Once scored, a member learns its own fold too. Else an ensemble can do worse than one network.
_FINISHING_EPOCH_SHARE, _FINISHING_RATE_SHARE = 0.4, 0.5


class NeuralTagger(ABC):
    epochs: ClassVar[Epochs]
    update_share: ClassVar[float]
    """An update's learning rate, as a share of full training's peak."""
    stored_as: ClassVar[torch.dtype]
    _committee: Committee | None

    def __init__(
        self, recipe: Recipe, features: FeatureCache, dtype: torch.dtype, rate: float, seed: int
    ) -> None:
        self.recipe, self._features, self._dtype = recipe, features, dtype
        self.rate, self._seed = recipe.learning_rate or rate, seed
        self._random = np.random.default_rng(seed)
        self._start(Labels(), [Member(self._seeded_network())], [])

    @abstractmethod
    def _new_network(self) -> Scorer: ...

    def _pretrained(self, examples: Sequence[Utterance], progress: Progress) -> Scorer | None:
        """A network for every fold to start from."""
        return None

    def train(
        self, examples: Sequence[Utterance], progress: Progress | None = None, fold: int | None = None
    ) -> None:
        recipe, labels = self.recipe, Labels()
        examples = labels.admit(examples)
        folds = range(recipe.folds) if fold is None else [fold]
        epochs = recipe.epochs or self.epochs.count_for(len(examples))
        finishing = max(1, int(epochs * _FINISHING_EPOCH_SHARE)) if recipe.folds > 1 else 0
        total = recipe.pretrain_epochs + len(folds) * (epochs + finishing)

        def stage(before: int, length: int) -> Progress:
            return lambda done: progress((before + done * length) / total) if progress else None

        if fold is not None:  # Else every member would start and shuffle alike.
            self._random = np.random.default_rng([self._seed, fold])
        self._start(labels, [], [])
        start = self._pretrained(examples, stage(0, recipe.pretrain_epochs))
        for number, (learned, validated) in enumerate(self._split(examples, folds)):
            before = recipe.pretrain_epochs + number * (epochs + finishing)
            member = Member(start or self._seeded_network())
            member = self._fit(member, learned, validated, epochs, self.rate, stage(before, epochs))
            if finishing:
                if (f1 := self._report(member.average, validated).overall.f1) is not None:
                    self.fold_f1.append(f1)
                rate = self.rate * _FINISHING_RATE_SHARE
                member = self._fit(member, examples, [], finishing, rate, stage(before + epochs, finishing))
            self._members.append(member)

    def learn(self, examples: Sequence[Utterance]) -> None:
        self._committee = None
        for _, batch in shuffled_batches(self._labels.admit(examples), self._features, self._random):
            for member in self._members:
                member.step(*batch, self._labels, self.rate * self.update_share)

    def tag(self, texts: Sequence[str], *, again: bool = False) -> list[Prediction]:
        committee = self._committee = self._committee or self._committee_of(self._stored_networks())
        return committee.tag(texts, again=again)

    def uncache(self, texts: Sequence[str]) -> None:
        self._features.drop(texts)

    def snapshot(self) -> Snapshot:
        weights = ensemble.named_together(
            [network.state_dict() for network in self._stored_networks(copy=True)]
        )
        config = {"labels": self._labels.to_dict(), "steps": self._members[0].steps, "fold_f1": self.fold_f1}
        return Snapshot(self.recipe, config, {name: tensor.cpu().numpy() for name, tensor in weights.items()})

    def restored(self, snapshot: Snapshot) -> Self:
        twin, config, like = copy.copy(self), snapshot.config, self._members[0].average
        weights = {
            name: torch.from_numpy(a).to(like.transitions.device) for name, a in snapshot.arrays.items()
        }
        members = [
            Member(with_weights(like, each), config["steps"]) for each in ensemble.named_apart(weights)
        ]
        twin._start(Labels(**config["labels"]), members, config.get("fold_f1", []))
        return twin

    def _start(self, labels: Labels, members: list[Member], fold_f1: list[float]) -> None:
        self._labels, self._members, self.fold_f1 = labels, members, fold_f1
        self._committee = None

    def _seeded_network(self) -> Scorer:
        torch.manual_seed(int(self._random.integers(1 << 32)))
        return self._new_network()

    def _stored_networks(self, *, copy: bool = False) -> list[Scorer]:
        """Rounded as a checkpoint is, so that a tagger and its checkpoint answer alike."""
        return [converted(each.average, lambda w: w.to(self.stored_as, copy=copy)) for each in self._members]

    def _committee_of(self, networks: Sequence[Scorer]) -> Committee:
        return Committee(networks, self._labels, self._features, self._dtype)

    def _split(
        self, examples: Sequence[Utterance], folds: Sequence[int]
    ) -> list[tuple[Sequence[Utterance], list[Utterance]]]:
        """What each fold learns and validates on. The seed alone decides, so folds can be trained apart."""
        parts = self.recipe.folds
        if parts == 1 and not self.recipe.keep_best:
            return [(examples, [])]
        parts = parts if parts > 1 else max(_LEAST_SLICES, len(examples) // _MOST_VALIDATED)
        fold_of = stratified_folds(examples, parts, np.random.default_rng(self._seed))
        held = (self._random.permutation(np.flatnonzero(fold_of == fold))[:_MOST_VALIDATED] for fold in folds)
        return [
            (Part(examples, np.flatnonzero(fold_of != fold)), list(Part(examples, indices)))
            for fold, indices in zip(folds, held, strict=True)
        ]

    def _report(self, network: Scorer, validated: list[Utterance]) -> Report:
        predictions = self._committee_of([network]).tag([each.text for each in validated], again=True)
        return Report().add(validated, predictions)

    def _fit(
        self,
        start: Member,
        learned: Sequence[Utterance],
        validated: list[Utterance],
        epochs: int,
        rate: float,
        progress: Progress,
    ) -> Member:
        def score(network: Scorer) -> float:
            found = self._report(network, validated)
            return found.overall.f1 or found.intent_accuracy or 0.0

        student, steps = Student(start.average), start.steps
        keeper = BestKeeper(score, epochs) if self.recipe.keep_best and validated else None
        for done, batch in shuffled_batches(learned, self._features, self._random, epochs):
            student.step(*batch, self._labels, rate * (warmup_cosine(done) if self.recipe.cosine else 1))
            steps += 1
            progress(done)
            if keeper:
                keeper.check_if_due(student.network, done)
        if keeper:
            keeper.check_if_due(student.network, 1)
        return Member((keeper and keeper.best) or own_copy(student.network), steps)  # Without the optimiser.
