"""The reservoir's place in the store: which texts are held out, and their release into training."""

from collections.abc import Mapping
from dataclasses import asdict

from consumer.store import own_test_set
from consumer.store.database import Store
from consumer.store.examples import Examples
from consumer.store.records import RESERVOIR, SavedReservoir
from policy.holdout import new_reservoir
from policy.settings import Settings
from slotstream.utterance import Utterance


class StoredReservoir:
    """It samples texts, not examples: every example with a held text is held, whatever its id or case."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._examples = Examples(store, settings.recent)
        self._reservoir = new_reservoir(settings)
        self._known: dict[int, Utterance] = {}
        self._may_have_changed = True
        self._tested = own_test_set.text_keys(store)
        saved = RESERVOIR.read(store)
        self._held = set(saved.items if saved and saved.held_out else ())
        if saved and saved.held_out == settings.holds_out:
            self._reservoir.restore(asdict(saved))

    def fit_to_settings(self) -> bool:
        """Hold out the test set's texts, and release what no longer fits, as after a restart with a smaller
        reservoir. Returns whether a text of the test set had been learned.
        """
        store, tested = self._store, "text_key IN (SELECT text_key FROM test_examples)"
        with store.transaction():
            self._reservoir.remove(self._tested.__contains__)
            was_learned = store.execute(
                f"UPDATE examples SET held_out = 1 WHERE {tested} AND NOT held_out"
            ).rowcount
            self._held |= self._examples.held_out_texts()
            for key in sorted(self._held.difference(self._reservoir.items)):
                self.release(key)
            self.save()
        return was_learned > 0

    def examples(self) -> Mapping[int, Utterance]:
        """By id. It is the same object until the store is changed, and then only newcomers are read."""
        if self._may_have_changed:
            ids, known = self._examples.with_texts(self._reservoir.items), self._known
            known = known | self._examples.with_ids([example for example in ids if example not in known])
            self._known, self._may_have_changed = {example: known[example] for example in ids}, False
        return self._known

    def reread(self) -> None:
        """Call when examples change under their ids."""
        self._known = {}

    def holds(self, key: int) -> bool:
        return key in self._held or key in self._tested

    def offer(self, key: int) -> None:
        """Offer a text that has never been learned."""
        admitted, evicted = self._reservoir.offer(key)
        if admitted and self._settings.holds_out:
            self._held.add(key)
        if evicted is not None:
            self._let_go(evicted)

    def release(self, key: int) -> None:
        """Take a text out of the reservoir, and give any examples that were held with it to training."""
        if key in self._reservoir.items:
            self._reservoir.items.remove(key)
        self._let_go(key)

    def _let_go(self, key: int) -> None:
        if key in self._held and key not in self._tested:
            self._held.remove(key)
            held = "SELECT id, 'released' FROM examples WHERE text_key = ?"
            self._store.execute(f"INSERT INTO changes (example, kind) {held}", [key])
            self._store.execute("UPDATE examples SET held_out = 0 WHERE text_key = ?", [key])

    def save(self) -> None:
        """Drop what the recency limit has outdated, and write the rest in the caller's transaction."""
        if self._settings.recent is not None:
            too_old, newest = self._examples.too_old, "SELECT max(id) FROM examples WHERE text_key = ?"
            for key in [key for key in self._reservoir.items if self._store.value(newest, key) <= too_old]:
                self.release(key)
        self._may_have_changed = True
        RESERVOIR.write(self._store, SavedReservoir(self._settings.holds_out, **self._reservoir.state()))
