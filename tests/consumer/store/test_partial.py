"""Examples that know only some of their slots, and spans with canonical values."""

import pytest

from consumer.learning.incoming import incoming
from consumer.retrain.example_file import ExampleFile
from consumer.store import own_test_set, revisions
from consumer.store.database import open_for_writing
from consumer.store.selection import Selection
from slotstream.events import Event
from slotstream.utterance import Utterance
from tests.support.folder import Folder
from tests.support.helpers import marked, rows


def partly(markup, intent=None):
    return marked(markup, intent)._replace(partial=True)


OSLO, BERN = partly("[Oslo](city) to Bern"), partly("Oslo to [Bern](city)")
BOTH = "[Oslo](city) to [Bern](city)"


@pytest.fixture
def folder(tmp_path):
    with open_for_writing(tmp_path) as store:
        yield Folder(store)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (OSLO, BERN, partly(BOTH)),
        (OSLO, partly("[Oslo to](name) Bern"), partly("[Oslo to](name) Bern")),
        (OSLO, Utterance(OSLO.text, None, "book"), OSLO._replace(intent="book")),
        (Utterance(OSLO.text, None, "book"), OSLO, OSLO._replace(intent="book")),
        (OSLO, marked("Oslo to [Bern](city)"), marked("Oslo to [Bern](city)")),
        (OSLO, marked("[Oslo](city) to Bern"), marked("[Oslo](city) to Bern")),
        (marked(BOTH), OSLO, marked(BOTH)),
        (marked(BOTH), partly("[Oslo](name) to Bern"), marked("[Oslo](name) to [Bern](city)")),
    ],
)
def test_partial_spans_replace_only_what_they_overlap(folder, first, second, expected):
    for _ in range(2):
        folder.send_file(1, first, second)
        assert folder.for_training() == [expected]
        assert [each.utterance for each in revisions.as_events(folder.store)] == [expected]


def test_they_survive_a_rename_its_undoing_and_forgetting(folder):
    first = OSLO._replace(canonicals=((0, "OSL"),))
    folder.send(Event(first, labeller="ann"), Event(BERN._replace(canonicals=((8, "BRN"),)), labeller="bo"))
    folder.editor.rename("slot", "city", "place")
    expected = partly(BOTH.replace("city", "place"))._replace(canonicals=((0, "OSL"), (8, "BRN")))
    assert folder.for_training() == [expected]
    folder.editor.undo_rename(0)
    folder.editor.forget(Selection(labellers=["bo"]))
    assert folder.for_training() == [first]


def test_they_reach_a_retrain_and_the_test_set(folder, tmp_path):
    folder.send(OSLO)
    with (tmp_path / "examples").open("w+b") as file:
        assert ExampleFile(folder.examples.for_training(), file)[0] == OSLO
    own_test_set.replace(folder.store, [BERN])
    assert own_test_set.read(folder.store) == [BERN]


def test_they_take_no_place_in_the_reservoir(folder):
    folder.send(*(marked(f"to [{n}](city)") for n in range(400)))
    held = folder.held()
    folder.send(*(partly(f"from [{n}](city)") for n in range(2000)))
    assert held == folder.held() != []


def test_the_screen_takes_another_span_as_news_and_not_as_a_correction(folder):
    folder.send(OSLO)
    (event,) = incoming(folder.store, rows([BERN]))
    assert (event.labels, event.replaced) == (partly(BOTH), None)
