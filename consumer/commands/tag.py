"""`slotstream tag`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from slotstream.cli import options
from slotstream.cli.help import Sectioned


@click.command(cls=Sectioned)
@options.state_or_follow
@options.kafka
@options.setting("--to-topic", metavar="NAME", required=True, help="Where to write. It is made if missing.")
@options.setting(
    "--group",
    metavar="NAME",
    help="Processes in one consumer group share the work.  [default: slotstream-tag.TOPIC.TO_TOPIC]",
)
@options.asking
@options.setting("--until-idle", is_flag=True, help="Exit once the group has tagged all of the topic.")
@options.setting("--log-json", is_flag=True, help="Log one JSON object a line.")
@options.config
def tag(
    state: Path | None,
    follow: str | None,
    to_topic: str,
    group: str | None,
    until_idle: bool,
    log_json: bool,
    **chosen: Any,
) -> None:
    """Tag the messages of one Kafka topic into another.

    Each is a JSON object with a `text`. It keeps its key, headers and fields, and gains `predicted`.
    """
    model_place = options.either(state=state, follow=follow)
    if (source := options.take_topic(chosen)) is None:
        raise click.UsageError("give --bootstrap-servers and the --topic to read")
    if to_topic == source.name:
        raise click.UsageError("--to-topic must differ from --topic, or each answer would be tagged again")
    from consumer import logs
    from consumer.tagging import loop
    from slotstream.messages import Answerer

    group = group or f"slotstream-tag.{source.name}.{to_topic}"
    job = loop.Job(source, replace(source, name=to_topic), group, Answerer(**chosen), until_idle)
    logs.start_logging(log_json)
    loop.run(job, model_place)
