"""What a control plane that is being restored asks for, with its agent's or its boot credential."""

from collections.abc import Iterator

from bootstrap_api.actions.clusters.init_lock import find_own_lock
from bootstrap_api.actions.machines import credentials
from bootstrap_api.actions.operations import progress, restore_hosts
from bootstrap_api.actions.requests.write import write_transaction
from bootstrap_api.actions.snapshots import archive, fitness
from bootstrap_api.actions.store import audit, locks
from bootstrap_api.actions.store.operations import wake_operation
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Forbidden
from bootstrap_api.models import Cluster, Machine, Operation


def report_member(seen: Machine, member: str, *, by_agent: bool) -> None:
    """Stores the host's member of the new etcd. It locks the namespace, and a repeat is safe."""
    with write_transaction(locks.whole(seen.namespace), may_dial=False) as tx:
        machine = credentials.check_again(tx, seen)
        step = restore_hosts.INSPECT if by_agent else restore_hosts.AWAIT_FOUNDER
        operation = _require_restore(tx, machine, step.name)
        plan = restore_hosts.read_plan(operation)
        members = {**(plan["members"] if by_agent else {}), machine.name: member}
        operation.restoration = {**plan, "members": members}
        tx.save(operation)
        if not by_agent:  # which starts the cluster whatever becomes of the operation
            progress.commit_steps(tx, operation)
            wake_operation(tx, operation)


def open_snapshot(machine: Machine, *, by_agent: bool) -> tuple[int, Iterator[bytes]]:
    """Returns the size and the pieces of etcd's file."""
    tx, step = Transaction(), restore_hosts.UNPACK if by_agent else restore_hosts.AWAIT_FOUNDER
    name = _require_restore(tx, machine, step.name).spec["snapshot"]
    snapshot = fitness.require_snapshot(tx.require(Cluster, machine.namespace, machine.cluster_name), name)
    audit.note_read("Cluster snapshot", machine.namespace, machine.cluster_name, name)
    return snapshot.size, archive.read_data(snapshot)


def _require_restore(tx: Transaction, machine: Machine, step_name: str) -> Operation:
    """Returns the Restore that is at this step, and waits there for this very host."""
    cluster = tx.require(Cluster, machine.namespace, machine.cluster_name)
    operation = tx.get(Operation, cluster.namespace, cluster.gate_closed_by or "")
    lock = find_own_lock(tx, machine)
    is_founder = lock and lock.fetched_at and not credentials.is_used_up(machine)
    for number in progress.list_next(operation) if operation else ():
        assert operation
        step = operation.steps[number]
        is_own = step["machine"] == machine.name if "machine" in step else is_founder
        if is_own and step["name"] == step_name:
            return operation
    raise Forbidden("This host is not being restored.")
