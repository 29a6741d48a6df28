"""The job `snapshots`, which starts a Snapshot operation when one is due, and says when one is overdue."""

from datetime import datetime, timedelta

from django.utils import timezone

from bootstrap_api.actions.jobs.run import JobRun
from bootstrap_api.actions.operations.lifecycle import retry_operation
from bootstrap_api.actions.snapshots import status, taking
from bootstrap_api.actions.store.operations import (
    add_operation,
    is_being_restored,
    select_operations,
    select_unfinished,
)
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Cluster, Phase
from bootstrap_api.workload.transport import WorkloadError

_TYPE = "Snapshot"
_PAUSE = timedelta(minutes=5)  # between two tries, unless the period is shorter


def schedule_snapshots(run: JobRun) -> datetime | None:
    now, schedule = timezone.now(), status.find_schedule(run.cluster)
    if schedule and schedule.due_at <= now and not (run.cluster.paused or is_being_restored(run.cluster)):
        _try(run, min(schedule.period, _PAUSE))
    if not status.is_reported(run.reload(), now):
        with run.write() as (tx, cluster):
            status.report_snapshots(tx, cluster)
    if not schedule:
        return None
    return schedule.due_at if schedule.due_at > now else now + min(schedule.period, _PAUSE) / 5


def _try(run: JobRun, pause: timedelta) -> None:
    """An etcd that cannot be reached shows in the condition alone, so that it fails no operation."""
    own = select_operations(run.cluster).filter(type=_TYPE)
    if own.filter(finished_at=None).exists():
        return
    if own.filter(finished_at__gt=timezone.now() - pause).exclude(phase=Phase.SUCCEEDED).exists():
        return
    try:
        problem = None if taking.find_sources(run.dial, run.cluster) else status.EXTERNAL
    except WorkloadError as error:
        problem = [error.reason, str(error)]
    if problem and problem == run.cluster.snapshot_problem:
        return
    with run.write() as (tx, cluster):
        if cluster.initialized_at != run.cluster.initialized_at:
            return
        if problem:
            status.record_outcome(tx, cluster, problem)
        elif not select_unfinished(cluster).filter(type=_TYPE).exists():
            _start(tx, cluster)


def _start(tx: Transaction, cluster: Cluster) -> None:
    """Takes up one that has failed, so that a long outage does not push other operations off the record."""
    latest = tx.query(select_operations(cluster).filter(type=_TYPE).reverse()[:1])
    if latest and latest[0].phase == Phase.FAILED and latest[0].steps:
        retry_operation(tx, latest[0])
    else:
        add_operation(tx, cluster, _TYPE)
