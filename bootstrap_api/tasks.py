"""Celery's tasks. A message carries nothing and only says "look now": what is due is in the database."""

import threading

from celery import shared_task

from bootstrap_api.actions import due
from bootstrap_api.actions.events import prune_events
from bootstrap_api.actions.history import prune_history

# A visit can spend seconds on a cluster that hangs, so each due cluster gets a thread of its own.
_VISITS_A_SWEEP = 48
_MESSAGE_SECONDS = 5

# Batches of machines queue for the same locks, so a second thread would only hold a connection.
_reconciling = threading.Lock()


@shared_task
def sweep() -> None:
    for _ in range(due.due_clusters()[:_VISITS_A_SWEEP].count()):
        visit_clusters.apply_async(expires=_MESSAGE_SECONDS)
    if _reconciling.acquire(blocking=False):
        try:
            while due.reconcile_next_batch():
                pass
        finally:
            _reconciling.release()


@shared_task
def visit_clusters() -> None:
    while due.visit_next_cluster():
        pass


@shared_task
def prune() -> None:
    prune_events()
    prune_history()
