"""One reader for each format. A reader yields the fields of events, which the one decoder then checks."""

import re
from collections.abc import Callable, Iterator

from producer.formats import conll, jsons, lines, rasa, records, sheets
from producer.formats.source import Found, Source, is_json_line

READERS: dict[str, Callable[[Source], Iterator[Found]]] = {
    **dict.fromkeys(("json", *records.DIALECTS), jsons.read),
    "conll": conll.read,
    "rasa": rasa.read,
    "csv": sheets.read,
    "mit": lines.read_mit,
    "markup": lines.read_markup,
}


def read(source: Source) -> Iterator[Found]:
    if any("\0" in line for line in source.head[:1]):
        raise source.error(
            1, "this is UTF-16 or not text at all; save it as UTF-8, and a workbook as CSV UTF-8"
        )
    return READERS[source.reading.format or _recognise(source)](source)


def _recognise(source: Source) -> str:
    head = source.head
    if not head or any(map(is_json_line, head)) or jsons.opens_a_document(head):
        return "json"
    if any(re.match(r"(nlu|version):( |$)|\s*- intent:", line) for line in head):
        return "rasa"
    if 2 * sum("<=>" in line for line in head) > len(head):
        return "mit"
    if conll.layout_of(head):
        return "conll"
    if sheets.find_header(head):
        return "csv"
    if lines.look_marked_up(head):
        return "markup"
    raise source.error(
        1,
        "cannot tell its format. A spreadsheet needs a header with a column named `text`; "
        f"otherwise choose a --format from {', '.join(READERS)}",
    )
