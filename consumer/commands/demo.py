"""`slotstream demo`."""

import shlex
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click
from rich.text import Text

import slotstream
from producer import options as data
from slotstream.cli import options
from slotstream.cli.output import err, good_events, marked_up, out, points

if TYPE_CHECKING:
    from consumer.sources import Source
    from consumer.store.history import Entry
    from slotstream.events import Event

SENTENCES = (
    "could you get me a train from Dublin to Galway next Friday",
    "a table for five at The Rusty Anchor at 7:45 tomorrow",
    "remind me to clean the windows on Sunday",
    "please play Winter Postcards by The Quiet Engines in the kitchen",
)
_LINE = "{:>8}  {:>7}  {:>7}  {:>12}  {:<20}  {:<11}  {}"
_STYLES = {"retrain": "yellow", "swap": "green", "discard": "red"}


@click.command()
@options.option(
    "--state",
    type=click.Path(file_okay=False, path_type=Path),
    help="An empty folder to work in.  [default: a new one under the temporary folder]",
)
@options.option("--rate", type=click.FloatRange(0, min_open=True), default=65.0, help="Events a second.")
@options.option("--port", type=click.IntRange(0, 65535), default=0, help="0 takes any free port.")
def demo(state: Path | None, rate: float, port: int) -> None:
    """Watch the daemon learn a bundled stream, with no broker."""
    from consumer import daemon
    from consumer.commands.consume import INBOX
    from consumer.sources.file import FileSource
    from consumer.web.access import Access
    from producer.replay import append_to_file, paced

    if state and state.exists() and any(state.iterdir()):
        raise click.UsageError(f"{state} is not empty; the demo's examples must not mix with yours")
    state = state or Path(tempfile.mkdtemp(prefix="slotstream-demo-"))
    inbox = state / INBOX
    events = list(good_events(data.Dataset(["demo"]).rows()))
    feed = _announcing_new_intents(paced(events, rate), after=len(events) // 4)
    feeder = threading.Thread(target=append_to_file, args=(feed, inbox, lambda: None), daemon=True)

    def open_source() -> "Source":
        inbox.touch()
        return FileSource(inbox)

    def start_feeding(address: str) -> None:
        out.print(f"Watch it in a browser at {address}/\n", soft_wrap=True)
        out.print(
            _LINE.format("examples", "version", "live F1", "reservoir F1", "", "decision", "why"),
            style="bold",
            soft_wrap=True,
        )
        feeder.start()

    err.print(
        "The daemon starts from nothing and follows a file. The first run downloads an encoder (90 MB)."
    )
    settings = daemon.DaemonSettings(state, Access(port=port), batch_wait=2, name="demo")
    daemon.run(settings, open_source, _show, may_finish=lambda: not feeder.is_alive(), ready=start_feeding)
    if feeder.is_alive():
        raise click.Abort
    out.print("\nSentences that were not in the stream:\n")
    for prediction in slotstream.load(state).tag(SENTENCES):
        out.print(Text.assemble("  ", *marked_up(prediction)), soft_wrap=True)
    for purpose, command, *texts in (
        ("Open the status page again", "serve"),
        ("Query the model", "query", "will it be foggy in Bergen tomorrow"),
    ):
        line = shlex.join([*_own_command(), command, "--state", str(state), *texts])
        out.print(f"\n{purpose}:\n  {line}", soft_wrap=True)


def _announcing_new_intents(events: "Iterator[Event]", after: int) -> "Iterator[Event]":
    known = set()
    for number, event in enumerate(events):
        if event.utterance.intent not in known and number > after:
            out.print(f"{number:>8}  A new intent arrives: {event.utterance.intent}", style="magenta")
        known.add(event.utterance.intent)
        yield event


def _show(entry: "Entry") -> None:
    bar = "█" * round((entry.f1 or 0) / 5)
    facts = entry.examples, entry.version or "-", points(entry.live_f1), points(entry.f1), bar
    out.print(
        _LINE.format(*facts, entry.kind, entry.explanation), style=_STYLES.get(entry.kind), soft_wrap=True
    )


def _own_command() -> list[str]:
    """A command that works in the user's shell, whose path may lack this environment."""
    script = shutil.which("slotstream", path=Path(sys.executable).parent)
    return [script] if script else [sys.executable, "-m", "slotstream"]
