"""How many threads a tagger may compute with."""

import os
import sys
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path

MOST_USEFUL = 4  # The matrices are small: more threads only wait for each other.
_QUOTA_FILES = (["{}/cpu.max"], ["cpu/{}/cpu.cfs_quota_us", "cpu/{}/cpu.cfs_period_us"])  # Versions 2 and 1.


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    chosen = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, *cpu_quotas(), int(chosen) if chosen.isdecimal() else cores))


@cache
def cpu_quotas(root: Path = Path("/")) -> list[int]:
    """In whole cores, the limits that a container or systemd sets on our control group and its parents."""
    groups, quotas = [Path()], []
    with suppress(OSError):
        groups += [
            Path(line.split(":/", 1)[1]) for line in (root / "proc/self/cgroup").read_text().splitlines()
        ]
    for folder, names in product(
        {each for group in groups for each in (group, *group.parents)}, _QUOTA_FILES
    ):
        with suppress(OSError, ValueError):  # Most do not exist, or say "max".
            words = " ".join((root / "sys/fs/cgroup" / name.format(folder)).read_text() for name in names)
            quota, period = map(int, words.split())
            quotas += [quota // period] * (quota > 0)
    return quotas


def daemon_threads() -> int:
    """Half the cores. Retrains and queries have the rest: threads that must share a core stall each other."""
    return max(1, usable_cores() // 2)


def use_threads(count: int) -> None:
    """Call it after creating a tagger. One that has not loaded torch has no thread pool."""
    torch, count = sys.modules.get("torch"), max(1, min(count, MOST_USEFUL))
    if torch and torch.get_num_threads() != count:  # Setting it empties a cache of kernels.
        torch.set_num_threads(count)
