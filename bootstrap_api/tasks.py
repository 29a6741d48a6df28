"""Celery's tasks. A message carries nothing and only says "look now": what is due is in the database."""

import threading
from collections.abc import Callable

from cachetools import TTLCache, cached

from bootstrap_api.actions.jobs import clock, reconciles, runner
from bootstrap_api.actions.jobs.run import stopping
from bootstrap_api.actions.store import database
from bootstrap_api.celery import app

# Batches of machines queue for the same locks, so a second thread would only hold a connection.
_reconciling = threading.Lock()

_add_periodic_jobs = cached(TTLCache(1, ttl=30), lock=threading.Lock())(runner.add_periodic_jobs)


@app.task
@database.logging_failure("The sweep")
def sweep() -> None:
    clock.note_sweep()
    start_due_work(run_jobs.apply_async)


def start_due_work(start_thread: Callable[[], object]) -> None:
    """Reconciles what is due. `start_thread` has `run_jobs` run elsewhere."""
    _add_periodic_jobs()  # at most twice a minute
    if not reconciles.is_anything_due():
        return
    # A job can spend seconds on a cluster that hangs, so each gets a thread of its own.
    for _ in range(runner.select_due()[: runner.RUNS_OF_A_TYPE].count()):
        start_thread()
    if _reconciling.acquire(blocking=False):
        try:
            while reconciles.reconcile_next_batch():
                pass
        finally:
            _reconciling.release()


@app.task
@database.logging_failure("Running jobs")
def run_jobs() -> None:
    has_run_operation = False
    while not stopping.is_set():
        if job := runner.run_next_job():
            has_run_operation |= job.type == "operation"
        elif not (has_run_operation and runner.await_operation()):
            return
