"""`write_transaction()`, the way in for every write: lock, act, reconcile, commit, after-commit steps."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from itertools import islice
from typing import Any
from uuid import UUID

from django.db import transaction

from bootstrap_api import exchange
from bootstrap_api.actions.kinds.reconcilers import RECONCILERS
from bootstrap_api.actions.machines.delivery import deliver
from bootstrap_api.actions.machines.findings import add_findings
from bootstrap_api.actions.store import audit, database, locks, schedule
from bootstrap_api.actions.store.context import Bootstrap
from bootstrap_api.actions.store.transaction import INLINE_MACHINES, Transaction, WriteContext
from bootstrap_api.errors import OutsideNamespace
from bootstrap_api.models import ApiObject, Machine
from bootstrap_api.schema.paths import printable

# How long after the commit a step may still start. Celery takes over what is left.
_STEP_SECONDS, _STEP_SECONDS_FOR_DATA = 0.5, 3
_MANY_STEPS = 3  # one machine's request has fewer, and pauses for nobody
# A transaction that has used this much CPU time, and taken up this many objects, leaves the others to the
# next one, so that a large write keeps nobody waiting for long.
_TRANSACTION_SECONDS, _TRANSACTION_OBJECTS = 0.2, 20
LEASE = timedelta(seconds=30)  # after which Celery reconciles what a process has taken on and not finished


@contextmanager
def write_transaction(
    scope: locks.Scope, *, dry_run: bool = False, may_dial: bool = True
) -> Iterator[Transaction]:
    """Runs the block in one transaction that holds the scope. An exception, like a dry run, stores nothing.

    When the block ends, what it enqueued is reconciled and committed, and its after-commit steps run.
    """
    if (own := exchange.confined_to()) and (others := scope.namespaces - {own}):
        raise OutsideNamespace(own, printable(min(others)))
    context = WriteContext(may_dial=may_dial)
    with _open(scope, context, commit=not dry_run) as tx:
        yield tx
    if not dry_run:
        _reconcile_postponed(tx)
        _run_steps(context)


def reconcile_queued(tx: Transaction) -> None:
    """Reconciles all that is enqueued, makes the deliveries that were requested, and writes the rows."""
    _reconcile(tx)
    tx.flush()


def _reconcile(tx: Transaction, deadline: float = math.inf) -> None:
    """Past the deadline, it finishes only the Machines that its reconcilers have enqueued."""
    reconciled: dict[UUID, Any] = {}
    left: list[ApiObject] = []
    asked, postponed, named = len(tx.audited), tx.context.postponed, set(tx.queued[Machine])
    # So many are split anyway, and a few Clusters alone can use up the time.
    least = 1 if sum(map(len, tx.queued.values())) >= INLINE_MACHINES else _TRANSACTION_OBJECTS
    while model := next((model for model in RECONCILERS if tx.queued[model]), None):
        for key, row in tx.queued.pop(model).items():
            taken = len(reconciled) + max(len(tx.queued[Machine]) - len(named), 0)
            may_wait = row.uid not in reconciled and (model is not Machine or key in named)
            if may_wait and taken >= least and time.thread_time() > deadline:
                postponed[row.uid] = row
                left.append(row)
            else:
                RECONCILERS[model].reconcile(tx, row)
                reconciled[row.uid] = row
                postponed.pop(row.uid, None)
    _make_due(tx, [row for row in left if row.uid in postponed])
    for uid, delivery in tx.context.deliveries.items():
        if uid in postponed:
            continue
        delivery.owner = reconciled.get(uid, delivery.owner)
        if isinstance(delivery.owner, Machine) and (delivery.bootstrap is None or uid in reconciled):
            delivery.bootstrap = add_findings(delivery.owner, deliver(tx, delivery.owner, delivery))
    del tx.audited[asked:]  # what a reconciler writes is the service's doing, not the caller's


def _make_due(tx: Transaction, rows: list[ApiObject]) -> None:
    """Has Celery reconcile the postponed rows, should this process not get to them."""
    for model in {type(row) for row in rows}:
        tx.flush(model)
        own = model._default_manager.filter(id__in=[row.id for row in rows if type(row) is model])
        own.update(**{RECONCILERS[model].due_column: tx.now + LEASE})


@contextmanager
def _open(scope: locks.Scope, context: WriteContext, *, commit: bool = True) -> Iterator[Transaction]:
    with transaction.atomic():
        locks.lock(scope)
        tx, deadline = Transaction(scope, context), time.thread_time() + _TRANSACTION_SECONDS
        yield tx
        _reconcile(tx, deadline if commit else math.inf)
        if commit:
            _audit_deliveries(context)
        tx.flush(records=audit.take_records(tx) if commit else ())
        schedule.store_schedule(tx)
        transaction.set_rollback(not commit)


def _reconcile_postponed(tx: Transaction) -> None:
    """Reconciles what the committed transaction has left, in further ones, and owners first."""
    postponed = tx.context.postponed
    while model := next((each for each in RECONCILERS if each in map(type, postponed.values())), None):
        database.let_others_write(tx.now)
        rows = list(islice((row for row in postponed.values() if type(row) is model), INLINE_MACHINES))
        with _open(locks.whole(*(row.namespace for row in rows)), tx.context) as tx:
            found = tx.query(type(rows[0])._default_manager.filter(id__in=[row.id for row in rows]))
            current = {row.uid: row for row in found}
            for row in rows:
                if row.uid in current:
                    tx.enqueue_reconcile(current[row.uid])
                else:  # it has been deleted since
                    del postponed[row.uid]
                    if delivery := tx.context.deliveries.get(row.uid):
                        delivery.bootstrap = Bootstrap(False, "Deleted", "The Machine has been deleted.")


def _run_steps(context: WriteContext) -> None:
    """Runs each step with no transaction open, and stores its result in a new one."""
    deadline = time.monotonic() + (_STEP_SECONDS_FOR_DATA if context.deliveries else _STEP_SECONDS)
    while (steps := context.pending_steps) and (steps[0].is_required or time.monotonic() < deadline):
        step = steps.pop(0)
        database.release_connection()
        if scope := step.run(context):
            with _open(scope, context) as tx:
                step.record(tx)
            _reconcile_postponed(tx)
            if len(steps) >= _MANY_STEPS:
                database.let_others_write(tx.now)


def _audit_deliveries(context: WriteContext) -> None:
    """Notes the reads in the transaction that delivers, so that their records cost no further commit."""
    for delivery in context.deliveries.values():
        if delivery.bootstrap and delivery.bootstrap.ready:
            what = "stub" if delivery.bootstrap.boot_url and not delivery.to_host else "data"
            audit.note_machine_read(what, delivery.owner)
            if delivery.as_secret:
                audit.note_read("Secret", delivery.owner.namespace, str(delivery.owner.config_name))
