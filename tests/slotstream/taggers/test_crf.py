"""The compiled CRF against a sum over every path."""

from itertools import pairwise, product

import numpy as np
import pytest
import torch

from slotstream.taggers import crf

TAGS = 5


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


@pytest.mark.parametrize("seed", range(20))
def test_gradients_best_path_and_confidence(seed):
    random = np.random.default_rng(seed)
    length = 1 + seed % 5
    emissions, transitions = (
        torch.tensor(random.normal(0, 2, (rows, TAGS)), dtype=torch.float32, requires_grad=True)
        for rows in (length, TAGS)
    )
    paths = every_path(length)
    table = torch.tensor([(0, *path) for path in paths])
    scores = (emissions[torch.arange(length), table[:, 1:]] + transitions[table[:, :-1], table[:, 1:]]).sum(1)
    gold = int(random.integers(len(paths)))
    (scores.logsumexp(0) - scores[gold]).backward()

    model = emissions.detach().numpy(), crf.links(transitions.detach().numpy())
    bounds = np.array([0, length])
    by_emission, by_transition = crf.gradients(*model, bounds, np.array(paths[gold]))
    assert by_emission == pytest.approx(emissions.grad.numpy(), abs=5e-3)
    assert by_transition == pytest.approx(transitions.grad.numpy(), abs=5e-3)

    decoded = crf.decode(*model, bounds)
    assert [tuple(place[1:]) for place in decoded.places] == list(spans_of(paths[scores.argmax()]))
    for (_, *span), confidence in zip(*decoded, strict=True):
        holds_span = torch.tensor([tuple(span) in spans_of(path) for path in paths])
        assert confidence == pytest.approx(scores.detach().softmax(0)[holds_span].sum().item(), abs=5e-3)


def test_extreme_scores_on_a_long_text_stay_finite():
    random = np.random.default_rng(0)
    emissions = random.normal(0, 300, (5000, 41)).astype(np.float32)
    links, bounds = crf.links(random.normal(0, 30, (41, 41)).astype(np.float32)), np.array([0, 5000])
    by_emission, by_transition = crf.gradients(emissions, links, bounds, np.zeros(5000, np.int64))
    assert np.abs(by_emission).max() <= 1.01
    assert np.isfinite(by_transition).all()
    assert all(0 <= chance <= 1 for chance in crf.decode(emissions, links, bounds).confidences)
