"""`slotstream consume`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from consumer.commands import options as learning
from slotstream.cli import options
from slotstream.cli.help import Sectioned

if TYPE_CHECKING:
    from consumer.sources import Source

INBOX = "inbox.jsonl"
_BATCH_JOB_PATIENCE_SECONDS = 60
_PROCESS_SETTINGS = (
    "test_set",
    "batch_wait",
    "max_batch",
    "stuck_after",
    "tombstones",
    "name",
    "publish",
    "ray_address",
)


@click.command(cls=Sectioned)
@options.state
@options.setting(
    "--from",
    "file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help=f"A JSON Lines file to follow.  [default: STATE/{INBOX}]",
)
@options.kafka
@options.setting(
    "--group", metavar="NAME", default="slotstream", help="The consumer group that lag tools see."
)
@options.setting("--until-idle", is_flag=True, help="Exit once caught up with no retrain pending.")
@options.setting(
    "--tombstones", is_flag=True, help="A Kafka tombstone deletes the examples sent with its key."
)
@options.setting(
    "--name",
    metavar="NAME",
    help="The `model` label of the metrics.  [default: the topic, or the folder's name]",
)
@options.setting("--publish", metavar="LOCATION", help="A folder or s3:// address that replicas can follow.")
@learning.cluster
@learning.http(default_port=8750)
@learning.model
@learning.policy
@learning.holdout
@learning.scope
@learning.test_set
@learning.updates
@learning.batching
@options.setting(
    "--stuck-after",
    section="HTTP",
    type=click.FloatRange(0),
    default=600.0,
    help="Seconds on one batch before /healthz fails.",
)
@options.config
def consume(
    state: Path,
    file: Path | None,
    group: str,
    until_idle: bool,
    log_json: bool,
    policy: str | None,
    **chosen: Any,
) -> None:
    """Run the daemon: learn from Kafka or a followed file."""
    from consumer import daemon, logs
    from consumer.web.access import Access

    topic = options.take_topic(chosen)
    if file and topic:
        raise click.UsageError("read either --from a file or a --topic, not both")
    if file and not file.is_file():
        raise click.UsageError(f"--from needs a regular file, and {file} is not one")

    def open_source() -> "Source":
        if topic:
            from consumer.sources.kafka import KafkaSource

            return KafkaSource(topic, group, _BATCH_JOB_PATIENCE_SECONDS if until_idle else math.inf)
        from consumer.sources.file import FileSource

        if file is None:
            (state / INBOX).touch()
        return FileSource(file or state / INBOX)

    access = Access(**{name: chosen.pop(name) for name in ("host", "port", "token", "no_auth")})
    model = learning.take_choice(chosen)
    chosen["name"] = chosen["name"] or (topic and topic.name)
    process = {name: chosen.pop(name) for name in _PROCESS_SETTINGS}
    settings = daemon.DaemonSettings(
        state, access, learning.policy_choice(policy, **chosen), model, **process
    )
    logs.start_logging(log_json)
    daemon.run(
        settings, open_source, logs.log_decision, may_finish=lambda: until_idle, ready=logs.log_address
    )
