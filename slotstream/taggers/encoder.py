"""The frozen lower layers of a Hugging Face encoder, which stand where the paper has ELMo."""

import shutil
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

import numpy as np
import torch
import transformers
from torch.nn import functional

from slotstream.errors import SlotstreamError
from slotstream.files import move_into_place
from slotstream.taggers.batching import by_length, padding_mask
from slotstream.utterance import digest

LAYERS = 2  # Deeper layers cost more and tagged no better.
_WINDOW_PIECES = 256
_PIECES_PER_WORD = 8


class Encoder:
    """Gives each word of an utterance a vector that depends on its neighbours."""

    def __init__(self, name: str, state: Path, dtype: torch.dtype) -> None:
        transformers.logging.set_verbosity_error()  # Leaving out the upper layers is no cause for warning.
        transformers.logging.disable_progress_bar()
        folder = state / "encoders" / digest(name).hex()[:16]
        if not folder.exists():
            _copy_lower_layers(name, folder)
        self._model = transformers.AutoModel.from_pretrained(folder, dtype=dtype).eval()
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.width: int = self._model.config.hidden_size
        self._pieces = lru_cache(maxsize=100_000)(self._split_word)
        self._filler: int = self._tokenizer.unk_token_id or 0
        framed = self._tokenizer("a", return_special_tokens_mask=True)
        special = framed["special_tokens_mask"]
        self._opening: list[int] = framed["input_ids"][: special.index(0)]
        self._closing: list[int] = framed["input_ids"][len(special) - special[::-1].index(0) :]
        positions = getattr(self._model.config, "max_position_embeddings", _WINDOW_PIECES)
        self._window = min(_WINDOW_PIECES, positions - 4)

    @torch.no_grad()
    def encode(self, utterances: Sequence[Sequence[str]]) -> list[torch.Tensor]:
        """One (words, width) tensor for each utterance. A word keeps the space before it, if any."""
        split = [self._windows(words) for words in utterances]
        windows = [window for parts in split for window in parts]
        encoded: dict[int, torch.Tensor] = {}
        for batch in by_length([sum(map(len, window)) for window in windows], max_tokens=1024):
            encoded.update(zip(batch, self._encode_windows([windows[i] for i in batch]), strict=True))
        ends = accumulate(map(len, split))
        return [
            torch.cat([encoded[i] for i in range(end - len(parts), end)])
            for parts, end in zip(split, ends, strict=True)
        ]

    def _split_word(self, word: str) -> list[int]:
        pieces = self._tokenizer.backend_tokenizer.encode(word, add_special_tokens=False).ids
        return pieces[:_PIECES_PER_WORD] or [self._filler]

    def _windows(self, words: Sequence[str]) -> list[list[list[int]]]:
        """Cut a long utterance between words, so that each part fits the encoder."""
        windows: list[list[list[int]]] = [[]]
        used = 0
        for pieces in map(self._pieces, words):
            if used + len(pieces) > self._window:
                windows.append([])
                used = 0
            windows[-1].append(pieces)
            used += len(pieces)
        return windows

    def _encode_windows(self, windows: list[list[list[int]]]) -> Sequence[torch.Tensor]:
        rows = [[*self._opening, *(p for word in window for p in word), *self._closing] for window in windows]
        lengths = np.array([len(row) for row in rows])
        mask = padding_mask(lengths)
        ids = np.full(mask.shape, self._tokenizer.pad_token_id or 0)
        ids[mask] = [piece for row in rows for piece in row]
        states = self._model(input_ids=torch.from_numpy(ids), attention_mask=torch.from_numpy(mask))[0]
        in_words = padding_mask(lengths - len(self._closing), mask.shape[1])
        in_words[:, : len(self._opening)] = False
        word_starts = list(accumulate((len(word) for window in windows for word in window), initial=0))
        words = functional.embedding_bag(  # The mean of each word's pieces.
            torch.from_numpy(np.flatnonzero(in_words)), states.flatten(0, 1), torch.tensor(word_starts[:-1])
        )
        return torch.split(functional.layer_norm(words, [self.width]), [len(window) for window in windows])


def _copy_lower_layers(name: str, folder: Path) -> None:
    """Keep the weights in the state folder, so that it reopens offline and never sees them change."""
    try:
        config = transformers.AutoConfig.from_pretrained(name)
        config.num_hidden_layers = min(LAYERS, config.num_hidden_layers)
        if getattr(config, "layer_types", None):
            config.layer_types = config.layer_types[:LAYERS]
        model = transformers.AutoModel.from_pretrained(name, config=config)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError) as error:
        raise SlotstreamError(
            f"cannot load the encoder {name!r}: {error}\n"
            "Give --encoder a Hugging Face hub name, or a folder if this machine is offline."
        ) from error
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    tokenizer.backend_tokenizer.no_padding()
    tokenizer.backend_tokenizer.no_truncation()
    model.save_pretrained(partial)
    tokenizer.save_pretrained(partial)
    move_into_place(partial, folder)
