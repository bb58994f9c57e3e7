"""`slotstream forget`."""

import re
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

import click

from consumer.commands.operate import ask, report
from consumer.store.database import Store, open_for_asking
from slotstream.cli import options
from slotstream.cli.output import err
from slotstream.errors import SlotstreamError

_WHOLE_EXAMPLES = (
    "This removes {examples} examples and {rejections} rejections for good, "
    "with every revision: {revisions} in all."
)
_EVENTS = (
    "This removes {revisions} events and {rejections} rejections for good. The earlier labels return for "
    "{restored} examples, and {examples} examples have no other labels and are removed."
)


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


@click.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@options.option("--id", "more_ids", multiple=True, help="The same as an ID argument.")
@options.option("--text", "texts", multiple=True, help="The exact text of an example, whatever its id.")
@options.option("--labeller", "labellers", metavar="NAME", multiple=True, help="Who made the labels.")
@options.option("--offsets", metavar="FIRST..LAST", callback=_offsets, help="Kafka offsets or line numbers.")
@options.option(
    "--source", "sources", multiple=True, help="A file, a topic, or a partition such as 'topic[0]'."
)
@options.option("--since", metavar="TIME", callback=_time, help="Stored at or after this time.")
@options.option("--until", metavar="TIME", callback=_time, help="Stored at or before this time.")
@options.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@options.state
@options.as_json
@options.config
def forget(
    ids: tuple[str, ...],
    more_ids: tuple[str, ...],
    texts: tuple[str, ...],
    labellers: tuple[str, ...],
    offsets: tuple[int | None, int | None],
    sources: tuple[str, ...],
    since: float | None,
    until: float | None,
    yes: bool,
    state: Path,
    as_json: bool,
) -> None:
    """Remove examples or events for good, and retrain without them.

    An ID or --text alone removes every revision of an example. With any other option, only the events that
    match every option are removed, and the labels from before them return. Ranges include both ends.
    """
    from consumer.store.selection import Selection

    with open_for_asking(state) as store:
        named = [*ids, *more_ids] or None, [*texts] or None, [*labellers] or None
        places = _sources(store, sources, offsets != (None, None))
        selection = Selection(*named, places, *offsets, since, until)
        if selection == Selection():
            raise click.UsageError(
                "say what to forget: an ID, --text, --labeller, --offsets, --source, --since or --until"
            )
        selection = selection.as_of_now()
        effect = selection.effect(store)
        if not any(effect):
            report(effect._asdict(), "Nothing stored matches.", as_json)
            return
        err.print((_WHOLE_EXAMPLES if selection.takes_whole_examples else _EVENTS).format(**effect._asdict()))
        if not yes:
            click.confirm("Forget them?", abort=True, err=True)
        answer = ask(store, {"do": "forget", "selection": asdict(selection)})
    words = "Forgot {examples} examples and {rejections} rejections.".format(**answer)
    if answer["revisions"] > answer["examples"]:
        words += " {revisions} revisions are gone, and {restored} examples have their earlier labels.".format(
            **answer
        )
    if answer["revisions"]:
        start = "run `slotstream retrain` or the daemon" if answer["alone"] else "the daemon is starting one"
        start = "`resume` starts one" if answer["held"] else start
        words += f" The served model reflects them until a retrain: {start}."
    report(answer, words, as_json)
    if not answer["scrubbed"]:
        raise SlotstreamError(
            "their text may still be in the store's free space; the daemon tries again to scrub it"
        )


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
