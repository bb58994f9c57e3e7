"""A day of events, on a clock of our own."""

import random
from collections import deque
from itertools import accumulate

import pytest

from consumer.sources import batches
from consumer.sources.batches import Batches
from slotstream.entries import Entry
from slotstream.events import Row
from tests.support.helpers import DEMO

DAY = 86_400


class Stream:
    """A source and its clock. A row's offset is the time at which it comes."""

    def __init__(self, times, pins=(), entries=()):
        self.now, self.lag = 0.0, 0
        listed = dict.fromkeys(entries, Entry("city", "Oslo"))
        self._coming = deque(
            Row("test", at, DEMO[0]._replace(pin=at in pins, entry=listed.get(at))) for at in times
        )

    def monotonic(self):
        return self.now

    def poll(self, limit, seconds):
        self.now = max(self.now, min(self.now + seconds, self._coming[0].offset if self._coming else 1e9))
        rows = []
        while self._coming and self._coming[0].offset <= self.now and len(rows) < limit:
            rows.append(self._coming.popleft())
        self.lag = int(bool(self._coming) and self._coming[0].offset <= self.now)
        return rows


@pytest.fixture
def run(monkeypatch):
    def run(times, update_seconds=0, **how):
        """The size of each batch, and how long each event waited."""
        monkeypatch.setattr(batches, "time", stream := Stream(times, **how))
        gathering, sizes, waits = Batches(stream, 100, 1000, 0.5), [], []
        while len(waits) < len(times):
            if rows := gathering.next(batches.POLL_SECONDS, hurry=False):
                sizes.append(len(rows))
                waits += [stream.now - row.offset for row in rows]
                stream.now += update_seconds
        return sizes, waits

    return run


@pytest.mark.parametrize(("gap", "is_even"), [(1, True), (1, False), (10, True)])
def test_a_trickle_costs_about_one_batch_a_minute_and_waits_less(run, gap, is_even):
    chance = random.Random(0)
    sizes, waits = run(
        list(accumulate(gap if is_even else chance.expovariate(1 / gap) for _ in range(DAY // gap)))
    )
    assert len(sizes) < (1600 if (gap, is_even) == (1, True) else 1750)
    assert max(waits) < 56


def test_the_time_that_an_update_takes_is_no_pause_in_a_trickle(run):
    sizes, _ = run(range(550), update_seconds=3)
    assert len(sizes) <= 12


def test_a_lone_event_does_not_wait_even_after_a_trickle(run):
    _, waits = run([*range(3600), *range(3605, 3700, 5)])
    assert max(waits[0], *waits[3600:]) < 0.8


def test_the_end_of_a_burst_and_a_pin_do_not_wait_for_the_minute(run):
    sizes, waits = run([n / 50 for n in range(330)])
    assert sum(sizes) == 330 and max(waits) < 3
    assert run(range(50), pins={20})[1][20] < 0.3


def test_an_entry_of_a_list_does_not_wait_until_entries_are_a_trickle_themselves(run):
    sizes, waits = run(range(5500), entries=range(0, 5500, 10))
    assert max(waits[:250:10]) < 0.8 < waits[1]
    assert len(sizes) < 150 and max(waits) < 56


def test_a_backlog_is_taken_in_large_batches_at_once(run):
    assert run([0] * 2345) == ([1000, 1000, 345], [0] * 2345)
