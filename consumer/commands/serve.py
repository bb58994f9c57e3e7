"""`slotstream serve`."""

from pathlib import Path
from typing import Any

import click

from consumer.commands.options import http
from slotstream.cli import options


@click.command()
@options.state
@http(default_port=8751)
@options.config
def serve(state: Path, log_json: bool, **access: Any) -> None:
    """Answer HTTP queries as a read-only replica.

    It follows the version that the folder serves, with or without a daemon.
    """
    from consumer import logs, replica
    from consumer.web.access import Access

    logs.start_logging(log_json)
    replica.run(state, Access(**access), logs.log_address)
