"""What the lists do to one tagger's answers.

A match earns its slot's tags a bonus, so context still decides. The bonus is small for words that training
often met, of which the tagger knows best, and large for rare words and long phrases.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slotstream.lists import matching
from slotstream.lists.catalogue import Catalogue
from slotstream.lists.matching import FIRST, IS_TYPO, ROW, STOP, TEXT
from slotstream.lists.patterns import compiled_pattern, places_of
from slotstream.lists.segment import Kind
from slotstream.lists.words import Words, words_of
from slotstream.taggers.compiled import Floats, Ints, compiled
from slotstream.taggers.hints import Hints
from slotstream.taggers.labels import Labels
from slotstream.taggers.speller import Speller
from slotstream.taggers.tokeniser import Tokens, tokenise
from slotstream.utterance import PredictedSpan, Prediction

_BONUS, _FALL_WITH_LENGTH = 13.0, 0.3  # For each token of a match at full strength.
_GOING_ON = (
    0.75  # Of the bonus, for a span that began before the match. It may be a value that is not listed.
)
_OF_A_GUESS = 0.7  # Of its strength.
# The evidence in a word. A match's strength is the sum for its words, up to 1.
_OF_A_NEW_WORD, _OF_A_REAL_WORD, _OF_A_MET_WORD, _FALL_WITH_COUNT, _OF_ANY_WORD = 1.0, 0.8, 0.6, 1.5, 0.1
_OF_A_CHARACTER = 0.25  # The evidence in each digit, symbol or ideograph. The speller counts none of those.
_ENOUGH_ALONE, _ENOUGH_TO_REPLACE, _SURE_SPAN = 0.1, 0.6, 0.9


class Matches(NamedTuple):
    places: Ints  # (matches, 3): the text, and the start and end within it
    slots: Ints
    items: Ints
    strengths: Floats  # From 0 to 1.
    are_guesses: NDArray[np.bool_]  # Of one word, with a typo.


class Listing:
    def __init__(self, catalogue: Catalogue, labels: Labels, speller: Speller) -> None:
        self._index, self._speller = catalogue.index, speller
        self.finds_spans = self._index.finds_spans
        self._patterns = [(item, slot, compiled_pattern(text)) for item, slot, text in self._index.patterns]
        self._names = self._index.slots
        for old, new in catalogue.renames:
            self._names = [new if name == old else name for name in self._names]
        filled = defaultdict[str, list[int]](list)
        for label, number in labels.slots.items():
            for name in {label.strip(), entity_of(label.strip())}:
                filled[name].append(number)
        targets = [filled[name] for name in self._names]
        self._targets = np.array([number for each in targets for number in each], np.int64)
        self._target_bounds = np.cumsum([0, *map(len, targets)])
        self._is_unlearned = np.array([not each for each in targets])

    def hints(self, texts: Sequence[str], offsets: Ints, bounds: Ints, _: Labels) -> Hints:
        found = self._matches(texts)
        targets = self._targets, self._target_bounds
        return Hints(*_hints(found.places, found.slots, found.strengths, *targets, offsets, bounds))

    def listed_places(self, texts: Sequence[str]) -> Ints:
        """What the speller is to leave as it is, like `Matches.places`."""
        found = self._matches(texts)
        places: Ints = found.places[~found.are_guesses]
        return places

    def sources(self, texts: Sequence[str]) -> Iterator[tuple[int, int, int, str, int]]:
        """For each match: its text, start and end, and its entry's slot and group."""
        found = self._matches(texts)
        columns = found.places, found.slots, self._index.groups[found.items]
        for (text, start, end), slot, group in zip(*(each.tolist() for each in columns), strict=True):
            yield text, start, end, self._names[slot], group

    def add_unlearned(self, predictions: Sequence[Prediction]) -> None:
        """The tagger has no tags for a slot that no example has, so here the match alone must decide."""
        if not self._is_unlearned.any():
            return
        found = self._matches([each.text for each in predictions])
        wanted = self._is_unlearned[found.slots]
        listed = set(map(tuple, found.places[~wanted].tolist()))
        columns = (each[wanted].tolist() for each in (found.places, found.slots, found.strengths))
        taken = defaultdict[int, set[int]](set)
        # Longer matches first, so that of two which overlap the shorter gives way.
        for (n, start, end), slot, strength in sorted(
            zip(*columns, strict=True), key=lambda m: m[0][1] - m[0][2]
        ):
            prediction, name = predictions[n], self._names[slot]
            if not taken[n].isdisjoint(range(start, end)):
                continue
            rivals = [span for span in prediction.spans if span.start < end and start < span.end]
            is_contested = any(
                (n, span.start, span.end) in listed
                or (span.confidence >= _SURE_SPAN and span.end - span.start > end - start)
                for span in rivals
            )
            is_enough = strength >= (_ENOUGH_TO_REPLACE if rivals else _ENOUGH_ALONE)
            if name in prediction.expects or (is_enough and not is_contested):
                taken[n].update(range(start, end))
                new = PredictedSpan(
                    start, end, name, prediction.text[start:end], round(0.5 + 0.45 * strength, 4)
                )
                others = [span for span in prediction.spans if span.end <= start or end <= span.start]
                prediction.spans = sorted([*others, new], key=lambda span: span.start)

    def add_canonicals(self, predictions: Sequence[Prediction]) -> None:
        """A typo that is as near to two values gets neither."""
        if not (spans := [span for each in predictions for span in each.spans]):
            return
        words, _, found = self._search(tokenise([span.value for span in spans]), Kind.EXAMPLE)
        owners, table = found[:, TEXT], self._index.table
        found = found[
            (found[:, FIRST] == words.bounds[owners]) & (found[:, STOP] == words.bounds[owners + 1])
        ]
        rows, ranks = found[:, ROW], dict[int, tuple[bool, bool]]()
        columns = found[:, TEXT], table.slots[rows], table.ranks[rows] == Kind.EXAMPLE
        values = self._index.texts(table.items[rows].astype(np.int64))
        for n, slot, is_from_example, value in zip(*(each.tolist() for each in columns), values, strict=True):
            span, name = spans[n], self._names[slot]
            if name == span.label or name == entity_of(span.label):
                rank = is_from_example, name != span.label
                if n not in ranks or rank < ranks[n]:
                    span.canonical, ranks[n] = value, rank
                elif rank == ranks[n] and value != span.canonical:
                    span.canonical = None

    def _search(self, tokens: Tokens, worst: Kind) -> tuple[Words, NDArray[np.float64], Ints]:
        """With the evidence in the words before each one."""
        words = words_of(tokens)
        are_words = tokens.are_words[words.tokens]
        counts, are_real = self._speller.acquaintance(tokens.characters, words.places)
        doubts, evidence = _weighed(words.edges, are_words, counts, are_real)
        return words, evidence, matching.find(words, doubts, self._index.table, int(worst))

    def _matches(self, texts: Sequence[str]) -> Matches:
        tokens, table = tokenise(texts), self._index.table
        words, evidence, found = self._search(tokens, Kind.SYNONYM)
        rows = _placed(found, words.places, tokens.starts, table.slots, table.items)
        if by_patterns := [
            (n, *place, slot, item, 0, 0, 0)
            for item, slot, pattern in self._patterns
            for n, text in enumerate(texts)
            for place in places_of(pattern, text)
        ]:
            more = np.array(by_patterns)
            more[:, 6] = np.searchsorted(words.places[:, 1], tokens.starts[more[:, 0]] + more[:, 1], "right")
            more[:, 7] = np.searchsorted(words.places[:, 0], tokens.starts[more[:, 0]] + more[:, 2])
            rows = np.concatenate([rows, more])
        slots, items, typos, firsts, stops = rows[:, 3:].T
        strengths = np.clip(evidence[stops] - evidence[firsts] - _OF_ANY_WORD, 0, 1)
        are_guesses = (typos > 0) & (stops - firsts == 1)
        strengths *= np.where(are_guesses, _OF_A_GUESS, 1)
        return Matches(rows[:, :3], slots, items, strengths.astype(np.float32), are_guesses)


