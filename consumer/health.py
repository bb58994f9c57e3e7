"""What keeps the daemon from keeping its model current."""

import logging
import time
from pathlib import Path

from consumer.replicas.uploader import Uploader
from consumer.sources import Source

log = logging.getLogger(__name__)


class Health:
    def __init__(self, source: Source, uploader: Uploader | None, stuck_after: float) -> None:
        self._source, self._uploader, self._stuck_after = source, uploader, stuck_after
        self._began, self._doing = time.monotonic(), "the daemon has been starting"
        self._disk_error = ""

    def begin_round(self) -> None:
        self._began, self._doing = time.monotonic(), "the loop has been on one batch"

    def note_all_written(self) -> None:
        if self._disk_error:
            log.info("The disk has room again")
            self._disk_error = ""

    def run_out_of_room(self, state: Path, error: Exception) -> None:
        if not self._disk_error:
            log.error("Cannot write to %s: %s. Nothing is lost; waiting for room", state, error)
        self._disk_error = f"the state folder cannot be written: {error}"

    def problems(self) -> list[str]:
        busy = time.monotonic() - self._began
        stuck = busy > self._stuck_after and not self._disk_error
        problems = {
            f"{self._doing} for {busy:.0f} seconds": stuck,
            **dict.fromkeys(self._source.problems, True),
            "the replicas are not being published to": self._uploader and self._uploader.failure,
            self._disk_error: self._disk_error,
        }
        return [problem for problem, applies in problems.items() if applies]
