"""Read spans from one tag per token."""

from collections.abc import Sequence

from slotstream.errors import BadEvent
from slotstream.utterance import Span

Offsets = tuple[int, int]


def spans_from_tags(tokens: Sequence[Offsets], tags: Sequence[str]) -> tuple[Span, ...]:
    """Read IOB1, IOB2, BIOES, BILOU or BMES tags. An I- that continues nothing begins a span.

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
        if prefix not in {"B", "I", "M", "E", "L", "S", "U", "W"} or not label:
            raise BadEvent("bad_tag", f"tag number {number} is not O, B-<slot> or I-<slot>")
        if prefix in {"I", "M", "E", "L"} and label.casefold() == open_label:
            spans[-1] = spans[-1]._replace(end=end)
        else:
            spans.append(Span(start, end, label))
        open_label = label.casefold() if prefix in {"B", "I", "M"} else None
    return tuple(spans)
