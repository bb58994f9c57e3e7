"""Run calls in parallel on a Ray cluster.

Ray ends a driver whose cluster is lost, so the driver is a process of its own, and its parent can fall back.
"""

import os
import pickle
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

from consumer.retrain.child import Child
from slotstream.taggers import Progress

SILENCE_LIMIT_SECONDS = 300.0
_Result = TypeVar("_Result")
_Part = TypeVar("_Part")


class Work(NamedTuple):
    """Pickled, since only the workers need what is in it."""

    call: bytes
    parts: list[bytes]
    can_use_gpu: bool


@dataclass(frozen=True)
class Cluster:
    address: str
    falling_back: Callable[[str], None]

    def map(
        self,
        call: Callable[[_Part, Progress], _Result],
        parts: Sequence[_Part],
        progress: Progress,
        *,
        folder: Path,
        can_use_gpu: bool,
    ) -> list[_Result] | None:
        """Call it on each part. None if the cluster could not.

        The files that it uses in `folder` have no names, since they hold examples.
        """
        with ExitStack() as stack:
            log, heartbeat, work, results = (
                stack.enter_context(tempfile.TemporaryFile(dir=folder)) for _ in range(4)
            )
            pickle.dump(Work(pickle.dumps(call), list(map(pickle.dumps, parts)), can_use_gpu), work)
            work.seek(0)
            command = "ray-driver", f"--ray-address={self.address}"
            driver = Child(command, log, heartbeat, SILENCE_LIMIT_SECONDS, [work, results], **_auth_mode())
            with closing(driver):
                while not driver.has_ended():
                    progress(driver.done)
                    time.sleep(0.1)
            if not driver.failure:
                results.seek(0)
                return list(map(pickle.loads, pickle.load(results)))
            log.seek(0)
            said = [
                line
                for line in log.read().decode(errors="replace").splitlines()
                if line.startswith("Error: ")
            ]
        why = said[-1].removeprefix("Error: ") if said else f"its driver ended: {driver.failure}"
        self.falling_back(f"Training on this machine, since Ray at {self.address} failed: {why}")
        return None


def _auth_mode() -> dict[str, str]:
    """Ray's client wants a token unless it is told otherwise, even for a cluster that has none."""
    is_chosen = any(map(os.environ.get, ("RAY_AUTH_MODE", "RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH")))
    has_file = os.access(os.path.expanduser("~/.ray/auth_token"), os.F_OK)  # noqa: PTH111 (never raises)
    return {} if is_chosen or has_file else {"RAY_AUTH_MODE": "disabled"}
