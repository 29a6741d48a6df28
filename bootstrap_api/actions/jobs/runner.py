"""Claims a due job, runs it under a lease, and stores how it went. Any number of workers may do so."""

import logging
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta

from django.db import Error, InterfaceError, OperationalError, connection, transaction
from django.db.models import Case, Q, QuerySet, When
from django.utils import timezone

from bootstrap_api.actions.clusters.reachability import describe_failure, is_partial, record_contact
from bootstrap_api.actions.jobs.run import JobRun, select_leased, stopping
from bootstrap_api.actions.jobs.table import JOBS, SERVICE_JOBS
from bootstrap_api.actions.machines.tokens import time_to_live
from bootstrap_api.actions.store import database, locks
from bootstrap_api.actions.store.conditions import REACHABLE, Waiting, find_condition
from bootstrap_api.actions.store.schedule import JobEnded, select_jobs
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Cluster, Job, Operation, Phase
from bootstrap_api.workload.deadlines import time_limit
from bootstrap_api.workload.transport import WorkloadError

logger = logging.getLogger(__name__)

RUNS_OF_A_TYPE = 48  # at once in one worker, so that no type of job can take the threads of another
_LEASE = timedelta(seconds=8)  # a killed worker's jobs are taken over after this
_SHORTEST_PAUSE, _LONGEST_PAUSE = timedelta(seconds=1), timedelta(seconds=10)
_LOOKOUT_SECONDS = 0.1
_TOKENS_FIRST = Case(When(subject="tokens", then=0), default=1)  # since machines wait for them

_running: dict[int, str] = {}  # the type of each job that this worker runs, by the ID of its row
_claiming, _looking_out = threading.Lock(), threading.Lock()
# The service that commands run for themselves sets this to what gives each cluster's namespace and name.
list_wanted_clusters: Callable[[], list[tuple[str, str]]] | None = None


def select_due() -> QuerySet[Job]:
    now = timezone.now()
    is_due = Q(due_at__lte=now, leased_until=None) & ~Q(paused_until__gt=now)
    return _select_wanted().filter(is_due | Q(leased_until__lte=now))


def _select_wanted() -> QuerySet[Job]:
    if list_wanted_clusters is None:
        return Job.objects.all()
    wanted = [Q(namespace=namespace, name=name) for namespace, name in list_wanted_clusters()]
    return Job.objects.filter(Q(Q(subject__in=SERVICE_JOBS), *wanted, _connector=Q.OR))


def add_periodic_jobs() -> None:
    """Adds those that are missing, as after an upgrade or for a new cluster. Safe to repeat."""
    running = Cluster.objects.exclude(initialized_at=None).values_list("namespace", "name")
    subjects = [subject for subject, type_ in JOBS.items() if type_.is_periodic]
    wanted = {("", "", subject) for subject in SERVICE_JOBS}
    wanted |= {(namespace, name, subject) for namespace, name in running for subject in subjects}
    missing = wanted - set(Job.objects.values_list("namespace", "name", "subject"))
    jobs = [
        Job(namespace=key[0], name=key[1], subject=key[2], due_at=timezone.now()) for key in sorted(missing)
    ]
    Job.objects.bulk_create(jobs, ignore_conflicts=True)


def run_next_job() -> Job | None:
    """Runs the job that has waited longest. Returns it, if there was one."""
    database.release_connection()
    with _claiming:
        if (job := _claim()) is None:
            return None
        _running[job.id] = job.type
    try:
        # If this fails, the lease postpones the job.
        with database.logging_failure(f"The job {job}"), _renewing_lease(job), suppress(JobEnded):
            _run(job)
    finally:
        del _running[job.id]
    return job


def await_operation() -> bool:
    """Returns whether an operation has become due. One thread looks out for that while any is running.

    Waiting for the next sweep would add up to a second after each step that a host has done.
    """
    if not _looking_out.acquire(blocking=False):
        return False
    try:
        while Operation.objects.filter(phase=Phase.RUNNING).exists():
            for _ in range(10):
                database.release_connection()
                if stopping.wait(_LOOKOUT_SECONDS):
                    return False
                if select_due().filter(subject__startswith="operation/").exists():
                    return True
        return False
    finally:
        _looking_out.release()


def _claim() -> Job | None:
    running = _running.copy()
    due = select_due().exclude(id__in=running)
    for type_, count in Counter(running.values()).items():
        if count >= RUNS_OF_A_TYPE:
            due = due.exclude(subject=type_).exclude(subject__startswith=f"{type_}/")
    if not due.exists():  # an idle worker must not take SQLite's write lock
        return None
    with transaction.atomic():
        if job := due.order_by("due_at", _TOKENS_FIRST, "id").select_for_update(skip_locked=True).first():
            job.due_at, job.lease, job.leased_until = None, uuid.uuid4(), timezone.now() + _LEASE
            job.save(update_fields=["due_at", "lease", "leased_until"])
    return job


