"""The `rnn` tagger: frozen contextual features, a BiLSTM and a CRF."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

from slotstream.taggers import Progress, Recipe
from slotstream.taggers.base import Arrays
from slotstream.taggers.neural import layers
from slotstream.taggers.neural.encoder.loading import Encoder, open_encoder
from slotstream.taggers.neural.features import FeatureCache
from slotstream.taggers.neural.rnn.bilstm import BiLstm
from slotstream.taggers.neural.schedule import Epochs
from slotstream.taggers.neural.tagger import Design, NeuralTagger
from slotstream.utterance import Utterance

_EPOCHS = Epochs(usual=10, least=3, wanted_steps=640, enough_examples_seen=160_000)
_PEAK_RATE = 7e-3
_ENOUGH_FOR_ONE_LAYER = 5000  # Examples.


def bilstm_design(recipe: Recipe, width: int, dtype: torch.dtype) -> Design:
    return Design(
        partial(BiLstm, width, recipe.attention_pooling, dtype), _EPOCHS, _PEAK_RATE, update_share=2 / 7
    )


class RnnTagger(NeuralTagger):
    def __init__(self, recipe: Recipe, state: Path, seed: int) -> None:
        dtype, (pieces, backbone) = layers.native_dtype(), open_encoder(recipe.encoder_folder(state))
        encoder = Encoder(pieces, backbone, dtype, is_first_edition=recipe.is_first_edition)
        super().__init__(recipe, encoder, [bilstm_design(recipe, encoder.width, dtype)], seed)
        self._deep = self._features
        self._shallow = cache(lambda: FeatureCache(Encoder(pieces, backbone.lowest_layers(1), dtype)))

    def uncache(self, texts: Sequence[str]) -> None:
        for features in (self._deep, self._shallow()):
            features.drop(texts)

    def _train(self, examples: Sequence[Utterance], progress: Progress, fold: int | None) -> None:
        """The default's upper layers serve intents and small data, and halve the rate of tagging."""
        is_default = self.recipe.encoder_layers == Recipe.encoder_layers
        needs_no_depth = len(examples) >= _ENOUGH_FOR_ONE_LAYER and not self._labels.intents
        self._features = self._shallow() if is_default and needs_no_depth else self._deep
        super()._train(examples, progress, fold)

    def _weights(self) -> tuple[dict[str, Any], Arrays]:
        config, arrays = super()._weights()
        return config | {"one_layer": self._features is not self._deep}, arrays

    def _restore(self, config: dict[str, Any], arrays: Arrays) -> None:
        self._features = self._shallow() if config.get("one_layer") else self._deep
        super()._restore(config, arrays)
