"""`slotstream produce`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from slotstream.cli import options
from slotstream.cli.output import err, good_events, print_json, progress_bar
from slotstream.errors import SlotstreamError


@click.command()
@options.dataset("train,dev")
@options.kafka
@click.option(
    "--to", "file", type=click.Path(dir_okay=False, path_type=Path), help="Append to a followed file instead."
)
@options.setting("--partitions", type=click.IntRange(1), default=3, help="If the topic has to be created.")
@options.setting(
    "--rate", type=click.FloatRange(0, min_open=True), help="Events a second.  [default: no limit]"
)
@click.option(
    "--shuffle/--no-shuffle", default=False, help="Send in a seeded random order, or in file order."
)
@options.setting("--seed", type=click.IntRange(0), default=0, help="Seed of the shuffle.")
@options.as_json
@options.config
def produce(
    sources: tuple[str, ...],
    splits: list[str],
    file: Path | None,
    partitions: int,
    rate: float | None,
    shuffle: bool,
    seed: int,
    as_json: bool,
    **kafka: Any,
) -> None:
    """Replay a dataset into a Kafka topic.

    SOURCE is a JSON Lines file of events, a seq.in folder, a folder of such splits, or "demo".
    """
    from producer import readers, replay
    from slotstream.events import Event
    from slotstream.ordering import shuffled

    topic = None if file else options.take_topic(kafka)
    target = topic.name if topic else file
    if not target:
        raise click.UsageError("say where to send: --bootstrap-servers and --topic, or --to FILE")
    if file and file.exists() and any(Path(source).exists() and file.samefile(source) for source in sources):
        raise click.UsageError("--to names a SOURCE; it would never end")
    events: Iterable[Event] = good_events(readers.read(sources, splits))
    total = None
    if shuffle:
        events = shuffled(events, seed)
        total = len(events)
    elif err.is_terminal and all(not Path(source).is_fifo() for source in sources):
        total = sum(isinstance(row.content, Event) for row in readers.read(sources, splits))
    if rate:
        events = replay.paced(events, rate)
    with progress_bar() as bar:
        task = bar.add_task(f"Sending to {target}", total=total)
        try:
            if file:
                replay.append_to_file(events, file, lambda: bar.advance(task))
            elif topic:
                replay.send_to_topic(events, topic, partitions, lambda: bar.advance(task))
        except SlotstreamError as error:
            if confirmed := int(bar.tasks[0].completed):
                raise SlotstreamError(
                    f"{error}\n{confirmed} events were delivered; sending again is safe"
                ) from error
            raise
    sent = int(bar.tasks[0].completed)
    if as_json:
        print_json({"delivered": sent})
    else:
        click.echo(f"Delivered {sent} events to {target}.")
