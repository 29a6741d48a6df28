"""Which of a fleet's Machines go when it has too many, and how. All of it needs the whole namespace."""

from contextlib import suppress

from django.db.models import Q, QuerySet

from bootstrap_api.actions.fleets import replicas
from bootstrap_api.actions.nodes.retirement import begin_retirement
from bootstrap_api.actions.store.conditions import Waiting
from bootstrap_api.actions.store.events import record_event
from bootstrap_api.actions.store.lookups import members_of
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Conflict
from bootstrap_api.models import InitLock, KubeadmControlPlane, Machine, MachineFleet, NodeState
from bootstrap_api.names import SCALING_DOWN
from bootstrap_api.render.inputs import Path

_ORDERS = {"Newest": "-id", "Oldest": "id", "Random": "uid"}
# Its host is in the cluster, whether or not the service has found its Node yet.
_RUNS = (
    Q(joined_at__isnull=False) | Q(boot_result="success") | Q(data_path=Path.INIT, served_at__isnull=False)
)
# It may leave a Node or an etcd member behind: from before a reset, or from a join that is half done.
_NEEDS_RETIRING = _RUNS | ~Q(last_node_uid="") | Q(control_plane=True, served_at__isnull=False)


def scale_down(tx: Transaction, fleet: MachineFleet, wanted: int, batch: int) -> int:
    """Returns how many Machines there were too many, which is negative if there are too few.

    One that is being retired is neither surplus nor replaced before it has gone.
    """
    tx.flush(Machine)
    if (made := members_of(fleet).count()) <= wanted:  # an index alone tells that
        return made - wanted
    if (surplus := _staying(fleet).count() - wanted) <= 0:
        return 0
    ids = list(_rank(tx, fleet).values_list("id", flat=True)[:surplus])
    chosen = members_of(fleet).filter(id__in=ids)
    unjoined = chosen.exclude(_NEEDS_RETIRING)
    if claimed := unjoined.filter(claimed=True).count():
        message = (
            f"{SCALING_DOWN} removed {claimed} claimed Machines. Their hosts keep running until you stop "
            "them."
        )
        _warn(tx, fleet, "ClaimedMachinesRemoved", message)
    replicas.remove_machines(tx, fleet, unjoined)
    _retire(tx, fleet, chosen.filter(_NEEDS_RETIRING), batch)
    return surplus


def check_scaled_down(tx: Transaction, fleet: MachineFleet, wanted: int) -> None:
    """Raises Waiting if `scale_down` has had to leave a Machine."""
    tx.flush(Machine)
    if not fleet.due_at and _staying(fleet).count() > wanted:
        message = "Scaling down would retire the cluster's last control plane. Join another first."
        raise Waiting("LastControlPlane", message, is_fault=True)


def _staying(fleet: MachineFleet) -> QuerySet[Machine]:
    return members_of(fleet).filter(retiring_since=None)


def _rank(tx: Transaction, fleet: MachineFleet) -> QuerySet[Machine]:
    """Returns the Machines, with those first that the cluster will miss the least."""
    lock = tx.get(InitLock, fleet.namespace, fleet.cluster_name)
    default = "Oldest" if isinstance(fleet, KubeadmControlPlane) else "Random"
    traits = {
        "holds_lock": Q(name=lock.holder_name if lock else ""),
        "runs": _RUNS,
        "may_be_joining": Q(joined_at=None, served_at__isnull=False, boot_result=""),
        "has_node": ~Q(node_state=NodeState.DELETED),
        "is_alive": ~Q(node_state=NodeState.UNKNOWN),
        "is_ready": ~Q(node_state=NodeState.NOT_READY),
    }
    policy = _ORDERS[fleet.spec.get("deletion", {}).get("order", default)]
    members = _staying(fleet).alias(**traits)
    return members.order_by("-marked_for_deletion", "claimed", *traits, "-outdated", policy)


def _retire(tx: Transaction, fleet: MachineFleet, machines: QuerySet[Machine], batch: int) -> None:
    begun = 0
    for machine in (found := tx.query(machines.order_by("joined_at", "id")[:batch])):
        with suppress(Conflict):  # it is the last control plane
            begin_retirement(tx, machine, resets=False, force=False)
            begun += 1
    if len(found) == batch:
        fleet.due_at = tx.now
    if begun:
        message = (
            f"{SCALING_DOWN} retires {begun} Machines: their Nodes are drained and deleted. Their hosts keep "
            "running until you stop them."
        )
        _warn(tx, fleet, "RetiringMachines", message)


def _warn(tx: Transaction, fleet: MachineFleet, reason: str, message: str) -> None:
    record_event(tx, fleet, reason, message, warning=True)
    tx.context.warnings.append(f"{fleet.key}: {message}")
