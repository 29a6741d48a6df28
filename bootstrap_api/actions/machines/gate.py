"""The gate, which paces a cluster's operations and joins alike. What it writes needs the whole namespace.

An operation needs a turn for each host that it disturbs. The control planes are one group with one turn,
which a join takes too. A fleet's workers are a group with as many turns as its `maxUnavailable`.
"""

from datetime import datetime, timedelta

from bootstrap_api.actions.clusters import key_rotation
from bootstrap_api.actions.clusters.versions import list_skipped_checks, select_planes
from bootstrap_api.actions.machines.lifecycle import WAITING_FOR_TURN
from bootstrap_api.actions.store.conditions import ETCD_HEALTHY, Waiting, find_condition
from bootstrap_api.actions.store.lookups import find_fleet
from bootstrap_api.actions.store.operations import select_unfinished, wake_operation
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Cluster, Machine, Operation, Phase
from bootstrap_api.render.inputs import Path
from bootstrap_api.schema.fleets.preflight import CONTROL_PLANE_STABLE
from bootstrap_api.schema.paths import section

JOIN_TIME = timedelta(minutes=10)

CONTROL_PLANES, _OTHER_WORKERS = "control planes", "workers"
_BROKEN = ""  # the group of a worker that was broken already, whose turn holds up no other
_WOKEN = 5  # when a turn ends. More than one, since the first may be paused.


class NoTurnFree(Waiting):
    """It holds for every host of the group that is not broken."""


def check_join(tx: Transaction, cluster: Cluster, machine: Machine) -> None:
    """Raises Waiting if an operation is in the way of the join, or a member of etcd that is down.

    kubeadm would refuse the latter, and without its check one more member could cost the quorum.
    """
    if (down := find_condition(cluster, ETCD_HEALTHY)) and _needs_stable_planes(tx, machine):
        raise Waiting(down["reason"], down["message"], is_fault=True)
    check_operations(tx, cluster, machine)


def check_operations(tx: Transaction, cluster: Cluster, machine: Machine) -> None:
    """Raises Waiting if an operation is in the way of the join."""
    _check_open(cluster)
    if machine.control_plane:
        key_rotation.check_ended(cluster)
    if _needs_stable_planes(tx, machine):
        _check_group(_list_turns(tx, cluster), CONTROL_PLANES, 1)


def _needs_stable_planes(tx: Transaction, machine: Machine) -> bool:
    return machine.control_plane and CONTROL_PLANE_STABLE not in list_skipped_checks(tx, machine)


def find_join_end(tx: Transaction, machine: Machine) -> datetime:
    """Returns when a join's turn ends. It runs from its delivery or renewal, or else from its start."""
    began = machine.served_at or machine.turn_at or tx.now
    if renewed := machine.turn_renewed_at:
        began = max(began, datetime.fromisoformat(renewed))
    return began + JOIN_TIME


def list_joining(tx: Transaction, cluster: Cluster) -> list[Machine]:
    """Returns the control planes that have had their join data for under ten minutes, and have not ended."""
    served = select_planes(cluster).filter(data_path=Path.CONTROL_PLANE_JOIN, served_at__isnull=False)
    return [each for each in tx.query(served) if not each.has_boot_ended and find_join_end(tx, each) > tx.now]


def group_of(machine: Machine) -> str:
    return CONTROL_PLANES if machine.control_plane else machine.fleet or _OTHER_WORKERS


def check_turn(
    tx: Transaction, cluster: Cluster, operation: Operation, machine: Machine, *, is_broken: bool
) -> None:
    """Raises Waiting unless the operation may disturb the host. A broken one need not wait for its group."""
    if machine.control_plane and operation.type == "Update":
        key_rotation.check_ended(cluster)
    turns = _list_turns(tx, cluster)
    for holder, name, _ in turns:
        if name == machine.name and not (is_broken and holder.phase == Phase.BLOCKED):
            raise Waiting(WAITING_FOR_TURN, f"{holder.title} is working on this host.")
    if is_broken:
        return
    check_admission(cluster, operation)
    _check_group(turns, group_of(machine), _count_turns(tx, machine))
    if machine.control_plane:
        _check_joins(tx, cluster, besides=machine)


def _check_joins(tx: Transaction, cluster: Cluster, besides: Machine | None = None) -> None:
    for other in list_joining(tx, cluster):
        if not (other.joined_at or (besides and other.uid == besides.uid)):
            raise Waiting(
                WAITING_FOR_TURN,
                f"{other.title} is joining. This goes on when that has joined, failed, or had its data for "
                "ten minutes.",
            )


