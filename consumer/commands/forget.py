"""`slotstream forget`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from consumer.commands import selecting
from consumer.commands.operate import ask, report
from consumer.store.database import open_for_asking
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


@click.command()
@selecting.selection
@options.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@options.state
@options.as_json
@options.config
def forget(yes: bool, state: Path, as_json: bool, **chosen: Any) -> None:
    """Remove examples or events for good, and retrain without them.

    An ID or --text alone removes every revision of an example. With any other option, only the events that
    match every option are removed, and the labels from before them return. Ranges include both ends.
    """
    from consumer.store.selection import Selection

    with open_for_asking(state) as store:
        selection = selecting.take_selection(store, chosen)
        if selection == Selection():
            raise click.UsageError(
                "say what to forget: an ID, --text, --labeller, --offsets, --source, --since or --until"
            )
        selection = selection if selection.takes_whole_examples else selection.as_of_now()
        effect = selection.effect(store)
        if not any(effect):
            report(effect._asdict(), "Nothing stored matches.", as_json)
            return
        err.print((_WHOLE_EXAMPLES if selection.takes_whole_examples else _EVENTS).format(**effect._asdict()))
        if effect.entries:
            err.print(f"It also removes {effect.entries} events about list values and patterns.")
        if not yes:
            click.confirm("Forget them?", abort=True, err=True)
        answer = ask(store, {"do": "forget", "selection": asdict(selection)})
    words = "Forgot {examples} examples and {rejections} rejections.".format(**answer)
    if answer["entries"]:
        words += " {entries} events about list values and patterns are gone.".format(**answer)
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
