"""`slotstream query`."""

import io
import select
import sys
from collections.abc import Iterator
from pathlib import Path

import click

import slotstream
from slotstream.cli import options
from slotstream.cli.output import marked_up, out, print_json
from slotstream.threads import usable_cores, use_threads

_LINES_AT_ONCE = 2048


@click.command()
@click.argument("texts", metavar="[TEXT]...", nargs=-1)
@options.state
@options.as_json
@options.config
def query(texts: tuple[str, ...], state: Path, as_json: bool) -> None:
    """Tag texts with the model being served.

    With no TEXT, tags each line of standard input. Needs no daemon.
    """
    model = slotstream.load(state)
    use_threads(usable_cores())
    for batch in [list(texts)] if texts else _input_batches():
        for prediction in model.tag(batch):
            if as_json:
                print_json(prediction.to_dict())
            elif out.is_terminal:
                out.print(marked_up(prediction), soft_wrap=True)
            else:
                click.echo(marked_up(prediction).plain)


def _input_batches() -> Iterator[list[str]]:
    """Batch a file for speed, but never hold back an answer while waiting for more input."""
    lines = io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig")
    batch: list[str] = []
    try:
        for line in lines:
            batch.append(line.removesuffix("\n"))
            if len(batch) == _LINES_AT_ONCE or not select.select([lines], [], [], 0)[0]:
                yield batch
                batch = []
    except UnicodeDecodeError as error:
        raise slotstream.SlotstreamError(f"standard input is not UTF-8: {error.reason}") from error
    yield batch
