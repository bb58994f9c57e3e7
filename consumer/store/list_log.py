"""What the served lists are made from: entries and examples' canonical values, in groups by `text_key`.

Triggers note each group that changes, so no way of changing the store can leave the lists behind.
"""

import json
from collections.abc import Iterable, Iterator

from consumer.store.database import LISTED, Store
from consumer.store.examples import UTTERANCE, to_utterance
from slotstream.lists.listing import entity_of
from slotstream.lists.segment import Item, Kind

_BETWEEN = "position > ? AND position <= ?"


class ListLog:
    def __init__(self, store: Store) -> None:
        self._store = store

    @property
    def end(self) -> int:
        return int(self._store.value("SELECT coalesce(max(position), 0) FROM list_changes"))

    @property
    def newest_entry(self) -> int:
        return int(self._store.value("SELECT coalesce(max(id), 0) FROM entries"))

    def count(self, after: int, up_to: int) -> int:
        return int(self._store.value(f"SELECT count(*) FROM list_changes WHERE {_BETWEEN}", after, up_to))

    def groups(self, after: int, up_to: int, most: int) -> list[tuple[int, int]]:
        query = f"SELECT position, text_key FROM list_changes WHERE {_BETWEEN} ORDER BY position LIMIT ?"
        return self._store.execute(query, (after, up_to, most)).fetchall()

    def items(self, after: int, up_to: int) -> list[Item]:
        return list(self._items(f"(SELECT text_key FROM list_changes WHERE {_BETWEEN})", after, up_to))

    def erased(self) -> tuple[list[int], Iterable[Item]]:
        """The groups that have lost a row since `note_erased`, and what they still have."""
        groups = [group for (group,) in self._store.execute("SELECT text_key FROM list_erasures")]
        return groups, self._items("list_erasures")

    def note_erased(self) -> None:
        self._store.execute("DELETE FROM list_erasures")

    def hold(self, after: int, blamed: Iterable[tuple[str, int]] | None) -> int:
        """Hold back the entries since that id which have these slots and groups, or all. Returns how many."""
        query = "UPDATE entries SET held = 1 WHERE id > ? AND NOT held"
        if blamed is None:
            return self._store.execute(query, [after]).rowcount
        return self._store.connection.executemany(
            f"{query} AND slot = ? AND text_key = ?", [(after, *each) for each in blamed]
        ).rowcount

    def release(self, numbers: list[int]) -> int:
        query = f"UPDATE entries SET held = 0 WHERE held AND id IN {LISTED}"
        return self._store.execute(query, [json.dumps(numbers)]).rowcount

    def _items(self, groups: str, *parameters: int) -> Iterator[Item]:
        rows = self._store.execute(
            "SELECT text_key, slot, text, is_pattern, synonyms FROM entries "
            f"WHERE text_key IN {groups} AND NOT held ORDER BY id DESC",
            parameters,
        )
        met = set()
        for group, slot, text, is_pattern, synonyms in rows:
            if (entry := (slot, text, is_pattern)) not in met:
                met.add(entry)
                kind = Kind.PATTERN if is_pattern else Kind.VALUE
                yield Item(group, slot, kind, text, json.loads(synonyms) if synonyms else ())
        rows = self._store.execute(
            f"SELECT text_key, {UTTERANCE} FROM examples "
            f"WHERE text_key IN {groups} AND canonicals NOT NULL AND NOT set_aside ORDER BY id DESC",
            parameters,
        )
        for group, *fields in rows:
            example = to_utterance(*fields)
            values = dict(example.canonicals)
            for start, end, label in (span for span in example.spans or () if span.start in values):
                for slot in dict.fromkeys([label, entity_of(label)]):
                    yield Item(group, slot, Kind.EXAMPLE, values[start], [example.text[start:end]])
