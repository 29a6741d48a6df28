"""The kinds with a reconciler, which brings an object's status and what it owns in line with its spec."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from bootstrap_api.actions.clusters.addons import reconcile_addons
from bootstrap_api.actions.clusters.status import reconcile_cluster
from bootstrap_api.actions.clusters.versions import request_first_reading
from bootstrap_api.actions.fleets.pools import reconcile_pool
from bootstrap_api.actions.fleets.present_template import take_template
from bootstrap_api.actions.fleets.reconcile import reconcile_fleet
from bootstrap_api.actions.fleets.up_to_date import provide_record, report_up_to_date
from bootstrap_api.actions.hosts.reconcile import reconcile_host
from bootstrap_api.actions.kinds.topology import reconcile_topology
from bootstrap_api.actions.machines.agents import report_agent
from bootstrap_api.actions.machines.reconcile import reconcile_machine
from bootstrap_api.actions.machines.renewals import start_renewal_if_due
from bootstrap_api.actions.nodes.marks import note_marks
from bootstrap_api.actions.operations.lifecycle import reconcile_operation
from bootstrap_api.actions.store.conditions import Waiting
from bootstrap_api.actions.store.transaction import INLINE_MACHINES, Transaction
from bootstrap_api.models import MACHINE_FLEETS, Cluster, Host, Machine, MachinePool, Operation, Row


class Reconciler(NamedTuple):
    reconcile: Callable[[Transaction, Any], None]
    due_column: str = "due_at"  # Celery reconciles a row once this time has come
    batch: int = INLINE_MACHINES  # how many due rows it takes on at a time


def _reconcile_whole_cluster(tx: Transaction, cluster: Cluster) -> None:
    reconcile_topology(tx, cluster)
    reconcile_cluster(tx, cluster)
    request_first_reading(tx, cluster)
    reconcile_addons(tx, cluster)


def _reconcile_whole_machine(tx: Transaction, machine: Machine) -> None:
    if machine.takes_template and tx.holds_namespace:
        machine.takes_template = False
        with suppress(Waiting):  # the reset has warned of it
            take_template(tx, machine)
    provide_record(tx, machine)
    reconcile_machine(tx, machine)
    report_agent(tx, machine)
    report_up_to_date(tx, machine)
    start_renewal_if_due(tx, machine)
    note_marks(tx, machine)


# Owners come before what they own. One pass over a fleet is a batch of Machines in itself.
RECONCILERS: dict[type[Row], Reconciler] = {
    Cluster: Reconciler(_reconcile_whole_cluster, "topology_due_at", batch=10),
    **dict.fromkeys(MACHINE_FLEETS.values(), Reconciler(reconcile_fleet, batch=10)),
    MachinePool: Reconciler(reconcile_pool),
    Operation: Reconciler(reconcile_operation),
    Host: Reconciler(reconcile_host),
    Machine: Reconciler(_reconcile_whole_machine),
}
