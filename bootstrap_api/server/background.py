"""The Celery worker and beat, without the banner, logging and signal handling of the `celery` program."""

import signal
from typing import NoReturn

from celery.beat import Scheduler, Service
from celery.exceptions import WorkerShutdown
from celery.worker import WorkController

from bootstrap_api.celery import app


def run_worker() -> None:
    signal.signal(signal.SIGTERM, _finish_running_tasks)
    WorkController(app=app, without_gossip=True, without_heartbeat=True, without_mingle=True).start()


def run_beat() -> None:
    Service(app, scheduler_cls=Scheduler).start()  # in memory: no tick needs catching up


def _finish_running_tasks(*_: object) -> NoReturn:
    raise WorkerShutdown(0)
