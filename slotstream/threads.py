"""How many threads a tagger may compute with."""

import os
import sys

_MOST_USEFUL = 4  # The matrices are small: more threads only wait for each other.


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    chosen = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(chosen))) if chosen.isdecimal() else cores


def daemon_threads() -> int:
    """Half the cores. Retrains and queries have the rest: threads that must share a core stall each other."""
    return max(1, usable_cores() // 2)


def use_threads(count: int) -> None:
    """Call it after creating a tagger. One that has not loaded torch has no thread pool."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(max(1, min(count, _MOST_USEFUL)))
