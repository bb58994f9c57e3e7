"""Answer queries from a state folder that some other process learns in."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

from consumer.metrics import Metrics
from consumer.signals import stop_on_signal
from consumer.store import open_for_reading
from consumer.web.access import Access
from consumer.web.app import Service
from consumer.web.server import serving, spare_queries_from_collection
from slotstream.errors import NoModel, SlotstreamError
from slotstream.model import Model

log = logging.getLogger(__name__)

_LOOK_EVERY_SECONDS = 0.2


def run(state: Path, access: Access, ready: Callable[[str], None]) -> None:
    with open_for_reading(state):
        problems: list[str] = []
    service = Service(state, Metrics(state), problems=lambda: problems)
    with stop_on_signal() as stopping, serving(service, access) as address:
        problems = _follow(service, problems)
        spare_queries_from_collection()
        ready(address)
        while not stopping.is_set():
            time.sleep(_LOOK_EVERY_SECONDS)
            problems = _follow(service, problems)


def _follow(service: Service, known: list[str]) -> list[str]:
    """Load the served version off the query path. If it will not load, the last one answers on."""
    try:
        service.model = service.model.latest() if service.model else Model.served_by(service.state).warmed()
    except (SlotstreamError, OSError) as error:
        if isinstance(error, NoModel) and service.model is None:
            return []
        if not known:
            log.error("Cannot load the served version: %s", error)
        return ["the served version cannot be loaded"]
    return []
