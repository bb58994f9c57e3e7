"""Where a span's labels put its edges, when that is not where its words begin and end.

A tagger finds whole words. This learns that `Helsinkiin` leaves out its `in`, and that `a.m.` keeps its stop.
"""

from collections.abc import Iterator, Sequence
from typing import Any
from zlib import crc32

import numpy as np

from slotstream.taggers.batching import chunks
from slotstream.taggers.labels import Labels
from slotstream.taggers.tokeniser import STOPS, tokenise
from slotstream.utterance import PredictedSpan, Prediction, Span, Utterance

_KEPT, _CUT = "+", "-"  # Begin the name of a shift: stops after the word that are kept, or its cut letters.
_LEAST_WORDS = 2  # A shift that only one word had is that word's own, or a slip.
_DOUBT, _DOUBT_OF_THE_SAME_WORD = 1.5, 0.4  # What a broader estimate weighs, in sightings.
_KNOWN_STEM_ODDS = 6
_MOST_SHIFTS, _MOST_COUNTS, _LONGEST = 2000, 200_000, 40
_STOPS = frozenset(STOPS)
_AROUND = STOPS + " "


class _Ends:
    """How often each shift was made, of the times that it could be. Beginnings are ends, mirrored."""

    def __init__(self, shifts: Sequence[str] = (), counts: Sequence[Sequence[int]] = ()) -> None:
        self.shifts = dict.fromkeys(shifts)
        self.cuts = {shift[1:] for shift in shifts if shift[0] == _CUT}
        self._counts = {key: (made, seen) for key, made, seen in counts}

    def to_dict(self) -> dict[str, Any]:
        return {"shifts": list(self.shifts), "counts": [[key, *each] for key, each in self._counts.items()]}

    def notice(self, word: str, after: str, by: int) -> None:
        if 0 < abs(by) < _LONGEST and len(self.shifts) < _MOST_SHIFTS:
            self.shifts[_KEPT + after[:by] if by > 0 else _CUT + word[by:]] = None
            self.cuts.update([word[by:]] if by < 0 else ())

    def count(self, word: str, after: str, by: int, slot: int) -> None:
        """The broad counts are of distinct words, which say more about a new word than frequent ones do."""
        if len(self._counts) > _MOST_COUNTS:
            return
        if (stem := _key("stem", word[: len(word) + min(0, by)])) not in self._counts:
            self._counts[stem] = 1, 1
            for key in _keys(_KEPT, word, 0, slot)[:-1]:
                self._add(key, made=False)
        for shift, length in self._possible(word, after):
            *broad, same = _keys(shift, word, length, slot)
            for key in [same] if same in self._counts else [same, *broad]:
                self._add(key, made=length == by)

    def best(self, word: str, after: str, slot: int) -> int:
        chances = {
            length: self._chance(shift, word, length, slot) for shift, length in self._possible(word, after)
        }
        chances[0] = 1 - sum(chances.values())
        return max(chances, key=chances.__getitem__)

    def _chance(self, shift: str, word: str, length: int, slot: int) -> float:
        *broad, same = (self._counts.get(key, (0, 0)) for key in _keys(shift, word, length, slot))
        # Against all words: where only `a.m` is ever followed by a stop, others' stops are not kept.
        if length > 0:
            words = (self._counts.get(key, (0, 0))[1] for key in _keys(_KEPT, word, 0, slot))
            broad = [(made, max(seen, total)) for (made, seen), total in zip(broad, words, strict=False)]
        chance = 0.0
        for made, seen in broad if broad[0][0] >= _LEAST_WORDS else ():
            chance = (made + _DOUBT * chance) / (seen + _DOUBT)
        if length < 0 and _key("stem", word[:length]) in self._counts:
            chance = _KNOWN_STEM_ODDS * chance / (1 + (_KNOWN_STEM_ODDS - 1) * chance)
        return (same[0] + _DOUBT_OF_THE_SAME_WORD * chance) / (same[1] + _DOUBT_OF_THE_SAME_WORD)

    def _add(self, key: int, *, made: bool) -> None:
        before = self._counts.get(key, (0, 0))
        self._counts[key] = before[0] + made, before[1] + 1

    def _possible(self, word: str, after: str) -> Iterator[tuple[str, int]]:
        for length in range(1, len(after) + 1):
            if (shift := _KEPT + after[:length]) in self.shifts:
                yield shift, length
        for length in range(-1, -len(word), -1) if self.cuts else ():
            if (shift := _CUT + word[length:]) in self.shifts:
                yield shift, length


def _key(*parts: object) -> int:
    """Hashed, so that a checkpoint holds no words."""
    return crc32(repr(parts).encode())


def _keys(shift: str, word: str, length: int, slot: int) -> list[int]:
    """From the broadest to the very word."""
    stem = word[: len(word) + min(0, length)]
    contexts = ((), (slot,), (slot, stem[-1:]), (slot, stem[-2:], 2), (stem,))
    return [_key(shift, *context) for context in contexts]


