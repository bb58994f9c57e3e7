"""Excel and OpenDocument workbooks. Each sheet is read as its CSV would be."""

import re
import zipfile
from collections.abc import Iterator
from functools import partial, reduce
from typing import IO

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    PasswordError,
    SheetVisibleEnum,
)

from producer.containers import splits, tables
from producer.formats.cells import Converted
from producer.formats.reading import Reading
from producer.formats.source import Cells, Found, Unreadable
from slotstream.errors import SlotstreamError

MAX_BYTES, MAX_CELLS = 500_000_000, 50_000_000
_FILLED_CELL = re.compile(rb'c r="([A-Z]{1,3})(\d+)"[^>/]*>')
_WAY_OUT = "save the sheet as CSV UTF-8"
_Ranges = list[tuple[tuple[int, int], tuple[int, int]]]


def is_one(archive: zipfile.ZipFile) -> bool:
    return not {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}.isdisjoint(archive.namelist())


def check_size(name: str, archive: zipfile.ZipFile) -> None:
    """A sheet is held whole, from its first cell to its last, however little lies between them."""
    if sum(each.file_size for each in archive.infolist()) > MAX_BYTES:
        raise SlotstreamError(f"{name} unpacks to over {MAX_BYTES} bytes; {_WAY_OUT}")
    for sheet in (each for each in archive.namelist() if each.startswith("xl/worksheets/")):
        columns, height = set[bytes](), 0
        with archive.open(sheet) as file:
            for piece in iter(partial(file.read, 1 << 22), b""):
                if cells := _FILLED_CELL.findall(piece):
                    columns.update(column for column, _ in cells)
                    height = int(cells[-1][1])
        width = max((reduce(lambda n, letter: 26 * n + letter - 64, each, 0) for each in columns), default=0)
        if width * height > MAX_CELLS:
            raise SlotstreamError(
                f"{name} has a sheet that spans over {MAX_CELLS} cells; delete its stray cells"
            )


def read(name: str, file: IO[bytes], reading: Reading) -> Iterator[tuple[str, Iterator[Found]]]:
    """Each sheet that holds examples, with its name."""
    try:
        book = CalamineWorkbook.from_filelike(file)
        shown = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        chosen, was_read = splits.chosen(name, shown, reading) or shown, False
        for title in book.sheet_names:
            place = f"{name}[{title}]"
            if title not in chosen:
                reading.notes.left_out.add(
                    f"{place} ({'of another --split' if title in shown else 'hidden'})"
                )
                continue
            sheet, merged = _sheet(book, title)
            if found := tables.read(place, _rows(sheet, merged), reading):
                reading.notes.formats.add("workbook")
                was_read = True
                yield place, found
            elif sheet.height:
                reading.notes.left_out.add(f"{place} (no column named `text`)")
    except PasswordError:
        raise SlotstreamError(f"{name} has a password; save it without one") from None
    except CalamineError as error:
        raise Unreadable(f"{name} is damaged, too large, or no workbook ({error}); {_WAY_OUT}") from None
    if not was_read:
        raise Unreadable(f"{name}: no sheet has a header with a column named `text`")


def _sheet(book: CalamineWorkbook, title: str) -> tuple[CalamineSheet, _Ranges]:
    """With its merged cells, which are not known in OpenDocument."""
    try:
        sheet = book.get_sheet_by_name(title, load_merged_cells=True)
    except MergedCellsNotSupported:
        return book.get_sheet_by_name(title, load_merged_cells=False), []
    return sheet, sheet.merged_cell_ranges


def _rows(sheet: CalamineSheet, merged: _Ranges) -> Iterator[Cells]:
    """A cell that is merged down a column, as an intent often is, counts for each of its rows."""
    if not sheet.start:
        return
    left = sheet.start[1]
    merges = {(top, first - left): bottom for (top, first), (bottom, _) in merged}
    carried: dict[int, tuple[int, str]] = {}
    for number, row in enumerate(sheet.iter_rows()):
        cells = [cell if isinstance(cell, str) else _as_typed(cell) for cell in row]
        for column, cell in enumerate(cells if merges else ()):
            if (number, column) in merges:
                carried[column] = merges[number, column], cell
            elif column in carried and number <= carried[column][0]:
                cells[column] = carried[column][1]
        yield number + 1, cells


def _as_typed(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    return f"{cell:.15g}" if isinstance(cell, int | float) else Converted(cell)
