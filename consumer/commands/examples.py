"""`slotstream examples`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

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
    from consumer.store import revisions, suspects
    from consumer.store.selection import Selection, searching

    matching = searching(Selection(ids=list(ids) or None, labellers=list(labellers) or None), text, label)
    with open_for_browsing(state) as store:
        if not (keys := revisions.matching_keys(store, matching, last)):
            click.echo("Nothing stored matches.", err=True)
        for key in keys:
            history = revisions.history(store, key)
            doubted = [each.revision for each in suspects.read(store, ("key = ?", key))]
            if as_json:
                print_json(_fields(history, doubted))
            else:
                click.echo("\n".join(map(printable, _lines(history, doubted))))


def _fields(history: "list[Revision]", doubted: "list[Revision]") -> dict[str, Any]:
    now = (history or doubted)[-1]
    return describe(now) | {
        "held_out": bool(now.held_out),
        "set_aside": bool(now.set_aside),
        "revisions": [describe(each) for each in history],
        "suspects": [describe(each) for each in doubted],
    }


def _lines(history: "list[Revision]", doubted: "list[Revision]") -> list[str]:
    now = history[-1] if history else doubted.pop()
    use = "set aside" if now.set_aside else "held out" if now.held_out else "trained on"
    facts = [now.id and f"id {now.id}", use if history else "a suspect", _origin(now)]
    others = [("suspect", each) for each in doubted[::-1]] + [("earlier", each) for each in history[-2::-1]]
    return [
        as_markup(now.utterance),
        "    " + "; ".join(filter(None, facts)),
        *(f"    {role}: {as_markup(each.utterance)}; {_origin(each)}" for role, each in others),
    ]


def _origin(revision: "Revision") -> str:
    by = f" by {revision.labeller}" if revision.labeller else ""
    made = "pinned" if revision.is_pinned else "labelled"
    return f"{made}{by}, from {revision.source}:{revision.offset}, stored {local_time(revision.stored_at)}"
