"""Work that is due. Rows are claimed under SKIP LOCKED with a lease, so any number of workers may look."""

import logging
from datetime import timedelta
from itertools import groupby

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from bootstrap_api.actions import locks
from bootstrap_api.actions.change import change
from bootstrap_api.actions.tokens import time_to_live
from bootstrap_api.actions.transaction import INLINE_MACHINES
from bootstrap_api.actions.visits import visit_cluster
from bootstrap_api.models import Cluster, Machine

logger = logging.getLogger(__name__)

_LEASE = timedelta(seconds=30)


def due_clusters() -> QuerySet[Cluster]:
    now = timezone.now()
    return Cluster.objects.filter(Q(leased_until=None) | Q(leased_until__lte=now), due_at__lte=now)


def due_machines() -> QuerySet[Machine]:
    return Machine.objects.filter(due_at__lte=timezone.now())


def visit_next_cluster() -> bool:
    """Visit the cluster that has waited longest. Returns whether there was one."""
    if not due_clusters().exists():  # an idle worker must not take SQLite's write lock
        return False
    with transaction.atomic():
        cluster = due_clusters().select_for_update(skip_locked=True).order_by("due_at").first()
        if cluster is None:
            return False
        # A killed worker's lease must end while the tokens are still alive.
        leased_until = timezone.now() + min(_LEASE, time_to_live() / 2)
        Cluster.objects.filter(id=cluster.id).update(leased_until=leased_until)
    try:
        visit_cluster(cluster)
    except Exception:  # the lease postpones it, and the other clusters go on
        logger.exception("The visit to Cluster %s failed", cluster)
    else:
        Cluster.objects.filter(id=cluster.id, leased_until=leased_until).update(leased_until=None)
    return True


def reconcile_next_machines() -> bool:
    """Reconcile one batch of due machines, without dialling. Returns whether there were any."""
    if not due_machines().exists():
        return False
    with transaction.atomic():
        batch = due_machines().select_for_update(skip_locked=True).order_by("due_at", "id")[:INLINE_MACHINES]
        claimed = sorted(batch.values_list("namespace", "id"))
        Machine.objects.filter(id__in=[id_ for _, id_ in claimed]).update(due_at=timezone.now() + _LEASE)
    for namespace, group in groupby(claimed, key=lambda pair: pair[0]):
        _reconcile(namespace, [id_ for _, id_ in group])
    return bool(claimed)


def _reconcile(namespace: str, ids: list[int]) -> None:
    try:
        with change(locks.whole(namespace), may_dial=False) as tx:
            for machine in tx.query(Machine.objects.filter(id__in=ids).order_by("-control_plane", "id")):
                tx.wake(machine)
    except Exception:  # find the row that throws, which its lease then postpones
        if len(ids) == 1:
            logger.exception("Reconciling a Machine in namespace %s failed", namespace)
        else:
            for id_ in ids:
                _reconcile(namespace, [id_])
