import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from policy.screening import Screen, Topic


def held_after(differing, batch=100, usual=0.2, labellers=lambda _: None):
    screen, held = Screen(), {}
    for event, differs in enumerate(differing):
        screen.observe(
            event, labellers(event), [("intent", f"i{event % 50}", differs, usual)], may_be_news=False
        )
        if event % batch == batch - 1 or event == len(differing) - 1:
            for _, run in screen.runs:
                screen.confirm(run)
            held |= screen.changes()
    return {event: topic for event, topic in held.items() if topic}


def stream(seed, *parts):
    chance = random.Random(seed)
    return [chance.random() < rate for count, rate in parts for _ in range(count)]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("batch", [1, 100, 5000])
def test_a_burst_is_held_from_its_start_to_its_end_whatever_the_batch(seed, batch):
    held = held_after(stream(seed, (500, 0.2), (300, 1), (1000, 0.2)), batch)
    assert set(range(500, 800)) <= held.keys()
    assert len(held) < 340


@pytest.mark.parametrize("seed", range(5))
def test_a_little_noise_is_let_through(seed):
    assert len(held_after(stream(seed, (5000, 0.24)))) < 50


def test_a_labeller_who_is_often_wrong_is_told_from_the_others():
    chance = random.Random(0)
    differing = [chance.random() < (0.7 if event % 5 == 0 else 0.2) for event in range(2000)]
    held = held_after(differing, labellers=lambda event: f"v{event % 5}")
    assert set(held.values()) == {Topic("intent", None, "v0")}
    assert len(held) > 250


@given(st.lists(st.tuples(st.integers(1, 80), st.sampled_from([0, 0.3, 1])), max_size=8), st.integers(1, 50))
def test_only_differing_events_are_held_and_batches_change_nothing(parts, batch):
    differing = stream(0, *parts)
    held = held_after(differing, batch)
    assert all(differing[event] for event in held)
    assert held.keys() == held_after(differing, 10_000).keys()
