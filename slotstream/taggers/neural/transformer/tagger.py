"""The `transformer` tagger: a fully fine-tuned encoder and a CRF."""

from collections.abc import Sequence
from pathlib import Path

import torch

from slotstream.taggers import Progress, Recipe
from slotstream.taggers.neural import layers
from slotstream.taggers.neural.encoder.loading import Encoder, open_encoder
from slotstream.taggers.neural.network import Network
from slotstream.taggers.neural.schedule import Epochs, shuffled_batches
from slotstream.taggers.neural.tagger import NeuralTagger
from slotstream.taggers.neural.transformer import masking
from slotstream.taggers.neural.transformer.network import TunedEncoder
from slotstream.utterance import Utterance

_RATE_AT_768, _HIGHEST_RATE = 8e-5, 4e-4


class TransformerTagger(NeuralTagger):
    epochs = Epochs(usual=5, least=2, wanted_steps=640, enough_examples_seen=60_000)
    update_share = 0.3

    def __init__(self, recipe: Recipe, state: Path, seed: int) -> None:
        self._unlabelled = recipe.unlabelled_file(state) if recipe.pretrain_text else None
        self._pieces, self._backbone = open_encoder(recipe.encoder_folder(state))
        self._device, dtype = _hardware()
        # A wide encoder needs a lower rate: each unit sums more changes, and such encoders are deeper too.
        rate = recipe.learning_rate or min(_HIGHEST_RATE, _RATE_AT_768 * (768 / self._backbone.width) ** 2)
        frozen = Encoder(
            self._pieces, self._backbone, layers.native_dtype(), is_first_edition=recipe.is_first_edition
        )
        super().__init__(recipe, frozen, dtype, rate, seed)

    def _new_network(self) -> TunedEncoder:
        return TunedEncoder(self._pieces, self._backbone, self.recipe, self._dtype, self.rate).to(
            self._device
        )

    def _pretrained(self, examples: Sequence[Utterance], progress: Progress) -> Network | None:
        if not self.recipe.pretrain_epochs:
            return None
        texts = masking.Corpus(examples, self._unlabelled)
        batches = shuffled_batches(texts, self._features, self._random, self.recipe.pretrain_epochs)
        torch.manual_seed(int(self._random.integers(1 << 32)))
        return masking.pretrain(self._new_network(), batches, self.rate, self._random, progress)


def _hardware() -> tuple[torch.device, torch.dtype]:
    if not torch.cuda.is_available():
        return torch.device("cpu"), layers.native_dtype()
    native = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.device("cuda"), torch.bfloat16 if native else torch.float32
