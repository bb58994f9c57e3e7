"""A linear-chain CRF over BIO tags, compiled with Numba.

Tag 0 is O; slot s has B at 2s + 1 and I at 2s + 2. Utterances lie end to end in `emissions`
(tokens, tags), and `bounds` holds their first rows, then the total. The passes work in scaled
probabilities and skip tags of negligible probability, so a token costs about tags, not tags².
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]

_NEGLIGIBLE = 1e-5
_FLOOR = -25.0  # No tag is less than e^-25 as likely as the best: products then stay within float32.
compiled = njit(cache=True, fastmath=True, nogil=True, error_model="numpy")


def potentials(scores: Floats) -> Floats:
    """Exponentiate each row, shifted so that its best entry is 1."""
    shifted: Floats = scores - scores.max(axis=1, keepdims=True)
    return np.exp(np.maximum(shifted, _FLOOR, out=shifted), out=shifted)


def links(transitions: Floats) -> Floats:
    """Transition weights (from, to), zero where an I would follow anything but its own B or I."""
    weights: Floats = np.exp(np.clip(transitions, -8, 8))
    inside = np.arange(2, len(weights), 2)
    after_begin, after_inside = weights[inside - 1, inside], weights[inside, inside]
    weights[:, 2::2] = 0
    weights[inside - 1, inside], weights[inside, inside] = after_begin, after_inside
    return weights


@compiled
def _forward_backward(emit: Floats, link: Floats) -> tuple[Floats, Floats, Floats]:
    """Return alpha, beta and each step's scale. `alpha * beta` is a tag's marginal probability."""
    length, tags = emit.shape
    alpha, beta = np.zeros_like(emit), np.zeros_like(emit)
    scale = np.empty(length, np.float32)
    for t in range(length):
        row = alpha[t]
        if t == 0:
            row += link[0]  # An utterance begins as if after an O.
        else:
            for i in range(tags):
                weight = alpha[t - 1, i]
                if weight > 0:
                    for j in range(tags):
                        row[j] += weight * link[i, j]
        total = np.float32(0)
        for j in range(tags):
            row[j] *= emit[t, j]
            total += row[j]
        scale[t] = total
        for j in range(tags):
            share = row[j] / total
            # A faint B or I stays if the next token wants its I, which nothing else can lead to.
            inside = j + j % 2
            wanted = j > 0 and t + 1 < length and emit[t + 1, inside] > 0.01
            row[j] = share if share > _NEGLIGIBLE or (wanted and share > 1e-20) else 0
    ahead = np.empty(tags, np.float32)
    for t in range(length - 1, -1, -1):
        if t + 1 < length:
            for j in range(tags):
                ahead[j] = emit[t + 1, j] * beta[t + 1, j] / scale[t + 1]
        for i in range(tags):
            if alpha[t, i] > 0:
                total = np.float32(t + 1 == length)
                if t + 1 < length:
                    for j in range(tags):
                        total += link[i, j] * ahead[j]
                beta[t, i] = total
    return alpha, beta, scale


@compiled
def gradients(emissions: Floats, link: Floats, bounds: Ints, gold: Ints) -> tuple[Floats, Floats]:
    """Gradients of the summed negative log-likelihood by emission and by transition score.

    `emissions` are potentials. An utterance whose gold tags are -1 adds nothing.
    """
    by_emission, by_transition = np.zeros_like(emissions), np.zeros_like(link)
    tags = len(link)
    ahead = np.empty(tags, np.float32)
    for n in range(len(bounds) - 1):
        first, stop = bounds[n], bounds[n + 1]
        if gold[first] < 0:
            continue
        emit = emissions[first:stop]
        alpha, beta, scale = _forward_backward(emit, link)
        for t in range(stop - first):
            for j in range(tags):
                by_emission[first + t, j] = alpha[t, j] * beta[t, j]
                ahead[j] = emit[t, j] * beta[t, j] / scale[t]
            if t == 0:
                by_transition[0] += by_emission[first]
            else:
                for i in range(tags):
                    weight = alpha[t - 1, i]
                    if weight > 0:
                        for j in range(tags):
                            by_transition[i, j] += weight * link[i, j] * ahead[j]
            by_emission[first + t, gold[first + t]] -= 1
            by_transition[gold[first + t - 1] if t else 0, gold[first + t]] -= 1
    return by_emission, by_transition


@compiled
def _best_path(emit: Floats, link: Floats, alpha: Floats) -> Ints:
    """Viterbi over the tags that the forward pass kept."""
    length, tags = emit.shape
    back = np.zeros((length, tags), np.int32)
    best, previous = np.zeros(tags), np.zeros(tags)
    previous[0] = 1
    alive, count = np.zeros(tags, np.int64), 1
    for t in range(length):
        best[:] = 0
        for j in range(tags):
            if alpha[t, j] > 0:
                for i in alive[:count]:
                    score = previous[i] * link[i, j] * emit[t, j]
                    if score > best[j]:
                        best[j], back[t, j] = score, i
        top, count = best.max(), 0
        for j in range(tags):
            previous[j] = best[j] / top
            if best[j] > 0:
                alive[count] = j
                count += 1
    path = np.empty(length, np.int64)
    path[-1] = previous.argmax()
    for t in range(length - 1, 0, -1):
        path[t - 1] = back[t, path[t]]
    return path


@compiled
def decode(emissions: Floats, link: Floats, bounds: Ints) -> list[tuple[int, int, int, int, float]]:
    """The best path's spans: (utterance, first token, last token, slot, probability of that exact span)."""
    spans = []
    for n in range(len(bounds) - 1):
        emit = emissions[bounds[n] : bounds[n + 1]]
        length = len(emit)
        alpha, beta, scale = _forward_backward(emit, link)
        path = _best_path(emit, link, alpha)
        for first in range(length):
            begin = path[first]
            if begin % 2 == 0:
                continue
            inside, last, mass = begin + 1, first, float(alpha[first, begin])
            while last + 1 < length and path[last + 1] == inside:
                last += 1
                mass *= link[path[last - 1], inside] * emit[last, inside] / scale[last]
            ending = float(beta[last, path[last]])
            if last + 1 < length:  # Take out the paths on which the span goes on.
                onward = link[path[last], inside] * emit[last + 1, inside] * beta[last + 1, inside]
                ending -= onward / scale[last + 1]
            spans.append((n, first, last, int(begin // 2), min(1.0, max(0.0, mass * ending))))
    return spans
