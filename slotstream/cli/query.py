"""`slotstream query`."""

import codecs
import io
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import click
from rich.text import Text

import slotstream
from slotstream.cli import options
from slotstream.cli.output import marked_up, out
from slotstream.threads import usable_cores, use_threads

_BYTES_AT_ONCE = 1 << 17


@click.command()
@click.argument("texts", metavar="[TEXT]...", nargs=-1)
@options.state_or_url
@options.as_json
@options.config
def query(texts: tuple[str, ...], as_json: bool, **where: Any) -> None:
    """Tag texts with the model being served.

    With no TEXT, tags each line of standard input. Needs no daemon.
    """
    target = options.folder_or_client(**where)
    model = slotstream.load(target) if isinstance(target, Path) else target
    use_threads(usable_cores())
    for batch in [list(texts)] if texts else _input_batches():
        predictions = model.tag(batch)
        if as_json:
            click.echo("".join(json.dumps(each.to_dict()) + "\n" for each in predictions), nl=False)
        elif out.is_terminal:
            for prediction in predictions:
                out.print(Text.assemble(*marked_up(prediction)), soft_wrap=True)
        else:
            lines = ("".join([piece for piece, _ in marked_up(each)]) + "\n" for each in predictions)
            click.echo("".join(lines), nl=False)


def _input_batches() -> Iterator[list[str]]:
    """Take the lines that are there: many from a file, and each at once from a person or a pipe."""
    from slotstream.events import check_text

    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8-sig")(), translate=True)
    unfinished = ""
    try:
        while chunk := cast(io.BufferedReader, sys.stdin.buffer).read1(_BYTES_AT_ONCE):
            *lines, unfinished = (unfinished + decoder.decode(chunk)).split("\n")
            yield lines
            check_text(unfinished)
        if last := unfinished + decoder.decode(b"", final=True):
            yield [last.removesuffix("\n")]
    except UnicodeDecodeError as error:
        raise slotstream.SlotstreamError(f"standard input is not UTF-8: {error.reason}") from error
