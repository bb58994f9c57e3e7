"""The `rnn` tagger: frozen contextual features, a BiLSTM and a CRF."""

from pathlib import Path

import torch

from slotstream.taggers import Recipe
from slotstream.taggers.neural import layers
from slotstream.taggers.neural.encoder.loading import Encoder
from slotstream.taggers.neural.features import FeatureCache
from slotstream.taggers.neural.rnn.bilstm import BiLstm
from slotstream.taggers.neural.schedule import Epochs
from slotstream.taggers.neural.tagger import NeuralTagger

_PEAK_RATE = 7e-3


class RnnTagger(NeuralTagger):
    epochs = Epochs(usual=10, least=3, least_steps=300, enough_examples_seen=160_000)
    update_share = 2 / 7
    stored_as = torch.float32

    def __init__(self, recipe: Recipe, state: Path, seed: int) -> None:
        encoder = Encoder(recipe, state, layers.native_dtype())
        self._width = encoder.width
        super().__init__(recipe, FeatureCache(encoder), encoder.dtype, _PEAK_RATE, seed)

    def _new_network(self) -> BiLstm:
        return BiLstm(self._width, self.recipe.attention_pooling)
