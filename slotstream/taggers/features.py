"""What the `rnn` tagger sees of a text. None of it is learned, so it is computed once and kept."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple
from zlib import crc32

import numpy as np
import torch
from cachetools import LRUCache
from numpy.typing import NDArray

from slotstream.taggers.encoder import Encoder
from slotstream.tokens import Offsets, tokenise

BUCKETS = 1 << 14
_CACHED_TOKENS = 300_000  # About 250 MB with the default encoder in bfloat16.


class Features(NamedTuple):
    tokens: list[Offsets]
    vectors: torch.Tensor  # (tokens, encoder width)
    buckets: NDArray[np.int64]  # (tokens, spelling features)


class FeatureCache:
    def __init__(self, encoder: Encoder) -> None:
        self.width = encoder.width
        self._encoder = encoder
        self._recent = LRUCache[str, Features](_CACHED_TOKENS, getsizeof=lambda kept: len(kept.tokens))

    def get(self, texts: Sequence[str]) -> list[Features]:
        found = {text: self._recent[text] for text in texts if text in self._recent}
        missing = [text for text in dict.fromkeys(texts) if text not in found]
        for text, features in zip(missing, self.compute(missing), strict=True):
            found[text] = self._recent[text] = features
        return [found[text] for text in texts]

    def compute(self, texts: Sequence[str]) -> list[Features]:
        """Leaves the cache alone. Every text must hold a visible character."""
        tokens = [tokenise(text) for text in texts]
        words = list(map(_words, texts, tokens))
        buckets = (np.array([_spelling(word) for word in its_words]) for its_words in words)
        return list(map(Features, tokens, self._encoder.encode(words), buckets))


def _words(text: str, tokens: list[Offsets]) -> list[str]:
    """Each token, after a space unless it touches the token before it."""
    return [
        text[start:end] if start and not text[start - 1].isspace() else " " + text[start:end]
        for start, end in tokens
    ]


@lru_cache(maxsize=100_000)
def _spelling(word: str) -> tuple[int, ...]:
    """Hash what the encoder may not see: case, spacing, and words or scripts that it never met."""
    token = unicodedata.normalize("NFC", word.lstrip())
    lower = token.lower()
    shape = [(kind, min(4, len(list(run)))) for kind, run in groupby(map(unicodedata.category, token))]
    parts = (f"word {lower}", f"prefix {lower[:3]}", f"suffix {lower[-3:]}", f"{word[0] == ' '} {shape}")
    return tuple(crc32(part.encode(errors="replace")) % BUCKETS for part in parts)
