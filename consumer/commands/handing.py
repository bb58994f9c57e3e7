"""What `suggest` and `audit` share: they hand texts to a person, as events or as a labelling tool's tasks."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from slotstream.cli import options
from slotstream.cli.options import Decorator
from slotstream.utterance import Utterance

if TYPE_CHECKING:
    from producer.tasks import Task
    from slotstream.events import Event

MAX_COUNT = 100_000


def output(what: str) -> Decorator:
    return options.together(
        options.option("--count", type=click.IntRange(1, MAX_COUNT), default=100, help="How many to write."),
        options.option(
            "--to",
            type=click.Choice(["events", "label-studio", "doccano", "prodigy"]),
            default="events",
            help="Write JSON Lines, or tasks for this tool.",
        ),
        options.option("--as-labels", is_flag=True, help=f"Write {what} as the events' own labels."),
        options.option("--json", is_flag=True, expose_value=False, help="The output is JSON in any case."),
    )


def check_output(to: str, as_labels: bool) -> None:
    if as_labels and to != "events":
        raise click.UsageError(f"--as-labels is for events; {to} shows the labels for a person to confirm")


def labels_of(utterance: Utterance) -> dict[str, Any]:
    """Unknown ones are left out, so that these can be laid over an event."""
    labels = {"spans": utterance.spans_as_dicts(), "intent": utterance.intent}
    return {name: value for name, value in labels.items() if value is not None}


def write_events(events: "Iterable[tuple[Event, dict[str, Any]]]") -> None:
    """Each with notes, which an event's reader ignores."""
    from pydantic_core import from_json, to_json

    from slotstream.events import encode

    for event, notes in events:
        sys.stdout.buffer.write(to_json(from_json(encode(event)) | notes) + b"\n")
    sys.stdout.buffer.flush()


def write_tasks(tasks: "Iterable[Task]", tool: str, labels: Iterable[str]) -> None:
    """`labels` are named as the store's totals name them."""
    from producer.tasks import write

    named = [label.split(":", 1) for label in labels]
    slots, intents = ([name for kind, name in named if kind == wanted] for wanted in ("slot", "intent"))
    write(tasks, tool, sys.stdout.buffer, slots, intents)
    sys.stdout.buffer.flush()
