import json
from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

from policy.rehearsal import SAMPLE_SIZE, Rehearsal
from policy.reservoir import Reservoir
from policy.settings import Settings


def filled(length, seed, share, reload_at=None, capacity=5):
    reservoir = Reservoir(capacity, np.random.default_rng(seed), share)
    for item in range(length):
        if item == reload_at:
            saved = json.dumps(reservoir.state())
            reservoir = Reservoir(capacity, np.random.default_rng(), share)
            reservoir.restore(json.loads(saved))
        reservoir.offer(item)
    return reservoir


@pytest.mark.parametrize(("length", "share"), [(30, 0.1), (50, 0.1), (150, 0.1), (40, 1.0)])
@pytest.mark.parametrize("reload_at", [None, 20])
def test_every_item_is_as_likely_to_be_held(length, share, reload_at):
    trials = 4000
    held = Counter(item for seed in range(trials) for item in filled(length, seed, share, reload_at).items)
    counts = [held[item] for item in range(length)]
    assert chisquare(counts).pvalue > 0.001
    assert np.mean(counts) / trials == pytest.approx(min(share, 5 / length), rel=0.03)


@pytest.mark.parametrize("reload_at", [0, 20, 300])
def test_a_reloaded_reservoir_samples_exactly_as_an_unbroken_one(reload_at):
    assert filled(999, 1, 0.1, reload_at).items == filled(999, 1, 0.1).items


def test_it_evicts_only_when_full():
    reservoir = Reservoir(5, np.random.default_rng(0), 0.1)
    evictions = 0
    for item in range(2000):
        if item == 100:
            reservoir.remove(reservoir.items[:3].__contains__)
        before = set(reservoir.items)
        admitted, evicted = reservoir.offer(item)
        assert (evicted is not None) == (admitted and len(before) == 5)
        assert set(reservoir.items) == (before | {item} if admitted else before) - {evicted}
        evictions += evicted is not None
    assert evictions


def test_a_smaller_capacity_hands_back_the_excess():
    old, new = filled(500, 0, 0.1, capacity=20), Reservoir(5, np.random.default_rng(), 0.1)
    excess = new.restore(old.state())
    assert len(new.items) == 5
    assert sorted(new.items + excess) == sorted(old.items)


def batch_of(first, count, label="common"):
    return {example: [label] for example in range(first, first + count)}


def rehearsal_of(count, **settings):
    rehearsal = Rehearsal(Settings(**settings), np.random.default_rng(0))
    rehearsal.resume((batch_of(0, 1, "rare") | batch_of(1, count - 1)).items(), count)
    return rehearsal


def test_rehearsal_keeps_a_rare_label_in_a_long_stream():
    assert 0 in rehearsal_of(5 * SAMPLE_SIZE).draw_beside(batch_of(-100, 100))


def test_a_shift_or_a_new_label_is_rehearsed_more():
    rehearsal = rehearsal_of(3000, rehearsal=2)
    assert len(rehearsal.draw_beside(batch_of(3000, 100))) == 200
    assert len(rehearsal.draw_beside(batch_of(3100, 100), shifting=True)) == 800
    assert rehearsal.draw_beside(batch_of(3200, 1, "new")).count(3200) >= 200
    assert rehearsal.owed == 0


def test_rehearsal_that_a_backlog_skips_is_owed():
    rehearsal = rehearsal_of(3000, rehearsal=4)
    drawn = len(rehearsal.draw_beside(batch_of(3000, 1000)))
    assert drawn == 1000
    while rehearsal.owed:
        drawn += len(rehearsal.draw_owed())
    assert drawn == 4000


def test_a_ratio_of_zero_rehearses_nothing():
    rehearsal = rehearsal_of(3000, rehearsal=0)
    assert (rehearsal.draw_beside(batch_of(3000, 1000, "new")), rehearsal.owed) == ([], 0)
