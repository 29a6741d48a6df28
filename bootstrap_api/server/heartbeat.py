"""A child of the supervisor that records in the database that this `serve` runs, and which parts die.

The supervisor cannot do so itself: it forks, so it may hold no connection, and it must never wait.
"""

import logging
import os
import select
import signal
import sys
import time
from collections import Counter
from contextlib import suppress

from django.db import Error

from bootstrap_api.actions.service import servers
from bootstrap_api.actions.store import database

logger = logging.getLogger(__name__)

INTERVAL_SECONDS = 10
_CRASH_LOOP_SECONDS = 30


class Heartbeat:
    def __init__(self) -> None:
        self._reader, self._writer = os.pipe()
        os.set_blocking(self._writer, False)
        self._exits: list[tuple[float, str]] = []

    def report_exit(self, part: str) -> None:
        """Tells the heartbeat process that a part has ended. The supervisor calls this."""
        if part in servers.PARTS:
            with suppress(BlockingIOError):
                os.write(self._writer, f"{part}\n".encode())

    def run(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        try:
            while True:
                if select.select([self._reader], [], [], INTERVAL_SECONDS)[0]:
                    ended = os.read(self._reader, 1 << 16).decode().split()
                    self._exits += [(time.monotonic(), part) for part in ended]
                self._record()
        except SystemExit:
            with suppress(Error):  # the row then expires by itself
                servers.record_stop()

    def _record(self) -> None:
        now = time.monotonic()
        self._exits = [(at, part) for at, part in self._exits if at > now - 60 * servers.RESTART_MINUTES]
        latest = Counter(part for at, part in self._exits if at > now - _CRASH_LOOP_SECONDS)
        try:
            servers.record_heartbeat(
                Counter(part for _, part in self._exits),
                is_crash_looping=max(latest.values(), default=0) >= servers.MANY_RESTARTS,
            )
        except Error as error:
            logger.error("The database failed: %s", database.explain_failure(error))
        finally:
            database.release_connection()
