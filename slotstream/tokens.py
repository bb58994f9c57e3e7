"""Cut a text into tokens without changing it, and move between spans and per-token tags."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence

import regex

from slotstream.errors import BadEvent
from slotstream.utterance import Span

Offsets = tuple[int, int]

# Where words, or words and their particles, touch, a slot can begin at any character.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_LETTER = rf"[\p{{L}}--[{_UNSPACED}]]"
# White space is what `str.strip` takes it to be, which includes the four ASCII separators.
_TOKEN = regex.compile(rf"{_LETTER}[{_LETTER}\p{{M}}]*|\d+\p{{M}}*|[^\s\x1c-\x1f]\p{{M}}*", regex.VERSION1)


def tokenise(text: str) -> list[Offsets]:
    """Runs of letters, runs of digits, and every other visible character alone.

    >>> text = "due3Mar27, 上海"
    >>> [text[start:end] for start, end in tokenise(text)]
    ['due', '3', 'Mar', '27', ',', '上', '海']
    """
    return [match.span() for match in _TOKEN.finditer(text)]


def token_ranges(tokens: Sequence[Offsets], spans: Iterable[Span]) -> Iterator[tuple[int, int, str]]:
    """Yield (first token, one past the last token, label) for sorted spans.

    A span that cuts a token takes the whole token, unless the span before it took that token already.
    """
    starts, ends = [start for start, _ in tokens], [end for _, end in tokens]
    taken = 0
    for span in spans:
        first, stop = max(taken, bisect_right(ends, span.start)), bisect_left(starts, span.end)
        if first < stop:
            yield first, stop, span.label
            taken = stop


def spans_from_tags(tokens: Sequence[Offsets], tags: Sequence[str]) -> tuple[Span, ...]:
    """Read IOB1, IOB2, BIOES or BILOU tags. As in conlleval, an I- that continues nothing begins a span.

    >>> spans_from_tags([(0, 2), (3, 6), (7, 11)], ["O", "B-city", "I-city"])
    (Span(start=3, end=11, label='city'),)
    """
    spans: list[Span] = []
    open_label = None
    for number, ((start, end), tag) in enumerate(zip(tokens, tags, strict=True), 1):
        prefix, _, label = tag.strip().partition("-")
        prefix = prefix.upper()
        if prefix == "O" and not label:
            open_label = None
            continue
        if prefix not in {"B", "I", "E", "L", "S", "U"} or not label:
            raise BadEvent("bad_tag", f"tag number {number} is not O, B-<slot> or I-<slot>")
        if prefix in {"I", "E", "L"} and label == open_label:
            spans[-1] = spans[-1]._replace(end=end)
        else:
            spans.append(Span(start, end, label))
        open_label = label if prefix in {"B", "I"} else None
    return tuple(spans)
