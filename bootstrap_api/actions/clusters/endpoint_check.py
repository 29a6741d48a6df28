"""Looks at a Cluster's endpoint just before its init data first goes out.

The store may not know that the cluster runs: it may come from an old backup, or the Cluster may have been
deleted and applied again. A second `kubeadm init` would then split the cluster in two.
"""

from bootstrap_api.actions.clusters.certificates import load_key_pair
from bootstrap_api.actions.clusters.reachability import find_access, suggest_import
from bootstrap_api.actions.clusters.status import check_unpaused, mark_found_running
from bootstrap_api.actions.store import locks
from bootstrap_api.actions.store.conditions import Waiting
from bootstrap_api.actions.store.events import record_event
from bootstrap_api.actions.store.transaction import AfterCommitStep, Transaction, WriteContext
from bootstrap_api.models import Cluster, Machine
from bootstrap_api.names import Purpose
from bootstrap_api.workload import members
from bootstrap_api.workload.access import Access
from bootstrap_api.workload.deadlines import time_limit
from bootstrap_api.workload.transport import ANOTHER_CLUSTER, WorkloadError, open_transport

_LOOK_SECONDS = 1.5
_ANSWERS = (ANOTHER_CLUSTER, "WorkloadCertificateRefused", "WorkloadRefused")


def check_endpoint_free(tx: Transaction, machine: Machine) -> None:
    """Raises Waiting until this request has looked at the endpoint, and if the data must then stay here."""
    cluster = tx.require(Cluster, machine.namespace, machine.cluster_name)
    if not cluster.endpoint:
        return
    if not tx.context.may_dial:
        if in_use := machine.endpoint_in_use:  # the last look stands
            raise Waiting(in_use[0], in_use[1])
        return
    checks = tx.context.find_steps(CheckEndpoint)
    if (check := checks.get(machine.uid)) is None:
        try:
            access, ca = find_access(tx, cluster), load_key_pair(tx, cluster, Purpose.CA, with_key=False)
        except Waiting:
            return
        check = CheckEndpoint(cluster, machine, access, ca.certificate)
        check.is_required = not checks  # making the keys may have used up the time for steps
        tx.context.add_step(machine.uid, check)
    if check.wait:
        raise check.wait


class CheckEndpoint(AfterCommitStep):
    """Looks at the endpoint, and decides whether the holder's init data may go out in this reply."""

    def __init__(self, cluster: Cluster, holder: Machine, access: Access, ca: str) -> None:
        self._cluster, self._holder, self._access, self._ca = cluster, holder, access, ca
        self._found: bool | Waiting = False
        self.wait: Waiting | None = Waiting(
            "CheckingEndpoint", "The service looks at the endpoint before init data goes out. Ask again."
        )

    def run(self, context: WriteContext) -> locks.Scope:
        self._found = _look(self._access, self._ca)
        return locks.whole(self._cluster.namespace)

    def record(self, tx: Transaction) -> None:
        cluster, machine, found = tx.reload(self._cluster), tx.reload(self._holder), self._found
        if not (cluster and machine):
            return
        self.wait, in_use = None, None
        if isinstance(found, Waiting):
            message = f"A host that runs kubeadm init now would start a second cluster. {found}"
            message += suggest_import(cluster) * (found.reason == ANOTHER_CLUSTER)
            if (in_use := [found.reason, message]) != machine.endpoint_in_use:
                record_event(tx, machine, found.reason, message, warning=True)
            self.wait = Waiting(found.reason, message)
        elif found:
            try:
                check_unpaused(cluster)
                mark_found_running(tx, cluster, cluster.endpoint)
            except Waiting as paused:
                self.wait = paused
        machine.endpoint_in_use = in_use
        tx.enqueue_reconcile(machine)


def _look(access: Access, ca: str) -> bool | Waiting:
    """Returns whether this cluster runs at the endpoint, or a Waiting if something else answers there."""
    try:
        with time_limit(_LOOK_SECONDS):
            if members.is_initialized(open_transport(access), ca):
                return True
    except WorkloadError as error:
        return Waiting(error.reason, str(error)) if error.reason in _ANSWERS else False
    message = (
        f"An API server with this cluster's CA answers at {access.server}, and its kubeadm init has not "
        "finished. Let it finish, or stop that host."
    )
    return Waiting("EndpointInUse", message)