def entity_of(slot: str) -> str:
    """A slot with a role, such as `city.from`, also has the list of its entity."""
    return slot.rpartition(".")[0] or slot


@compiled
def _weighed(
    edges: Ints, are_words: NDArray[np.bool_], counts: Ints, are_real: NDArray[np.bool_]
) -> tuple[NDArray[np.int8], NDArray[np.float64]]:
    doubts, totals = np.full(len(counts), matching.SURE, np.int8), np.zeros(len(counts) + 1)
    for n in range(len(counts)):
        if not are_words[n]:
            evidence = _OF_A_CHARACTER * (edges[n + 1] - edges[n])
        elif counts[n]:
            evidence = _OF_A_MET_WORD / (1 + counts[n]) ** _FALL_WITH_COUNT
        else:
            doubts[n] = matching.REAL_WORD if are_real[n] else matching.DOUBTFUL
            evidence = _OF_A_REAL_WORD if are_real[n] else _OF_A_NEW_WORD
        totals[n + 1] = totals[n] + evidence + _OF_ANY_WORD
    return doubts, totals


@compiled
def _placed(
    found: Ints, places: Ints, starts: Ints, slots: NDArray[np.int32], items: NDArray[np.int32]
) -> Ints:
    """Rows of: text, start, end, slot, item, whether it is a typo, and FIRST and STOP."""
    rows = np.empty((len(found), 8), np.int64)
    for n, match in enumerate(found):
        base = starts[match[TEXT]]
        rows[n, 0], rows[n, 1] = match[TEXT], places[match[FIRST], 0] - base
        rows[n, 2], rows[n, 3], rows[n, 4] = (
            places[match[STOP] - 1, 1] - base,
            slots[match[ROW]],
            items[match[ROW]],
        )
        rows[n, 5], rows[n, 6], rows[n, 7] = match[IS_TYPO], match[FIRST], match[STOP]
    return rows


