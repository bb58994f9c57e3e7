"""`slotstream examples`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from consumer.commands.showing import as_markup, describe, local_time
from consumer.store.database import open_for_browsing
from slotstream.cli import options
from slotstream.cli.output import print_json, printable

if TYPE_CHECKING:
    from consumer.store.revisions import Revision


@click.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@options.option("--text", help="A text, whatever its case and spacing.")
@options.option("--label", metavar="NAME", help="A slot or an intent.")
@options.option("--labeller", "labellers", metavar="NAME", multiple=True, help="Who made the labels.")
@options.option("--last", type=click.IntRange(1), help="Only this many of the newest.")
@options.state
@options.as_json
@options.config
def examples(
    ids: tuple[str, ...],
    text: str | None,
    label: str | None,
    labellers: tuple[str, ...],
    last: int | None,
    state: Path,
    as_json: bool,
) -> None:
    """Show stored examples with their revisions.

    An example is shown if any of its revisions matches every option given.
    """
    from consumer.store.revisions import histories
    from consumer.store.selection import Selection, searching

    matching = searching(Selection(ids=list(ids) or None, labellers=list(labellers) or None), text, label)
    count = 0
    with open_for_browsing(state) as store:
        for history in histories(store, matching, last):
            count += 1
            if as_json:
                revisions = [describe(each) for each in history]
                print_json(revisions[-1] | {"held_out": bool(history[-1].held_out), "revisions": revisions})
            else:
                click.echo("\n".join(map(printable, _lines(history))))
    if not count:
        click.echo("Nothing stored matches.", err=True)


def _lines(history: "list[Revision]") -> list[str]:
    now = history[-1]
    facts = [now.id and f"id {now.id}", "held out" if now.held_out else "trained on", _origin(now)]
    lines = [as_markup(now.utterance), "    " + "; ".join(filter(None, facts))]
    return lines + [f"    earlier: {as_markup(each.utterance)}; {_origin(each)}" for each in history[-2::-1]]


def _origin(revision: "Revision") -> str:
    by = f" by {revision.labeller}" if revision.labeller else ""
    made = "pinned" if revision.is_pinned else "labelled"
    return f"{made}{by}, from {revision.source}:{revision.offset}, stored {local_time(revision.stored_at)}"
