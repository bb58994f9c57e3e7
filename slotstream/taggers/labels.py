"""Number slots and intents as they arrive, and turn spans into CRF tags and back."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
import regex
from numpy.typing import NDArray

from slotstream.taggers.compiled import Floats, Ints, compiled
from slotstream.taggers.crf import MOST_LINKED, UNKNOWN, Spans
from slotstream.utterance import PredictedSpan, Prediction, RankedIntent, Utterance

MOST_OF_A_KIND = 4000
"""A model keeps labels whose examples are gone, so the store's own limit does not bound it."""
_NAME_PART = regex.compile(r"\p{Lu}+(?!\p{Ll})|\p{Lu}?[^\W_\p{Lu}]+")
_MERGED = " "
"""Begins the name of a row of weights that answers as another label and is no longer taught.

No real name begins so. Merging keeps both rows until a retrain, so the model answers just as it did.
"""


def renamed(names: Sequence[str], old: str, new: str, *, old_is_commoner: bool) -> list[str]:
    """The names of a model's rows. In a merge, the row that has learned more goes on learning.

    >>> renamed(["town", "day", "city"], "town", "city", old_is_commoner=False)
    [' city', 'day', 'city']
    """
    rows = [row for row, name in enumerate(names) if name.lstrip(_MERGED) in (old, new)]
    rows.sort(key=lambda row: (names[row].startswith(_MERGED), (names[row] == old) != old_is_commoner))
    changed = {row: _MERGED * rank + new for rank, row in enumerate(rows)}
    return [changed.get(row, name) for row, name in enumerate(names)]


def in_words(name: str) -> str:
    """
    >>> in_words("AddToPlaylist"), in_words("faq/opening_hours"), in_words("?")
    ('add to playlist', 'faq opening hours', '?')
    """
    return " ".join(_NAME_PART.findall(name)).lower() or name


class Labels:
    def __init__(self, slots: Iterable[str] = (), intents: Iterable[str] = ()) -> None:
        self.slots = {name: number for number, name in enumerate(slots)}
        self.intents = {name: number for number, name in enumerate(intents)}
        self._merged_intents = [
            (row, self.intents[name.lstrip(_MERGED)])
            for name, row in self.intents.items()
            if name[0] == _MERGED
        ]

    def to_dict(self) -> dict[str, list[str]]:
        return {"slots": list(self.slots), "intents": list(self.intents)}

    @property
    def tag_count(self) -> int:
        return 2 * len(self.slots) + 1

    def slot_name(self, number: int) -> str:
        return next(islice(self.slots, number, None)).lstrip(_MERGED)

    def transitions_needed(self, present: int) -> int:
        return max(present, min(self.tag_count, MOST_LINKED))

    def admit(self, examples: Sequence[Utterance]) -> Sequence[Utterance]:
        """Extend to take these examples. Once there is no more room, those with new labels are left out."""
        self.extend(examples)
        if max(len(self.slots), len(self.intents)) <= MOST_OF_A_KIND:
            return examples
        self.slots, self.intents = (
            dict(islice(each.items(), MOST_OF_A_KIND)) for each in (self.slots, self.intents)
        )
        return [
            each
            for each in examples
            if (each.intent is None or each.intent in self.intents)
            and all(s.label in self.slots for s in each.spans or ())
        ]

    def extend(self, examples: Iterable[Utterance]) -> None:
        slots, intents = self.slots, self.intents
        for _, spans, intent, *_ in examples:
            for _, _, label in spans or ():
                if label not in slots:
                    slots[label] = len(slots)
            if intent is not None and intent not in intents:
                intents[intent] = len(intents)

    def tags(self, examples: Sequence[Utterance], offsets: Ints, bounds: Ints) -> Ints:
        """A tag for each token. A span that cuts a token takes all of it, unless the span before did."""
        counts = [len(example.spans or ()) for example in examples]
        complete = [example.spans is not None and not example.partial for example in examples]
        spans = [
            number
            for example in examples
            for start, end, label in example.spans or ()
            for number in (start, end, self.slots[label])
        ]
        return _tags(
            np.array(spans, np.int64), np.array(counts, np.int64), np.array(complete), offsets, bounds
        )

    def intent_numbers(self, examples: Sequence[Utterance]) -> Ints:
        return np.array([UNKNOWN if each.intent is None else self.intents[each.intent] for each in examples])

    def add_intents(self, predictions: Sequence[Prediction], chances: Floats, top: int) -> None:
        """Give each prediction the likeliest intent of its row, and a ranking of the `top` ones."""
        if names := list(self.intents):
            for row, target in self._merged_intents:
                chances[:, target] += chances[:, row]
                chances[:, row] = 0
            for prediction, intent, chance in zip(
                predictions, chances.argmax(1).tolist(), _rounded(chances.max(1)), strict=True
            ):
                prediction.intent, prediction.intent_confidence = names[intent], chance
            if top:
                order = np.argsort(-chances, axis=1, kind="stable")[:, :top]
                for prediction, row, rest in zip(predictions, order, chances, strict=True):
                    prediction.intent_ranking = [
                        RankedIntent(names[intent], chance)
                        for intent, chance in zip(row.tolist(), _rounded(rest[row]), strict=True)
                        if names[intent][0] != _MERGED
                    ]

    def add_spans(self, predictions: Sequence[Prediction], offsets: Ints, spans: Spans) -> None:
        """Write decoded spans into the predictions of the same utterances."""
        names, (owners, firsts, lasts, slots) = list(self.slots), spans.places.T
        columns = (column.tolist() for column in (owners, offsets[firsts, 0], offsets[lasts, 1], slots))
        for owner, start, end, slot, confidence in zip(*columns, _rounded(spans.confidences), strict=True):
            prediction = predictions[owner]
            prediction.spans.append(
                PredictedSpan(start, end, names[slot].lstrip(_MERGED), prediction.text[start:end], confidence)
            )


def _rounded(chances: NDArray[np.floating]) -> list[float]:
    rounded: list[float] = chances.astype(float).round(4).tolist()
    return rounded


@compiled
def _tags(spans: Ints, counts: Ints, complete: NDArray[np.bool_], offsets: Ints, bounds: Ints) -> Ints:
    tags, at = np.zeros(len(offsets), np.int64), 0
    for n in range(len(counts)):
        token, stop = bounds[n], bounds[n + 1]
        if not complete[n]:
            tags[token:stop] = UNKNOWN
        for _ in range(counts[n]):
            start, end, begin = spans[at], spans[at + 1], 2 * spans[at + 2] + 1
            at, tag = at + 3, begin
            while token < stop and offsets[token, 0] < end:
                if offsets[token, 1] > start:
                    tags[token], tag = tag, begin + 1
                token += 1
    return tags
