"""Questions about the stored examples."""

import json
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import product
from typing import Any

from pydantic_core import from_json, to_json

from consumer.store.database import LISTED, Store
from slotstream.utterance import Span, Utterance, text_key

IS_LEARNED = "EXISTS (SELECT 1 FROM examples WHERE text_key = {0} AND NOT held_out) OR {0} IN learned_texts"
"""SQL for whether a text was ever given to training."""
_TRAINED_ON = "NOT held_out AND NOT set_aside AND +id > ?"
_SHUFFLED = "id * 2654435761 % 4294967296"
UTTERANCE = "text, spans, intent, partial, canonicals, expects"
"""The columns that hold one."""
Fields = tuple[str, str | None, str | None, int, str | None, str | None]
_span = partial(tuple.__new__, Span)  # `Span._make`, without a call into Python.


def to_utterance(
    text: str,
    spans: str | None,
    intent: str | None,
    is_partial: int = 0,
    canonicals: str | None = None,
    expects: str | None = None,
) -> Utterance:
    return Utterance(
        text,
        None if spans is None else tuple(map(_span, from_json(spans))),
        intent,
        bool(is_partial),
        tuple(map(tuple, from_json(canonicals))) if canonicals else (),
        tuple(from_json(expects)) if expects else (),
    )


def to_fields(utterance: Utterance) -> Fields:
    return (
        utterance.text,
        None if utterance.spans is None else to_json(utterance.spans).decode(),
        utterance.intent,
        int(utterance.partial),
        to_json(utterance.canonicals).decode() if utterance.canonicals else None,
        expects_field(utterance.expects),
    )


def expects_field(expects: tuple[str, ...]) -> str | None:
    return to_json(expects).decode() if expects else None


