"""Work on several chunks at once, each on one core.

Splitting each small matrix instead gains far less, and stalls whenever one of the cores is busy.
"""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch

from slotstream.threads import MOST_USEFUL, usable_cores

_Chunk = TypeVar("_Chunk")
_Result = TypeVar("_Result")


def for_each(work: Callable[[_Chunk], _Result], chunks: Sequence[_Chunk]) -> list[_Result]:
    threads = min(usable_cores(), MOST_USEFUL) if len(chunks) > 1 else 1
    return list(_pool(threads).map(work, chunks) if threads > 1 else map(work, chunks))


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    pool, all_started = ThreadPoolExecutor(threads, "chunk"), threading.Barrier(threads)

    def use_one_thread(_: int) -> None:
        torch.get_num_threads()  # A thread's first call to torch gives it the process's count.
        torch.set_num_threads(1)
        all_started.wait()

    before = torch.get_num_threads()
    list(pool.map(use_one_thread, range(threads)))
    torch.set_num_threads(before)  # They also changed the count for threads yet to come.
    return pool


os.register_at_fork(after_in_child=_pool.cache_clear)  # A child has none of the pool's threads.
