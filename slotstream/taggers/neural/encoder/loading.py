"""A Hugging Face encoder, as it is kept in a state folder."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from slotstream.taggers import Recipe
from slotstream.taggers.batching import filled
from slotstream.taggers.compiled import Ints
from slotstream.taggers.neural.encoder import bert, quantised
from slotstream.taggers.neural.encoder.backbone import Backbone
from slotstream.taggers.neural.encoder.pieces import Pieces
from slotstream.taggers.neural.layers import converted, rows

_TRIED = "wake me at six tomorrow play some jazz"


def fetch_if_missing(recipe: Recipe, state: Path) -> None:
    if not (folder := recipe.encoder_folder(state)).exists():
        from slotstream.taggers.neural.encoder import pretrained

        pretrained.copy_lower_layers(str(recipe.encoder), recipe.encoder_layers, folder, _agrees)


@torch.inference_mode()
def _agrees(folder: Path, reference: Callable[[torch.Tensor], torch.Tensor]) -> bool:
    """On two texts, since the shorter one shows whether padding is ignored."""
    pieces, backbone = open_encoder(folder)
    words = np.array([pieces.split([" " + word])[0] for word in _TRIED.split()], np.int32)
    laid_out, windows, wanted, _ = pieces.lay_out(words, np.array([0, 5, len(words)]))
    found = backbone.eval()(rows(pieces.table, filled(laid_out)), windows, wanted)[: len(wanted)]
    expected = torch.cat([reference(torch.from_numpy(each)) for each in np.split(laid_out, windows[1:-1])])[
        wanted
    ]
    return bool((found - expected).norm() <= 0.01 * expected.norm())


def open_encoder(folder: Path) -> tuple[Pieces, Backbone]:
    """`transformers` takes seconds to import, and a BERT does without it."""
    config = json.loads((folder / "config.json").read_bytes())
    if bert.is_bert(config):
        table, backbone = bert.load(folder, config)
    else:
        from slotstream.taggers.neural.encoder import pretrained

        table, backbone = pretrained.load(folder)
    return Pieces(folder, config, table), backbone


class Encoder:
    """Frozen layers, which stand where the paper has ELMo: each word's vector knows its neighbours."""

    def __init__(
        self, pieces: Pieces, backbone: Backbone, dtype: torch.dtype, *, is_first_edition: bool = False
    ) -> None:
        self.pieces, self.is_first_edition = pieces, is_first_edition
        self.width = backbone.width
        self._backbone: Callable[[torch.Tensor, Ints, Ints], torch.Tensor]
        in_8_bits = isinstance(backbone, bert.Bert) and quantised.is_fast_here() and not is_first_edition
        self._dtype = torch.float32 if in_8_bits else dtype
        # A twin, since the `transformer` tagger may move the backbone itself to a GPU.
        twin = converted(backbone, lambda weights: weights.to(self._dtype)).eval()
        self._backbone = quantised.QuantisedBert(twin) if in_8_bits and isinstance(twin, bert.Bert) else twin

    @torch.inference_mode()
    def encode(self, words: NDArray[np.int32], bounds: Ints) -> torch.Tensor:
        """(words, width), for split words laid end to end with each utterance's first at `bounds`."""
        pieces, windows, wanted, firsts = self.pieces.lay_out(words, bounds)
        states = self._backbone(rows(self.pieces.table, filled(pieces)).to(self._dtype), windows, wanted)
        means = functional.embedding_bag(torch.arange(len(wanted)), states, torch.from_numpy(firsts))
        return functional.layer_norm(means, means.shape[1:]).to(torch.bfloat16)
