"""A store without a learner."""

from consumer.store.editor import Editor
from consumer.store.examples import Examples, to_utterance
from consumer.store.reservoir import StoredReservoir
from policy.settings import Settings
from tests.support.helpers import rows


class Folder:
    def __init__(self, store, **chosen):
        self.store, self.examples = store, Examples(store)
        store.execute("PRAGMA synchronous = OFF")
        self.restart(**chosen)

    def restart(self, name="default", **chosen):
        self.reservoir = StoredReservoir(self.store, Settings.named(name, **chosen))
        self.reservoir.fit_to_settings()
        self.editor = Editor(self.store, self.reservoir)

    def send(self, *events):
        return dict(self.editor.accept(rows(events)).outcomes)

    def send_file(self, written_at, *events):
        """As `train` and `produce` do."""
        timed = [row.at(written_at + row.offset / 1000) for row in rows(events)]
        return dict(self.editor.accept(timed).outcomes)

    def held(self):
        return list(self.reservoir.examples().values())

    def for_training(self, recent=None):
        return [to_utterance(*fields) for fields in Examples(self.store, recent).for_training()]

    def logged(self):
        return list(self.examples.changed(0, self.examples.position).values())
