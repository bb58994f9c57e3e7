"""Write the least that a program takes for an .xlsx workbook."""

import zipfile
from xml.sax.saxutils import escape

_MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
_OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_LINKS = (
    '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">{}</Relationships>'
)


def write_workbook(path, sheets, hidden=(), merged=()):
    """`sheets` holds rows by title. A row is a list, or its cells by column. A float is shown as a time."""
    listed, links = "", ""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book:
        for n, (title, rows) in enumerate(sheets.items(), 1):
            state = "hidden" if title in hidden else "visible"
            listed += f'<sheet name="{title}" sheetId="{n}" state="{state}" r:id="s{n}"/>'
            links += f'<Relationship Id="s{n}" Type="{_OFFICE}/worksheet" Target="worksheets/sheet{n}.xml"/>'
            cells = "".join(map(_row, range(1, len(rows) + 1), rows))
            merges = "".join(f'<mergeCell ref="{each}"/>' for sheet, each in merged if sheet == title)
            content = f"<sheetData>{cells}</sheetData><mergeCells>{merges}</mergeCells>"
            book.writestr(f"xl/worksheets/sheet{n}.xml", f"<worksheet {_MAIN}>{content}</worksheet>")
        book.writestr(
            "xl/workbook.xml", f'<workbook {_MAIN} xmlns:r="{_OFFICE}"><sheets>{listed}</sheets></workbook>'
        )
        book.writestr("xl/_rels/workbook.xml.rels", _LINKS.format(links))
        book.writestr(
            "_rels/.rels",
            _LINKS.format(f'<Relationship Id="w" Type="{_OFFICE}/officeDocument" Target="xl/workbook.xml"/>'),
        )
        styles = '<cellXfs><xf numFmtId="0"/><xf numFmtId="20"/></cellXfs>'
        book.writestr("xl/styles.xml", f"<styleSheet {_MAIN}>{styles}</styleSheet>")
    return path


def _row(number, cells):
    written = ""
    for column, value in cells.items() if isinstance(cells, dict) else zip("ABCDEF", cells, strict=False):
        if isinstance(value, str):
            written += f'<c r="{column}{number}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        elif value is not None:
            written += f'<c r="{column}{number}" s="{int(isinstance(value, float))}"><v>{value}</v></c>'
    return f'<row r="{number}">{written}</row>'
