"""CSV or TSV from a spreadsheet: a column of marked-up text, and perhaps one of intents."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile, product
from typing import NamedTuple

from producer.formats import markup
from producer.formats.source import Found, Source, Unread, attempt
from slotstream.errors import BadEvent

# Where a header has several, the first here counts.
_TEXTS = (
    "annot utt",
    "sentence annotation",
    "annotated text",
    "text",
    "utterance",
    "sentence",
    "example",
    "query",
    "phrase",
)
_INTENTS = ("intent", "intent name", "label", "category", "class")
_UNREAD = {"spans", "slot", "slots", "entity", "entities", "tag", "tags", "ner tags"}
_TITLE_LINES = 20


class Header(NamedTuple):
    line: str
    delimiter: str
    names: list[str]

    def column(self, known: tuple[str, ...]) -> int | None:
        return next((self.names.index(name) for name in known if name in self.names), None)


def find_header(lines: list[str]) -> Header | None:
    # With a single column, a tab is the delimiter that leaves a text's commas alone.
    for line, delimiter in product(lines[:_TITLE_LINES], "\t,;|"):
        with suppress(csv.Error):
            header = Header(
                line, delimiter, _names(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
            )
            if header.column(_TEXTS) is not None:
                return header
    return None


def read(source: Source) -> Iterator[Found]:
    header = find_header(source.head)
    if header is None:
        raise source.error(1, "no header with a column named `text`")
    lines = dropwhile(lambda numbered: numbered[1] != header.line, source.lines())
    top, _ = next(lines)
    text_at, intent_at, width = header.column(_TEXTS) or 0, header.column(_INTENTS), len(header.names)
    if unread := [name for name in header.names if name in _UNREAD]:
        raise source.error(
            top, f"the column `{unread[0]}` would go unread; mark slots as [Oslo](city) instead"
        )
    if header.names.count(header.names[text_at]) > 1:
        raise source.error(top, f"two columns are named `{header.names[text_at]}`")
    rows = csv.reader(
        (line + "\n" for _, line in lines), delimiter=header.delimiter, strict=True, skipinitialspace=True
    )
    number = top + 1
    try:
        for row in rows:
            cells = [cell.strip() for cell in row] + [""] * (width - len(row))
            if any(cells[width:]):
                too_wide = BadEvent(
                    "bad_field", f"{len(row)} cells under {width} headers; put the text in quotes"
                )
                yield number, Unread(too_wide, row)
            elif any(cells) and _names(cells) != header.names:
                found = attempt(markup.from_either, cells[text_at])
                yield (
                    number,
                    found | {"intent": cells[intent_at]}
                    if isinstance(found, dict) and intent_at is not None
                    else found,
                )
            number = top + 1 + rows.line_num
    except csv.Error as error:
        raise source.error(number, f"{error}; a cell that begins with a quote must end with one") from None


def _names(cells: list[str]) -> list[str]:
    names = [" ".join(cell.casefold().replace("_", " ").split()) for cell in cells]
    return [name.removesuffix("s") if name.removesuffix("s") in _TEXTS + _INTENTS else name for name in names]
