"""`slotstream query`."""

import io
import json
import re
import sys
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click
from rich.text import Text

import slotstream
from slotstream.cli import options
from slotstream.cli.output import marked_up, out, warn
from slotstream.threads import usable_cores, use_threads
from slotstream.utterance import Prediction

if TYPE_CHECKING:
    from slotstream.messages import Answerer, Tags

_BYTES_AT_ONCE, _LONGEST_LINE = 1 << 17, 10_000_000
_OPENS_AN_OBJECT = re.compile(rb'\s*\{\s*["}]')


@click.command()
@click.argument("texts", metavar="[TEXT]...", nargs=-1)
@options.state_or_url
@options.asking
@options.option(
    "--details/--no-details",
    default=None,
    help="Show canonical values, runners-up and what is out of scope.  "
    "[default: at a terminal, or with --top]",
)
@options.option(
    "--input",
    "kind",
    type=click.Choice(["text", "jsonl"]),
    help="What the lines of standard input are.  [default: as the first one looks]",
)
@options.as_json
@options.config
def query(
    texts: tuple[str, ...],
    expects: tuple[str, ...],
    top: int,
    text_field: str,
    details: bool | None,
    kind: str | None,
    as_json: bool,
    **where: Any,
) -> None:
    """Tag texts with the model being served.

    With no TEXT, tags each line of standard input. A line of JSON Lines comes back whole, with its answer
    under `predicted`. Needs no daemon.
    """
    target = options.folder_or_client(**where)
    model = slotstream.load(target) if isinstance(target, Path) else target
    use_threads(usable_cores())
    if details is None:  # Programs read the plain line, so it gains nothing unasked.
        details = out.is_terminal or top > 0
    batches: Iterable[list[str]] = [list(texts)]
    if not texts:
        lines = _input_lines()
        kind, lines = (kind, lines) if kind else _with_kind(lines)
        if kind == "jsonl":
            from slotstream.messages import Answerer

            return _answer_messages(lines, model, Answerer(text_field, expects, top))
        batches = map(_decoded, lines)
    for batch in batches:
        _show(model.tag(batch, expects=expects, top=top), as_json, details)
    return None


def _show(predictions: list[Prediction], as_json: bool, details: bool) -> None:
    if as_json:
        click.echo("".join(json.dumps(each.to_dict()) + "\n" for each in predictions), nl=False)
    elif out.is_terminal:
        for prediction in predictions:
            out.print(Text.assemble(*marked_up(prediction, details=details)), soft_wrap=True)
    else:
        lines = ("".join([piece for piece, _ in marked_up(each, details=details)]) for each in predictions)
        click.echo("".join(line + "\n" for line in lines), nl=False)


def _answer_messages(batches: Iterable[list[bytes]], model: "Tags", answerer: "Answerer") -> None:
    bad = 0
    for lines in batches:
        answers = answerer.answer(model, [line for line in lines if line.strip()])
        click.echo(b"".join(each.value + b"\n" for each in answers), nl=False)
        bad += sum(each.error is not None for each in answers)
    if bad:
        warn(f"{bad} lines could not be tagged. Each has the reason in `predicted.error`")


def _with_kind(batches: Iterator[list[bytes]]) -> tuple[str, Iterator[list[bytes]]]:
    """The first line decides for all, so that nothing a user types later changes the shape of the output."""
    first = next(batches, [])
    line = next(filter(bytes.strip, first), b"")
    return "jsonl" if _OPENS_AN_OBJECT.match(line) else "text", chain([first], batches)


def _decoded(lines: list[bytes]) -> list[str]:
    try:
        return [line.decode() for line in lines]
    except UnicodeDecodeError as error:
        raise slotstream.SlotstreamError(f"standard input is not UTF-8: {error.reason}") from error


def _input_lines() -> Iterator[list[bytes]]:
    """Take the lines that are there: many from a file, and each at once from a person or a pipe."""
    unfinished, skipped = b"", BOM_UTF8
    while chunk := cast(io.BufferedReader, sys.stdin.buffer).read1(_BYTES_AT_ONCE):
        content = (unfinished + chunk).removeprefix(skipped)
        skipped = b"\n" if content.endswith(b"\r") else b""  # The two may come in different chunks.
        lines = content.splitlines()
        unfinished = b"" if content.endswith((b"\n", b"\r")) or not lines else lines.pop()
        if lines:
            yield lines
        if len(unfinished) > _LONGEST_LINE:
            raise slotstream.SlotstreamError(f"a line is over the limit of {_LONGEST_LINE} bytes")
    if unfinished:
        yield [unfinished]
