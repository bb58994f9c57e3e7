"""`slotstream label-studio`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from consumer.commands.options import http
from slotstream.cli import options

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@options.setting(
    "--state", type=click.Path(file_okay=False, path_type=Path), help="The state folder to follow."
)
@options.setting("--url", help="Ask a running daemon or replica for guesses instead, with the same token.")
@options.kafka
@options.option("--to", "file", type=_FILE, help="Append the events to a followed file instead.")
@options.setting("--partitions", type=click.IntRange(1), default=3, help="If the topic has to be created.")
@options.option(
    "--ledger",
    type=_FILE,
    help="Where to remember the annotations.  [default: label-studio.sqlite in --state, or else here]",
)
@options.option("--xml", is_flag=True, help="Only print a labelling XML with the stored slots and intents.")
@http(default_port=9090)
@options.config
def label_studio(
    state: Path | None,
    url: str | None,
    file: Path | None,
    partitions: int,
    ledger: Path | None,
    xml: bool,
    log_json: bool,
    **chosen: Any,
) -> None:
    """Be Label Studio's ML backend.

    It gives the served model's guesses, and makes an event of each new, changed or deleted annotation.
    """
    served = options.folder_or_client(state, url, chosen["token"])
    if xml:
        click.echo(_labelling_xml(served))
        return
    from consumer import logs
    from consumer.label_studio import backend
    from consumer.web.access import Access
    from producer import replay

    access = Access(**{name: chosen.pop(name) for name in ("host", "port", "token", "no_auth")})
    if file:
        connect = partial(replay.appending, file)
    elif topic := options.take_topic(chosen):
        connect = partial(replay.sending, topic, partitions)
    else:
        raise click.UsageError("say where to send: --bootstrap-servers and --topic, or --to FILE")
    logs.start_logging(log_json)
    backend.run(served, connect, ledger, access)


def _labelling_xml(state: object) -> str:
    from consumer.store.database import open_for_reading
    from consumer.store.records import TOTALS
    from producer.tasks import labelling_xml

    if not isinstance(state, Path):
        raise click.UsageError("--xml needs --state")
    with open_for_reading(state) as store:
        named = [label.split(":", 1) for label in TOTALS.read(store).labels]
    if not named:
        raise click.ClickException(f"{state} has no slots or intents yet; write yours into the manual's XML")
    return labelling_xml(*([name for kind, name in named if kind == each] for each in ("slot", "intent")))
