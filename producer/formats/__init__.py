"""One reader for each format. A reader yields the fields of events, which the one decoder then checks."""

import re
from collections.abc import Callable, Iterator

from producer.formats import conll, jsons, lines, rasa, records, refusals, sheets
from producer.formats.source import Found, Source, Unreadable, is_json_line

READERS: dict[str, Callable[[Source], Iterator[Found]]] = {
    **dict.fromkeys(("json", "events", *records.DIALECTS, "clinc150"), jsons.read),
    "conll": conll.read,
    "rasa": rasa.read,
    "csv": sheets.read,
    "mit": lines.read_mit,
    "markup": lines.read_markup,
}


def read(source: Source) -> Iterator[Found]:
    name = source.reading.format or _recognise(source)
    if READERS[name] is not jsons.read:  # It notes each record's dialect.
        source.reading.notes.formats.add(name)
    return READERS[name](source)


def _recognise(source: Source) -> str:
    head = source.head
    if not head or any(map(is_json_line, head)) or jsons.opens_a_document(head):
        return "json"
    if what := refusals.of_text(head):
        raise Unreadable(f"{source.name} is {what}")
    if any(re.match(r"(nlu|version):( |$)|\s*- intent:", line, re.IGNORECASE) for line in head):
        return "rasa"
    if 2 * sum("<=>" in line for line in head) > len(head):
        return "mit"
    if conll.find_layout(source):
        return "conll"
    if sheets.find_header(head):
        return "csv"
    if lines.look_marked_up(head):
        return "markup"
    raise Unreadable(
        f"{source.name}:1: cannot tell its format, or it has no labels. A spreadsheet needs a header with a "
        f"column named `text`; otherwise choose a --format from {', '.join(READERS)}"
    )
