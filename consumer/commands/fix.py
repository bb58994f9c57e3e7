"""`slotstream fix` and `slotstream pins`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from consumer.commands.operate import ask, report
from consumer.commands.showing import as_markup, describe
from consumer.store.database import open_for_asking, open_for_browsing
from producer import options as data
from slotstream.cli import options
from slotstream.cli.output import good_events, print_json, printable
from slotstream.errors import SlotstreamError

if TYPE_CHECKING:
    from slotstream.events import Event


@click.command()
@click.argument("marked", metavar="[TEXT]", required=False)
@options.option("--intent", metavar="NAME", help="Without it, the intent stays as it is.")
@options.option("--keep-slots", is_flag=True, help="Fix only the intent, and take TEXT as it is written.")
@options.option("--expects", metavar="SLOT", multiple=True, help="Pin it only for when this was asked for.")
@options.option("--from", "source", metavar="SOURCE", help="Pin every example of a file, in any format.")
@options.option("--labeller", metavar="NAME", help="Who made these labels.")
@options.state
@options.as_json
@options.config
def fix(
    marked: str | None,
    intent: str | None,
    keep_slots: bool,
    expects: tuple[str, ...],
    source: str | None,
    labeller: str | None,
    state: Path,
    as_json: bool,
) -> None:
    """Pin a text's right answer, and return once it is served.

    Mark every slot, as in "fly to [Oslo](city)". A TEXT with no marks has no slots. The model learns it too.
    """
    from slotstream.events import encode

    if (marked is None) == (source is None) or (source and (intent or keep_slots or expects)):
        raise click.UsageError("give either a TEXT with its options, or --from")
    if keep_slots and not intent:
        raise click.UsageError("--keep-slots needs --intent")
    events = list(_read(source)) if source else [_typed(str(marked), intent, keep_slots, expects)]
    pinned = (each._replace(pin=True, restore=True, labeller=labeller or each.labeller) for each in events)
    with open_for_asking(state) as store:
        answer = ask(
            store, {"do": "fix", "events": [encode(each).decode() for each in pinned]}, then_learn=True
        )
    shown = f"{answer['pinned']} texts" if source else as_markup(events[0].utterance)
    if answer["pinned"]:
        report(answer, f"Pinned, and served by version {answer['version']}: {shown}", as_json)
    if answer["rejected"]:
        raise SlotstreamError("{rejected} could not be pinned: {reason}".format(**answer))


def _typed(marked: str, intent: str | None, keep_slots: bool, expects: tuple[str, ...]) -> "Event":
    from producer.formats.markup import from_either
    from producer.formats.records import as_json
    from slotstream.events import decode

    fields = {"text": marked} if keep_slots else from_either(marked)
    return decode(as_json(fields | {"intent": intent, "expects": expects}))


def _read(source: str) -> "Iterator[Event]":
    from slotstream.pins import MAX_PINS

    for count, event in enumerate(good_events(data.Dataset([source], ["train", "dev"]).rows()), 1):
        if event.deleted:
            raise SlotstreamError(f"{source} holds a deletion; send that with `produce` or `train`")
        if count > MAX_PINS:
            raise SlotstreamError(f"{source} is over the limit of {MAX_PINS} pins")
        yield event


@click.command()
@options.option(
    "--remove", "texts", metavar="TEXT", multiple=True, help="Let the model answer again. The example stays."
)
@options.state
@options.as_json
@options.config
def pins(texts: tuple[str, ...], state: Path, as_json: bool) -> None:
    """List the pinned texts with their answers, or remove a pin."""
    from consumer.store.pins import listed

    if texts:
        with open_for_asking(state) as store:
            answer = ask(store, {"do": "unpin", "texts": texts})
        if not answer["removed"]:
            raise SlotstreamError("no such text is pinned; `slotstream pins` lists them")
        report(answer, f"Removed {answer['removed']} pins. Serving version {answer['version']}.", as_json)
        return
    with open_for_browsing(state) as store:
        found = listed(store)
    for pin in found:
        if as_json:
            print_json(describe(pin))
        else:
            click.echo(printable(as_markup(pin.utterance)))
    if not found:
        click.echo("Nothing is pinned.", err=True)
