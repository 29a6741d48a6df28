"""How the service reaches a workload cluster, and what it says when it cannot."""

from dataclasses import replace

from django.db import transaction
from django.db.models import F

from bootstrap_api.actions.clusters.certificates import load_key_pair, load_kubeconfig
from bootstrap_api.actions.clusters.key_rotation import find_lasting_ca
from bootstrap_api.actions.store import database
from bootstrap_api.actions.store.conditions import (
    REACHABLE,
    Waiting,
    clear_condition,
    find_condition,
    set_condition,
)
from bootstrap_api.actions.store.events import record_event
from bootstrap_api.actions.store.schedule import schedule_job
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Cluster, Json, Machine, Store
from bootstrap_api.names import PROGRAM, Purpose
from bootstrap_api.workload.access import Access
from bootstrap_api.workload.transport import ANOTHER_CLUSTER, Transport, WorkloadError, open_transport


def waiting_for_endpoint(cluster: Cluster) -> Waiting:
    return Waiting(
        "WaitingForEndpoint",
        f'Cluster "{cluster.name}" has no address. Set its spec.controlPlaneEndpoint, '
        "or apply it with ?endpoint=HOST:PORT.",
    )


def find_access(tx: Transaction, cluster: Cluster) -> Access:
    """Returns the address and credential for the workload cluster.

    A supplied kubeconfig wins over the CA key. Raises Waiting when there is neither.
    """
    if supplied := load_kubeconfig(tx, cluster):
        if supplied.ca_certificate:
            return supplied
        ca = load_key_pair(tx, cluster, Purpose.CA, with_key=False)
        return replace(supplied, ca_certificate=ca.certificate)
    if not cluster.endpoint:
        raise waiting_for_endpoint(cluster)
    try:
        signer = load_key_pair(tx, cluster, Purpose.CA, with_key=True)
    except Waiting as wait:
        other_way = f'A kubeconfig in Secret "{Purpose.KUBECONFIG.secret_name(cluster.name)}" would also do.'
        raise Waiting(wait.reason, f"{wait} {other_way}", is_fault=True) from None
    # A backup from before the keys were switched must still get in when the old ones have been dropped.
    lasting = find_lasting_ca(tx, cluster)
    return Access(f"https://{cluster.endpoint}", signer.certificate, signer=lasting or signer)


def dial(cluster: Cluster) -> Transport:
    """Returns the cluster's client, and gives the database connection back for the time of the calls."""
    access = find_access(Transaction(), cluster)
    database.release_connection()
    return open_transport(access)


def request_observation(tx: Transaction, cluster: Cluster) -> None:
    """Has the running cluster and its Nodes observed now, rather than when that is next due."""
    if cluster.initialized_at:
        schedule_job(tx, cluster, "observing")


def suggest_import(cluster: Cluster) -> str:
    return f" To keep that cluster instead, run `{PROGRAM} import {cluster.name} --ssh DEST`."


def is_partial(failure: WorkloadError | Waiting) -> bool:
    return isinstance(failure, WorkloadError) and failure.is_partial


def describe_failure(failure: WorkloadError | Waiting) -> Json:
    """Returns the form in which a job's row keeps it."""
    return {"reason": failure.reason, "message": str(failure), "is_partial": is_partial(failure)}


def record_contact(
    tx: Transaction, cluster: Cluster, failure: WorkloadError | Waiting | None, *, is_counted: bool = True
) -> None:
    """Records how the cluster answered. Needs the whole namespace.

    Requests stop dialling a cluster that fails, unless the failure is partial. `is_counted` adds it to the
    metric of failures to refresh tokens.
    """
    is_failing = failure is not None and not is_partial(failure)
    cluster.failing_since = (cluster.failing_since or tx.now) if is_failing else None
    if failure and is_counted and cluster.initialized_at:  # afterwards, or clusters queue for one row
        transaction.on_commit(lambda: Store.objects.update(refresh_failures=F("refresh_failures") + 1))
    reason, message = (failure.reason, str(failure)) if failure else ("Reachable", "")
    if reason == ANOTHER_CLUSTER:
        message += "" if cluster.initialized_at else suggest_import(cluster)
        set_condition(tx, cluster, ANOTHER_CLUSTER, True, reason, message)
    else:
        clear_condition(tx, cluster, ANOTHER_CLUSTER)
    if set_condition(tx, cluster, REACHABLE, not failure, reason, message):
        # Before `kubeadm init` has run, silence at the endpoint is what everybody expects.
        if failure and (cluster.initialized_at or reason != "WorkloadUnreachable"):
            record_event(tx, cluster, reason, message, warning=True)
        tx.enqueue_reconcile(cluster)
        if cluster.initialized_at:
            tx.enqueue_machines(cluster.select(Machine, data_ready=False))


def explain_failure(cluster: Cluster) -> Waiting | None:
    """Returns why the cluster cannot be reached, or None if it can."""
    contact = find_condition(cluster, REACHABLE)
    return Waiting(contact["reason"], contact["message"]) if cluster.failing_since and contact else None
