"""What needs a person in a Cluster, a fleet or a Host, even though no Machine says so."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from django.db.models import Count, Exists, Max, OuterRef, Q, QuerySet, Subquery, Value
from django.db.models.functions import Coalesce, Concat

from bootstrap_api.actions.fleets.pools import INPUTS_AVAILABLE
from bootstrap_api.actions.machines.lifecycle import MEANINGS
from bootstrap_api.actions.store.conditions import (
    CHECKS_PASSED,
    DATA_READY,
    ETCD_HEALTHY,
    KUBE_PROXY,
    KUBEADM_CONFIG,
    MACHINES_CREATED,
    REACHABLE,
    find_condition,
)
from bootstrap_api.actions.store.lookups import visible
from bootstrap_api.actions.store.operations import select_current
from bootstrap_api.admin.links import list_url
from bootstrap_api.admin.states import TROUBLES_SHOWN, needs_attention
from bootstrap_api.models import (
    FLEETS,
    ApiObject,
    Cluster,
    Host,
    Json,
    Machine,
    MachinePool,
    Operation,
    Phase,
)

# The conditions that can call for a person, each with the status at which it does.
_ALARMS = {
    MACHINES_CREATED: "False",
    DATA_READY: "False",
    INPUTS_AVAILABLE: "False",
    CHECKS_PASSED: "False",
    "CertificatesAvailable": "False",
    "CertificatesExpiring": "True",
    KUBEADM_CONFIG: "False",
    KUBE_PROXY: "False",
    "TopologyReconciled": "False",
    REACHABLE: "False",
    ETCD_HEALTHY: "False",
}
_PASSING = {
    "ScalingUp",
    "NotGenerated",
    "BootMayFail",
    *(reason for reason in MEANINGS if MEANINGS[reason].state == "waiting"),
}


class FleetState(NamedTuple):
    state: str  # as a Machine's
    reason: str
    message: str


def find_alarms(obj: ApiObject) -> Iterator[Json]:
    for condition in obj.status.get("conditions", ()):
        if _ALARMS.get(condition["type"]) != condition["status"] or condition.get("reason") in _PASSING:
            continue
        if condition["type"] != REACHABLE or (isinstance(obj, Cluster) and obj.initialized_at):
            yield condition


def list_alarms() -> list[tuple[str, ApiObject, Json]]:
    """Returns each alarm with its object and that one's kind. Those of Clusters come first."""
    clusters = visible(Cluster).only("namespace", "name", "status", "initialized_at")
    fleets = (visible(model).only("namespace", "name", "status") for model in FLEETS)
    return [
        (type(obj).__name__, obj, condition)
        for rows in (clusters, *fleets)
        for obj in rows.order_by("namespace", "name")
        for condition in find_alarms(obj)
    ]


def describe_operations(operations: QuerySet[Operation], **filters: str) -> dict[str, Any]:
    shown = list(select_current(operations).defer("sealed")[:TROUBLES_SHOWN])
    return {
        "operations": shown,
        "operations_url": list_url(Operation, **filters),
        "has_troubled_operation": any(each.phase in (Phase.BLOCKED, Phase.FAILED) for each in shown),
    }


def is_host_stuck() -> Q:
    """Returns the test for a Host that has no Machine of its fleet. A Machine that it holds speaks for it."""
    held = Machine.objects.filter(namespace=OuterRef("namespace"), name=OuterRef("machine_name"))
    # With the fleet among its filters, PostgreSQL may search the whole fleet for each Host.
    return ~Q(fleet=Coalesce(Subquery(held.values("fleet")), Value(""))) & Q(due_at=None)


def describe_stuck_hosts(hosts: QuerySet[Host], **filters: str) -> dict[str, Any]:
    """One line for the Hosts that wait for the same thing, and one for each of the others."""
    stuck = hosts.filter(is_host_stuck())
    groups = (
        stuck.filter(wait_digest__gt="")
        .values_list("namespace", "wait_digest")
        .annotate(Max("id"), Count("id"))
    )
    counts = {example: count for *_, example, count in groups}
    counts |= dict.fromkeys(stuck.filter(wait_digest="").values_list("id", flat=True), 1)
    return {
        "stuck_hosts": [
            {
                "host": host,
                "others": counts[host.id] - 1,
                "url": list_url(Host, namespace=host.namespace, cause=host.wait_digest),
            }
            for host in Host.objects.filter(id__in=list(counts)[:TROUBLES_SHOWN]).order_by(
                "namespace", "name"
            )
        ],
        "stuck_host_count": sum(counts.values()),
        "stuck_hosts_url": len(counts) > TROUBLES_SHOWN and list_url(Host, **filters, state="attention"),
    }


def with_troubled_machines(fleets: QuerySet[Any]) -> QuerySet[Any]:
    """Returns the fleets, each with the attribute that `find_fleet_state` reads."""
    key = Concat(Value(f"{fleets.model.__name__}/"), OuterRef("name"))
    members = Machine.objects.filter(namespace=OuterRef("namespace"), fleet=key)
    troubled = Exists(members.filter(needs_attention()))
    annotated: QuerySet[Any] = fleets.annotate(has_troubled_machines=troubled)
    return annotated


def find_fleet_state(fleet: Any) -> FleetState:
    if alarm := next(find_alarms(fleet), None):
        return FleetState("stuck", alarm.get("reason", ""), alarm.get("message", ""))
    is_pool = isinstance(fleet, MachinePool)
    progress = find_condition(fleet, DATA_READY if is_pool else MACHINES_CREATED)
    if progress.get("status") != "True":
        if not is_pool and fleet.has_troubled_machines:
            message = f"Some of its machines need attention. {progress.get('message', '')}"
            return FleetState("stuck", progress.get("reason", ""), message)
        return FleetState("waiting", progress.get("reason", ""), progress.get("message", ""))
    if is_pool:
        return FleetState("ready", "", "Its data is ready.")
    joined, wanted = fleet.status.get("readyReplicas", 0), fleet.spec["replicas"]
    message = f"{joined} of {wanted} joined. {find_condition(fleet, 'MachinesUpToDate').get('message', '')}"
    if fleet.has_troubled_machines:
        return FleetState("stuck", "", f"Some of its machines need attention. {message}")
    return FleetState("joined" if joined >= wanted else "waiting", "", message)
