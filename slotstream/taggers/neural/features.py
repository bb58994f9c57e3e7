"""What a neural tagger sees of a text. None of it is learned, so it is computed once and kept."""

import unicodedata
from array import array
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, chain, groupby, pairwise
from typing import NamedTuple
from zlib import crc32

import numpy as np
import torch
from cachetools import LRUCache
from numpy.typing import NDArray

from slotstream.taggers.batching import chunks
from slotstream.taggers.compiled import Ints
from slotstream.taggers.neural.encoder.loading import Encoder
from slotstream.taggers.neural.encoder.pieces import PIECES_PER_WORD, Pieces
from slotstream.taggers.neural.parallel import for_each
from slotstream.taggers.tokeniser import tokenise

BUCKETS = 1 << 14
CHARACTERS_AT_ONCE = 3000  # The encoder's work on so many stays in the CPU's cache.
_SPELLINGS = 4
_CACHED_TOKENS = 250_000  # About 200 MB with the default encoder in bfloat16.

Encoded = NDArray[np.int32]
"""One text, with a row for each token: its two offsets, its buckets, then the bytes of its vector."""


class Features(NamedTuple):
    """Utterances end to end."""

    offsets: Ints  # (tokens, 2)
    bounds: Ints  # (utterances + 1,)
    buckets: Ints  # (tokens, spelling features)
    vectors: torch.Tensor  # (tokens, ...): a frozen encoder's states, or else the token's pieces


class FeatureCache:
    def __init__(self, encoder: Encoder | Pieces) -> None:
        self._encoder = encoder
        self._recent = LRUCache[str, Encoded](_CACHED_TOKENS, getsizeof=len)
        self._numbers = lru_cache(maxsize=100_000)(self._numbers_of)

    def get(self, texts: Sequence[str]) -> list[Encoded]:
        found = {text: self._recent[text] for text in texts if text in self._recent}
        missing = [text for text in dict.fromkeys(texts) if text not in found]
        parts = for_each(self._encode, list(chunks(missing, CHARACTERS_AT_ONCE, len)))
        for text, encoded in zip(missing, chain.from_iterable(parts), strict=True):
            found[text] = self._recent[text] = encoded
        return [found[text] for text in texts]

    def drop(self, texts: Sequence[str]) -> None:
        self._numbers.cache_clear()
        for text in texts:
            self._recent.pop(text, None)

    def joined(self, texts: Sequence[Encoded]) -> Features:
        offsets, buckets, vectors = np.split(np.concatenate(texts), [2, 2 + _SPELLINGS], axis=1)
        bounds = np.array(list(accumulate(map(len, texts), initial=0)))
        vectors_as_stored = torch.from_numpy(vectors).view(self._encoder.dtype)
        return Features(offsets.astype(np.int64), bounds, buckets.astype(np.int64), vectors_as_stored)

    def compute(self, texts: Sequence[str]) -> Features:
        """Leaves the cache of texts alone. Every text must hold a visible character."""
        offsets, bounds, _, _ = tokenise(texts)
        starts, ends = offsets.T.tolist()
        words = [  # Each token, after a space unless it touches the token before it.
            text[start:end] if start and not text[start - 1].isspace() else " " + text[start:end]
            for text, (first, stop) in zip(texts, pairwise(bounds.tolist()), strict=True)
            for start, end in zip(starts[first:stop], ends[first:stop], strict=True)
        ]
        numbers = np.frombuffer(b"".join(map(self._numbers, words)), np.int32).reshape(len(words), -1)
        vectors = self._encoder.encode(numbers[:, :PIECES_PER_WORD].copy(), bounds)
        return Features(offsets, bounds, numbers[:, PIECES_PER_WORD:].astype(np.int64), vectors)

    def _encode(self, texts: list[str]) -> list[Encoded]:
        offsets, bounds, buckets, vectors = self.compute(texts)
        rows = np.concatenate([offsets, buckets, vectors.view(torch.int32).numpy()], axis=1, dtype=np.int32)
        return [rows[first:stop].copy() for first, stop in pairwise(bounds.tolist())]

    def _numbers_of(self, word: str) -> bytes:
        return array("i", [*self._encoder.split(word), *_spelling(word)]).tobytes()


def _spelling(word: str) -> list[int]:
    """Hash what the encoder may not see: case, spacing, and words or scripts that it never met.

    The shape comes last.
    """
    token = unicodedata.normalize("NFC", word.lstrip())
    lower = token.lower()
    shape = [(kind, min(4, len(list(run)))) for kind, run in groupby(map(unicodedata.category, token))]
    parts = (f"word {lower}", f"prefix {lower[:3]}", f"suffix {lower[-3:]}", f"{word[0] == ' '} {shape}")
    return [crc32(part.encode(errors="replace")) % BUCKETS for part in parts]
