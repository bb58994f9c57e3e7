"""CoNLL: a token on each line with its tag, and a blank line after each utterance."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, pairwise
from typing import NamedTuple

from producer.formats.source import Fields, Found, Source
from slotstream.events import MAX_TEXT_LENGTH
from slotstream.utterance import Utterance

_TAG = re.compile(r"O|[BIELSU]-.+", re.IGNORECASE)
_COMMENT = re.compile(r"# +([\w-]+) *[:=] ?(.*)")
_HEADER = re.compile(r"tokens?|words?", re.IGNORECASE)


class Layout(NamedTuple):
    delimiter: str
    width: int
    token: int
    tag: int


def layout_of(lines: list[str]) -> Layout | None:
    """The tag is in the last column that holds tags: CoNLL-2003 has its chunks before it."""
    lines = [line for line in lines if not line.startswith("-DOCSTART-")]
    lines = [line for line in lines if not line.startswith("# ")] or lines
    for delimiter in " ;,":
        if not (rows := [cells for line in lines if (cells := _cells(line, delimiter))]):
            continue
        width = Counter(map(len, rows)).most_common(1)[0][0]
        columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
        tagged = [sum(bool(_TAG.fullmatch(cell)) for cell in column) for column in columns]
        if width > 1 and max(tagged) >= 0.6 * len(rows):
            tag = max(n for n, count in enumerate(tagged) if count >= 0.9 * max(tagged))
            numbered = width > 2 and sum(map(str.isdecimal, columns[0])) >= 0.8 * len(columns[0])
            return Layout(delimiter, width, token=int(tag == 0 or numbered), tag=tag)
    return None


def read(source: Source) -> Iterator[Found]:
    layout = layout_of(source.head)
    if layout is None:
        raise source.error(1, "no column holds tags such as O and B-city")
    first, rows, comments = 0, list[list[str]](), dict[str, str]()
    for number, line in chain(source.lines(), [(0, "")]):
        cells = _cells(line, layout.delimiter)
        is_token = len(cells) == layout.width and _TAG.fullmatch(cells[layout.tag])
        if not cells or cells[0] == "-DOCSTART-":
            if rows:
                yield first, _fields(rows, comments, layout)
                rows, comments = [], {}
        elif comment := _COMMENT.fullmatch(line):
            comments[comment[1].casefold()] = comment[2]
        elif is_token or rows or not (line.startswith("#") or _is_header(cells, layout)):
            first = first if rows else number
            rows += [cells] * (len(rows) <= MAX_TEXT_LENGTH)  # One more is enough to have it rejected.


def to_lines(utterance: Utterance) -> Iterator[str]:
    """Tokens end at white space and at the edges of spans. A comment keeps the spacing."""
    text, spans, intent, *_ = utterance
    yield f"# text = {text}"
    if intent is not None:
        yield f"# intent = {intent}"
    edges = [0, *(edge for span in spans or () for edge in span[:2]), len(text)]
    for number, (start, end) in enumerate(pairwise(edges)):
        for place, token in enumerate(text[start:end].split()):
            yield (
                f"{token}\t{'BI'[place > 0]}-{spans[number // 2].label}"
                if spans and number % 2
                else f"{token}\tO"
            )


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return [
            cell
            for cell in (each.strip() for each in line.split("\t" if "\t" in line.strip() else " "))
            if cell
        ]
    with suppress(csv.Error):
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), []) if cell.strip()]
    return [line]


def _is_header(cells: list[str], layout: Layout) -> bool:
    return (
        len(cells) == layout.width
        and bool(_HEADER.fullmatch(cells[layout.token]))
        and cells[layout.tag].isalpha()
    )


def _fields(rows: list[list[str]], comments: dict[str, str], layout: Layout) -> Fields:
    """A row with too few or too many columns gets no tag, so its utterance is rejected."""
    tokens = [row[min(layout.token, len(row) - 1)] for row in rows]
    fields = {"tokens": tokens, "tags": [row[layout.tag] if len(row) == layout.width else "" for row in rows]}
    text = comments.get("text", "")
    is_their_text = "".join(text.split()) == "".join(tokens)
    return fields | {"intent": comments.get("intent"), "text": text if is_their_text else None}
