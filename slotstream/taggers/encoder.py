"""The frozen lower layers of a Hugging Face encoder, which stand where the paper has ELMo."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer
from torch.nn import functional

from slotstream.taggers import DEFAULT_LAYERS, Recipe
from slotstream.taggers.bert import Bert, is_bert
from slotstream.taggers.compiled import Ints, compiled

PIECES_PER_WORD = 8
_NO_PIECE = -1
_WINDOW_PIECES = 256


class Encoder:
    """Gives each word of an utterance a vector that depends on its neighbours."""

    def __init__(self, recipe: Recipe, state: Path, dtype: torch.dtype) -> None:
        folder = recipe.encoder_folder(state)
        if not folder.exists():
            from slotstream.taggers.pretrained import copy_lower_layers

            copy_lower_layers(str(recipe.encoder), recipe.encoder_layers or DEFAULT_LAYERS, folder)
        config = json.loads((folder / "config.json").read_bytes())
        self._model: Callable[[Ints, Ints, Ints], torch.Tensor]
        if is_bert(config):
            self._model = Bert(folder, config, dtype)
        else:
            from slotstream.taggers.pretrained import AnyModel

            self._model = AnyModel(folder, dtype)
        self.dtype = dtype
        self._window = min(_WINDOW_PIECES, config.get("max_position_embeddings", _WINDOW_PIECES) - 4)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        unknown = json.loads((folder / "tokenizer_config.json").read_bytes()).get("unk_token")
        self._filler: int = (unknown and self._tokenizer.token_to_id(unknown)) or 0
        framed = self._tokenizer.encode("a")
        special = framed.special_tokens_mask
        self._opening = np.array(framed.ids[: special.index(0)], np.int64)
        self._closing = np.array(framed.ids[len(special) - special[::-1].index(0) :], np.int64)
        self.width = self.encode(np.array([self.split("a")], np.int32), np.array([0, 1])).shape[1]

    def split(self, word: str) -> list[int]:
        """PIECES_PER_WORD numbers. The word keeps the space before it, if any."""
        pieces = self._tokenizer.encode(word, add_special_tokens=False).ids or [self._filler]
        return (pieces + [_NO_PIECE] * PIECES_PER_WORD)[:PIECES_PER_WORD]

    @torch.inference_mode()
    def encode(self, words: NDArray[np.int32], bounds: Ints) -> torch.Tensor:
        """(words, width), for split words laid end to end with each utterance's first at `bounds`."""
        pieces, windows, wanted, firsts = _lay_out(words, bounds, self._opening, self._closing, self._window)
        states = self._model(pieces, windows, wanted)
        means = functional.embedding_bag(torch.arange(len(wanted)), states, torch.from_numpy(firsts))
        return functional.layer_norm(means, means.shape[1:])


@compiled
def _lay_out(
    words: NDArray[np.int32], bounds: Ints, opening: Ints, closing: Ints, window: int
) -> tuple[Ints, Ints, Ints, Ints]:
    """Frame each utterance, cutting a long one between words so that each window fits the encoder.

    Returns the pieces, the windows' bounds, which pieces belong to words, and each word's first of those.
    """
    pieces = np.empty(len(words) * (PIECES_PER_WORD + len(opening) + len(closing)), np.int64)
    wanted, firsts, windows = np.empty(words.size, np.int64), np.empty(len(words), np.int64), [0]
    at, taken = 0, 0
    for n in range(len(bounds) - 1):
        word = bounds[n]
        while word < bounds[n + 1]:
            for piece in opening:
                pieces[at], at = piece, at + 1
            room = window
            while word < bounds[n + 1]:
                count = 0
                while count < PIECES_PER_WORD and words[word, count] != _NO_PIECE:
                    count += 1
                if count > room:
                    break
                firsts[word] = taken
                for k in range(count):
                    pieces[at + k], wanted[taken + k] = words[word, k], at + k
                word, room, at, taken = word + 1, room - count, at + count, taken + count
            for piece in closing:
                pieces[at], at = piece, at + 1
            windows.append(at)
    return pieces[:at], np.array(windows), wanted[:taken], firsts
