"""Starts a RenewCertificates when the certificates that an agent reports are due. It dials no cluster."""

from datetime import datetime, timedelta

from bootstrap_api.actions.clusters.expiry import find_notice
from bootstrap_api.actions.clusters.status import is_paused
from bootstrap_api.actions.clusters.versions import select_planes
from bootstrap_api.actions.machines.agents import is_managed
from bootstrap_api.actions.store.operations import add_operation, select_unfinished
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Cluster, Machine, NodeState

RENEW = "RenewCertificates"
START_KUBELET, RENEW_CONTROL_PLANE, RENEW_KUBELET = "StartKubelet", "RenewControlPlane", "RenewKubelet"

_TOGETHER = timedelta(hours=6)  # control planes that are due within this share one operation
_TRIES = (1, 2, 8)  # with the whole notice left, a half and an eighth
_LOOK_AGAIN = timedelta(seconds=20)


def list_ends(machine: Machine, *, of_kubelet: bool = False) -> list[datetime]:
    """Returns when a control plane's certificates end, or else its kubelet's, as its agent last said."""
    ends = (machine.certificate_ends or {}).get("kubelet" if of_kubelet else "controlPlane", ())
    return [datetime.fromisoformat(end) for end in ends]


def has_ended(machine: Machine, now: datetime, *, of_kubelet: bool = False) -> bool:
    return any(end <= now for end in list_ends(machine, of_kubelet=of_kubelet))


def start_renewal_if_due(tx: Transaction, machine: Machine) -> None:
    """Has the Machine reconciled again when its next certificate is due. A repeat is safe."""
    if not machine.certificate_ends or (machine.control_plane and not tx.holds_namespace):
        return
    cluster = tx.get(Cluster, machine.namespace, machine.cluster_name)
    if not (cluster and _can_renew(tx, cluster, machine)):
        return
    if _is_due(tx, cluster, machine, tx.now):
        if not tx.holds_namespace:
            machine.due_at = tx.now
            return
        others = tx.query(select_planes(cluster).order_by("joined_at", "id")) if machine.control_plane else ()
        soon = tx.now + _TOGETHER
        due = [m for m in others if _can_renew(tx, cluster, m) and _is_due(tx, cluster, m, soon)] or [machine]
        for each in due:
            record_try(tx, cluster, each)
        add_operation(tx, cluster, RENEW, *due)
    ahead = [when for _, when in _list_occasions(tx, cluster, machine) if when > tx.now]
    machine.due_at = min(filter(None, (machine.due_at, *ahead)), default=None)


def record_try(tx: Transaction, cluster: Cluster, machine: Machine) -> None:
    """Keeps the occasions until now from starting another renewal, whatever comes of this one."""
    machine.renewal_tried = sorted(_name_due(tx, cluster, machine, tx.now + _TOGETHER)) or None
    tx.save(machine)


def _can_renew(tx: Transaction, cluster: Cluster, machine: Machine) -> bool:
    """A host that is away holds up no other. It gets an operation of its own when it is back."""
    is_open = cluster.initialized_at and not is_paused(cluster, machine)
    return bool(is_open and machine.agent_due_at and is_managed(tx, machine))


def _list_occasions(tx: Transaction, cluster: Cluster, machine: Machine) -> list[tuple[str, datetime]]:
    """Returns each time at which a step is called for, with a name that begins with that step's."""
    occasions = []
    for end in list_ends(machine, of_kubelet=True):
        # A kubelet that runs renews its own, which its agent may not have reported yet.
        when = tx.now + _LOOK_AGAIN if end <= tx.now and machine.node_state == NodeState.READY else end
        occasions.append((f"{START_KUBELET if machine.control_plane else RENEW_KUBELET} {end} ended", when))
    if ends := list_ends(machine):
        notice = find_notice(tx, cluster)
        occasions += [
            (f"{RENEW_CONTROL_PLANE} {end} {n} due", end - notice / n) for end in ends for n in _TRIES
        ]
        occasions += [(f"{RENEW_CONTROL_PLANE} {end} ended", end) for end in ends]
    return occasions


def _name_due(tx: Transaction, cluster: Cluster, machine: Machine, until: datetime) -> set[str]:
    occasions = _list_occasions(tx, cluster, machine)
    return {name for name, when in occasions if when <= (until if name.endswith("due") else tx.now)}


def _is_due(tx: Transaction, cluster: Cluster, machine: Machine, until: datetime) -> bool:
    """What an operation has yet to do is left to that one."""
    if not (untried := _name_due(tx, cluster, machine, until) - set(machine.renewal_tried or ())):
        return False
    planned = {
        step["name"]
        for operation in tx.query(select_unfinished(cluster).filter(type=RENEW))
        for step in operation.steps
        if step.get("machine") == machine.name and "finishedAt" not in step
    }
    return any(name.partition(" ")[0] not in planned for name in untried)