class Examples:
    """With `recent`, only that many of the newest examples are trained on."""

    def __init__(self, store: Store, recent: int | None = None) -> None:
        self._store, self._recent = store, recent
        self._too_old = -1, 0  # Finding it takes a scan, so it is kept until the next write.

    @property
    def position(self) -> int:
        """The end of the log of changes."""
        return int(self._store.value("SELECT coalesce(max(position), 0) FROM changes"))

    @property
    def newest(self) -> int:
        return int(self._store.value("SELECT coalesce(max(id), 0) FROM examples"))

    @property
    def too_old(self) -> int:
        """The highest id that the recency limit leaves out."""
        if self._recent and self._too_old[0] != (writes := self._store.connection.total_changes):
            query = "SELECT id FROM examples ORDER BY id DESC LIMIT 1 OFFSET ?"
            self._too_old = writes, self._store.value(query, self._recent) or 0
        return self._too_old[1]

    def for_training(self) -> Iterable[Fields]:
        query = f"SELECT {UTTERANCE} FROM examples WHERE {_TRAINED_ON} ORDER BY id"
        return self._store.execute(query, [self.too_old])

    def ids_changed(self, after: int, most: int) -> list[int]:
        query = "SELECT example FROM changes WHERE position > ? ORDER BY position DESC LIMIT ?"
        return [example for (example,) in self._store.execute(query, (after, most))]

    def changed(self, after: int, up_to: int) -> dict[int, Utterance]:
        """What there is to learn between two positions."""
        changed = "SELECT example FROM changes WHERE position > ? AND position <= ?"
        return dict(self._for_updates(f"id IN ({changed})", after, up_to))

    def exact_among(self, ids: Iterable[int]) -> list[int]:
        """Those that are pins or corrections."""
        query = f"SELECT id FROM examples WHERE id IN {LISTED} AND exact NOT NULL"
        return [example for (example,) in self._store.execute(query, [json.dumps(list(ids))])]

    def for_rehearsal(self, ids: Iterable[int]) -> dict[int, Utterance]:
        """Leaves out whatever has since been corrected, deleted, retracted or outdated."""
        return dict(self._for_updates(f"id IN {LISTED}", json.dumps(list(ids))))

    def sample(self, up_to: int, size: int) -> tuple[list[tuple[int, Utterance]], int]:
        """A uniform sample of what was learned up to a position, and how many it stands for.

        A hash of the id picks it, so samples overlap from one call to the next and stay in the feature cache.
        """
        learned = "NOT held_out AND id > ? AND id NOT IN (SELECT example FROM changes WHERE position > ?)"
        picked = f"SELECT id FROM examples WHERE {learned} ORDER BY {_SHUFFLED} LIMIT ?"
        total = self._store.value(f"SELECT count(*) FROM examples WHERE {learned}", self.too_old, up_to)
        return list(self._for_updates(f"id IN ({picked})", self.too_old, up_to, size)), total

    def with_ids(self, ids: list[int]) -> dict[int, Utterance]:
        return dict(self._select(f"id IN {LISTED}", json.dumps(ids)))

    def with_texts(self, keys: list[int]) -> list[int]:
        """For each text, the newest example whose slots are all known, or else the newest."""
        newest = "coalesce(max(id) FILTER (WHERE spans NOT NULL AND NOT partial), max(id))"
        query = (
            f"SELECT {newest} FROM examples WHERE text_key IN {LISTED} AND NOT set_aside GROUP BY text_key"
        )
        return sorted(example for (example,) in self._store.execute(query, [json.dumps(keys)]))

    def of_half(self, half: int, most: int) -> list[Utterance]:
        """A sample of the training data whose texts have even hashes, or odd ones."""
        chosen = (
            f"SELECT id FROM examples WHERE text_key & 1 = ? AND NOT held_out ORDER BY {_SHUFFLED} LIMIT ?"
        )
        return [utterance for _, utterance in self._for_updates(f"id IN ({chosen})", half, most)]

    def some(self, most: int) -> list[Utterance]:
        """A sample, with those that are held out."""
        chosen = f"SELECT id FROM examples WHERE NOT set_aside AND id > ? ORDER BY {_SHUFFLED} LIMIT ?"
        return [utterance for _, utterance in self._select(f"id IN ({chosen})", self.too_old, most)]

    def texts_by_labels(self, most: int) -> dict[tuple[str | None, str | None], list[str]]:
        """A sample of the texts, by intent and slot. None stands for any."""
        found = defaultdict[tuple[str | None, str | None], list[str]](list)
        random.Random(0).shuffle(sample := self.some(most))
        for text, spans, intent, *_ in sample:
            for labels in product({None, intent}, {None, *(span.label for span in spans or ())}):
                found[labels].append(text)
        return found

    def count_learned(self, texts: Iterable[str]) -> int:
        query = f"SELECT count(*) FROM json_each(?) WHERE {IS_LEARNED.format('value')}"
        return int(self._store.value(query, json.dumps([text_key(text) for text in texts])))

    def count_held_out(self) -> int:
        return int(self._store.value("SELECT count(*) FROM examples WHERE held_out"))

    def held_out_texts(self) -> set[int]:
        query = "SELECT text_key FROM examples WHERE held_out UNION SELECT text_key FROM test_examples"
        return {key for (key,) in self._store.execute(query)}

    def never_hold_out(self, texts: Iterable[str]) -> None:
        with self._store.transaction():
            keys = ([text_key(text)] for text in texts)
            self._store.connection.executemany("INSERT OR IGNORE INTO learned_texts VALUES (?)", keys)

    def offsets(self, ids: Iterable[int]) -> list[dict[str, Any]]:
        return self._offset_ranges(f"id IN {LISTED}", json.dumps(list(ids)))

    def offsets_after(self, position: int) -> list[dict[str, Any]]:
        return self._offset_ranges("id IN (SELECT example FROM changes WHERE position > ?)", position)

    def _offset_ranges(self, condition: str, *parameters: object) -> list[dict[str, Any]]:
        query = (
            f"SELECT source, min(offset), max(offset), count(*) FROM examples WHERE {condition} GROUP BY 1"
        )
        names = ("source", "first", "last", "examples")
        return [dict(zip(names, row, strict=True)) for row in self._store.execute(query, parameters)]

    def _for_updates(self, condition: str, *parameters: object) -> Iterator[tuple[int, Utterance]]:
        return self._select(f"{condition} AND {_TRAINED_ON}", *parameters, self.too_old)

    def _select(self, condition: str, *parameters: object) -> Iterator[tuple[int, Utterance]]:
        query = f"SELECT id, {UTTERANCE} FROM examples WHERE {condition} ORDER BY id"
        for identifier, *fields in self._store.execute(query, parameters):
            yield identifier, to_utterance(*fields)
