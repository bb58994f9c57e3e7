"""Events that are gone are no evidence against those that follow."""

import pytest

from consumer.store import suspects
from consumer.store.records import DISPUTES
from consumer.store.selection import Selection
from slotstream.events import Event
from tests.support.helpers import DEMO
from tests.support.loop import Loop

INTENT = DEMO[0].utterance.intent
KNOWN = {event.utterance.text for event in DEMO[:800]}
GOOD = [u for u, *_ in DEMO[800:] if u.intent == INTENT and u.text not in KNOWN]
OTHER = next(u.intent for u, *_ in DEMO if u.intent != INTENT)
BAD = [Event(u._replace(intent=OTHER), str(n), holdout=False) for n, u in enumerate(GOOD)]


def delete(loop, events):
    loop.receive([each._replace(deleted=True) for each in events])


def forget(loop, events):
    loop.learner.curator.forget(Selection(ids=[each.id for each in events]))


def waiting(loop):
    return len(list(suspects.read(loop.store)))


@pytest.fixture
def loop(linear):
    with (loop := Loop(linear)).stack:
        yield loop.start()


@pytest.mark.parametrize("remove", [delete, forget])
def test_a_dispute_ends_with_the_last_of_its_events(loop, remove):
    loop.receive(BAD[:40])
    assert waiting(loop) == 40
    remove(loop, BAD[:40])
    loop.receive(BAD[40:41])
    assert (waiting(loop), DISPUTES.read(loop.store)) == (0, [])


@pytest.mark.parametrize("remove", [delete, forget])
def test_no_dispute_opens_on_events_that_are_gone(loop, remove):
    loop.receive(BAD[:5])
    remove(loop, BAD[:5])
    loop.receive(BAD[5:6])
    assert waiting(loop) == 0


def test_a_deletion_here_and_there_hides_no_run(loop):
    loop.receive(BAD[:5])
    delete(loop, BAD[:1])
    loop.receive(BAD[5:7])
    assert waiting(loop) == 6
