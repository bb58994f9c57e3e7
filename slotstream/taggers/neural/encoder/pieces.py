"""Split words into an encoder's pieces, and lay those out in windows that it can read."""

import json
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer

from slotstream.taggers.compiled import Ints, compiled

PIECES_PER_WORD = 8
_NO_PIECE = -1
_WINDOW_PIECES = 256


class Layout(NamedTuple):
    pieces: Ints
    windows: Ints  # Each one's first piece, then the total.
    wanted: Ints  # The pieces that belong to words, not to a window's frame.
    firsts: Ints  # Each word's first place in `wanted`.


class Pieces:
    """It never changes, so copies of a network share it."""

    dtype = torch.int32

    def __init__(self, folder: Path, config: dict[str, Any], table: torch.Tensor) -> None:
        self.table = table
        """The pretrained embedding of each piece."""
        self._window = min(_WINDOW_PIECES, config.get("max_position_embeddings", _WINDOW_PIECES) - 4)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        names = json.loads((folder / "tokenizer_config.json").read_bytes())
        self.unknown: int = self._tokenizer.token_to_id(names.get("unk_token") or "") or 0
        self.mask: int = self._tokenizer.token_to_id(names.get("mask_token") or "") or self.unknown
        framed = self._tokenizer.encode("a")
        special = framed.special_tokens_mask
        self._opening = np.array(framed.ids[: special.index(0)], np.int64)
        self._closing = np.array(framed.ids[len(special) - special[::-1].index(0) :], np.int64)

    def __deepcopy__(self, _: object) -> Self:
        return self

    def split(self, word: str) -> list[int]:
        """PIECES_PER_WORD numbers. The word keeps the space before it, if any."""
        pieces = self._tokenizer.encode(word, add_special_tokens=False).ids or [self.unknown]
        return (pieces + [_NO_PIECE] * PIECES_PER_WORD)[:PIECES_PER_WORD]

    def encode(self, words: NDArray[np.int32], bounds: Ints) -> torch.Tensor:
        """For an encoder that learns, the pieces are all that can be worked out once."""
        return torch.from_numpy(words)

    def lay_out(self, words: NDArray[np.int32], bounds: Ints) -> Layout:
        """Frame each utterance, cutting a long one between words so that each window fits the encoder."""
        return Layout(
            *_lay_out(np.ascontiguousarray(words), bounds, self._opening, self._closing, self._window)
        )


@compiled
def _lay_out(
    words: NDArray[np.int32], bounds: Ints, opening: Ints, closing: Ints, window: int
) -> tuple[Ints, Ints, Ints, Ints]:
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
