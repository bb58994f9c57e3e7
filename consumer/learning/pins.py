"""Keep the exact answers that are served in step with the store."""

from collections.abc import Collection

from consumer.store import pins
from consumer.store.database import Store
from slotstream.pins import Pins, entry_for, is_pinned


class PendingPins:
    """A pin or a removal is served at once. A correction waits for a version that has passed the guard."""

    def __init__(self, store: Store, served: Pins) -> None:
        self._store, self._served = store, served
        self._urgent: dict[int, bytes | None] = {}
        self._corrections: dict[int, bytes | None] = {}
        stored = self._entries(None)
        self._compare(stored.keys() | served.entries.keys(), stored)

    @property
    def is_urgent(self) -> bool:
        return bool(self._urgent)

    def note_changes(self, keys: Collection[int]) -> None:
        if keys:
            self._compare(keys, self._entries(keys))

    def take(self, *, corrections: bool) -> Pins:
        """What the next version is to answer."""
        changes, self._urgent = self._urgent, {}
        if corrections:
            changes, self._corrections = changes | self._corrections, {}
        if changes:
            self._served = Pins(
                {key: each for key, each in {**self._served.entries, **changes}.items() if each}
            )
        return self._served

    def _compare(self, keys: Collection[int], stored: dict[int, bytes]) -> None:
        for key in keys:
            self._urgent.pop(key, None)
            self._corrections.pop(key, None)
            if (new := stored.get(key)) != (old := self._served.entries.get(key, None)):
                is_correction = new and not is_pinned(new) and not is_pinned(old or b"")
                (self._corrections if is_correction else self._urgent)[key] = new

    def _entries(self, keys: Collection[int] | None) -> dict[int, bytes]:
        return {
            key: entry_for((each.utterance, each.is_pinned) for each in found)
            for key, found in pins.answering(self._store, keys).items()
        }
