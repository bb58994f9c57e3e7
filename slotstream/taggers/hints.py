"""What is known of a text from outside it, as bonuses to the scores of its tags. The CRF still decides."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotstream.taggers.compiled import Floats, Ints
from slotstream.taggers.crf import Spans
from slotstream.taggers.labels import Labels
from slotstream.utterance import Prediction, Utterance

_EXPECTED_BONUS = 3.0
_ALONE_BONUS = 4.0
"""More for a single word, whose slot only the question tells. O gets half, so that "no" stays no slot."""


class Hints(NamedTuple):
    """For utterances that lie end to end, in the order of their tokens."""

    tokens: Ints
    tags: Ints
    bonuses: Floats

    def vouched_shares(self, spans: Spans, bounds: Ints) -> NDArray[np.float64] | float:
        """For each utterance, the share of its tokens in spans that a hint spoke for."""
        if not len(self.tokens):
            return 0.0
        owners, firsts, lasts, slots = spans.places.T
        hinted = np.isin((2 * slots + 1) * bounds[-1] + firsts, self.tags * bounds[-1] + self.tokens)
        shares: NDArray[np.float64] = np.bincount(
            owners, hinted * (lasts - firsts + 1), len(bounds) - 1
        ) / np.diff(bounds)
        return shares

    def add_to(self, scores: Floats) -> None:
        if len(self.tokens):
            np.add.at(scores, (self.tokens, self.tags), self.bonuses)


NO_HINTS = Hints(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32))
Hinter = Callable[[Sequence[str], Ints, Ints, Labels], Hints]
"""It is given texts as the tagger reads them, their tokens' offsets, and each text's first token."""


def hints_for(
    asked: Sequence[Prediction | Utterance],
    offsets: Ints,
    bounds: Ints,
    labels: Labels,
    hinter: Hinter | None = None,
) -> Hints:
    found = hinter([each.text for each in asked], offsets, bounds, labels) if hinter else NO_HINTS
    slots = labels.slots
    expected = [(n, slots[name]) for n, each in enumerate(asked) for name in each.expects if name in slots]
    if not expected:
        return found
    return joined([found, *_for_whole_texts(expected, bounds)])


def joined(parts: Sequence[Hints]) -> Hints:
    """The parts need be in no order."""
    tokens, tags, bonuses = (np.concatenate(column) for column in zip(*parts, strict=True))
    order = np.argsort(tokens, kind="stable")
    return Hints(tokens[order], tags[order], bonuses[order])


def _for_whole_texts(expected: list[tuple[int, int]], bounds: Ints) -> list[Hints]:
    """A bonus for beginning the slot, at any token. One for going on with it would stretch the spans."""
    owners, slots = np.array(expected).T
    lengths = np.diff(bounds)[owners]
    tokens = np.arange(lengths.sum()) + np.repeat(bounds[owners] - lengths.cumsum() + lengths, lengths)
    alone = _ALONE_BONUS * (lengths == 1)
    slotless = np.unique(bounds[owners[lengths == 1]])
    return [
        Hints(
            tokens,
            np.repeat(2 * slots + 1, lengths),
            np.repeat(_EXPECTED_BONUS + alone, lengths).astype(np.float32),
        ),
        Hints(slotless, np.zeros_like(slotless), np.full(len(slotless), _ALONE_BONUS / 2, np.float32)),
    ]
