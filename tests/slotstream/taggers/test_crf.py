"""The compiled CRF against a sum over every path."""

from itertools import pairwise, product

import numpy as np
import pytest
import torch

from slotstream.taggers import crf

TAGS = 7


def every_path(length):
    return [
        path
        for path in product(range(TAGS), repeat=length)
        if all(tag == 0 or tag % 2 or before in (tag - 1, tag) for before, tag in pairwise((0, *path)))
    ]


def spans_of(path):
    for first, tag in enumerate(path):
        if tag % 2:
            length = next((n for n, later in enumerate(path[first + 1 :]) if later != tag + 1), None)
            yield first, len(path) - 1 if length is None else first + length, tag // 2


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("partial", [False, True])
@pytest.mark.parametrize("linked", [TAGS, 5, 3])
def test_gradients_best_path_and_confidence(seed, partial, linked):
    random = np.random.default_rng(seed)
    length = 1 + seed % 4
    emissions, transitions = (
        torch.tensor(random.normal(0, 2, shape), dtype=torch.float32, requires_grad=True)
        for shape in ((length, TAGS), (linked, linked))
    )
    paths = every_path(length)
    table = torch.tensor([(0, *path) for path in paths])
    rows = torch.where(table < linked, table, linked - 1 - table % 2)
    scores = (emissions[torch.arange(length), table[:, 1:]] + transitions[rows[:, :-1], rows[:, 1:]]).sum(1)
    path = paths[random.integers(1, len(paths))]
    gold, right = np.array(path), [each == path for each in paths]
    if partial:  # Only its first span is known.
        first, last, _ = known = next(spans_of(path))
        gold[:first] = gold[last + 1 :] = crf.UNKNOWN
        right = [known in spans_of(each) for each in paths]
    (scores.logsumexp(0) - scores[torch.tensor(right)].logsumexp(0)).backward()

    model = emissions.detach().numpy(), crf.links(transitions.detach().numpy())
    bounds = np.array([0, length])
    by_emission, by_transition = crf.gradients(*model, bounds, gold)
    assert by_emission == pytest.approx(emissions.grad.numpy(), abs=5e-3)
    assert by_transition == pytest.approx(transitions.grad.numpy(), abs=5e-3)

    decoded = crf.decode(*model, bounds)
    assert [tuple(place[1:]) for place in decoded.places] == list(spans_of(paths[scores.argmax()]))
    for (_, *span), confidence in zip(*decoded, strict=True):
        holds_span = torch.tensor([tuple(span) in spans_of(path) for path in paths])
        assert confidence == pytest.approx(scores.detach().softmax(0)[holds_span].sum().item(), abs=5e-3)


@pytest.mark.parametrize(("tags", "spread"), [(41, 300), (601, 300), (601, 0.1)])
@pytest.mark.parametrize("partial", [False, True])
def test_scores_on_a_long_text_stay_finite(tags, spread, partial):
    random = np.random.default_rng(0)
    emissions = random.normal(0, spread, (2000, tags)).astype(np.float32)
    links, bounds = crf.links(random.normal(0, spread / 10, (41, 41)).astype(np.float32)), np.array([0, 2000])
    gold = np.resize([crf.UNKNOWN, tags - 2, tags - 1, crf.UNKNOWN] if partial else 0, 2000)
    by_emission, by_transition = crf.gradients(emissions, links, bounds, gold)
    assert np.abs(by_emission).max() <= 1.01
    assert np.isfinite(by_transition).all()
    assert all(0 <= chance <= 1 for chance in crf.decode(emissions, links, bounds).confidences)
