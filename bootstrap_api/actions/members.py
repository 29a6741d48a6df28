"""Finding a fleet's Machines, and a Machine's fleet."""

from django.db.models import QuerySet

from bootstrap_api.actions.transaction import Transaction
from bootstrap_api.models import MACHINE_FLEETS, Machine, MachineFleet


def members_of(fleet: MachineFleet) -> QuerySet[Machine]:
    return Machine.objects.filter(namespace=fleet.namespace, fleet=fleet.key)


def find_fleet(tx: Transaction, namespace: str, key: str) -> MachineFleet | None:
    kind, _, name = key.partition("/")
    return tx.get(MACHINE_FLEETS[kind], namespace, name) if key else None


def wake_fleet(tx: Transaction, machine: Machine) -> None:
    """What its fleet counts has changed. Needs the whole namespace."""
    if fleet := find_fleet(tx, machine.namespace, machine.fleet):
        tx.wake(fleet)


def find_by_host_name(tx: Transaction, namespace: str, name: str) -> Machine | None:
    """The Machine of that name, or else the one that was claimed under it."""
    rows = Machine.objects.filter(namespace=namespace)
    found = tx.query(rows.filter(name=name).union(rows.filter(host=name), all=True))
    return min(found, key=lambda machine: machine.name != name, default=None)
