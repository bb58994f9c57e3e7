"""The options with which `forget` and `suspects` select events."""

import re
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from consumer.store.database import Store
from slotstream.cli import options

if TYPE_CHECKING:
    from consumer.store.selection import Selection


def _offsets(_: click.Context, __: click.Parameter, value: str | None) -> tuple[int | None, int | None]:
    if value is None:
        return None, None
    if not (found := re.fullmatch(r"(\d{0,18}) *(\.\.|-|:)? *(\d{0,18})", value.strip())) or not (
        found[1] or found[3]
    ):
        raise click.BadParameter("give FIRST..LAST, FIRST.., ..LAST or one offset")
    if not found[2] and found[3]:
        raise click.BadParameter("put .. between the two ends")
    first, last = (int(end) if end else None for end in (found[1], found[3] if found[2] else found[1]))
    if first is not None and last is not None and first > last:
        raise click.BadParameter("the first offset is past the last")
    return first, last


def _time(_: click.Context, param: click.Parameter, value: str | None) -> float | None:
    """A range includes both ends, so `--until` takes in all of the day, minute or second it names."""
    if value is None:
        return None
    try:
        start = datetime.fromisoformat(value.strip()).timestamp()
    except ValueError:
        raise click.BadParameter(
            "give a time such as 2027-01-31T14:05, local unless it names a zone"
        ) from None
    clock = re.search(r"[T ](\d\d)(:?\d\d)?(:?\d\d)?([.,]\d+)?", value.strip())
    length = (86_400, 3600, 60, 1, 0.001)[clock.lastindex or 0 if clock else 0]
    return start + length - 1e-6 if param.name == "until" else start


selection: options.Decorator = options.together(
    click.argument("ids", metavar="[ID]...", nargs=-1),
    options.option("--id", "more_ids", multiple=True, help="The same as an ID argument."),
    options.option("--text", "texts", multiple=True, help="The exact text of an example, whatever its id."),
    options.option("--labeller", "labellers", metavar="NAME", multiple=True, help="Who made the labels."),
    options.option(
        "--offsets", metavar="FIRST..LAST", callback=_offsets, help="Kafka offsets or line numbers."
    ),
    options.option(
        "--source", "sources", multiple=True, help="A file, a topic, or a partition such as 'topic[0]'."
    ),
    options.option("--since", metavar="TIME", callback=_time, help="Stored at or after this time."),
    options.option("--until", metavar="TIME", callback=_time, help="Stored at or before this time."),
)


def take_selection(store: Store, chosen: dict[str, Any]) -> "Selection":
    from consumer.store.selection import Selection

    named = (
        [*chosen["ids"], *chosen["more_ids"]] or None,
        [*chosen["texts"]] or None,
        [*chosen["labellers"]] or None,
    )
    sources = _sources(store, chosen["sources"], chosen["offsets"] != (None, None))
    first, last = chosen["offsets"]
    return Selection(*named, sources, first, last, chosen["since"], chosen["until"])


def _sources(store: Store, named: tuple[str, ...], needs_one: bool) -> list[str] | None:
    """Each partition and file counts its own offsets, so a range must be about one of them."""
    if not named and not needs_one:
        return None
    from consumer.store.selection import known_sources

    known = known_sources(store)
    chosen = [source for source in known if not named or any(_is_named(source, name) for name in named)]
    if (named and not chosen) or (needs_one and len(chosen) > 1):
        problem = "offsets need one --source" if chosen else "nothing is stored from that --source"
        raise click.UsageError(f"{problem}; choose from {', '.join(map(repr, chosen or known))}")
    return chosen


def _is_named(source: str, name: str) -> bool:
    return name in (source, re.sub(r"\[\d+\]$", "", source)) or Path(source).resolve() == Path(name).resolve()
