"""`slotstream serve`."""

from pathlib import Path
from typing import Any

import click

from consumer.commands.options import http
from slotstream.cli import options


@click.command()
@options.state_or_follow
@http(default_port=8751)
@options.config
def serve(state: Path | None, follow: str | None, log_json: bool, **access: Any) -> None:
    """Answer HTTP queries as a read-only replica.

    It swaps to each new version, and obeys a rollback, without dropping a request.
    """
    from consumer import logs
    from consumer.replicas import serving
    from consumer.web.access import Access

    followed = options.either(state=state, follow=follow)
    logs.start_logging(log_json)
    if isinstance(followed, Path):
        serving.follow_folder(followed, Access(**access), logs.log_address)
    else:
        serving.follow_location(followed, Access(**access), logs.log_address)
