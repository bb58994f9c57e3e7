"""Formats with one utterance on each line."""

from collections.abc import Iterator

from producer.formats import markup
from producer.formats.source import Found, Source, attempt


def read_mit(source: Source) -> Iterator[Found]:
    """`word:TAG ... <=> intent`"""
    for number, line in source.lines():
        if line.strip():
            words, _, intent = line.rpartition("<=>") if "<=>" in line else (line, "", "")
            pairs = [word.rpartition(":") for word in words.split()]
            fields = {"tokens": [token for token, _, _ in pairs], "tags": [tag for _, _, tag in pairs]}
            yield number, fields | {"intent": None if intent.strip().upper() == "<NULL>" else intent}


def read_markup(source: Source) -> Iterator[Found]:
    for number, line in source.lines():
        if line.strip():
            yield number, attempt(markup.from_either, line.strip())


def look_marked_up(lines: list[str]) -> bool:
    """Not if most lines have a column beside the text: that is a spreadsheet without its header."""
    has_columns = any(2 * sum(mark in line for line in lines) > len(lines) for mark in ",;\t|")
    return not has_columns and any(markup.RASA.search(line) or markup.MASSIVE.search(line) for line in lines)
