"""Freeing what finished requests leave behind.

Django's and DRF's requests, views and responses refer to each other, so only the garbage collector frees
them, with their bodies. It runs by the number of objects made, and a body of megabytes counts as one. Filling
memory does take CPU time, so that sets the pace here.
"""

import ctypes
import gc
import time
from contextlib import suppress

from bootstrap_api import limits

_CPU_SECONDS = 0.1
_MOST_SHARE = 0.05  # of the process's CPU time, when many objects are alive and a collection is slow
_LITTLE = limits.MIB // 4  # of requests and replies, which leaves too little behind to look for

_M_MMAP_THRESHOLD, _TLS_BUFFER_BYTES = -3, 256 * 1024

_due_at = 0.0
_bytes_since = 0


def map_large_blocks() -> None:
    """Keeps large blocks out of the heap: uvloop's buffer for each TLS connection, and a snapshot's frames.

    Left to itself, glibc soon puts them on pages that earlier work has touched, and keeps those once freed.
    """
    with suppress(AttributeError):  # other C libraries have no such setting
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _TLS_BUFFER_BYTES)


def collect_if_due(transferred: int) -> None:
    """Runs a full collection if the process has worked and transferred enough since the last one."""
    global _due_at, _bytes_since
    _bytes_since += transferred
    if _bytes_since > _LITTLE and time.process_time() >= _due_at:
        began, _bytes_since = time.thread_time(), 0
        gc.collect()
        _due_at = time.process_time() + max(_CPU_SECONDS, (time.thread_time() - began) / _MOST_SHARE)
