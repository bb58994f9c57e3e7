"""`slotstream lists`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from consumer.commands.operate import ask, report
from consumer.store.database import Store, open_for_asking, open_for_browsing
from consumer.store.records import LIST_GUARD
from slotstream.cli import options
from slotstream.cli.output import out, print_json, printable, table

if TYPE_CHECKING:
    from slotstream.events import Event

_WAYS_OUT = (
    "If they are wrong: slotstream lists --discard",
    "If they are right: slotstream lists --accept",
)


@click.command()
@click.argument("slot", required=False)
@options.option("--held", is_flag=True, help="Show the entries that the guard holds back.")
@options.option("--accept", is_flag=True, help="Serve those that are held back, whatever they cost.")
@options.option("--discard", is_flag=True, help="Remove those that are held back.")
@options.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@options.state
@options.as_json
@options.config
def lists(
    slot: str | None, held: bool, accept: bool, discard: bool, yes: bool, state: Path, as_json: bool
) -> None:
    """Show the slots' values, synonyms and patterns.

    With no SLOT it counts each slot's. With one, it shows or settles that slot's entries alone.
    """
    from consumer.store import entries

    if accept and discard:
        raise click.UsageError("give --accept or --discard, not both")
    with (open_for_asking if accept or discard else open_for_browsing)(state) as store:
        if slot is not None and not entries.has_list(store, slot):
            raise click.UsageError(f"{slot!r} has no list; `slotstream lists` shows the slots that do")
        if accept or discard:
            _settle(store, entries.held_numbers(store, slot), accept, yes, as_json)
        elif held or slot:
            count = _show(entries.as_events(store, slot, held=held), as_json)
            if held and not as_json:
                why = printable(f"They are held back, since {LIST_GUARD.read(store).why}.")
                click.echo("\n".join(["", why, *_WAYS_OUT]) if count else "No entry is held back.")
        else:
            _show_counts(entries.counts_by_slot(store), as_json)


def _show_counts(counts: dict[str, dict[str, int]], as_json: bool) -> None:
    if as_json:
        print_json(counts)
    elif counts:
        rows = [(slot, *each.values()) for slot, each in counts.items()]
        out.print(table(("slot", "values", "synonyms", "patterns", "held back"), rows))
    else:
        click.echo("There are no lists. `train` and `produce` take one as --list SLOT=FILE.")


def _show(events: "Iterable[Event]", as_json: bool) -> int:
    from slotstream.events import encode

    count = 0
    for event in events:
        count += 1
        if as_json:
            click.echo(encode(event))
        elif entry := event.entry:
            words = (
                f"/{entry.text}/" if entry.is_pattern else " = ".join([entry.text, *(entry.synonyms or ())])
            )
            click.echo(printable(f"{entry.slot}: {words}"))
    return count


def _settle(store: Store, numbers: list[int], accept: bool, yes: bool, as_json: bool) -> None:
    if not numbers:
        report({"entries": 0}, "No entry is held back.", as_json)
        return
    verb = "Accept" if accept else "Discard"
    if not yes:
        click.confirm(f"{verb} {len(numbers)} entries?", abort=True, err=True)
    answer = ask(store, {"do": "settle_entries", "numbers": numbers, "accept": accept})
    report(answer, f"{verb}ed {answer['entries']} entries. Serving version {answer['version']}.", as_json)
