"""The Celery worker and beat, without the banner, logging and signal handling of the `celery` program.

Each touches a file in the data folder as it works, which is what a health check looks at.
"""

import logging
import signal
import time
from contextlib import suppress
from typing import Any, NoReturn

from celery.beat import Scheduler, Service
from celery.exceptions import WorkerShutdown
from celery.signals import task_postrun
from celery.worker import WorkController
from redis import RedisError

from bootstrap_api.actions.jobs.run import stopping
from bootstrap_api.celery import app
from bootstrap_api.server import folder, memory
from bootstrap_api.server.logs import describe_error, trace_causes
from bootstrap_api.tasks import sweep

logger = logging.getLogger(__name__)

_TICK_SECONDS = 1
_PURGE_SECONDS = 5


def run_worker() -> None:
    memory.map_large_blocks()
    signal.signal(signal.SIGTERM, _finish_running_tasks)
    task_postrun.connect(lambda **_: _touch_alive_file("worker"), sender=app.tasks[sweep.name], weak=False)
    WorkController(app=app, without_gossip=True, without_heartbeat=True, without_mingle=True).start()


def run_beat() -> None:
    Service(app, scheduler_cls=_Scheduler).start()


class _Scheduler(Scheduler):
    """Sends a sweep every second, and never reads the time of day.

    Celery's own schedules stop while the clock catches up after a step back, and its message expiry
    compares the clocks of two hosts. So messages have no expiry, and those that wait are purged.
    """

    _purge_at = 0.0

    def tick(self, *args: Any, **kwargs: Any) -> float:
        try:
            if time.monotonic() >= self._purge_at:
                self._purge_at = time.monotonic() + _PURGE_SECONDS
                self.app.control.purge()  # only this application's queue
            sweep.apply_async()
        except Exception as error:
            causes = [cause for cause in trace_causes(error) if isinstance(cause, OSError | RedisError)]
            logger.error("The broker took no message: %s", describe_error(causes[-1] if causes else error))
        else:
            _touch_alive_file("beat")
        return _TICK_SECONDS


def _touch_alive_file(part: str) -> None:
    with suppress(OSError):  # on a full disk the health check fails, which is the right signal
        folder.path(f"{part}.alive").touch()


def _finish_running_tasks(*_: object) -> NoReturn:
    stopping.set()
    raise WorkerShutdown(0)
