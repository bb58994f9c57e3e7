"""The process that talks to Ray, and what it runs there. Nothing assumes a shared disk."""

import math
import os
import pickle
import socket
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir, suppress
from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit

import ray

from consumer.retrain.child import be_child
from consumer.retrain.cluster import Work
from slotstream.errors import SlotstreamError
from slotstream.taggers import Progress
from slotstream.threads import MOST_USEFUL

_RETRIES = 3
_POST_EVERY_SECONDS = 0.5


def run(address: str, heartbeat: int, work_file: int, results_file: int) -> None:
    beat = be_child(heartbeat)
    with os.fdopen(work_file, "rb") as file:
        work: Work = pickle.load(file)
    try:
        _connect(address)
        results = _map(work, beat)
    except Exception as error:  # Whatever it was, the parent falls back, and shows this line.
        cause = getattr(error, "cause", error)
        raise SlotstreamError(" ".join(f"{type(cause).__name__}: {cause}".split())[:500]) from error
    with os.fdopen(results_file, "wb") as file:
        pickle.dump(results, file)


def _connect(address: str) -> None:
    place = urlsplit(address if "//" in address else f"//{address}")
    if place.port:  # Ray would go on trying for minutes.
        socket.create_connection((place.hostname, place.port), timeout=10).close()
    # Workers import from the driver's working folder, where the user may have a consumer.py.
    with tempfile.TemporaryDirectory() as empty, chdir(empty):
        for _ in range(_RETRIES):
            with suppress(ConnectionAbortedError):  # Ray Client's server sometimes dies as it forks.
                ray.init(address, log_to_driver=False)
                return
            ray.shutdown()
    raise ConnectionAbortedError(
        "Ray Client's server did not start; see ray_client_server.err on the head node"
    )


def _map(work: Work, beat: Progress) -> list[bytes]:
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    cores = [int(node["CPU"]) for node in nodes] or [1]  # An autoscaler may have yet to start any.
    task: Any = ray.remote(max_calls=1)(_work_on).options(  # A worker then exits, and keeps no text.
        num_cpus=max(1, min(MOST_USEFUL, *cores, sum(cores) // len(work.parts))),  # Any node can retry it.
        num_gpus=int(work.can_use_gpu and any("GPU" in node for node in nodes)),
        max_retries=_RETRIES,
    )
    board: Any = ray.remote(_Board).options(num_cpus=0, max_restarts=-1, max_task_retries=-1).remote()
    call = ray.put(work.call)
    results = [
        task.remote(version("slotstream"), call, part, number, board)
        for number, part in enumerate(work.parts)
    ]
    waiting, news = [*results], board.news.remote()
    while waiting:
        ended, waiting = ray.wait(waiting, timeout=_POST_EVERY_SECONDS)
        ray.get(ended)  # One failure is the end of all.
        if ray.wait([news], timeout=0)[0]:
            if shares := ray.get(news):
                beat(sum(shares) / len(results))
            news = board.news.remote()
    return ray.get(results)


class _Board:
    """Where the workers show that they are getting on."""

    def __init__(self) -> None:
        self._shares: dict[int, float] = {}
        self._is_new = False

    def post(self, number: int, done: float) -> None:
        self._shares[number], self._is_new = done, True

    def news(self) -> list[float]:
        shares, self._is_new = list(self._shares.values()) * self._is_new, False
        return shares


def _work_on(drivers_version: str, call: bytes, part: bytes, number: int, board: Any) -> bytes:
    if (ours := version("slotstream")) != drivers_version:
        raise SlotstreamError(f"a worker has slotstream {ours}; install {drivers_version} on every node")
    posted_at = -math.inf

    def progress(done: float) -> None:
        nonlocal posted_at
        if time.monotonic() - posted_at > _POST_EVERY_SECONDS:
            posted_at = time.monotonic()
            board.post.remote(number, done)

    work_on: Callable[[Any, Progress], Any] = pickle.loads(call)
    return pickle.dumps(work_on(pickle.loads(part), progress))
