"""A Hugging Face encoder, as it is kept in a state folder."""

import json
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from slotstream.taggers import Recipe
from slotstream.taggers.batching import filled
from slotstream.taggers.compiled import Ints
from slotstream.taggers.neural.encoder import bert
from slotstream.taggers.neural.encoder.backbone import Backbone
from slotstream.taggers.neural.encoder.pieces import Pieces
from slotstream.taggers.neural.layers import rows


def fetch_if_missing(recipe: Recipe, state: Path) -> None:
    if not (folder := recipe.encoder_folder(state)).exists():
        from slotstream.taggers.neural.encoder import pretrained

        pretrained.copy_lower_layers(str(recipe.encoder), recipe.encoder_layers, folder)


def open_encoder(recipe: Recipe, state: Path) -> tuple[Pieces, Backbone]:
    """`transformers` takes seconds to import, and a BERT does without it."""
    folder = recipe.encoder_folder(state)
    config = json.loads((folder / "config.json").read_bytes())
    if bert.is_bert(config):
        table, backbone = bert.load(folder, config)
    else:
        from slotstream.taggers.neural.encoder import pretrained

        table, backbone = pretrained.load(folder)
    return Pieces(folder, config, table), backbone


class Encoder:
    """Frozen lower layers, which stand where the paper has ELMo: each word's vector knows its neighbours."""

    def __init__(self, recipe: Recipe, state: Path, dtype: torch.dtype) -> None:
        self._pieces, backbone = open_encoder(recipe, state)
        self._backbone = backbone.to(dtype).eval()
        self.dtype, self.width, self.split = dtype, backbone.width, self._pieces.split

    @torch.inference_mode()
    def encode(self, words: NDArray[np.int32], bounds: Ints) -> torch.Tensor:
        """(words, width), for split words laid end to end with each utterance's first at `bounds`."""
        pieces, windows, wanted, firsts = self._pieces.lay_out(words, bounds)
        states = self._backbone(rows(self._pieces.table, filled(pieces)).to(self.dtype), windows, wanted)
        means = functional.embedding_bag(torch.arange(len(wanted)), states, torch.from_numpy(firsts))
        return functional.layer_norm(means, means.shape[1:])
