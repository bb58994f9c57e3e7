"""The values in slots' lists, and their patterns."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from consumer.store import entries
from consumer.store.database import open_for_writing
from consumer.store.editor import Editor
from consumer.store.entry_counts import ENTRY_COUNTS
from consumer.store.selection import Selection
from slotstream.entries import Entry
from slotstream.events import Event, Row
from slotstream.utterance import Utterance
from tests.support.folder import Folder
from tests.support.helpers import marked

BARE, NYC = Entry("city", "New York"), Entry("city", "New York", synonyms=("NYC",))
APPLE, CODE = NYC._replace(synonyms=("the big apple",)), Entry("booking", r"\d{6}", is_pattern=True)


def listed(entry, **more):
    return Event(Utterance(""), entry=entry, **more)


def stored(folder):
    found = [event.entry for event in entries.as_events(folder.store)]
    patterns = sum(each.is_pattern for each in found)
    assert ENTRY_COUNTS.read(folder.store) == (len(found) - patterns, patterns)
    return found


@pytest.fixture
def folder(tmp_path):
    with open_for_writing(tmp_path) as store:
        yield Folder(store)


_events = st.builds(
    listed, st.sampled_from([BARE, NYC, APPLE, NYC._replace(synonyms=()), CODE]), deleted=st.booleans()
)


@settings(max_examples=40)
@given(story=st.lists(_events, max_size=8))
def test_the_newest_wins_and_a_replay_changes_nothing(tmp_path_factory, story):
    expected = {}
    for event in story:
        if event.deleted:
            expected.pop(event.key, None)
        elif event.entry.synonyms is not None or event.key not in expected:
            expected[event.key] = event.entry.synonyms or ()
    with open_for_writing(tmp_path_factory.mktemp("state")) as store:
        folder = Folder(store)
        for _ in range(2):
            folder.send_file(1, *story)
            assert {each.key: each.synonyms or () for each in stored(folder)} == expected
            folder.restart()
        assert folder.for_training() == []


def test_an_old_file_undoes_no_later_change_unless_it_is_restored(folder):
    folder.send_file(1, listed(NYC), listed(CODE))
    assert folder.send_file(2, listed(APPLE), listed(CODE, deleted=True)) == {"corrected": 1, "deleted": 1}
    assert folder.send_file(1, listed(NYC), listed(CODE)) == {"superseded": 2}
    assert stored(folder) == [APPLE]
    folder.send_file(1, listed(NYC, restore=True), listed(CODE, restore=True))
    assert stored(folder) == [NYC, CODE]


def test_forgetting_a_labeller_brings_back_what_others_said(folder):
    sent = listed(NYC, labeller="ann"), listed(APPLE, labeller="bot"), listed(CODE, labeller="bot")
    folder.send(*sent, listed(CODE, labeller="ann"))
    folder.editor.forget(Selection(labellers=["bot"]))
    assert stored(folder) == [NYC, CODE]
    folder.editor.forget(Selection(texts=["New York"]))
    folder.send(*sent)
    assert stored(folder) == [CODE]


def test_a_list_follows_its_slot_through_a_rename(folder):
    folder.send(marked("[Oslo](city)"), listed(NYC), listed(Entry("city", "Bern")))
    folder.editor.rename("slot", "city", "place")
    folder.send(listed(Entry("place", "Bern"), deleted=True))
    assert stored(folder) == [NYC._replace(slot="place")]
    folder.editor.undo_rename(0)
    assert stored(folder) == [NYC]


def test_a_tombstone_deletes_an_entry(folder):
    editor = Editor(folder.store, folder.reservoir, tombstones=True)
    sent = [
        Row("t", 0, listed(NYC), b"", b"a"),
        Row("t", 1, listed(CODE), b"", b"b"),
        Row("t", 2, None, b"", b"a"),
    ]
    assert editor.accept(sent).outcomes == {"added": 2, "deleted": 1}
    assert stored(folder) == [CODE]
