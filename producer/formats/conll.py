"""A token on each row with its tag. A blank row ends an utterance, and so does another sentence number."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, dropwhile

from producer.formats import sheets
from producer.formats.reading import Reading
from producer.formats.source import Cells, Fields, Found, Source, attempt
from producer.formats.token_layout import Layout, aligned, layout_of
from producer.formats.tokens import TAG, text_of
from slotstream.events import MAX_TEXT_LENGTH

_COMMENT = re.compile(r"# +([\w-]+) *[:=] ?(.*)")
_USUAL_COMMENTS = {"text", "intent", "slots", "sent_id"}


def find_layout(source: Source) -> tuple[Layout, str] | None:
    """With the delimiter, where a space stands for unquoted tabs or spaces."""
    _, between = sheets.find_header(source.head) or ("", "\t")
    # Spaces come late, since they also part the words and the tags within a cell.
    delimiters = ";,| \t" if between == "\t" else between
    if all("\t" in line for line in source.head if not line.startswith("# ")):
        delimiters = " \t" + delimiters  # A comma before the tab is then part of its token.
    for delimiter in dict.fromkeys(delimiters):
        if layout := layout_of([_cells(line, delimiter) for line in source.first_lines]):
            return layout, delimiter
    return None


def read(source: Source) -> Iterator[Found]:
    if not (found := find_layout(source)):
        raise source.error(1, "no column holds tags such as O and B-city")
    layout, delimiter = found
    return from_rows(
        ((number, _cells(line, delimiter)) for number, line in source.lines()), layout, source.reading
    )


def from_rows(rows: Iterable[Cells], layout: Layout, reading: Reading) -> Iterator[Found]:
    reading.notes.unread(layout.unread)
    if layout.header:
        rows = dropwhile(lambda row: row[1] != layout.header, rows)
    if layout.numbers_sentences:
        rows = (row for row in rows if any(row[1]))
    first, tokens, comments = 0, list[list[str]](), dict[str, str]()
    for number, given in chain(rows, [(0, [])]):
        is_break = not any(given) or given[0] == "-DOCSTART-" or given == layout.header
        cells = aligned(given, layout.header)
        if tokens and (is_break or _begins_another(cells, tokens[0], layout)):
            reading.notes.unread(comments.keys() - _USUAL_COMMENTS)
            yield first, attempt(partial(_fields, comments, layout, reading), tokens)
            tokens, comments = [], {}
        if is_break:
            continue
        if len(given) == 1 and (comment := _COMMENT.fullmatch(given[0])):
            comments[comment[1].casefold()] = comment[2]
        elif (
            tokens
            or not cells[0].startswith("#")
            or (len(cells) == layout.width and TAG.fullmatch(cells[layout.tag]))
        ):
            first = first if tokens else number
            tokens += [cells] * (len(tokens) <= MAX_TEXT_LENGTH)  # One more is enough to have it rejected.


def _cells(line: str, delimiter: str) -> list[str]:
    if line.startswith("# ") and _COMMENT.fullmatch(line):
        return [line]
    if delimiter == " ":
        return (
            [cell.strip() for cell in line.split("\t")]
            if "\t" in line.strip()
            else [cell for cell in map(str.strip, line.split(" ")) if cell]
        )
    with suppress(csv.Error):
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]
    return [line]


def _begins_another(cells: list[str], first: list[str], layout: Layout) -> bool:
    """Some tables give a sentence's number only on its first row."""
    if not len(cells) == len(first) == layout.width:
        return False
    if layout.position is not None:
        return cells[layout.position] == first[layout.position]
    return any(cells[column] not in ("", first[column]) for column in layout.sentence)


def _fields(comments: dict[str, str], layout: Layout, reading: Reading, rows: list[list[str]]) -> Fields:
    """A row with too few or too many columns gets no tag, so its utterance is rejected."""
    tokens = [row[min(layout.token, len(row) - 1)] for row in rows]
    tags = [row[layout.tag] if len(row) == layout.width else "" for row in rows]
    if layout.header:  # A data frame quotes a quotation mark, even between tabs.
        tokens = ['"' if token == '""""' else token for token in tokens]
    if layout.header and all(map(str.isdecimal, tags)):
        tags = [reading.label_named(int(tag[:9])) for tag in tags]
    elif not layout.has_prefixes:
        tags = [tag if TAG.fullmatch(tag) or not tag else f"I-{tag}" for tag in tags]
    intents = (row[layout.intent] for row in rows if layout.intent is not None and len(row) == layout.width)
    text = comments.get("text", "")
    return {
        "tokens": tokens,
        "tags": tags,
        "intent": comments.get("intent") or next(filter(None, intents), None),
        "text": text if "".join(text.split()) == "".join(tokens) else text_of(tokens),
    }
