"""Results go to standard output and everything else to standard error. Users' text stays text."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from slotstream.errors import BadEvent, SlotstreamError
from slotstream.utterance import Prediction

if TYPE_CHECKING:
    from slotstream.events import Event, Row

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)
_REJECTIONS_SHOWN = 10
_SPELLED_OUT = {code: ascii(chr(code))[1:-1] for code in (*range(0x20), *range(0x7F, 0xA0))}


def print_json(value: object) -> None:
    click.echo(json.dumps(value))


def printable(text: str) -> str:
    r"""Spell out control characters, which could otherwise forge a line or drive the terminal.

    >>> print(printable("a\nb\x1b[2J"))
    a\nb\x1b[2J
    """
    return text if text.isprintable() else text.translate(_SPELLED_OUT)


def points(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"


def counted(counts: Mapping[Any, int]) -> str:
    """As in: 3 added, 1 held out"""
    return ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items() if count) or "none"


def table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], *, text_columns: Sequence[int] = (0,)
) -> Table:
    grid = Table(box=None, pad_edge=False, header_style="bold", show_header=any(headers))
    for number, header in enumerate(headers):
        grid.add_column(header, justify="left" if number in text_columns else "right", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(str(cell))) for cell in row))
    return grid


def marked_up(prediction: Prediction, *, details: bool = False) -> list[tuple[str, str]]:
    """Pieces with their styles, of a line such as: fly to [NYC](city)  → book

    With `details`: fly to [NYC](city:New York)  → book 0.61, cancel 0.22  (out of scope)
    """
    pieces, cursor = [], 0
    for span in prediction.spans:
        canonical = f":{span.canonical}" if details and span.canonical not in (None, span.value) else ""
        pieces += [
            (prediction.text[cursor : span.start], ""),
            (f"[{span.value}]", "bold cyan"),
            (f"({span.label}{canonical})", "dim"),
        ]
        cursor = span.end
    pieces.append((prediction.text[cursor:], ""))
    if prediction.intent:
        pieces.append((f"  → {prediction.intent}", "green"))
    if details and prediction.intent_ranking:
        best, *others = prediction.intent_ranking
        runners_up = "".join(f", {each.intent} {each.confidence:.2f}" for each in others)
        pieces.append((f" {best.confidence:.2f}{runners_up}", "dim"))
    if details and prediction.out_of_scope:
        pieces.append(("  (out of scope)", "yellow"))
    return [(printable(piece), style) for piece, style in pieces]


def progress_bar() -> Progress:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    return Progress(*columns, TimeElapsedColumn(), console=err, transient=True, disable=not err.is_terminal)


class Rows(Protocol):
    """A dataset that is being read."""

    @property
    def notes(self) -> Any: ...

    def __iter__(self) -> "Iterator[Row]": ...


def accounted(rows: Rows, limit: int | None = None, *, entries: bool = True) -> "Iterator[Row]":
    """Pass on the rows up to so many events, and then say what was made of them."""
    from slotstream.cli.tally import Tally
    from slotstream.events import Event, Skipped

    tally = Tally()
    for row in rows:
        if isinstance(row.content, BadEvent) and tally.rejected.total() < _REJECTIONS_SHOWN:
            err.print(printable(f"Rejected {row.where}: {row.content}"))
        elif not entries and isinstance(row.content, Event) and row.content.entry:
            row = row._replace(content=Skipped("list values or patterns, which `train` and `produce` take"))
        tally.add(row)
        yield row
        if tally.good == limit:
            break
    for line in (*tally.lines(str(rows.notes.formats)), *rows.notes.remarks()):
        err.print(printable(line))
    if not tally.good:
        raise SlotstreamError("the source holds no usable event")


def good_events(rows: Rows, limit: int | None = None, *, entries: bool = False) -> "Iterator[Event]":
    """Most commands have a use only for those about examples, and not for the `entries` of lists."""
    from slotstream.events import Event

    return (row.content for row in accounted(rows, limit, entries=entries) if isinstance(row.content, Event))


def warn(words: str) -> None:
    err.print(printable(words), style="yellow")
