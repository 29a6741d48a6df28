"""The Celery worker and beat, without the banner, logging and signal handling of the `celery` program.

Each touches a file in the data folder as it works, which is what a health check looks at.
"""

import signal
from contextlib import suppress
from typing import NoReturn

from celery.beat import Scheduler, Service
from celery.exceptions import WorkerShutdown
from celery.signals import after_task_publish, task_postrun
from celery.worker import WorkController

from bootstrap_api.celery import app
from bootstrap_api.server import folder
from bootstrap_api.tasks import sweep


def run_worker() -> None:
    signal.signal(signal.SIGTERM, _finish_running_tasks)
    task_postrun.connect(lambda **_: _show_life("worker"), sender=app.tasks[sweep.name], weak=False)
    WorkController(app=app, without_gossip=True, without_heartbeat=True, without_mingle=True).start()


def run_beat() -> None:
    after_task_publish.connect(lambda **_: _show_life("beat"), weak=False)
    Service(app, scheduler_cls=Scheduler).start()  # in memory: no tick needs catching up


def _show_life(part: str) -> None:
    with suppress(OSError):  # on a full disk the health check fails, which says enough
        folder.path(f"{part}.alive").touch()


def _finish_running_tasks(*_: object) -> NoReturn:
    raise WorkerShutdown(0)
