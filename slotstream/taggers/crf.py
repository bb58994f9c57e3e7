"""A linear-chain CRF over BIO tags, compiled with Numba.

Tag 0 is O; slot s has B at 2s + 1 and I at 2s + 2. Utterances lie end to end in `scores` (tokens, tags),
and `bounds` holds their first rows, then the total. The passes work in scaled probabilities and follow
only the tags that are still plausible, so a token costs about tags, not tags².
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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

_NEGLIGIBLE = 1e-4


class Lattice(NamedTuple):
    """Room for the passes over one utterance: a row for each token, filled out to whole lanes."""

    emit: Floats  # Takes the tags' scores, and `forward_backward` turns them into potentials.
    alpha: Floats
    beta: Floats  # For an alive tag, `alpha * beta` is its marginal probability.
    alive: NDArray[np.int32]  # The first `counts[t]` of row t are its plausible tags. O always is.
    counts: Ints
    scale: Floats


class Spans(NamedTuple):
    places: Ints  # (spans, 4): utterance, first token, last token, slot
    confidences: NDArray[np.float64]  # The probability of that exact span.


@compiled
def new_lattice(bounds: Ints, tags: int) -> Lattice:
    length = 0
    for n in range(len(bounds) - 1):
        length = max(length, bounds[n + 1] - bounds[n])
    shape = length + 1, whole_lanes(tags)
    return Lattice(
        np.zeros(shape, np.float32),
        np.empty(shape, np.float32),
        np.empty(shape, np.float32),
        np.empty(shape, np.int32),
        np.empty(length, np.int64),
        np.empty(length, np.float32),
    )


@inlined
def link(source: int, target: int, transition: float) -> float:
    """The weight of a step, which is zero where an I would follow anything but its own B or I."""
    allowed = target == 0 or target % 2 == 1 or source == target or source == target - 1
    return float(np.exp(min(8.0, max(-8.0, transition)))) if allowed else 0.0


@compiled
def links(transitions: Floats) -> Floats:
    """(from, to), with each row filled out to whole lanes."""
    tags = len(transitions)
    weights = np.zeros((tags, whole_lanes(tags)), np.float32)
    for source in range(tags):
        for target in range(tags):
            weights[source, target] = link(source, target, transitions[source, target])
    return weights


@compiled
def forward_backward(lattice: Lattice, length: int, link: Floats) -> None:
    emit, alpha, beta, alive, counts, scale = lattice
    tags, width = link.shape
    for t in range(length):
        best = emit[t, 0]
        for j in range(tags):
            best = emit[t, j] if emit[t, j] > best else best
        for j in range(width):
            emit[t, j] -= best
    flat_emit, flat_alpha = emit.reshape(-1), alpha.reshape(-1)
    for at in range(length * width):
        flat_emit[at] = exp_of_negative(flat_emit[at])
        flat_alpha[at] = 0
    for j in range(width):
        emit[length, j] = 0
    for t in range(length):
        for k in range(counts[t - 1] if t else 1):
            i = alive[t - 1, k] if t else 0  # An utterance begins as if after an O.
            weight = alpha[t - 1, i] if t else np.float32(1)
            for j in range(0, width, LANES):
                add_lanes(alpha, t * width + j, link, i * width + j, weight)
        total = np.float32(0)
        for j in range(width):
            alpha[t, j] *= emit[t, j]
            total += alpha[t, j]
        alive[t, 0], count = 0, 1
        for begin in range(1, tags, 2):
            # A faint B or I stays if the next token wants its I, which nothing else can lead to.
            least = total * np.float32(1e-20 if emit[t + 1, begin + 1] > 0.01 else _NEGLIGIBLE)
            for j in (begin, begin + 1):
                if alpha[t, j] > least:
                    alive[t, count] = j
                    count += 1
        for k in range(count):
            alpha[t, alive[t, k]] /= total
        counts[t], scale[t] = count, total
    for t in range(length - 1, -1, -1):
        for k in range(counts[t]):
            beta[t, alive[t, k]] = t + 1 == length
        for later in range(counts[t + 1] if t + 1 < length else 0):
            j = alive[t + 1, later]
            ahead = emit[t + 1, j] * beta[t + 1, j] / scale[t + 1]
            for k in range(counts[t]):
                beta[t, alive[t, k]] += link[alive[t, k], j] * ahead


@compiled
def add_transition_gradients(lattice: Lattice, link: Floats, gold: Ints, by_transition: Floats) -> None:
    emit, alpha, beta, alive, counts, scale = lattice
    for t in range(len(gold)):
        for later in range(counts[t]):
            j = alive[t, later]
            if t == 0:
                by_transition[0, j] += alpha[t, j] * beta[t, j]
            elif alpha[t, j] * beta[t, j] > _NEGLIGIBLE:
                ahead = emit[t, j] * beta[t, j] / scale[t]
                for k in range(counts[t - 1]):
                    i = alive[t - 1, k]
                    by_transition[i, j] += alpha[t - 1, i] * link[i, j] * ahead
        by_transition[gold[t - 1] if t else 0, gold[t]] -= 1


@inlined
def _load(lattice: Lattice, scores: Floats, first: int, stop: int) -> None:
    for t in range(stop - first):
        for j in range(scores.shape[1]):
            lattice.emit[t, j] = scores[first + t, j]


@compiled
def gradients(scores: Floats, link: Floats, bounds: Ints, gold: Ints) -> tuple[Floats, Floats]:
    """Gradients of the summed negative log-likelihood by tag score and by transition score.

    An utterance whose gold tags are -1 adds nothing.
    """
    by_score, by_transition = np.zeros_like(scores), np.zeros((len(link), len(link)), np.float32)
    lattice = new_lattice(bounds, len(link))
    for n in range(len(bounds) - 1):
        first, stop = bounds[n], bounds[n + 1]
        if gold[first] >= 0:
            _load(lattice, scores, first, stop)
            forward_backward(lattice, stop - first, link)
            add_transition_gradients(lattice, link, gold[first:stop], by_transition)
            for t in range(stop - first):
                for k in range(lattice.counts[t]):
                    j = lattice.alive[t, k]
                    by_score[first + t, j] = lattice.alpha[t, j] * lattice.beta[t, j]
                by_score[first + t, gold[first + t]] -= 1
    return by_score, by_transition


@compiled
def _best_path(lattice: Lattice, length: int, link: Floats) -> Ints:
    """Viterbi, over the tags whose marginal probability could put them on it."""
    emit, alpha, beta, alive, counts, _ = lattice
    most = counts[:length].max()
    best, back = np.zeros((length, most)), np.zeros((length, most), np.int64)
    for t in range(length):
        for later in range(counts[t]):
            j = alive[t, later]
            if t == 0:
                best[t, later] = link[0, j] * emit[t, j]
            elif j == 0 or alpha[t, j] * beta[t, j] > _NEGLIGIBLE:
                for k in range(counts[t - 1]):
                    score = best[t - 1, k] * link[alive[t - 1, k], j] * emit[t, j]
                    if score > best[t, later]:
                        best[t, later], back[t, later] = score, k
        top = 0.0
        for k in range(counts[t]):
            top = max(top, best[t, k])
        for k in range(counts[t]):
            best[t, k] /= top
    path, k = np.empty(length, np.int64), int(best[length - 1, : counts[length - 1]].argmax())
    for t in range(length - 1, -1, -1):
        path[t], k = alive[t, k], back[t, k]
    return path


@compiled
def new_spans(bounds: Ints) -> Spans:
    return Spans(np.empty((bounds[-1], 4), np.int64), np.empty(bounds[-1]))


@compiled
def add_best_spans(lattice: Lattice, link: Floats, bounds: Ints, n: int, spans: Spans, count: int) -> int:
    """Write utterance n's spans after the first `count`, from the lattice's scores. Returns the total."""
    length = bounds[n + 1] - bounds[n]
    forward_backward(lattice, length, link)
    emit, alpha, beta, alive, counts, scale = lattice
    path = _best_path(lattice, length, link)
    for first in range(length):
        begin = path[first]
        if begin % 2 == 0:
            continue
        inside, last, mass = begin + 1, first, float(alpha[first, begin])
        while last + 1 < length and path[last + 1] == inside:
            last += 1
            mass *= link[path[last - 1], inside] * emit[last, inside] / scale[last]
        ending = 1.0 if last + 1 == length else 0.0
        for k in range(counts[last + 1] if last + 1 < length else 0):
            j = alive[last + 1, k]
            if j != inside:  # Leave out the paths on which the span goes on.
                ending += link[path[last], j] * emit[last + 1, j] * beta[last + 1, j] / scale[last + 1]
        for column, value in enumerate((n, bounds[n] + first, bounds[n] + last, begin // 2)):
            spans.places[count, column] = value
        spans.confidences[count] = min(1.0, mass * ending)
        count += 1
    return count


@compiled
def decode(scores: Floats, link: Floats, bounds: Ints) -> Spans:
    """The spans on each utterance's best path."""
    lattice, spans, count = new_lattice(bounds, len(link)), new_spans(bounds), 0
    for n in range(len(bounds) - 1):
        _load(lattice, scores, bounds[n], bounds[n + 1])
        count = add_best_spans(lattice, link, bounds, n, spans, count)
    return Spans(spans.places[:count], spans.confidences[:count])
