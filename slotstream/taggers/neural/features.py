"""What a neural tagger sees of a text. None of it is learned, so it is computed once and kept."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, chain, groupby, pairwise
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import regex
import torch
from cachetools import LRUCache
from numpy.typing import NDArray
from torch.nn import functional

from slotstream.taggers.batching import chunks
from slotstream.taggers.compiled import Ints
from slotstream.taggers.neural.encoder.loading import Encoder
from slotstream.taggers.neural.encoder.pieces import PIECES_PER_WORD
from slotstream.taggers.neural.parallel import for_each
from slotstream.taggers.tokeniser import tokenise
from slotstream.taggers.variation import Variant
from slotstream.utterance import UNSPACED_SCRIPTS

BUCKETS = 1 << 14
CHARACTERS_AT_ONCE = 3000  # The encoder's work on so many stays in the CPU's cache.
_SPELLINGS = 4
_CACHED_TOKENS = 350_000  # About 300 MB with the default encoder.
_LONGEST_RUN = 200  # Tokens.
_UNSPACED = regex.compile(f"[{UNSPACED_SCRIPTS}]")

Encoded = NDArray[np.int32]
"""One text, with a row for each token: its offsets, pieces and buckets, then the bytes of its vector."""


class Features(NamedTuple):
    """Utterances end to end."""

    offsets: Ints  # (tokens, 2)
    bounds: Ints  # (utterances + 1,)
    pieces: NDArray[np.int32]  # (tokens, PIECES_PER_WORD)
    buckets: Ints  # (tokens, spelling features)
    vectors: torch.Tensor  # (tokens, width): the frozen encoder's states, in bfloat16

    def sentences(self) -> torch.Tensor:
        """Each utterance's mean vector, of length one."""
        tokens, firsts = torch.arange(len(self.vectors)), torch.from_numpy(self.bounds[:-1])
        return functional.normalize(functional.embedding_bag(tokens, self.vectors.float(), firsts))


class FeatureCache:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder, self.width = encoder, encoder.width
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
        for text in [*texts, *(text for text in self._recent if isinstance(text, Variant))]:
            self._recent.pop(text, None)

    def joined(self, texts: Sequence[Encoded]) -> Features:
        edges = list(accumulate([2, PIECES_PER_WORD, _SPELLINGS]))
        offsets, pieces, buckets, vectors = np.split(np.concatenate(texts), edges, axis=1)
        bounds = np.array(list(accumulate(map(len, texts), initial=0)))
        as_stored = torch.from_numpy(vectors).view(torch.bfloat16)
        return Features(offsets.astype(np.int64), bounds, pieces, buckets.astype(np.int64), as_stored)

    def compute(self, texts: Sequence[str]) -> Features:
        """Leaves the cache of texts alone. Every text must hold a visible character."""
        is_first_edition = self._encoder.is_first_edition
        offsets, bounds, *_ = tokenise(texts, trim=not is_first_edition)
        starts, ends = offsets.T.tolist()
        runs: list[tuple[str, ...]] = []  # Of tokens that touch, after a space if the text has one there.
        for text, (first, stop) in zip(texts, pairwise(bounds.tolist()), strict=True):
            before = -1
            for start, end in zip(starts[first:stop], ends[first:stop], strict=True):
                if start != before:
                    runs.append((" " + text[start:end],))
                elif is_first_edition or len(runs[-1]) >= _LONGEST_RUN:
                    runs.append((text[start:end],))
                else:
                    runs[-1] += (text[start:end],)
                before = end
        numbers = np.frombuffer(b"".join(map(self._numbers, runs)), np.int32).reshape(len(offsets), -1)
        pieces, buckets = numbers[:, :PIECES_PER_WORD].copy(), numbers[:, PIECES_PER_WORD:].astype(np.int64)
        return Features(offsets, bounds, pieces, buckets, self._encoder.encode(pieces, bounds))

    def _encode(self, texts: list[str]) -> list[Encoded]:
        offsets, bounds, pieces, buckets, vectors = self.compute(texts)
        columns: list[NDArray[Any]] = [offsets, pieces, buckets, vectors.view(torch.int32).numpy()]
        rows = np.concatenate(columns, axis=1, dtype=np.int32)
        return [rows[first:stop].copy() for first, stop in pairwise(bounds.tolist())]

    def _numbers_of(self, run: tuple[str, ...]) -> bytes:
        spellings = [_spelling(run, place) for place in range(len(run))]
        return np.hstack([self._encoder.pieces.split(run), spellings], dtype=np.int32).tobytes()


def _spelling(run: tuple[str, ...], place: int) -> list[int]:
    """Hash what the encoder may not see: case, spacing, and words or scripts that it never met.

    The shape comes last.
    """
    token = unicodedata.normalize("NFC", run[place].lstrip())
    lower = token.lower()
    prefix, suffix = lower[:3], lower[-3:]
    if len(run) > 1 and _UNSPACED.match(token):  # One character says little without its neighbours.
        prefix, suffix = "".join(run[place : place + 2]), "".join(run[max(0, place - 2) : place + 1])
    shape = [(kind, min(4, len(list(same)))) for kind, same in groupby(map(unicodedata.category, token))]
    parts = (f"word {lower}", f"prefix {prefix}", f"suffix {suffix}", f"{run[place][0] == ' '} {shape}")
    return [crc32(part.encode(errors="replace")) % BUCKETS for part in parts]