@compiled
def _hints(
    places: Ints,
    slots: Ints,
    strengths: Floats,
    targets: Ints,
    target_bounds: Ints,
    offsets: Ints,
    bounds: Ints,
) -> tuple[Ints, Ints, Floats]:
    """A tag that several matches favour gets the largest bonus."""
    hints, ends = [(0, 0, 0.0) for _ in range(0)], offsets[:, 1].copy()
    for n in range(len(slots)):
        begin, end = bounds[places[n, 0]], bounds[places[n, 0] + 1]
        first = stop = begin + np.searchsorted(ends[begin:end], places[n, 1], "right")
        while stop < end and offsets[stop, 0] < places[n, 2]:
            stop += 1
        if first == stop:  # A pattern has matched only the stops at a text's end.
            continue
        cost = -_BONUS * strengths[n] / (stop - first) ** _FALL_WITH_LENGTH  # So the largest is sorted first.
        for target in targets[target_bounds[slots[n]] : target_bounds[slots[n] + 1]]:
            hints.append((first, 2 * target + 2, _GOING_ON * cost))
            for token in range(first, stop):
                hints.append((token, 2 * target + 1 + (token > first), cost))
    hints.sort()
    tokens, tags = np.empty(len(hints), np.int64), np.empty(len(hints), np.int64)
    added, count = np.empty(len(hints), np.float32), 0
    for token, tag, cost in hints:
        if not count or token != tokens[count - 1] or tag != tags[count - 1]:
            tokens[count], tags[count], added[count] = token, tag, -cost
            count += 1
    return tokens[:count], tags[:count], added[:count]
