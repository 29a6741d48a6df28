"""The Celery worker and beat, without the banner, logging and signal handling of the `celery` program.

Each touches a file in the data folder as it works, which is what a health check looks at.
"""

import logging
import signal
import time
from contextlib import suppress
from typing import Any, NoReturn

from celery.beat import ScheduleEntry, Scheduler, Service
from celery.exceptions import WorkerShutdown
from celery.signals import task_postrun
from celery.worker import WorkController

from bootstrap_api.celery import app
from bootstrap_api.server import folder
from bootstrap_api.server.logs import describe_error, trace_causes
from bootstrap_api.tasks import sweep

logger = logging.getLogger(__name__)

_PURGE_SECONDS = 600


def run_worker() -> None:
    signal.signal(signal.SIGTERM, _finish_running_tasks)
    task_postrun.connect(lambda **_: _show_life("worker"), sender=app.tasks[sweep.name], weak=False)
    WorkController(app=app, without_gossip=True, without_heartbeat=True, without_mingle=True).start()


def run_beat() -> None:
    Service(app, scheduler_cls=_Scheduler).start()


class _Scheduler(Scheduler):
    """In memory: no tick needs catching up."""

    _purge_at = 0.0

    def apply_entry(self, entry: ScheduleEntry, producer: Any = None) -> None:
        try:
            if time.monotonic() >= self._purge_at:  # with no worker they would pile up, and none is needed
                self._purge_at = time.monotonic() + _PURGE_SECONDS
                self.app.control.purge()
            self.apply_async(entry, producer=producer, advance=False)
        except Exception as error:  # Celery's own would log three tracebacks every second
            logger.error("The broker took no message: %s", describe_error(trace_causes(error)[-1]))
        else:
            _show_life("beat")


def _show_life(part: str) -> None:
    with suppress(OSError):  # on a full disk the health check fails, which says enough
        folder.path(f"{part}.alive").touch()


def _finish_running_tasks(*_: object) -> NoReturn:
    raise WorkerShutdown(0)
