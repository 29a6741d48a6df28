"""Reconciles that a request has left for later. Rows are claimed under SKIP LOCKED, with a lease."""

from datetime import datetime
from itertools import groupby

from django.db import connection, transaction
from django.utils import timezone

from bootstrap_api.actions.kinds.reconcilers import RECONCILERS
from bootstrap_api.actions.requests.write import LEASE, write_transaction
from bootstrap_api.actions.store import database, locks
from bootstrap_api.models import Cluster, ClusterClass, Job, Row


def is_anything_due() -> bool:
    """One statement without the ORM, since this is all that an idle service does each second."""
    columns: list[tuple[type[Row], str]] = [(Job, "due_at"), (Job, "leased_until"), (ClusterClass, "due_at")]
    columns += [(model, each.due_column) for model, each in RECONCILERS.items()]
    tests = [
        f"EXISTS (SELECT 1 FROM {model._meta.db_table} WHERE {column} <= %s)" for model, column in columns
    ]
    with connection.cursor() as cursor:
        now = connection.ops.adapt_datetimefield_value(timezone.now())
        cursor.execute(f"SELECT {' OR '.join(tests)}", [now] * len(tests))
        return bool(cursor.fetchone()[0])


def reconcile_next_batch() -> bool:
    """Reconciles one batch of each kind that is due, without dialling. Returns whether there was any."""
    spread = _spread_next_class()
    batches = [_reconcile_due(model, each.due_column, each.batch) for model, each in RECONCILERS.items()]
    return spread or any(batches)


def _claim(model: type[Row], column: str, size: int, leased_until: datetime) -> list[tuple[str, int]]:
    due = model._default_manager.filter(**{f"{column}__lte": timezone.now()})
    if not due.exists():
        return []
    with transaction.atomic():
        batch = due.select_for_update(skip_locked=True).order_by(column, "id")[:size]
        claimed = sorted(batch.values_list("namespace", "id"))
        model._default_manager.filter(id__in=[id_ for _, id_ in claimed]).update(**{column: leased_until})
    return claimed


def _spread_next_class() -> bool:
    """Makes a changed class's Clusters in other namespaces due, each under its own namespace's lock."""
    leased_until = timezone.now() + LEASE
    claimed = _claim(ClusterClass, "due_at", 1, leased_until)
    for cluster_class in ClusterClass.objects.filter(id__in=[id_ for _, id_ in claimed]):
        users = Cluster.objects.filter(class_key=cluster_class.key).exclude(namespace=cluster_class.namespace)
        for namespace in set(users.values_list("namespace", flat=True)):
            with write_transaction(locks.whole(namespace)) as tx:
                users.filter(namespace=namespace).update(topology_due_at=tx.now)
        ClusterClass.objects.filter(id=cluster_class.id, due_at=leased_until).update(due_at=None)
    return bool(claimed)


def _reconcile_due(model: type[Row], column: str, size: int) -> bool:
    claimed = _claim(model, column, size, timezone.now() + LEASE)
    for namespace, group in groupby(claimed, key=lambda pair: pair[0]):
        began = timezone.now()
        _reconcile(model, namespace, [id_ for _, id_ in group])
        database.let_others_write(began)
    return bool(claimed)


def _reconcile(model: type[Row], namespace: str, ids: list[int]) -> None:
    with database.logging_failure(f"Reconciling a {model.__name__} in namespace {namespace}"):
        try:
            with write_transaction(locks.whole(namespace), may_dial=False) as tx:
                tx.enqueue_each(model._default_manager.filter(id__in=ids).order_by("id"))
        except Exception:  # find the row that throws, which its lease then postpones
            if len(ids) == 1:
                raise
            for id_ in ids:
                _reconcile(model, namespace, [id_])
