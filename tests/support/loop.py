"""The learner in this process, with retrains inline."""

from contextlib import ExitStack

from consumer.learning.opening import choose_recipe, choose_settings, open_learner
from consumer.retrain.job import InlineRetrainer
from consumer.store.database import open_for_writing
from tests.support.helpers import rows


class Loop:
    def __init__(self, state):
        self.state, self.entries, self.sent, self.stack = state, [], 0, ExitStack()

    def start(self, name=None, tagger=None, **chosen):
        self.stack.close()
        self.store = self.stack.enter_context(open_for_writing(self.state))
        self.learner = open_learner(
            self.store,
            choose_settings(self.store, {"name": name, **chosen}),
            choose_recipe(self.store, {"tagger": tagger} if tagger else {}),
            InlineRetrainer(),
            announce=lambda entry, _: self.entries.append(entry),
        )
        return self

    def receive(self, events):
        self.learner.curator.receive(rows(events, self.sent))
        self.sent += len(events)

    def settle(self):
        self.learner.settle()

    def send(self, events):
        for start in range(0, len(events), 100):
            self.receive(events[start : start + 100])
            self.settle()

    def retrains(self):
        return [entry.reason for entry in self.entries if entry.kind == "retrain"]


def learn(state, events):
    loop = Loop(state)
    with loop.stack:
        loop.start().send(events)
        loop.settle()
    return loop
