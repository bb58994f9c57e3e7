"""A row that marks no slot has none only if its source shows that slots were annotated."""

import pickle
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from tempfile import TemporaryFile
from typing import Any

from producer.formats.reading import Reading
from producer.formats.source import Content, Fields, Found
from slotstream.events import Skipped

NOT_ANNOTATED = Skipped("not annotated")
_ROWS_AT_ONCE = 200


class Marks(list[Fields]):
    """Spans from a format that looks the same whether a row has no slots or the file is about intents alone.

    One row that has some shows that the empty ones in its file have none.
    """


class Blank(list[Fields]):
    """No spans, in the form that the tool also gives to a row that nobody has annotated."""


def settled(found: Iterable[Found], reading: Reading) -> Iterator[Found]:
    """From the first row in doubt, rows wait in a nameless file until one has marks, or the source ends."""
    rows = iter(found)
    for number, content in rows:
        if isinstance(spans := _spans(content), Marks) and not reading.finished:
            is_annotated, rows = bool(spans), chain([(number, content)], rows)
            break
        yield number, settle(content, reading, is_annotated=False)
    else:
        return
    with TemporaryFile() as file:
        batches = 0
        while not is_annotated and (batch := list(islice(rows, _ROWS_AT_ONCE))):
            is_annotated, batches = has_marks(batch), batches + 1
            pickle.dump(batch, file)
        file.seek(0)
        for number, content in chain(chain.from_iterable(pickle.load(file) for _ in range(batches)), rows):
            yield number, settle(content, reading, is_annotated=is_annotated)


def has_marks(found: Iterable[Found]) -> bool:
    return any(isinstance(spans := _spans(content), Marks) and spans for _, content in found)


def settle(content: Content, reading: Reading, *, is_annotated: bool) -> Content:
    if not isinstance(content, dict) or (spans := content.get("spans")) or "slot" in content:
        return content
    if isinstance(spans, Blank if is_annotated else Blank | Marks) and not reading.finished:
        reading.notes.unmarked += 1
        spans = None
    if spans is None and content.get("tags") is None and not content.get("intent"):
        return NOT_ANNOTATED
    return content | {"spans": None if spans is None else []}


def _spans(content: Content) -> Any:
    return content.get("spans") if isinstance(content, dict) else None
