"""Find which columns hold what, in a table with a token on each row."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from producer.formats import names
from producer.formats.sheets import TITLE_ROWS
from producer.formats.tokens import TAG

_SEVERAL_TAGS = re.compile(r"(O|[BI]-\S+)([ ,]+(O|[BI]-\S+))+")
_CHUNK = re.compile(r"O|.-(NP|VP|PP|ADVP|ADJP|SBAR|PRT|CONJP|INTJ|LST|UCP)")
_BARE_SLOT = re.compile(r"(?![BIES]($|[_:.]))[^\W\d]\w*(?<!_[BIES])")
_SENTENCE = re.compile(
    r"(sentence|sent|utterance|utt|example|doc|document|text|query) ?(id|idx|index|#|no\.?|number)|sentence"
)
_TOKENS, _TAGS = (*names.TOKENS, "form", "text"), (*names.SLOTS, "iob tag", "bio tag")


class Layout(NamedTuple):
    header: list[str]
    width: int
    token: int
    tag: int
    sentence: list[int]
    """An utterance ends where one of these changes."""
    numbers_sentences: bool
    """Its header says so, and an empty row then ends nothing."""
    position: int | None
    """Or where this numbering begins again."""
    intent: int | None
    has_prefixes: bool
    """False for tags such as `city`, without `B-` and `I-`."""
    unread: list[str]


def layout_of(rows: list[list[str]]) -> Layout | None:
    rows = [row for row in rows if row[:1] != ["-DOCSTART-"]]
    top = next((place for place, row in enumerate(rows[:TITLE_ROWS]) if _is_header(row)), None)
    header, body = ([], rows) if top is None else (rows[top], rows[top + 1 :])
    has_blank_rows = sum(is_filled for is_filled, _ in groupby(map(any, body))) > 1
    body = [aligned(row, header) for row in body if any(row)]
    if not (body := [row for row in body if not row[0].startswith("# ")] or body):
        return None
    width = len(header) or Counter(map(len, body)).most_common(1)[0][0]
    columns = list(zip(*(row for row in body if len(row) == width), strict=True))
    tags = _tag_columns(columns, len(body)) or _named_tags(header, columns)
    if width < 2 or not tags or any(map(_SEVERAL_TAGS.fullmatch, columns[tags[0]])):
        return None
    titles, tag = list(map(names.plain, header)), tags[0]
    token = header.index(names.among(header, _TOKENS)[0]) if header else _token_column(columns, tags)
    before = {n: columns[n] for n in range(0 if has_blank_rows else token) if n != tag}
    numeric = [n for n, column in before.items() if _is_numeric(column)]
    sentence = [n for n, title in enumerate(titles) if _SENTENCE.fullmatch(title)]
    sentence = sentence or [
        n for n, each in before.items() if _is_in_runs(each, 0.999 if n in numeric else 0.6)
    ]
    if header and titles[token] == "text" and not (sentence or has_blank_rows):  # Utterances of one word.
        return None
    intent = next((n for n, title in enumerate(titles) if title in names.INTENTS and n not in tags), None)
    unread = [title for n, title in enumerate(header) if title and n not in (token, tag, intent, *sentence)]
    slots = [cell for cell in columns[tag] if cell.upper() != "O"]
    return Layout(
        header,
        width,
        token,
        tag,
        sentence,
        numbers_sentences=any(titles[n].startswith(("sent", "utt")) for n in sentence if header),
        position=numeric[0] if numeric and not sentence else None,
        intent=intent,
        has_prefixes=not (slots and all(map(_BARE_SLOT.fullmatch, slots))),
        unread=unread if header else [f"column {n + 1}" for n in tags[1:]],
    )


def aligned(cells: list[str], header: list[str]) -> list[str]:
    """Under a header a cell keeps its place. Without one, empty cells are only spacing."""
    if header and not any(cells[len(header) :]):
        return (cells + [""] * len(header))[: len(header)]
    return [cell for cell in cells if cell]


def _is_header(cells: list[str]) -> bool:
    return bool(names.among(cells, _TOKENS) and names.among(cells, _TAGS))


def _tag_columns(columns: Sequence[Sequence[str]], rows: int) -> list[int]:
    """The first is read: the outer layer, but not CoNLL-2003's chunks, which stand before its entities."""
    counts = [sum(bool(TAG.fullmatch(cell)) for cell in column) for column in columns]
    found = [n for n, count in enumerate(counts) if count >= max(0.6 * rows, 0.9 * max(counts))]
    return sorted(found, key=lambda n: (all(map(_CHUNK.fullmatch, columns[n])), set(columns[n]) != {"O"}))


def _named_tags(header: list[str], columns: Sequence[Sequence[str]]) -> list[int]:
    """Beside single words, tags may be numbers, or lack their prefixes."""
    words = [columns[header.index(title)] for title in names.among(header, names.TOKENS) if columns]
    if not words or any(" " in cell or cell.startswith(("['", '["')) for cell in words[0]):
        return []
    return [header.index(names.among(header, _TAGS)[0])]


def _token_column(columns: Sequence[Sequence[str]], tags: list[int]) -> int:
    """The first that neither holds tags nor numbers the tokens or the sentences."""
    others = [n for n in range(len(columns)) if n not in tags] or tags[1:]
    return next(
        (n for n in others if not (_is_numeric(columns[n]) or _is_in_runs(columns[n], 0.6))), others[-1]
    )


def _is_numeric(column: Sequence[str]) -> bool:
    return sum(map(str.isdecimal, column)) >= 0.8 * len(column)


def _is_in_runs(column: Sequence[str], share: float) -> bool:
    """Whether it repeats each value for a while, and never returns to one."""
    runs = [value for value, _ in groupby(filter(None, column))]
    return len(set(runs)) == len(runs) <= share * len(column)
