"""All that the `rnn` and `transformer` taggers do alike, which is everything but their networks."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from slotstream.scoring import Report
from slotstream.taggers import Progress, Recipe
from slotstream.taggers.base import Arrays, Asking, BaseTagger, blanks_for
from slotstream.taggers.batching import chunks
from slotstream.taggers.compiled import Floats
from slotstream.taggers.familiarity import Familiarity, Scale, cross_validated
from slotstream.taggers.labels import in_words
from slotstream.taggers.neural import ensemble
from slotstream.taggers.neural.averaging import AveragedNetwork
from slotstream.taggers.neural.encoder.loading import Encoder
from slotstream.taggers.neural.features import FeatureCache
from slotstream.taggers.neural.layers import converted, own_copy, with_weights
from slotstream.taggers.neural.network import Network
from slotstream.taggers.neural.predictor import Predictor
from slotstream.taggers.neural.prototypes import Advice, Prototypes, closeness_after
from slotstream.taggers.neural.schedule import Batch, Epochs, shuffled_batches, warmup_cosine
from slotstream.taggers.neural.trainer import Trainer
from slotstream.taggers.neural.validation import BestKeeper, Part, stratified_folds
from slotstream.taggers.variation import WithVariants
from slotstream.utterance import Prediction, Utterance

_LEAST_SLICES = 10  # Without folds, `keep_best` validates on at most a tenth.
_MOST_VALIDATED = 1000
_CHARACTERS_FOR_SENTENCES = 30_000
_SHARE_FOR_PROTOTYPES = 0.2  # Of the epochs. More than one, for the variants.
_STORED_AS = torch.float16  # Half the disk, and finer than the bfloat16 that some CPUs compute in.
# Once scored, a network learns its own fold too. Else an ensemble can do worse than one network.
_FINISHING_EPOCH_SHARE, _FINISHING_RATE_SHARE = 0.4, 0.5


class Design(NamedTuple):
    """A kind of network, and how it learns."""

    new: Callable[[], Network]
    epochs: Epochs
    rate: float
    update_share: float
    """An update's learning rate, as a share of full training's peak."""


class NeuralTagger(BaseTagger):
    _predictor: Predictor | None
    _scale = Scale()

    def __init__(self, recipe: Recipe, encoder: Encoder, designs: Sequence[Design], seed: int) -> None:
        """Each fold has a network of each design. The recipe's rate is for the first, and costliest."""
        super().__init__(recipe, seed, encoder.pieces.whole_words())
        self._features, self._seed = FeatureCache(encoder), seed
        self.design = designs[0]._replace(rate=recipe.learning_rate or designs[0].rate)
        self._untrained = {self._seeded(each): each for each in (self.design, *designs[1:])}
        self._start(list(map(AveragedNetwork, self._untrained)), Prototypes(encoder.width))

    def _pretrained(self, examples: Sequence[Utterance], progress: Progress) -> Network | None:
        """A network for every fold to start from."""
        return None

    def uncache(self, texts: Sequence[str]) -> None:
        self._features.drop(texts)

    def _train(self, examples: Sequence[Utterance], progress: Progress, fold: int | None) -> None:
        recipe = self.recipe
        folds = range(recipe.folds) if fold is None else [fold]
        epochs = {
            each: recipe.epochs or each.epochs.count_for(len(examples)) for each in self._untrained.values()
        }
        finishing = {
            each: max(1, int(n * _FINISHING_EPOCH_SHARE)) * (recipe.folds > 1) for each, n in epochs.items()
        }
        total = recipe.pretrain_epochs + len(folds) * (epochs[self.design] + finishing[self.design])
        passed = 0

        def stage(design: Design, length: int) -> Progress:
            nonlocal passed
            before, passed = passed, passed + (length := length * (design is self.design))
            return lambda done: progress((before + done * length) / total)

        if fold is not None:  # Else every network would start and shuffle alike.
            self._random = np.random.default_rng([self._seed, fold])
        self._start([], None)
        self._scale = cross_validated(examples, self._closeness_after, self._speller)
        starts = {self.design: self._pretrained(examples, stage(self.design, recipe.pretrain_epochs))}
        for learned, validated in self._split(examples, folds):
            networks = {}
            for each, count in epochs.items():
                start = AveragedNetwork(starts.get(each) or self._seeded(each))
                networks[each] = self._fit(start, learned, validated, count, each.rate, stage(each, count))
            if recipe.folds > 1:
                f1 = self._report([network.average for network in networks.values()], validated).overall.f1
                self.fold_f1 += [] if f1 is None else [f1]
                for each, count in finishing.items():
                    rate = each.rate * _FINISHING_RATE_SHARE
                    networks[each] = self._fit(networks[each], examples, [], count, rate, stage(each, count))
            self._networks += networks.values()

    def _learn(self, examples: Sequence[Utterance]) -> None:
        self._predictor = None
        for _, batch in shuffled_batches(examples, self._features, self._random):
            self._add_to_prototypes(batch, weight=1.0, repeats=1)
        advice = self._advice()
        rates = {type(like): each.rate * each.update_share for like, each in self._untrained.items()}
        for _, batch in shuffled_batches(examples, self._features, self._random):
            for network in self._networks:
                network.step(*batch, self._labels, rates[type(network.average)], advice)

    def _fill_in(self, predictions: list[Prediction], asking: Asking) -> None:
        predictor = self._predictor or self._predictor_of(self._stored_networks(), self._advice())
        self._predictor = predictor
        predictor.fill_in(predictions, asking)

    def _weights(self) -> tuple[dict[str, Any], Arrays]:
        weights = ensemble.named_together(
            [network.state_dict() for network in self._stored_networks(copy=True)]
        )
        arrays = {name: tensor.cpu().numpy() for name, tensor in weights.items()}
        return {"steps": self._networks[0].steps, "scale": list(self._scale)}, arrays | (
            self._prototypes.arrays() if self._prototypes else {}
        )

    def _restore(self, config: dict[str, Any], arrays: Arrays) -> None:
        networks, self._scale = [], Scale(*config.get("scale", ()))
        for each in ensemble.named_apart(arrays):
            like = max(self._untrained, key=lambda one: len(each.keys() & one.state_dict().keys()))
            weights = {name: torch.from_numpy(a).to(like.transitions.device) for name, a in each.items()}
            networks.append(AveragedNetwork(with_weights(like, weights), config["steps"]))
        self._start(networks, None if self.recipe.is_first_edition else Prototypes.stored_in(arrays))

    def _start(self, networks: list[AveragedNetwork], prototypes: Prototypes | None) -> None:
        self._networks, self._prototypes, self._predictor = networks, prototypes, None

    def _advice(self) -> Advice | None:
        return Advice(self._prototypes) if self._prototypes else None

    def _add_to_prototypes(self, batch: Batch, *, weight: float, repeats: int) -> None:
        if prototypes := self._prototypes:
            if new := list(self._labels.intents)[len(prototypes.met) :]:
                prototypes.add_names(self._features.compute(list(map(in_words, new))).sentences())
            prototypes.add(*batch, self._labels, weight, repeats)

    def _seeded(self, design: Design) -> Network:
        torch.manual_seed(int(self._random.integers(1 << 32)))
        return design.new()

    def _stored_networks(self, *, copy: bool = False) -> list[Network]:
        """Rounded as a checkpoint is, so that a tagger and its checkpoint answer alike."""
        return [converted(each.average, lambda w: w.to(_STORED_AS, copy=copy)) for each in self._networks]

    def _predictor_of(self, networks: Sequence[Network], advice: Advice | None = None) -> Predictor:
        familiarity = Familiarity(self._labels, self._speller, self._scale)
        return Predictor(networks, self._labels, self._features, advice, familiarity)

    def _closeness_after(self, learned: list[Utterance], asked: list[Utterance]) -> Floats:
        parts = chunks((each.text for each in learned + asked), _CHARACTERS_FOR_SENTENCES, len)
        vectors = [self._features.joined(self._features.get(part)).sentences() for part in parts]
        return closeness_after(learned, torch.cat(vectors), self._labels)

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

    def _report(self, networks: Sequence[Network], validated: list[Utterance]) -> Report:
        predictions = blanks_for(validated)
        self._predictor_of(networks).fill_in(predictions, Asking(cache=True))
        return Report().add(validated, predictions)

    def _fit(
        self,
        start: AveragedNetwork,
        learned: Sequence[Utterance],
        validated: list[Utterance],
        epochs: int,
        rate: float,
        progress: Progress,
    ) -> AveragedNetwork:
        def score(network: Network) -> float:
            found = self._report([network], validated)
            return found.overall.f1 or found.intent_accuracy or 0.0

        trainer, steps = Trainer(start.average), start.steps
        keeper = BestKeeper(score, epochs) if self.recipe.keep_best and validated else None
        self._prototypes = Prototypes(self._features.width)  # Those of the last stage are kept.
        varied, counted = WithVariants(learned, self._random), math.ceil(epochs * _SHARE_FOR_PROTOTYPES)
        for done, batch in shuffled_batches(varied, self._features, self._random, epochs):
            if done * epochs < counted:
                self._add_to_prototypes(batch, weight=1 / counted, repeats=epochs)
            trainer.step(*batch, self._labels, rate * (warmup_cosine(done) if self.recipe.cosine else 1))
            steps += 1
            progress(done)
            if keeper:
                keeper.check_if_due(trainer.network, done)
        if keeper:
            keeper.check_if_due(trainer.network, 1)
        network = (keeper and keeper.best) or own_copy(trainer.network)  # Without the optimiser.
        return AveragedNetwork(network, steps)
