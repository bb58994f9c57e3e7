"""CSV or TSV from a spreadsheet: a column of marked-up text, and perhaps one of intents."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile, product
from typing import NamedTuple

from producer.formats import markup
from producer.formats.source import Fields, Found, Source, attempt
from slotstream.errors import BadEvent

# Where a header has several, the first here counts.
_MARKED_TEXTS = ("annot utt", "sentence annotation", "annotated text")
_TEXTS = (*_MARKED_TEXTS, "text", "utterance", "sentence", "example", "query", "phrase")
_INTENTS = ("intent", "intent name", "label", "category", "class")
_UNREAD = {"spans", "slot", "slots", "entity", "entities", "tag", "tags", "ner tags"}
_SPANS_OR_TAGS = re.compile(r"[\[{]|(O|[BI]-\S+)( +(O|[BI]-\S+))+$")
_TITLE_LINES = 20


class Header(NamedTuple):
    line: str
    delimiter: str
    names: list[str]
    text: int
    intent: int | None

    def fields(self, cells: list[str]) -> Fields:
        if any(cells[len(self.names) :]):
            raise BadEvent("bad_field", f"{len(cells)} cells under {len(self.names)} headers; quote the text")
        intent = None if self.intent is None else cells[self.intent]
        if intent and _SPANS_OR_TAGS.match(intent):
            raise BadEvent("bad_label", "its intent looks like spans or tags; mark slots as [Oslo](city)")
        return markup.from_either(cells[self.text]) | {"intent": intent}


def find_header(lines: list[str]) -> Header | None:
    """The likeliest, since a title such as "Examples" could be the header of a single column."""
    headers = []
    # With a single column, a tab is the delimiter that leaves a text's commas alone.
    for line, delimiter in product(lines[:_TITLE_LINES], "\t,;|"):
        with suppress(csv.Error):
            names = _names(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
            if (text := _column(names, _TEXTS)) is not None:
                headers.append(Header(line, delimiter, names, text, _column(names, _INTENTS)))
    return max(headers, key=lambda each: (each.intent is not None, "text" in each.names), default=None)


def read(source: Source) -> Iterator[Found]:
    header = find_header(source.head)
    if header is None:
        raise source.error(1, "no header with a column named `text`")
    lines = dropwhile(lambda numbered: numbered[1] != header.line, source.lines())
    top, _ = next(lines)
    if unread := _UNREAD.intersection(header.names):
        raise source.error(top, f"the column `{min(unread)}` would go unread; mark slots as [Oslo](city)")
    if header.names.count(name := header.names[header.text]) > 1:
        raise source.error(top, f"two columns are named `{name}`")
    ended = (line + "\n" for _, line in lines)
    rows, number = csv.reader(ended, delimiter=header.delimiter, strict=True, skipinitialspace=True), top + 1
    try:
        for row in rows:
            cells = [cell.strip() for cell in row] + [""] * (len(header.names) - len(row))
            if any(cells) and _names(cells) != header.names:
                yield number, attempt(header.fields, cells)
            number = top + 1 + rows.line_num
    except csv.Error as error:
        raise source.error(number, f"{error}; a cell that begins with a quote must end with one") from None


def _column(names: list[str], known: tuple[str, ...]) -> int | None:
    return next((names.index(name) for name in known if name in names), None)


def _names(cells: list[str]) -> list[str]:
    names = [" ".join(cell.casefold().replace("_", " ").split()) for cell in cells]
    return [name.removesuffix("s") if name.removesuffix("s") in _TEXTS + _INTENTS else name for name in names]
