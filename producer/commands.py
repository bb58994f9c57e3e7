"""`slotstream produce` and `slotstream convert`."""

import sys
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from producer import options as data
from slotstream.cli import options
from slotstream.cli.help import Sectioned
from slotstream.cli.output import accounted, counted, err, good_events, print_json, progress_bar
from slotstream.errors import SlotstreamError

if TYPE_CHECKING:
    from slotstream.events import Event


@click.command(cls=Sectioned, epilog=data.SOURCES)
@data.dataset("train,dev", with_lists=True)
@options.kafka
@options.option(
    "--to", "file", type=click.Path(dir_okay=False, path_type=Path), help="Append to a followed file instead."
)
@data.restore
@options.setting("--partitions", type=click.IntRange(1), default=3, help="If the topic has to be created.")
@options.setting(
    "--rate", type=click.FloatRange(0, min_open=True), help="Events a second.  [default: no limit]"
)
@options.option(
    "--shuffle/--no-shuffle", default=False, help="Send in a seeded random order, or in file order."
)
@options.option(
    "--by-intent", is_flag=True, help="Send one intent after another: the order that is forgotten most."
)
@options.option("--limit", type=click.IntRange(1), help="Send only so many, taken after any shuffle.")
@options.option(
    "--noise", type=click.IntRange(0), default=0, help="Mix up the slot names of so many events in a row."
)
@options.option("--noise-at", type=click.IntRange(0), default=0, help="Events to send before the noise.")
@options.setting("--seed", type=click.IntRange(0), default=0, help="Seed of the shuffle and the noise.")
@options.as_json
@options.config
def produce(
    dataset: data.Dataset,
    file: Path | None,
    partitions: int,
    rate: float | None,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Replay a dataset into a Kafka topic."""
    from producer import replay

    shape = {
        name: chosen.pop(name)
        for name in ("shuffle", "by_intent", "limit", "noise", "noise_at", "seed", "restore")
    }
    topic = None if file else options.take_topic(chosen)
    target = topic.name if topic else file
    if not target:
        raise click.UsageError("say where to send: --bootstrap-servers and --topic, or --to FILE")
    if file and dataset.includes(file):
        raise click.UsageError("--to names a SOURCE; it would never end")
    events = _shaped(dataset, **shape)
    total = len(events) if isinstance(events, list) else None
    if rate:
        events = replay.paced(events, rate)
    with progress_bar() as bar:
        task, sent = bar.add_task(f"Sending to {target}", total=total), 0

        def delivered() -> None:
            nonlocal sent
            sent += 1
            if not bar.disable and (rate or sent % 100 == 0):
                bar.update(task, completed=sent, description=f"Sent {sent} to {target}")

        try:
            if file:
                replay.append_to_file(events, file, delivered)
            elif topic:
                replay.send_to_topic(events, topic, partitions, delivered)
        except SlotstreamError as error:
            if sent:
                raise SlotstreamError(
                    f"{error}\n{sent} events were delivered; sending again is safe"
                ) from error
            raise
    if as_json:
        print_json({"delivered": sent})
    else:
        click.echo(f"Delivered {sent} events to {target}.")


@click.command(epilog=data.SOURCES)
@data.dataset("train,dev", with_lists=True)
@data.written_as
@options.config
def convert(dataset: data.Dataset, to: str) -> None:
    """Turn a dataset into events, CoNLL or Rasa YAML.

    It is written to standard output.
    """
    write_out(good_events(dataset.rows(), entries=True), to)


def write_out(events: "Iterable[Event]", to: str) -> None:
    from producer.writers import write

    counts = write(events, to, sys.stdout.buffer)
    sys.stdout.buffer.flush()
    err.print(f"Events: {counted(counts)}.")


def _shaped(
    dataset: data.Dataset,
    shuffle: bool,
    by_intent: bool,
    limit: int | None,
    noise: int,
    noise_at: int,
    seed: int,
    restore: bool,
) -> "Iterable[Event]":
    from slotstream import ordering
    from slotstream.events import Event

    rows = accounted(dataset.rows(restore=restore), None if shuffle else limit)
    events: Iterable[Event] = (
        row.content._replace(updated_at=row.time) for row in rows if isinstance(row.content, Event)
    )
    if shuffle:
        events = list(islice(ordering.shuffled(events, seed), limit))
    if by_intent:
        events = ordering.by_intent(events)
    return ordering.with_noise(events, noise_at, noise, seed) if noise else events
