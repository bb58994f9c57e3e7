"""Greetings, thanks and emoji at the ends of a text, which seldom say what is wanted.

They can, as in `play Hello`. So such a text is tagged with them and without, and the surer answer wins.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import regex

from slotstream.taggers.tokeniser import STOPS
from slotstream.taggers.variation import GREETINGS, THANKS, Variant
from slotstream.utterance import Prediction

_SYMBOLS = (
    r"(?:[\p{Extended_Pictographic}\p{Emoji_Modifier}\p{Regional_Indicator}\ufe0f\u200d]|[:;]-?[()DP]|<3)+"
)
_WORD, _GAP = r"[\p{L}'’]{1,15}", r"[\s,.!?]*+"
_PAUSE = r"(?:[,!?;:]{1,3}|(?<=\w{3})\.{1,3}| [-–—]) "  # Not the stop of an initial.
_MORE = rf"(?: {_WORD}){{0,2}}"
_COURTESIES = (
    regex.compile(rf"(?i)\s*+(?:\L<words>(?:{_MORE}{_PAUSE}|\b)|{_SYMBOLS}){_GAP}", words=GREETINGS),
    regex.compile(
        rf"(?ri){_GAP}(?:{_PAUSE}\L<words>{_MORE}|\bthank(?:s| you){_MORE}|\b\L<words>|{_SYMBOLS}){_GAP}",
        words=THANKS,
    ),
)
# No list has every word, nor every language. A few words that punctuation sets off are likely an aside too.
_CLAUSES = (
    regex.compile(rf"\s*+{_WORD}{_MORE}{_PAUSE}{_GAP}"),
    regex.compile(rf"(?r){_GAP}{_PAUSE}{_WORD}{_MORE}{_GAP}"),
)
_FIRST_WORDS, _LAST_WORDS = ({phrase.split()[0] for phrase in each} for each in (GREETINGS, THANKS))
_AROUND, _MOST_ASIDES = STOPS + " ", 4
_SURE_SPAN, _SURE_INTENT, _TOO_SURE_FOR_ONE_WORD = 0.8, 0.9, 0.5
_CORE_ODDS = 2  # An aside sways an answer more often than it matters.


def core_of(text: str) -> tuple[int, int] | None:
    """Where it lies without its asides, if it has any.

    >>> text = "Hi there! Wake me at six, thanks 🙏"
    >>> text[slice(*core_of(text))]
    'Wake me at six'
    """
    trimmed = text.strip(_AROUND)
    words = trimmed.lower().replace("'", "").split()
    if not words or (
        words[0] not in _FIRST_WORDS and _LAST_WORDS.isdisjoint(words[-4:]) and "".join(words).isalnum()
    ):
        return None  # Most texts, for a tenth of the time that the patterns take.
    start = text.index(trimmed)
    core = whole = start, start + len(trimmed)
    for _ in range(_MOST_ASIDES):
        if not (shorter := _without(_COURTESIES, text, *core)):
            shorter = _without(_CLAUSES, text, *core)
            if not shorter or 2 * (shorter[1] - shorter[0]) < core[1] - core[0]:
                break
        core = shorter
    return None if core == whole else core


def _without(
    patterns: Sequence[regex.Pattern[str]], text: str, start: int, end: int
) -> tuple[int, int] | None:
    """The shorter of the two asides goes, or the request itself could be taken for one."""
    before, after = (pattern.match(text, start, end) for pattern in patterns)
    cuts = [(before.end() if before else end, end), (start, after.start() if after else start)]
    first, last = max(cuts, key=lambda cut: cut[1] - cut[0])
    return (first, last) if text[first:last].strip() else None


@contextmanager
def with_cores(predictions: Sequence[Prediction]) -> Iterator[list[Prediction]]:
    """Gives these to fill in, and the cores of those with asides. Then a text's two answers are joined."""
    cores = [
        (whole, place[0], Prediction(Variant(whole.text[slice(*place)]), [], expects=whole.expects))
        for whole in predictions
        if (place := core_of(whole.text))
    ]
    yield [*predictions, *(core for _, _, core in cores)]
    for whole, start, core in cores:
        # `great, thanks` may be another intent than `great`.
        enough = _SURE_INTENT if " " in core.text or len(core.text) > 8 else _TOO_SURE_FOR_ONE_WORD
        if (whole.intent_confidence or 0) < min(enough, _CORE_ODDS * (core.intent_confidence or 0)):
            whole.intent, whole.intent_confidence = core.intent, core.intent_confidence
            whole.intent_ranking = core.intent_ranking
        if whole.familiarity is not None and core.familiarity is not None:
            whole.familiarity = max(whole.familiarity, core.familiarity)
        end = start + len(core.text)
        if all(start <= span.start < span.end <= end or span.confidence < _SURE_SPAN for span in whole.spans):
            whole.spans = core.spans
            for span in core.spans:
                span.start, span.end = span.start + start, span.end + start