def _view(text: str, start: int, end: int, side: int) -> tuple[str, str]:
    """The span's last word and the stops after it. For side 0, the same in the mirrored text."""
    if side:
        inside, outside = text[start:end], text[end : end + _LONGEST]
    else:
        inside, outside = text[start:end][::-1], text[max(0, start - _LONGEST) : start][::-1]
    word = inside[-_LONGEST:].split()[-1].replace("İ", "I").lower()  # No other letter would become two.
    return word, outside.removesuffix(outside.lstrip(_AROUND)).rstrip()


class Edges:
    def __init__(
        self,
        starts: dict[str, Any] | None = None,
        ends: dict[str, Any] | None = None,
        rests: dict[str, int] | None = None,
    ) -> None:
        self._sides = [_Ends(**side or {}) for side in (starts, ends)]
        self._rests = dict(rests or {})
        """The slots of cut letters that are a span of their own, as `abend` is in `Montagabend`."""

    def to_list(self) -> list[dict[str, Any]]:
        return [*(side.to_dict() for side in self._sides), dict(self._rests)]

    def learn(self, examples: Sequence[Utterance], slots: dict[str, int]) -> None:
        last_cut = None
        for text, taught, start, end in _with_whole_words(examples, only_shifted=True):
            if last_cut == (text, taught.start, taught.end) and len(self._rests) < _MOST_SHIFTS:
                self._rests[text[taught.start : taught.end].lower()] = slots[taught.label]
            last_cut = text, taught.end, end
            for side, by in enumerate((start - taught.start, taught.end - end)):
                self._sides[side].notice(*_view(text, start, end, side), by)
        if not any(side.shifts for side in self._sides):
            return
        for text, taught, start, end in _with_whole_words(examples):
            for side, by in enumerate((start - taught.start, taught.end - end)):
                if self._sides[side].shifts:
                    self._sides[side].count(*_view(text, start, end, side), by, slots[taught.label])

    def place(self, predictions: Sequence[Prediction], labels: Labels) -> None:
        """Move the edges of the spans that a tagger found."""
        starts, ends = self._sides
        prefixes, suffixes = tuple(cut[::-1] for cut in starts.cuts), tuple(ends.cuts)
        for prediction in predictions:
            text = prediction.text
            for span in prediction.spans:
                start, end, value = span.start, span.end, span.value.lower()
                around = text[max(0, start - 2) : start + 1] + text[end - 1 : end + 2]
                if value.startswith(prefixes) or value.endswith(suffixes) or not _STOPS.isdisjoint(around):
                    prediction.spans = list(self._moved(prediction, labels))
                    break

    def _moved(self, prediction: Prediction, labels: Labels) -> Iterator[PredictedSpan]:
        text, taken = prediction.text, 0
        for span in prediction.spans:
            start, end = self._placed(text, span.start, span.end, labels.slots.get(span.label, -1))
            found = [(start, end, span.label)]
            if (slot := self._rests.get(text[end : span.end].lower())) is not None:
                found.append((end, span.end, labels.slot_name(slot)))
            for start, end, label in found:
                if value := text[
                    max(start, taken) : end
                ].lstrip():  # Two spans may want the stop between them.
                    yield PredictedSpan(end - len(value), taken := end, label, value, span.confidence)

    def _placed(self, text: str, start: int, end: int, slot: int) -> tuple[int, int]:
        if not (words := text[start:end].strip(_AROUND).strip()):
            return start, end
        start = text.index(words, start)
        end = start + len(words)
        before, after = (
            ends.best(*_view(text, start, end, side), slot) if ends.shifts else 0
            for side, ends in enumerate(self._sides)
        )
        return (start - before, end + after) if start - before < end + after else (start, end)


def _with_whole_words(
    examples: Sequence[Utterance], *, only_shifted: bool = False
) -> Iterator[tuple[str, Span, int, int]]:
    """Each span, and the edges that it would have if it took whole tokens and no stops at its ends."""
    for chunk in chunks((each for each in examples if each.spans), 500_000):
        tokens = tokenise([each.text for each in chunk])
        owners = [(n, span) for n, each in enumerate(chunk) for span in each.spans or ()]
        bases = tokens.starts[[n for n, _ in owners], None]
        taught = np.array([span[:2] for _, span in owners]) + bases
        words = tokens.places[~tokens.are_stops]
        firsts, lasts = (
            np.searchsorted(words[:, 1], taught[:, 0], "right"),
            np.searchsorted(words[:, 0], taught[:, 1]) - 1,
        )
        (has_words,) = np.nonzero(firsts <= lasts)
        whole = np.stack([words[firsts[has_words], 0], words[lasts[has_words], 1]], 1)
        wanted = (whole != taught[has_words]).any(1) | (not only_shifted)
        for at, (start, end) in zip(
            has_words[wanted].tolist(), (whole - bases[has_words])[wanted].tolist(), strict=True
        ):
            n, span = owners[at]
            yield chunk[n].text, span, start, end
