"""Spans as other tools give them: triples, or objects with offsets."""

from typing import Any, NamedTuple

from producer.formats import markup
from producer.formats.reading import Reading
from producer.formats.source import Fields
from slotstream.errors import BadEvent


class _Mark(NamedTuple):
    start: int
    end: int
    label: str
    text: str | None
    whole: Fields


def are_marks(value: object) -> bool:
    match value:
        case [{"start": _, "end": _} | {"start_offset": _, "end_offset": _}, *_]:
            return True
        case [[int() | float(), _, _], *_] | [[_, _, str()], *_]:
            return True
    return False


def located(text: str, given: list[Any], reading: Reading) -> list[Fields]:
    """Offsets count code points, unless the marks' own texts show that they count UTF-16 units."""
    marks = [mark for each in given for mark in _marks_in(each, reading)]
    if not text.isascii() and max(text) > "\uffff":
        owners = owners_of_units(text)
        in_units = [
            mark._replace(start=owners[mark.start], end=owners[mark.end])
            for mark in marks
            if 0 <= mark.start < mark.end < len(owners)
        ]
        if len(in_units) == len(marks) and in_units != marks:
            if any(mark.text is None and "labels" in mark.whole for mark in marks):  # Label Studio uses both.
                raise BadEvent("span_range", "no `text` in a span shows whether offsets count UTF-16 units")
            marks = marks if _fit(text, marks) else in_units
    if not _fit(text, marks):
        raise BadEvent("span_range", "a span's offsets do not hold its own `text`")
    spans: dict[tuple[int, str, str], Fields] = {}
    for start, end, label, _, whole in marks:
        value = text[start:end]
        span = {"start": start, "end": end, "label": label} | markup.details(whole, value)
        spans.setdefault((end - len(value.lstrip()), value.strip(), label), span)  # A drag may take a space.
    return list(spans.values())


def owners_of_units(text: str) -> list[int]:
    """For each UTF-16 offset, the end included, the offset in code points."""
    return [at for at, character in enumerate(text + " ") for _ in range(1 + (character > "\uffff"))]


def _marks_in(mark: Any, reading: Reading) -> list[_Mark]:
    if not isinstance(mark, dict):
        mark = dict(zip(("start", "end", "label"), mark, strict=True))
    start, end = (float(mark.get(f"{edge}_offset", mark.get(edge))) for edge in ("start", "end"))
    if start % 1 or end % 1:
        raise ValueError
    labels = mark.get("labels") or [markup.with_role(mark) if "entity" in mark else mark["label"]]
    named = (reading.label_named(label) if isinstance(label, int) else label for label in labels)
    return [_Mark(int(start), int(end), label, mark.get("text"), mark) for label in named]


def _fit(text: str, marks: list[_Mark]) -> bool:
    return all(
        value is None or text[start:end].split() in (value.split(), value.replace("\\n", "\n").split())
        for start, end, _, value, _ in marks
    )