@contextmanager
def _renewing_lease(job: Job) -> Iterator[None]:
    def renew() -> None:
        while not has_ended.wait(_LEASE.total_seconds() / 4):
            with suppress(Error):  # the job's own writes report it
                select_leased(job).update(leased_until=timezone.now() + _LEASE)
            connection.close()

    has_ended = threading.Event()
    threading.Thread(target=renew, daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()


def _run(job: Job) -> None:
    if job.subject in SERVICE_JOBS:
        _release(job, SERVICE_JOBS[job.subject]())
        return
    # A write that found the job due has left it alone, so this waits until all such writes have committed.
    locks.lock(locks.whole(job.namespace))
    if (cluster := Transaction().get(Cluster, job.namespace, job.name)) is None:
        _release(job, None)
        return
    run, due_at = JobRun(job, cluster), None
    try:
        with time_limit(JOBS[job.type].seconds):
            due_at = JOBS[job.type].run(run)
    except (WorkloadError, Waiting) as failure:
        run.failures.append(failure)
    except (JobEnded, OperationalError, InterfaceError):
        raise
    except Exception:
        logger.exception("The job %s failed", job)
        message = "The service failed while it was working with this cluster. Its log has the details."
        run.failures.append(WorkloadError("WorkloadUnreachable", message, is_partial=True))
    if run.failures and list_wanted_clusters and (job.namespace, job.name) not in list_wanted_clusters():
        _release(job, timezone.now())  # the way to the cluster was closed, which says nothing about it
    else:
        _finish(run, due_at)


def _finish(run: JobRun, due_at: datetime | None) -> None:
    """Stores the outcome. A job that has failed is always tried again, after a pause."""
    job, now, last = run.row, timezone.now(), run.row.failure
    job.paused_until = now + (run.rest or timedelta())
    if failure := min(run.failures, key=is_partial, default=None):
        job.failure = describe_failure(failure)
        job.failing_since = job.failing_since or now
        pause = min(max((now - job.failing_since) / 10, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        due_at = due_at or now + pause
        if run.rest is None:
            job.paused_until = now + (_SHORTEST_PAUSE if is_partial(failure) else pause)
        job.paused_until = max(job.paused_until, now + _find_asked_pause(run))
    elif not run.keeps_failure:
        job.failure = job.failing_since = None
    # A run that did not dial says nothing of an outage.
    is_tested = last and (run.api or (last["is_partial"] and not run.cluster.failing_since))
    has_recovered = bool(is_tested and not job.failure)
    is_shown_reachable = find_condition(run.cluster, REACHABLE).get("status") == "True"
    if failure or has_recovered or (run.was_answered and not is_shown_reachable):
        _report_contact(run, has_recovered=has_recovered)
    _release(job, due_at)


def _find_asked_pause(run: JobRun) -> timedelta:
    """Returns the longest Retry-After, as far as tokens can wait."""
    asked = [each.retry_after for each in run.failures if isinstance(each, WorkloadError)]
    return min(max(filter(None, asked), default=timedelta()), time_to_live() / 6)


def _report_contact(run: JobRun, *, has_recovered: bool) -> None:
    """Shows the worst failure of the cluster's jobs, so that one job's success hides no other's failure."""
    with run.write() as (tx, cluster):
        select_leased(run.row).update(failure=run.row.failure)
        failing = select_jobs(cluster).filter(failure__isnull=False)
        ranked = failing.order_by(_TOKENS_FIRST, "id")
        shown = [WorkloadError(**each) for each in ranked.values_list("failure", flat=True) if each]
        is_counted = run.row.subject == "tokens" and bool(run.failures)
        record_contact(tx, cluster, min(shown, key=is_partial, default=None), is_counted=is_counted)
        if not run.row.failure:  # what the others failed on may be over too
            pauses = {"paused_until": None} if has_recovered else {}
            failing.filter(failure__is_partial=False).update(due_at=tx.now, **pauses)


def _release(job: Job, due_at: datetime | None) -> None:
    """Ends the lease. What a write has done to the row meanwhile still counts."""
    with transaction.atomic():
        for row in select_leased(job).select_for_update():
            job.due_at = min(filter(None, (due_at, row.due_at)), default=None)
            job.lease = job.leased_until = None
            if job.stored_value("failing_since") and not row.failing_since:  # see `restart_jobs`
                job.paused_until = job.failing_since = None
            if job.due_at:
                job.save(force_update=True)
            else:
                row.delete()
