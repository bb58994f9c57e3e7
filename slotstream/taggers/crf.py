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

UNKNOWN = -1
"""The gold tag of a token about which the labels say nothing."""
MOST_LINKED = 2 * 128 + 1
"""Tags with transitions of their own. Later slots share the last one's, or the table would grow as slots²."""
_MOST_ALIVE = 128
_NEGLIGIBLE = 1e-4


class Lattice(NamedTuple):
    """Room for the passes over one utterance: a row for each token, filled out to whole lanes."""

    emit: Floats  # Takes the tags' scores, and `forward_backward` turns them into potentials.
    alpha: Floats
    beta: Floats  # For an alive tag, `alpha * beta` is its marginal probability.
    alive: NDArray[np.int32]  # The first `counts[t]` of row t are its plausible tags. O always is.
    counts: Ints
    scale: Floats
    tags: int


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
        np.zeros(shape, np.float32),
        np.empty(shape, np.int32),
        np.empty(length, np.int64),
        np.empty(length, np.float32),
        tags,
    )


@inlined
def _is_allowed(source: int, target: int) -> bool:
    """An I follows only its own B or I."""
    return (target == 0) | (target & 1 == 1) | (source == target) | (source == target - 1)


@inlined
def link(source: int, target: int, transition: float) -> float:
    """The weight of a step."""
    return float(np.exp(min(8.0, max(-8.0, transition)))) if _is_allowed(source, target) else 0.0


@compiled
def links(transitions: Floats) -> Floats:
    """(from, to), with each row filled out to whole lanes."""
    tags = len(transitions)
    weights = np.zeros((tags, whole_lanes(tags)), np.float32)
    for source in range(tags):
        for target in range(tags):
            weights[source, target] = link(source, target, transitions[source, target])
    return weights


@inlined
def _linked_as(linked: int, tag: int) -> int:
    return min(tag, linked - 1 - (tag & 1))


@inlined
def _step(link: Floats, source: int, target: int) -> np.float32:
    """With no branch: Numba would then count references to `link` at every call."""
    weight: np.float32 = link[_linked_as(len(link), source), _linked_as(len(link), target)]
    return weight * np.float32(_is_allowed(source, target))


@compiled
def forward_backward(lattice: Lattice, length: int, link: Floats) -> None:
    emit, alpha, beta, alive, counts, scale, tags = lattice
    width = emit.shape[1]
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
            weight, row = alpha[t - 1, i] if t else np.float32(1), _linked_as(len(link), i) * link.shape[1]
            for j in range(0, link.shape[1], LANES):
                add_lanes(alpha, t * width + j, link, row + j, weight)
        if tags > len(link):
            _reach_the_unlinked(lattice, t, link)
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
        if count > _MOST_ALIVE:
            count, total = _MOST_ALIVE, _keep_the_likeliest(lattice, t, count)
        for k in range(count):
            alpha[t, alive[t, k]] /= total
        counts[t], scale[t] = count, total
    for t in range(length - 1, -1, -1):
        for k in range(counts[t]):
            beta[t, alive[t, k]] = t + 1 == length
        for later in range(counts[t + 1] if t + 1 < length else 0):
            j = alive[t + 1, later]
            ahead = emit[t + 1, j] * beta[t + 1, j] / scale[t + 1]
            target = _linked_as(len(link), j)
            if j and j % 2 == 0:  # Either may be dead, and is then never read.
                beta[t, j - 1] += link[target - 1, target] * ahead
                beta[t, j] += link[target, target] * ahead
                continue
            for k in range(counts[t]):
                i = np.uint32(alive[t, k])  # Unsigned, which spares a check for a negative index.
                beta[t, i] += link[min(i, np.uint32(len(link) - 1 - (i & 1))), target] * ahead


@compiled
def _reach_the_unlinked(lattice: Lattice, t: int, link: Floats) -> None:
    alpha, last = lattice.alpha, len(link) - 1
    for begin in range(last + 1, lattice.tags, 2):
        alpha[t, begin] = alpha[t, last - 1]
    alpha[t, last] = 0  # The slots that share it had each gone on into it.
    for k in range(lattice.counts[t - 1] if t else 0):
        i = lattice.alive[t - 1, k]
        if i >= last - 1:
            row = _linked_as(len(link), i)
            alpha[t, i + i % 2] += alpha[t - 1, i] * link[row, last]


@compiled
def _keep_the_likeliest(lattice: Lattice, t: int, count: int) -> np.float32:
    """Returns their total."""
    alpha, alive, ahead = lattice.alpha[t], lattice.alive[t], lattice.emit[t + 1]
    tags = alive[1:count].copy()
    promise = alpha[tags] * (ahead[tags + tags % 2] + ahead[0] + np.float32(_NEGLIGIBLE))
    alive[1:_MOST_ALIVE] = tags[np.argsort(-promise, kind="mergesort")[: _MOST_ALIVE - 1]]
    return np.float32(alpha[alive[:_MOST_ALIVE]].sum())


@compiled
def differentiate(lattice: Lattice, link: Floats, gold: Ints, by_transition: Floats) -> None:
    """Gradients of one utterance's negative log-likelihood, from the scores in `lattice.emit`.

    Those by transition are added up. Those by score are left in `alpha`, for the tags that are `alive`.
    Where some gold tags are UNKNOWN, every path through the others counts as right.
    """
    if gold.min() != UNKNOWN:
        _expect(lattice, len(gold), link, by_transition, np.float32(1))
        for t in range(len(gold)):
            by_transition[_linked_as(len(link), gold[t - 1] if t else 0), _linked_as(len(link), gold[t])] -= 1
        _subtract(lattice, gold.astype(np.int32).reshape(-1, 1), np.ones_like(gold), lattice.alpha[:0])
        return
    right = _only_through(lattice, gold)
    _expect(lattice, len(gold), link, by_transition, np.float32(1))
    _expect(right, len(gold), link, by_transition, np.float32(-1))
    _subtract(lattice, right.alive, right.counts, right.alpha)


