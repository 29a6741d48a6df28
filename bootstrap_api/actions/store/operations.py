"""Finds, adds and wakes Operations, for the actions that lie below `actions/operations/`."""

import re
from typing import Any

from django.db.models import Case, Exists, OuterRef, Q, QuerySet, When

from bootstrap_api.actions.store.schedule import schedule_job
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Cluster, Machine, Operation, Phase
from bootstrap_api.schema.clusters.operation import SCHEMA
from bootstrap_api.schema.fleets.machine_naming import random_suffix


def select_operations(cluster: Cluster) -> QuerySet[Operation]:
    return cluster.select(Operation).order_by("id")


def select_unfinished(cluster: Cluster) -> QuerySet[Operation]:
    return select_operations(cluster).filter(finished_at=None)


def is_being_restored(cluster: Cluster) -> bool:
    name = cluster.gate_closed_by
    return bool(name) and select_unfinished(cluster).filter(name=name, type="Restore").exists()


def select_holding(machine: Machine) -> QuerySet[Operation]:
    """Selects those that have a turn for the Machine."""
    own = Operation.objects.filter(namespace=machine.namespace, cluster_name=machine.cluster_name)
    return own.filter(finished_at=None, turns__has_key=machine.name)


def select_current(operations: QuerySet[Operation]) -> QuerySet[Operation]:
    """Selects the unfinished ones, and the failed ones that no later one of their type has followed.

    Those that may need a person come first, and those that wait for their first turn last.
    """
    same = {column: OuterRef(column) for column in ("namespace", "cluster_name", "type")}
    is_followed = Exists(
        Operation.objects.filter(**same, created_at__gte=OuterRef("finished_at")).exclude(id=OuterRef("id"))
    )
    current = operations.filter(Q(finished_at=None) | Q(~is_followed, phase=Phase.FAILED))
    phases = (Phase.FAILED, Phase.BLOCKED, Phase.RUNNING)
    rank = Case(*(When(phase=phase, then=place) for place, phase in enumerate(phases)), default=len(phases))
    return current.order_by(rank, "id")


def add_operation(
    tx: Transaction, cluster: Cluster, type_: str, *machines: Machine, **options: Any
) -> Operation:
    """Makes an Operation, which is checked and planned before the commit. Needs the whole namespace.

    If its type refuses it, it is stored as Failed.
    """
    subject = (machines[0].other_name or machines[0].name) if len(machines) == 1 else cluster.name
    stem = "-".join(re.findall("[A-Z][a-z]*", type_) + re.findall("[a-z0-9]+", subject[:40])).lower()
    while tx.get(Operation, cluster.namespace, name := f"{stem}-{random_suffix()}"):
        pass
    spec = {"clusterName": cluster.name, "type": type_, "machines": [each.name for each in machines]}
    spec |= {key: value for key, value in options.items() if value}
    operation = Operation(namespace=cluster.namespace, name=name)
    assign_operation(tx, operation, SCHEMA.admit({"metadata": {"name": name}, "spec": spec}, "v1").object)
    tx.context.added_operations.append(operation)
    return operation


def assign_operation(tx: Transaction, operation: Operation, stored: dict[str, Any]) -> None:
    """Gives the Operation its admitted content, and sets the columns that mirror it."""
    operation.assign(stored)
    operation.cluster_name, operation.type = operation.spec["clusterName"], operation.spec["type"]
    tx.enqueue_reconcile(operation)


def wake_operation(tx: Transaction, operation: Operation) -> None:
    """Has the Operation's steps tried now, since what they wait for may have happened."""
    if cluster := tx.get(Cluster, operation.namespace, operation.cluster_name):
        schedule_job(tx, cluster, operation.job)


def find_retire_operation(tx: Transaction, machine: Machine) -> Operation | None:
    retirement = machine.retirement
    return tx.get(Operation, machine.namespace, retirement["operation"]) if retirement else None


def wake_retire_operation(tx: Transaction, machine: Machine) -> None:
    if operation := find_retire_operation(tx, machine):
        wake_operation(tx, operation)