def take_turn(
    tx: Transaction, cluster: Cluster, operation: Operation, machine: Machine, *, is_broken: bool
) -> None:
    """Gives the operation a turn for the host, or raises Waiting."""
    check_turn(tx, cluster, operation, machine, is_broken=is_broken)
    # A broken control plane may come back and be disturbed again, when the quorum has come to count on it.
    group = _BROKEN if is_broken and not machine.control_plane else group_of(machine)
    operation.turns = {**(operation.turns or {}), machine.name: group}
    operation.awaited_group = ""
    tx.save(operation)
    if machine.control_plane:  # which takes back the join data that nobody has yet
        tx.enqueue_machines(select_planes(cluster).filter(joined_at=None, served_at=None))


def end_turns(tx: Transaction, cluster: Cluster, operation: Operation, *, kept: set[str]) -> None:
    """Ends the operation's turns, except those for these Machines, and wakes what waits for them."""
    turns = operation.turns or {}
    operation.turns = {name: group for name, group in turns.items() if name in kept} or None
    tx.save(operation)
    for group in {group for name, group in turns.items() if name not in kept}:
        wake_waiting_operations(tx, cluster, group)
        if group == CONTROL_PLANES:
            tx.enqueue_machines(select_planes(cluster).filter(reason=WAITING_FOR_TURN), "-claimed")


def wake_waiting_operations(tx: Transaction, cluster: Cluster, group: str = "") -> None:
    """Wakes the first few that wait for this group, or for any."""
    waiting = select_unfinished(cluster).exclude(awaited_group="")
    for each in tx.query((waiting.filter(awaited_group=group) if group else waiting)[:_WOKEN]):
        wake_operation(tx, each)


def check_closing(tx: Transaction, cluster: Cluster, operation: Operation) -> None:
    """Raises Waiting while other work is under way. What is blocked is not waited for."""
    _check_open(cluster)
    for other in tx.query(select_unfinished(cluster).filter(phase=Phase.RUNNING).exclude(uid=operation.uid)):
        if any("startedAt" in step and "finishedAt" not in step for step in other.steps):
            raise Waiting(WAITING_FOR_TURN, f"{other.title} is under way.")
    _check_joins(tx, cluster)


def close(tx: Transaction, cluster: Cluster, operation: Operation) -> None:
    """Keeps every join and every other operation from a new turn, or raises Waiting."""
    check_closing(tx, cluster, operation)
    seize(tx, cluster, operation)


def seize(tx: Transaction, cluster: Cluster, operation: Operation) -> None:
    """Closes the gate at once, whatever is under way and whoever has closed it."""
    cluster.gate_closed_by = operation.name
    tx.save(cluster)
    tx.enqueue_machines(cluster.select(Machine, joined_at=None, served_at=None))


def reopen(tx: Transaction, cluster: Cluster, operation: Operation) -> None:
    """Opens the gate, if this operation has closed it."""
    if cluster.gate_closed_by != operation.name:
        return
    cluster.gate_closed_by = None
    tx.save(cluster)
    tx.enqueue_machines(cluster.select(Machine, reason=WAITING_FOR_TURN))
    for each in tx.query(select_unfinished(cluster)):
        wake_operation(tx, each)


def check_admission(cluster: Cluster, operation: Operation) -> None:
    """Raises Waiting if another operation has closed the gate."""
    if cluster.gate_closed_by != operation.name:
        _check_open(cluster)


def _check_open(cluster: Cluster) -> None:
    if name := cluster.gate_closed_by:
        raise NoTurnFree(WAITING_FOR_TURN, f'Operation "{name}" has the whole cluster to itself for now.')


def _list_turns(tx: Transaction, cluster: Cluster) -> list[tuple[Operation, str, str]]:
    """Returns each turn's holder, Machine and group."""
    holders = tx.query(select_unfinished(cluster).filter(turns__isnull=False))
    return [(holder, name, group) for holder in holders for name, group in holder.turns.items()]


def _check_group(turns: list[tuple[Operation, str, str]], group: str, most: int) -> None:
    if len(taken := [(holder, name) for holder, name, each in turns if each == group]) >= most:
        holder, name = taken[0]
        limit = "one control plane" if group == CONTROL_PLANES else f"{most} of these workers"
        raise NoTurnFree(
            WAITING_FOR_TURN,
            f'The cluster spares {limit} at a time, and {holder.title} is working on Machine "{name}". '
            "This goes on when that has ended or is cancelled.",
        )


def _count_turns(tx: Transaction, machine: Machine) -> int:
    if machine.control_plane or not (fleet := find_fleet(tx, machine.namespace, machine.fleet)):
        return 1
    most = section(fleet.spec, "rollout", "strategy", "rollingUpdate").get("maxUnavailable", 0)
    return max(1, most if isinstance(most, int) else int(most.rstrip("%")) * fleet.spec["replicas"] // 100)
