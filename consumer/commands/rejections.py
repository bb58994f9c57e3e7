"""`slotstream rejections`."""

import sys
from pathlib import Path

import click

from consumer.commands.operate import ask, report
from consumer.commands.showing import iso_time
from consumer.store.database import open_for_asking, open_for_reading
from consumer.store.rejections import read
from slotstream.cli import options
from slotstream.cli.output import counted, print_json, printable

_SHOWN_CHARACTERS = 200


@click.command()
@options.state
@options.option("--last", type=click.IntRange(1), help="Only this many of the newest.")
@options.option(
    "--payloads", is_flag=True, help="Print only the payloads, one a line, to mend and send again."
)
@options.option(
    "--retry", is_flag=True, help="Try them all again, as after making room for labels or an upgrade."
)
@options.as_json
@options.config
def rejections(state: Path, last: int | None, payloads: bool, retry: bool, as_json: bool) -> None:
    """List the rejected events with their reasons, or retry them."""
    if retry:
        if last or payloads:
            raise click.UsageError("--retry takes every rejection, and goes without --last and --payloads")
        with open_for_asking(state) as store:
            answer = ask(store, {"do": "retry"})
        report(answer, f"Retried: {counted(answer['outcomes'])}.", as_json)
        return
    with open_for_reading(state) as store:
        for rejection in read(store, last):
            text = rejection.payload.decode(errors="backslashreplace").rstrip("\r\n")
            if as_json:
                print_json(
                    rejection._asdict() | {"payload": text, "stored_at": iso_time(rejection.stored_at)}
                )
            elif payloads and not sys.stdout.isatty():
                click.echo(b" ".join(rejection.payload.splitlines()))
            elif payloads:
                click.echo(printable(text))
            else:
                click.echo(printable("{source}:{offset}: {code}: {reason}".format(**rejection._asdict())))
                click.echo(
                    "    " + printable(text[:_SHOWN_CHARACTERS]) + "..." * (len(text) > _SHOWN_CHARACTERS)
                )
