"""doccano's export of tasks that we wrote. It holds a guess just as it holds a person's label."""

from typing import Any

from producer.formats import carried, flat, marks
from producer.formats.reading import Reading
from producer.formats.source import Content, Fields
from producer.formats.unmarked import NOT_ANNOTATED, Blank
from slotstream.errors import BadEvent
from slotstream.events import Skipped

GUESSED = ("entities", "cats")
_UNCHANGED = Skipped("still the model's guess (give --finished if each was checked)")


def read(record: Fields, reading: Reading) -> Content:
    record, notes = carried.taken_from(record)
    if "guess" not in notes:
        return carried.restore(flat.read(record, reading), notes)
    if "id" not in record:  # doccano numbers what it exports, so this has never been there.
        return NOT_ANNOTATED
    if (
        "label" in record
    ):  # A project of another kind hands the guesses back untouched, beside its own labels.
        record = {key: value for key, value in record.items() if key not in GUESSED}
        is_unchanged = carried.fingerprint(record["label"]) in notes["guess"]
    else:
        is_unchanged = [carried.fingerprint(record[key]) for key in GUESSED] == notes["guess"]
    if is_unchanged and not reading.finished:
        return _UNCHANGED
    fields = flat.read(_in_code_points(record), reading)
    if isinstance(fields.get("spans"), Blank) and record.get("cats"):  # Someone has been at work on it.
        fields["spans"] = []
    return carried.restore(fields, notes)


def _in_code_points(record: Fields) -> Fields:
    """Its page counts UTF-16 units."""
    owners = marks.owners_of_units(record["text"])

    def converted(mark: Any) -> list[object]:
        start, end, label = (
            (mark["start_offset"], mark["end_offset"], mark["label"]) if isinstance(mark, dict) else mark
        )
        if not 0 <= start < end < len(owners):
            raise BadEvent("span_range", f"span {start}..{end} is empty or outside the text")
        return [owners[start], owners[end], label]

    return record | {
        key: list(map(converted, record[key]))
        for key in ("entities", "label")
        if marks.are_marks(record.get(key))
    }
