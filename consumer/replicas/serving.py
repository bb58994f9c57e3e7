"""Answer queries with a model that some other process keeps current."""

import logging
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from consumer.signals import stop_on_signal
from consumer.status import FolderReports, Reports
from consumer.store.database import open_for_reading
from consumer.web.access import Access
from consumer.web.app import Service
from consumer.web.server import serving, spare_queries_from_collection
from slotstream.errors import NoModel, SlotstreamError
from slotstream.model import Model

log = logging.getLogger(__name__)

_FOLDER_SECONDS, _LOCATION_SECONDS = 0.2, 0.5

Latest = Callable[[Model | None], Model]
Ready = Callable[[str], None]


def follow_folder(state: Path, access: Access, ready: Ready) -> None:
    def latest(model: Model | None) -> Model:
        return model.latest() if model else Model.served_by(state).warmed()

    with open_for_reading(state):  # Refuses a folder that is not ours.
        reports = FolderReports(state)
    _serve(reports, latest, _FOLDER_SECONDS, access, ready)


def follow_location(url: str, access: Access, ready: Ready) -> None:
    from consumer.replicas.location import Location
    from consumer.replicas.mirror import Mirror

    with tempfile.TemporaryDirectory(prefix="slotstream-replica-") as folder:
        mirror = Mirror(Location(url), Path(folder))
        _serve(mirror, mirror.latest, _LOCATION_SECONDS, access, ready)


def _serve(reports: Reports, latest: Latest, look_every: float, access: Access, ready: Ready) -> None:
    failure = ""

    def follow() -> None:
        """Load the served version off the query path. If it will not load, the last one answers on."""
        nonlocal failure
        before = failure
        try:
            service.serve(latest(service.model))
        except (SlotstreamError, OSError) as error:
            failure = str(error)
            is_waiting = isinstance(error, NoModel) and service.model is None
            problems[:] = [] if is_waiting else ["the served version cannot be loaded"]
            if failure != before:
                log.log(
                    logging.INFO if is_waiting else logging.ERROR, "Cannot load the served version: %s", error
                )
        else:
            failure = ""
            problems.clear()

    problems: list[str] = []
    service = Service(reports, problems.copy)
    with stop_on_signal() as stopping, serving(service, access) as address:
        follow()
        spare_queries_from_collection()
        ready(address)
        while not stopping.is_set():
            time.sleep(look_every)
            follow()
