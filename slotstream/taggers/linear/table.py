"""The `linear` tagger's arithmetic, compiled with Numba.

A feature's weights for labels 0, 1, 2... lie side by side in one table, from the place that its hash
names. So the table's size is fixed, however many words and labels arrive.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotstream.taggers import crf
from slotstream.taggers.compiled import (
    LANES,
    Floats,
    Ints,
    add_lanes,
    compiled,
    exp_of_negative,
    inlined,
    whole_lanes,
)
from slotstream.taggers.crf import UNKNOWN
from slotstream.taggers.hints import Hints
from slotstream.taggers.linear.features import (
    COLUMNS,
    INTENT_TEMPLATES,
    OWN_WORD_TEMPLATES,
    Features,
    add_intent,
)

Weights = NDArray[np.int16]
UNIT = 1 / 2048  # Of a weight. Whole numbers halve the memory that tagging reads.
_PLACES = 1 << 22
SIZE = _PLACES + (1 << 13)  # Room after the last place for the tags of MOST_OF_A_KIND slots.
_SMALLEST_FOR_GRAMS = 0.08  # Gradient. There are many of them, and they would fill the table.
_TRANSITIONS_EVERY = 16  # Utterances.


class Rates(NamedTuple):
    tags: float
    transitions: float
    intents: float
    grams: float
    smallest_gradient: float
    """Labels that matter less are skipped, which is most of them. The table then stays mostly zero."""


@inlined
def _place(hashed: int) -> int:
    return hashed & (_PLACES - 1)


@inlined
def _intent_place(hashed: int) -> int:
    """Clear of the tags' weights for the same feature."""
    return _place(hashed + _PLACES // 2)


@compiled
def _guess_intent(weights: Weights, features: Features, n: int, intents: int, chances: Floats) -> int:
    """Write each intent's probability, and tell the tokens the likeliest."""
    first, stop, guess = features.bounds[n], features.bounds[n + 1], UNKNOWN
    if intents:
        chances[:] = 0
        for token in range(first, stop):
            for column in range(INTENT_TEMPLATES):
                place = _intent_place(features.hashes[token, column])
                for j in range(0, intents, LANES):
                    add_lanes(chances, j, weights, place + j, UNIT)
        for gram in features.grams[features.gram_bounds[n] : features.gram_bounds[n + 1]]:
            for j in range(0, intents, LANES):
                add_lanes(chances, j, weights, _intent_place(gram) + j, UNIT)
        guess, total = int(chances[:intents].argmax()), 0.0
        best = chances[guess]
        for j in range(intents):
            chances[j] = exp_of_negative(chances[j] - best)
            total += chances[j]
        for j in range(intents):
            chances[j] /= total
    add_intent(features, first, stop, guess)
    return guess


@compiled
def _score(
    weights: Weights, features: Features, hints: Hints, n: int, hidden: NDArray[np.bool_], scores: Floats
) -> None:
    """A `hidden` token is scored as if its own word were new."""
    first, stop, width = features.bounds[n], features.bounds[n + 1], scores.shape[1]
    scores.reshape(-1)[: (stop - first) * width] = 0
    for token in range(first, stop):
        row = (token - first) * width
        for column in range(OWN_WORD_TEMPLATES * hidden[token], COLUMNS):
            place = _place(features.hashes[token, column])
            for j in range(0, width, LANES):
                add_lanes(scores, row + j, weights, place + j, UNIT)
    for at in range(np.searchsorted(hints.tokens, first), np.searchsorted(hints.tokens, stop)):
        scores[hints.tokens[at] - first, hints.tags[at]] += hints.bonuses[at]


@compiled
def tag(
    weights: Weights, link: Floats, tags: int, intents: int, features: Features, hints: Hints
) -> tuple[crf.Spans, Floats]:
    """Return the spans, and each utterance's probability of each intent."""
    bounds, hidden = features.bounds, np.zeros(len(features.hashes), np.bool_)
    lattice, spans, count = crf.new_lattice(bounds, tags), crf.new_spans(bounds), 0
    chances = np.empty((len(bounds) - 1, whole_lanes(intents)), np.float32)
    for n in range(len(bounds) - 1):
        _guess_intent(weights, features, n, intents, chances[n])
        _score(weights, features, hints, n, hidden, lattice.emit)
        count = crf.add_best_spans(lattice, link, bounds, n, spans, count)
    return crf.Spans(spans.places[:count], spans.confidences[:count]), chances[:, :intents]


@inlined
def _adagrad(squares: Floats, at: int, gradient: np.float32, rate: float) -> float:
    squares[at] += gradient * gradient
    return float(np.float32(rate) * gradient / np.sqrt(squares[at] + np.float32(1)))


@inlined
def _descend(weights: Weights, squares: Floats, at: int, gradient: np.float32, rate: float) -> None:
    weights[at] = min(32767, max(-32767, weights[at] - round(_adagrad(squares, at, gradient, rate / UNIT))))


@compiled
def learn(
    weights: Weights,
    squares: Floats,
    transitions: Floats,
    link: Floats,
    tags: int,
    intents: int,
    features: Features,
    hints: Hints,
    gold: Ints,
    gold_intents: Ints,
    order: Ints,
    hidden: NDArray[np.bool_],
    rates: Rates,
) -> None:
    """A step for each utterance in `order`. `transitions` holds their weights, then their squares."""
    bounds, hashes = features.bounds, features.hashes
    lattice, by_transition = crf.new_lattice(bounds, tags), np.zeros_like(transitions[0])
    chances = np.empty(whole_lanes(intents), np.float32)
    for step in range(len(order)):
        n = order[step]
        first, stop = bounds[n], bounds[n + 1]
        # The tags learn from the guess, as they must use it.
        _guess_intent(weights, features, n, intents, chances)
        for intent in range(0 if gold_intents[n] == UNKNOWN else intents):
            gradient = chances[intent] - np.float32(intent == gold_intents[n])
            if abs(gradient) > rates.smallest_gradient:
                for token in range(first, stop):
                    for column in range(INTENT_TEMPLATES):
                        at = _intent_place(hashes[token, column]) + intent
                        _descend(weights, squares, at, gradient, rates.intents)
            if abs(gradient) > _SMALLEST_FOR_GRAMS:
                for gram in features.grams[features.gram_bounds[n] : features.gram_bounds[n + 1]]:
                    _descend(weights, squares, _intent_place(gram) + intent, gradient, rates.grams)
        if gold[first:stop].max() != UNKNOWN:
            _score(weights, features, hints, n, hidden, lattice.emit)
            crf.differentiate(lattice, link, gold[first:stop], by_transition)
            _descend_tags(weights, squares, lattice, hashes[first:stop], hidden[first:stop], rates)
        if (step + 1) % _TRANSITIONS_EVERY == 0 or step + 1 == len(order):
            _descend_transitions(transitions, link, by_transition, rates)


@compiled
def _descend_tags(
    weights: Weights,
    squares: Floats,
    lattice: crf.Lattice,
    hashes: NDArray[np.int32],
    hidden: NDArray[np.bool_],
    rates: Rates,
) -> None:
    for t in range(len(hashes)):
        for k in range(lattice.counts[t]):
            j = lattice.alive[t, k]
            gradient = lattice.alpha[t, j]
            if abs(gradient) > rates.smallest_gradient:
                for column in range(OWN_WORD_TEMPLATES * hidden[t], COLUMNS):
                    _descend(weights, squares, _place(hashes[t, column]) + j, gradient, rates.tags)


@compiled
def _descend_transitions(transitions: Floats, link: Floats, gradients: Floats, rates: Rates) -> None:
    """A gradient too small to matter waits until it has added up."""
    tags = len(link)
    weights, squares, flat = transitions[0].reshape(-1), transitions[1].reshape(-1), gradients.reshape(-1)
    for at in range(tags * tags):
        if abs(flat[at]) > rates.smallest_gradient:
            weights[at] -= _adagrad(squares, at, flat[at], rates.transitions)
            flat[at] = 0
            source, target = divmod(at, tags)
            link[source, target] = crf.link(source, target, weights[at])
