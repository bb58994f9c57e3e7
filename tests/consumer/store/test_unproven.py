"""Slots that are left unknown in the midst of a dispute share the fate of the suspect before them."""

import pytest

from consumer.store import suspects
from consumer.store.database import open_for_writing
from consumer.store.selection import Selection
from consumer.store.suspects import Doubt, Ruling
from policy.screening import Topic
from slotstream.events import Event
from tests.support.folder import Folder
from tests.support.helpers import marked, rows

CITY = Topic("slot", "city")


@pytest.fixture
def folder(tmp_path):
    with open_for_writing(tmp_path) as store:
        yield Folder(store)


def burst(folder, labeller, first):
    """A suspect, and then an event whose slots are left unknown."""
    sent = rows([Event(marked(f"{each} {labeller}", "book"), labeller=labeller) for each in "ab"], first)
    held, unproven = {sent[0][:2]: Doubt(CITY, [])}, {sent[1][:2]: CITY}
    folder.editor.accept(sent, Ruling(held=held, unproven=unproven))


def accept_all(folder):
    folder.editor.trust(list(suspects.read(folder.store)))


def unknown(folder):
    return [each.text for each in folder.for_training() if each.spans is None]


def test_they_return_when_it_is_accepted(folder):
    burst(folder, "ann", 0)
    assert (unknown(folder), suspects.count_unproven(folder.store)) == (["b ann"], 1)
    accept_all(folder)
    assert (unknown(folder), suspects.count_unproven(folder.store)) == ([], 0)


@pytest.mark.parametrize(
    "settle",
    [
        lambda folder: folder.editor.discard(Selection(labellers=["bot"])),
        lambda folder: folder.editor.forget(Selection(texts=["a bot"])),
        lambda folder: folder.send(marked("[a](city) bot", "book")),
    ],
    ids=["discarded", "forgotten", "mended"],
)
def test_they_stay_unknown_when_it_was_wrong_and_another_burst_is_accepted(folder, settle):
    burst(folder, "bot", 0)
    burst(folder, "ann", 10)
    settle(folder)
    accept_all(folder)
    assert (unknown(folder), suspects.count_unproven(folder.store)) == (["b bot"], 0)


def test_they_stay_unknown_when_a_rename_is_undone(folder):
    burst(folder, "bot", 0)
    folder.editor.discard(Selection())
    folder.editor.rename("intent", "book", "reserve")
    folder.editor.undo_rename(0)
    assert unknown(folder) == ["b bot"]
