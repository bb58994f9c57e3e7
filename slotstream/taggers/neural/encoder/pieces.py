"""Split words into an encoder's pieces, and lay those out in windows that it can read."""

import json
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer

from slotstream.taggers.compiled import Ints, compiled

PIECES_PER_WORD = 8
_NO_PIECE = -1
SHARED = -2
"""Stands for the last piece of the token before, which covers this token too."""
_WINDOW_PIECES = 256


class Layout(NamedTuple):
    pieces: Ints
    windows: Ints  # Each one's first piece, then the total.
    wanted: Ints  # The pieces that belong to words, not to a window's frame.
    firsts: Ints  # Each word's first place in `wanted`.


class Pieces:
    """It never changes, so copies of a network share it."""

    def __init__(self, folder: Path, config: dict[str, Any], table: torch.Tensor) -> None:
        self.table = table
        """The pretrained embedding of each piece."""
        self._window = min(_WINDOW_PIECES, config.get("max_position_embeddings", _WINDOW_PIECES) - 4)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        names = json.loads((folder / "tokenizer_config.json").read_bytes())
        self.unknown: int = self._tokenizer.token_to_id(names.get("unk_token") or "") or 0
        self.mask: int = self._tokenizer.token_to_id(names.get("mask_token") or "") or self.unknown
        framed = self._tokenizer.encode("a")
        self._marks_starts = any(piece.startswith("▁") for piece in self._tokenizer.encode(" a").tokens)
        special = framed.special_tokens_mask
        self._opening = np.array(framed.ids[: special.index(0)], np.int64)
        self._closing = np.array(framed.ids[len(special) - special[::-1].index(0) :], np.int64)

    def __deepcopy__(self, _: object) -> Self:
        return self

    def whole_words(self) -> list[str]:
        """The pieces that can be a word on their own."""
        start = "".join(self._tokenizer.encode(" a", add_special_tokens=False).tokens).removesuffix("a")
        pieces = (
            piece.removeprefix(start) for piece in self._tokenizer.get_vocab() if piece.startswith(start)
        )
        return [piece for piece in pieces if piece.isalpha()]

    def split(self, run: Sequence[str]) -> list[list[int]]:
        """PIECES_PER_WORD numbers for each of some tokens that touch. The first keeps any space before it."""
        pieces = self._split_together(run) if self._marks_starts and len(run) > 1 else map(self._split, run)
        return [
            [*(each or [self.unknown]), *[_NO_PIECE] * PIECES_PER_WORD][:PIECES_PER_WORD] for each in pieces
        ]

    def _split(self, token: str) -> list[int]:
        pieces: list[int] = self._tokenizer.encode(token, add_special_tokens=False).ids
        return pieces

    def _split_together(self, run: Sequence[str]) -> list[list[int]]:
        """SentencePiece would take each token for the start of a word. A piece may cover several tokens."""
        ends, found = (
            list(accumulate(map(len, run))),
            self._tokenizer.encode("".join(run), add_special_tokens=False),
        )
        pieces: list[list[int]] = [[] for _ in run]
        for piece, (start, end) in zip(found.ids, found.offsets, strict=True):
            first, last = (min(bisect_right(ends, at), len(run) - 1) for at in (start, max(start, end - 1)))
            pieces[first].append(piece)
            for token in range(first + 1, last + 1):
                pieces[token].append(SHARED)
        return pieces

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
                    if words[word, k] == SHARED:
                        wanted[taken + k] = wanted[taken + k - 1]
                    else:
                        pieces[at], wanted[taken + k] = words[word, k], at
                        room, at = room - 1, at + 1
                word, taken = word + 1, taken + count
            for piece in closing:
                pieces[at], at = piece, at + 1
            windows.append(at)
    return pieces[:at], np.array(windows), wanted[:taken], firsts
