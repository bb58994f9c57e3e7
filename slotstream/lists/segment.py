"""Some entries of the lists, in two files that are named by their content.

One holds hashes and never changes. The other holds the values' text, and changes only when one is erased.

Entries come in groups, each with a key. A segment that covers a group replaces all that older ones say of it.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from slotstream.errors import Damaged
from slotstream.files import write_atomically
from slotstream.lists.words import BASE, Words, extended, key_of, words_of
from slotstream.taggers.batching import chunks
from slotstream.taggers.compiled import Ints, compiled
from slotstream.taggers.tokeniser import tokenise

Bytes = NDArray[np.uint8]
_CHARACTERS_AT_ONCE, _MOST_LETTERS = 1_000_000, 64


class Kind(IntEnum):
    """Of an item or a spelling. Where two of a slot's spellings are alike, the first kind counts."""

    VALUE = 0
    SYNONYM = 1
    EXAMPLE = 2
    """A span's `canonical`. It gives its value to a span that is found, and helps to find none."""
    PATTERN = 3


class Item(NamedTuple):
    group: int
    slot: str
    kind: Kind
    text: str
    synonyms: Sequence[str] = ()


class _Spelling(NamedTuple):
    text: str
    item: int
    kind: int


@dataclass(eq=False)
class Segment:
    name: str
    arrays: dict[str, NDArray[Any]]
    """Of items: `groups`, `slots`, `kinds`, `ends`, `checks`. Of spellings: `keys`, `items`, `ranks`."""
    texts: Bytes
    is_written: bool = True

    @classmethod
    def of(cls, covered: Sequence[int], items: Sequence[Item]) -> Self:
        """The newest item comes first."""
        slots = {name: number for number, name in enumerate(dict.fromkeys(each.slot for each in items))}
        encoded = [each.text.encode() for each in items]
        texts = np.frombuffer(bytearray().join(encoded), np.uint8)
        ends = np.fromiter(map(len, encoded), np.int64, len(items)).cumsum()
        arrays: dict[str, Any] = _hashed(_spellings(items)) | {
            "covered": np.array(covered, np.int64),
            "names": np.frombuffer(json.dumps(list(slots)).encode(), np.uint8),
            "groups": np.array([each.group for each in items], np.int64),
            "slots": np.array([slots[each.slot] for each in items], np.int32),
            "kinds": np.array([each.kind for each in items], np.int8),
            "ends": ends,
            "checks": _checks(texts, ends),
        }
        return cls(_name_of(safetensors.numpy.save(arrays)), arrays, texts, is_written=False)

    @classmethod
    def read(cls, folder: Path, name: str) -> Self:
        hashes, values = files_of(folder, name)
        try:
            content, texts = hashes.read_bytes(), np.fromfile(values, np.uint8)
        except FileNotFoundError as error:
            raise Damaged(f"{error.filename} is missing") from None
        if _name_of(content) != name:
            raise Damaged(f"{hashes} is damaged: its checksum is wrong")
        arrays = safetensors.numpy.load(content)
        if len(texts) != arrays["ends"].max(initial=0):
            raise Damaged(f"{values} is damaged: its size is wrong")
        checks = _checks(texts, arrays["ends"])
        if ((checks != arrays["checks"]) & (checks != 0)).any():
            raise Damaged(f"{values} is damaged: a checksum is wrong")
        return cls(name, arrays, texts)

    @property
    def slots(self) -> list[str]:
        names: list[str] = json.loads(self.arrays["names"].tobytes())
        return names

    def write(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        hashes, values = files_of(folder, self.name)
        write_atomically(hashes, safetensors.numpy.save(self.arrays))
        write_atomically(values, self.texts.tobytes())
        self.is_written = True


def files_of(folder: Path, name: str) -> tuple[Path, Path]:
    return folder / f"{name}.safetensors", folder / f"{name}.values"


def erase(folder: Path, groups: Sequence[int], kept: Iterable[Item]) -> None:
    """Write zeros over these groups' texts in every segment, but for those that are `kept`.

    It is done in place, so that it costs little, and reaches the versions that are kept for a rollback.
    """
    spared = {(each.group, each.text.encode()) for each in kept}
    for name in (path.stem for path in folder.glob("*.values")):
        hashes, values = files_of(folder, name)
        try:
            with safetensors.safe_open(hashes, "numpy") as opened:
                owners, edges = opened.get_tensor("groups"), np.append(0, opened.get_tensor("ends"))
        except (safetensors.SafetensorError, FileNotFoundError):
            values.unlink()  # Nothing can load it, or tell what it holds.
            continue
        found = np.flatnonzero(np.isin(owners, groups))
        with values.open("r+b", buffering=0) as file:
            for group, start, end in np.stack([owners[found], edges[found], edges[found + 1]], 1).tolist():
                if (group, os.pread(file.fileno(), end - start, start)) not in spared:
                    os.pwrite(file.fileno(), bytes(end - start), start)
            os.fsync(file.fileno())


def _name_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _spellings(items: Sequence[Item]) -> Iterable[_Spelling]:
    for number, (_, _, kind, text, synonyms) in enumerate(items):
        if kind is not Kind.PATTERN:
            yield _Spelling(text, number, kind)
            for synonym in synonyms:
                yield _Spelling(synonym, number, max(kind, Kind.SYNONYM))


def _hashed(spellings: Iterable[_Spelling]) -> dict[str, NDArray[Any]]:
    """With the keys of all words and of all beginnings of phrases, by which a search can stop early."""
    kinds = {"keys": np.int64, "items": np.int32, "ranks": np.int8, "words": np.int32, "starts": np.int32}
    parts: list[tuple[Any, ...]] = [tuple(np.zeros(0, kind) for kind in kinds.values())]
    letters = np.zeros(0x2000, np.int64)
    for chunk in chunks(spellings, _CHARACTERS_AT_ONCE):
        texts, items, ranks = zip(*chunk, strict=True)
        words = words_of(tokenise(texts))
        keys, word_keys, start_keys = _keys(words)
        parts.append((keys, items, ranks, word_keys >> 32, start_keys >> 32))
        letters += np.bincount(words.codes[words.codes < len(letters)], minlength=len(letters))
    arrays: dict[str, NDArray[Any]] = {
        name: np.concatenate(column).astype(kind)
        for (name, kind), column in zip(kinds.items(), zip(*parts, strict=True), strict=True)
    }
    commonest = [code for code in np.argsort(-letters)[: np.count_nonzero(letters)] if chr(code).isalpha()]
    arrays["letters"] = np.array(commonest[:_MOST_LETTERS], np.int64)
    return arrays | {name: _distinct(arrays[name]) for name in ("words", "starts")}


def _distinct(numbers: NDArray[np.int32]) -> NDArray[np.int32]:
    """Several times quicker than `np.unique`."""
    ordered = np.sort(numbers)
    return np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])


@compiled
def _keys(words: Words) -> tuple[Ints, Ints, Ints]:
    keys = np.empty(len(words.bounds) - 1, np.int64)
    word_keys, start_keys = np.empty_like(words.hashes), np.empty_like(words.hashes)
    for n in range(len(keys)):
        phrase = -1
        for word in range(words.bounds[n], words.bounds[n + 1]):
            phrase = extended(phrase, words.hashes[word], words.powers[word])
            word_keys[word], start_keys[word] = key_of(words.hashes[word]), key_of(phrase)
        keys[n] = key_of(phrase)
    return keys, word_keys, start_keys


@compiled
def _checks(texts: Bytes, ends: Ints) -> NDArray[np.uint16]:
    """0 for a text that is erased, though only in part."""
    checks, start = np.zeros(len(ends), np.uint16), 0
    for n, end in enumerate(ends):
        polynomial, is_whole = 0, True
        for byte in texts[start:end]:
            polynomial, is_whole = polynomial * BASE + byte, is_whole and byte != 0
        checks[n], start = ((key_of(polynomial) >> 48) & 0xFFFF | 1) * is_whole, end
    return checks
