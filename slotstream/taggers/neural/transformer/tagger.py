"""The `transformer` tagger: a fully fine-tuned encoder, a BiLSTM and a CRF."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch

from slotstream.taggers import Progress, Recipe
from slotstream.taggers.neural import layers
from slotstream.taggers.neural.encoder.loading import Encoder, open_encoder
from slotstream.taggers.neural.network import Network
from slotstream.taggers.neural.rnn.tagger import bilstm_design
from slotstream.taggers.neural.schedule import Epochs, shuffled_batches
from slotstream.taggers.neural.tagger import Design, NeuralTagger
from slotstream.taggers.neural.transformer import masking
from slotstream.taggers.neural.transformer.network import TunedEncoder
from slotstream.utterance import Utterance

_EPOCHS = Epochs(usual=5, least=2, wanted_steps=400, enough_examples_seen=60_000)
_RATE_AT_768, _HIGHEST_RATE = 8e-5, 4e-4


class TransformerTagger(NeuralTagger):
    """Beside the encoder that it tunes, it has the `rnn` tagger's network on a frozen copy of the lower half.

    That costs little, errs in other places, and finds slots better where examples are few.
    """

    def __init__(self, recipe: Recipe, state: Path, seed: int) -> None:
        self._unlabelled = recipe.unlabelled_file(state) if recipe.pretrain_text else None
        pieces, backbone = open_encoder(recipe.encoder_folder(state))
        (device, dtype), on_cpu = _hardware(), layers.native_dtype()
        # A wide encoder needs a lower rate: each unit sums more changes, and such encoders are deeper too.
        rate = recipe.learning_rate or min(_HIGHEST_RATE, _RATE_AT_768 * (768 / backbone.width) ** 2)
        lower_half = backbone.lowest_layers(math.ceil(backbone.depth / 2))
        frozen = Encoder(pieces, lower_half, on_cpu, is_first_edition=recipe.is_first_edition)
        tuned = Design(
            lambda: TunedEncoder(pieces, backbone, recipe, dtype, rate).to(device),
            _EPOCHS,
            rate,
            update_share=0.3,
        )
        super().__init__(recipe, frozen, [tuned, bilstm_design(recipe, backbone.width, on_cpu)], seed)

    def _pretrained(self, examples: Sequence[Utterance], progress: Progress) -> Network | None:
        if not self.recipe.pretrain_epochs:
            return None
        texts = masking.Corpus(examples, self._unlabelled)
        batches = shuffled_batches(texts, self._features, self._random, self.recipe.pretrain_epochs)
        torch.manual_seed(int(self._random.integers(1 << 32)))
        network = self.design.new()
        assert isinstance(network, TunedEncoder)
        return masking.pretrain(network, batches, self.design.rate, self._random, progress)


def _hardware() -> tuple[torch.device, torch.dtype]:
    if not torch.cuda.is_available():
        return torch.device("cpu"), layers.native_dtype()
    native = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.device("cuda"), torch.bfloat16 if native else torch.float32
