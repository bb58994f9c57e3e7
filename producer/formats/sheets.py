"""A sheet with an utterance on each row, under a header: from CSV or TSV, or from a workbook."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import dropwhile, product, zip_longest

from producer.formats import flat, label_studio, names, records
from producer.formats.cells import Converted, text_in, value_in
from producer.formats.reading import Reading
from producer.formats.source import Cells, Content, Found, Source, Unread, naming_line
from slotstream.errors import BadEvent, SlotstreamError

TITLE_ROWS = 20
_TEXTS = names.TEXTS + names.VAGUE_TEXTS + names.TOKENS


def header_rank(cells: list[str]) -> tuple[bool, int] | None:
    """None if it is no header. A title such as "Examples" could head one column, so some are likelier."""
    has_labels = bool(names.among(cells, names.INTENTS + names.SLOTS))
    texts = names.among(cells, _TEXTS if has_labels else names.TEXTS)
    return (has_labels, -_TEXTS.index(names.plain(texts[0]))) if texts else None


def find_header(lines: list[str]) -> tuple[str, str] | None:
    """Its line and the delimiter."""
    headers = {}
    # With a single column, a tab is the delimiter that leaves a text's commas alone.
    for line, delimiter in product(lines[:TITLE_ROWS], "\t,;|"):
        with suppress(csv.Error):
            if rank := header_rank(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))):
                headers[line, delimiter] = rank
    return max(headers, key=headers.__getitem__, default=None)


def read(source: Source) -> Iterator[Found]:
    if not (header := find_header(source.head)):
        raise source.error(1, "no header with a column named `text`")
    return from_rows(source.name, _rows(source, *header), source.reading)


def from_rows(name: str, rows: Iterator[Cells], reading: Reading) -> Iterator[Found]:
    """The first is the header."""
    top, header = next(rows)
    sheet = naming_line(name, top, _Sheet, header, reading)
    for number, cells in rows:
        for content in naming_line(name, number, sheet.read, cells):
            yield number, content


def _rows(source: Source, header: str, delimiter: str) -> Iterator[Cells]:
    lines = dropwhile(lambda numbered: numbered[1] != header, source.lines())
    top, _ = next(lines)
    cells = next(csv.reader([header], delimiter=delimiter, skipinitialspace=True))
    yield top, cells
    # A text's first space counts where another column may give offsets into it.
    is_spaced = f"{delimiter} " in header or not names.among(cells, names.SLOTS)
    rows = csv.reader(
        (line + "\n" for _, line in lines), delimiter=delimiter, strict=True, skipinitialspace=is_spaced
    )
    number = top + 1
    try:
        for row in rows:
            yield number, row
            number = top + 1 + rows.line_num
    except csv.Error as error:
        raise source.error(number, f"{error}; a cell that begins with a quote must end with one") from None


class _Sheet:
    def __init__(self, header: list[str], reading: Reading) -> None:
        self._reading, self._keys = reading, list[str]()
        self._header = [cell.strip().casefold() for cell in header]
        for place, cell in enumerate(header, 1):
            key = "_".join(cell.casefold().split())
            self._keys.append(key if key and key not in self._keys else f"column {place}")
        self._text = self._keys.index(names.among(self._keys, _TEXTS)[0])
        if list(map(names.plain, header)).count(name := names.plain(header[self._text])) > 1:
            raise SlotstreamError(f"two columns are named `{name}`")
        self._convert: records.Convert = partial(flat.read, in_sheet=True)
        if "annotation_id" in self._keys:
            self._convert = label_studio.read
            reading.notes.formats.add("label-studio")

    def read(self, row: list[str]) -> Sequence[Content]:
        cells, width = [cell.strip() for cell in row], len(self._keys)
        text = row[self._text] if self._text < len(row) else ""
        if not any(cells) or list(map(str.casefold, cells)) == self._header:  # Sheets get pasted together.
            return ()
        if any(cells[width:]):
            return [
                Unread(
                    BadEvent("bad_field", f"{len(cells)} cells under {width} headers; quote the text"), cells
                )
            ]
        if isinstance(text, Converted):
            return [
                Unread(
                    BadEvent(
                        "bad_field",
                        "its text became a date or a time; format the column as Text, and type it again",
                    ),
                    cells,
                )
            ]
        record = {key: value_in(cell) for key, cell in zip_longest(self._keys, cells[:width], fillvalue="")}
        record[self._keys[self._text]] = text_in(text)
        return records.converted(self._convert, "sheet", record, self._reading)