@compiled
def _expect(lattice: Lattice, length: int, link: Floats, by_transition: Floats, sign: np.float32) -> None:
    """Add how often each step is expected, and leave each alive tag's probability in `alpha`."""
    forward_backward(lattice, length, link)
    emit, alpha, beta, alive, counts, scale, _ = lattice
    for t in range(length - 1, -1, -1):
        for later in range(counts[t]):
            j = alive[t, later]
            alpha[t, j] *= beta[t, j]
            if t == 0:
                by_transition[0, _linked_as(len(link), j)] += sign * alpha[t, j]
            elif alpha[t, j] > _NEGLIGIBLE:
                ahead, target = sign * emit[t, j] * beta[t, j] / scale[t], _linked_as(len(link), j)
                for k in range(counts[t - 1]):
                    i = alive[t - 1, k]
                    by_transition[_linked_as(len(link), i), target] += (
                        alpha[t - 1, i] * _step(link, i, j) * ahead
                    )


@compiled
def _subtract(lattice: Lattice, right_tags: NDArray[np.int32], right_counts: Ints, shares: Floats) -> None:
    """For each token, take the share of each right tag from its probability, making it alive if need be.

    Without `shares`, each is 1.
    """
    alpha, alive, counts = lattice.alpha, lattice.alive, lattice.counts
    for t in range(len(right_counts)):
        for k in range(right_counts[t]):
            tag, place = right_tags[t, k], 0
            while place < counts[t] and alive[t, place] != tag:
                place += 1
            if place == counts[t]:
                alive[t, place], alpha[t, tag], counts[t] = tag, 0, place + 1
            alpha[t, tag] -= shares[t, tag] if len(shares) else 1


@compiled
def _only_through(lattice: Lattice, gold: Ints) -> Lattice:
    """The same scores, on the paths that have the known tags, and end each known span where it ends."""
    right = new_lattice(np.array([0, len(gold)]), lattice.tags)
    for t in range(len(gold)):
        before = gold[t - 1] if t else UNKNOWN
        for j in range(lattice.tags):
            fits = j == gold[t] or (gold[t] == UNKNOWN and not (before > 0 and j == before + before % 2))
            right.emit[t, j] = lattice.emit[t, j] if fits else -1e9
    return right


@inlined
def _load(lattice: Lattice, scores: Floats, first: int, stop: int) -> None:
    for t in range(stop - first):
        for j in range(scores.shape[1]):
            lattice.emit[t, j] = scores[first + t, j]


@compiled
def gradients(scores: Floats, link: Floats, bounds: Ints, gold: Ints) -> tuple[Floats, Floats]:
    """Gradients of the summed negative log-likelihood by tag score and by transition score."""
    by_score, by_transition = np.zeros_like(scores), np.zeros((len(link), len(link)), np.float32)
    lattice = new_lattice(bounds, scores.shape[1])
    for n in range(len(bounds) - 1):
        first, stop = bounds[n], bounds[n + 1]
        if gold[first:stop].max() != UNKNOWN:
            _load(lattice, scores, first, stop)
            differentiate(lattice, link, gold[first:stop], by_transition)
            for t in range(stop - first):
                for j in lattice.alive[t, : lattice.counts[t]]:
                    by_score[first + t, j] = lattice.alpha[t, j]
    return by_score, by_transition


@compiled
def _best_path(lattice: Lattice, length: int, link: Floats) -> Ints:
    """Viterbi, over the tags whose marginal probability could put them on it."""
    emit, alpha, beta, alive, counts, _, _ = lattice
    most = counts[:length].max()
    best, back = np.zeros((length, most)), np.zeros((length, most), np.int64)
    for t in range(length):
        for later in range(counts[t]):
            j = alive[t, later]
            if t == 0:
                best[t, later] = _step(link, 0, j) * emit[t, j]
            elif j == 0 or alpha[t, j] * beta[t, j] > _NEGLIGIBLE:
                for k in range(counts[t - 1]):
                    score = best[t - 1, k] * _step(link, alive[t - 1, k], j) * emit[t, j]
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
    emit, alpha, beta, alive, counts, scale, _ = lattice
    path = _best_path(lattice, length, link)
    for first in range(length):
        begin = path[first]
        if begin % 2 == 0:
            continue
        inside, last, mass = begin + 1, first, float(alpha[first, begin])
        while last + 1 < length and path[last + 1] == inside:
            last += 1
            mass *= _step(link, path[last - 1], inside) * emit[last, inside] / scale[last]
        ending = 1.0 if last + 1 == length else 0.0
        for k in range(counts[last + 1] if last + 1 < length else 0):
            j = alive[last + 1, k]
            if j != inside:  # Leave out the paths on which the span goes on.
                ahead = emit[last + 1, j] * beta[last + 1, j] / scale[last + 1]
                ending += _step(link, path[last], j) * ahead
        for column, value in enumerate((n, bounds[n] + first, bounds[n] + last, begin // 2)):
            spans.places[count, column] = value
        spans.confidences[count] = min(1.0, mass * ending)
        count += 1
    return count


@compiled
def decode(scores: Floats, link: Floats, bounds: Ints) -> Spans:
    """The spans on each utterance's best path."""
    lattice, spans, count = new_lattice(bounds, scores.shape[1]), new_spans(bounds), 0
    for n in range(len(bounds) - 1):
        _load(lattice, scores, bounds[n], bounds[n + 1])
        count = add_best_spans(lattice, link, bounds, n, spans, count)
    return Spans(spans.places[:count], spans.confidences[:count])
