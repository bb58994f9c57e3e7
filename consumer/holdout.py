"""The reservoir's place in the store: which texts are held out, and their release into training."""

from consumer.examples import Examples
from consumer.store import Store
from policy.holdout import new_reservoir
from policy.settings import Settings
from slotstream.utterance import Utterance


class HoldOut:
    """It samples texts, not examples: every example with a held text is held, whatever its id or case."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._examples = Examples(store, settings.recent)
        self._reservoir = new_reservoir(settings)
        saved = store.note("reservoir")
        self._held: set[int] = set(saved["items"] if saved and saved["held_out"] else ())
        if saved and saved["held_out"] == settings.holds_out:
            self._reservoir.restore(saved)
        with store.transaction():
            for key in self._held.difference(self._reservoir.items):
                self.release(key)
            self.save()

    def examples(self) -> dict[int, Utterance]:
        return self._examples.with_texts(self._reservoir.items)

    def holds(self, key: int) -> bool:
        return key in self._held

    def offer(self, key: int) -> None:
        """Offer a text that has never been learned."""
        admitted, evicted = self._reservoir.offer(key)
        if admitted and self._settings.holds_out:
            self._held.add(key)
        if evicted is not None:
            self.release(evicted)

    def release(self, key: int) -> None:
        """Take a text out of the reservoir, and give any examples that were held with it to training."""
        self._reservoir.remove(key.__eq__)
        if key not in self._held:
            return
        self._held.remove(key)
        execute = self._store.execute
        held = "FROM examples WHERE text_key = ?"
        execute(f"INSERT INTO changes (example, kind) SELECT id, 'released' {held}", [key])
        execute(f"INSERT OR IGNORE INTO learned_texts SELECT text_key {held}", [key])
        execute("UPDATE examples SET held_out = 0 WHERE text_key = ?", [key])

    def save(self) -> None:
        """Drop what the recency limit has outdated, and write the rest in the caller's transaction."""
        if self._settings.recent is not None:
            too_old, newest = self._examples.too_old, "SELECT max(id) FROM examples WHERE text_key = ?"
            for key in [key for key in self._reservoir.items if self._store.value(newest, key) <= too_old]:
                self.release(key)
        self._store.set_note("reservoir", self._reservoir.state() | {"held_out": self._settings.holds_out})
