"""Read rows of cells that come from no text file, whether each holds an utterance or a token."""

from collections.abc import Iterator
from itertools import chain, islice

from producer.formats import conll, sheets
from producer.formats.reading import Reading
from producer.formats.source import HEAD_LINES, Cells, Found
from producer.formats.token_layout import layout_of


def read(name: str, rows: Iterator[Cells], reading: Reading) -> Iterator[Found] | None:
    """None if it has neither a header nor tags."""
    head = list(islice(rows, HEAD_LINES))
    if layout := layout_of([_stripped(cells) for _, cells in head]):
        return conll.from_rows(((n, _stripped(cells)) for n, cells in chain(head, rows)), layout, reading)
    ranks = {
        n: rank
        for n, (_, cells) in enumerate(head[: sheets.TITLE_ROWS])
        if (rank := sheets.header_rank(cells))
    }
    if ranks:
        return sheets.from_rows(name, chain(head[max(ranks, key=ranks.__getitem__) :], rows), reading)
    return None


def _stripped(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells]
