"""Measures what an action costs some processes."""

import ctypes
import resource
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

import psutil

_SAMPLE_SECONDS = 0.02
_libc = ctypes.CDLL(None)


class Cost(NamedTuple):
    seconds: float
    cpu: float
    memory: float  # the most bytes by which the processes' resident memory grew
    queries: float
    neighbour: float = 0  # the seconds of the slowest registration in another namespace


def read_cpu(pids: Iterable[int]) -> dict[int, float]:
    """Reads each process's CPU clock, since psutil counts in steps of 10 ms."""
    seconds, clock = {}, ctypes.c_int()
    for pid in pids:
        with suppress(OSError):
            if _libc.clock_getcpuclockid(pid, ctypes.byref(clock)) == 0:
                seconds[pid] = time.clock_gettime(clock.value)
    return seconds


def sum_memory(pids: Iterable[int]) -> int:
    total = 0
    for pid in pids:
        with suppress(psutil.Error):
            total += psutil.Process(pid).memory_info().rss
    return total


def measure(
    action: Callable[[], object],
    list_servers: Callable[[], list[int]],
    commands: list[int],
    count_queries: Callable[[], int],
) -> Cost:
    """Counts the servers, and the commands that the action starts, lists in `commands` and waits for."""
    servers, ended = list_servers(), threading.Event()
    sizes = [sum_memory(servers)]

    def sample() -> None:
        while not ended.wait(_SAMPLE_SECONDS):
            sizes.append(sum_memory([*servers, *commands]))

    def read_children() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    (sampler := threading.Thread(target=sample)).start()
    before, children, queries, began = (
        read_cpu(servers),
        read_children(),
        count_queries(),
        time.perf_counter(),
    )
    try:
        action()
    finally:
        seconds, queries = time.perf_counter() - began, count_queries() - queries
        ended.set()
        sampler.join()
    cpu = sum(used - before.get(pid, 0) for pid, used in read_cpu(list_servers()).items())
    return Cost(
        seconds, cpu + read_children() - children, max(*sizes, sum_memory(servers)) - sizes[0], queries
    )
