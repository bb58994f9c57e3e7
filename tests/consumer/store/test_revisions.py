"""The store beside a simple model of its rules, which keeps everything in lists."""

import math
from dataclasses import dataclass, field

from hypothesis import given, settings
from hypothesis import strategies as st

from consumer.store import revisions
from consumer.store.database import open_for_writing
from consumer.store.records import TOTALS
from consumer.store.selection import Selection
from slotstream.events import Event, Row
from slotstream.utterance import Utterance
from tests.support.folder import Folder
from tests.support.helpers import marked

LABELLINGS = [
    marked("to [Oslo](city)", "book"),
    marked("to [Oslo](name)"),
    Utterance("to Oslo", None, "ask"),
    marked("hi", "greet"),
]


@dataclass
class Sent:
    event: Event
    offset: int
    time: float


@dataclass
class Example:
    revisions: list[Sent] = field(default_factory=list)
    changed_at: float = -math.inf
    met: set = field(default_factory=set)
    banned: set = field(default_factory=set)

    @property
    def labels(self):
        now = None
        for text, spans, intent, *_ in (each.event.utterance for each in self.revisions):
            same = now and now.text == text
            now = Utterance(
                text, now.spans if same and spans is None else spans, intent or (now.intent if same else None)
            )
        return now

    def take(self, sent):
        """Returns whether it was stale."""
        what, before = "deletion" if sent.event.deleted else sent.event.utterance, self.labels
        trial = Example([] if sent.event.deleted else [*self.revisions, sent])
        if trial.labels != before and (
            what in self.banned or (what in self.met and sent.time < self.changed_at)
        ):
            return True
        self.met |= {what, before}
        self.changed_at = max(self.changed_at, sent.time)
        if trial.labels != before:
            self.revisions = trial.revisions
        return False


_events = st.builds(
    lambda utterance, identifier, deleted: Event(utterance, identifier, deleted),
    st.sampled_from(LABELLINGS),
    st.sampled_from("ab"),
    st.sampled_from([False, False, False, True]),
)
_steps = st.one_of(
    *[st.tuples(st.just("send"), _events)] * 4,
    st.tuples(st.just("replay"), st.integers(0, 30)),
    st.tuples(st.just("forget id"), st.sampled_from("ab")),
    st.tuples(st.just("restart"), st.none()),
)


@settings(max_examples=200)
@given(st.lists(_steps, min_size=5, max_size=40))
def test_adds_corrections_deletions_replays_forgets_and_restarts(tmp_path_factory, steps):
    model, log, stale = {"a": Example(), "b": Example()}, [], 0
    with open_for_writing(tmp_path_factory.mktemp("state")) as store:
        folder = Folder(store)
        for step, value in steps:
            sending = []
            if step == "send":
                log.append(Sent(value, len(log), len(log)))
                sending = log[-1:]
            elif step == "replay":
                sending = log[value:]
            elif step == "forget id":
                folder.editor.forget(Selection(ids=[value]))
                example = model[value]
                for count in range(1, len(example.revisions) + 1):
                    so_far = Example(example.revisions[:count])
                    example.banned |= {so_far.labels, so_far.revisions[-1].event.utterance}
                example.revisions = []
            else:
                folder.restart()
            for sent in sending:
                stale += model[sent.event.id].take(sent)
                folder.editor.accept([Row("file", sent.offset, sent.event, sent_at=sent.time)])
            for name, example in model.items():
                history = revisions.history(store, f"id:{name}")
                assert [each.sent for each in history] == [each.event.utterance for each in example.revisions]
                assert (history[-1].utterance if history else None) == example.labels
        assert TOTALS.read(store).stale == stale
        assert folder.logged() == folder.for_training()


@settings(max_examples=100)
@given(
    st.lists(st.tuples(_events, st.sampled_from(["ann", "bot"])), min_size=3, max_size=20),
    st.lists(
        st.one_of(st.sampled_from(["ann", "bot"]), st.tuples(st.integers(0, 19), st.integers(0, 5))),
        max_size=3,
    ),
)
def test_forgetting_events_leaves_what_the_other_revisions_say(tmp_path_factory, story, forgets):
    with open_for_writing(tmp_path_factory.mktemp("state")) as store:
        folder = Folder(store)
        rows = [
            Row("file", n, event._replace(labeller=who), sent_at=n) for n, (event, who) in enumerate(story)
        ]
        folder.editor.accept(rows)
        kept = {name: [rows[each.offset] for each in revisions.history(store, f"id:{name}")] for name in "ab"}
        for choice in forgets:
            if isinstance(choice, str):
                selection = Selection(labellers=[choice])
                gone = [row for row in rows if row.content.labeller == choice]
            else:
                selection = Selection(first_offset=choice[0], last_offset=sum(choice))
                gone = rows[choice[0] : sum(choice) + 1]
            before, kept = (
                kept,
                {name: [row for row in each if row not in gone] for name, each in kept.items()},
            )
            effect = selection.effect(store)
            assert effect.examples == sum(bool(before[name]) and not kept[name] for name in kept)
            assert effect.revisions == sum(len(before[name]) - len(kept[name]) for name in kept)
            folder.editor.forget(selection)
            folder.restart()
            expected = [
                Example([Sent(row.content, 0, 0) for row in each]).labels for each in kept.values() if each
            ]
            assert sorted(folder.logged(), key=str) == sorted(expected, key=str)
            assert TOTALS.read(store).examples == len(expected)
