"""Where each cluster and its machines stand, for `status` and `wait`.

It reads no sealed column, so it needs no key, and does not count as a fetch.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import Count, Min, Q, QuerySet
from django.utils import timezone

from bootstrap_api import exchange, limits
from bootstrap_api.actions.clusters.addons import ADDONS_APPLIED
from bootstrap_api.actions.fleets.in_place import UPDATE
from bootstrap_api.actions.machines import lifecycle
from bootstrap_api.actions.machines.agents import AGENT_AWAY, AGENT_MISSING
from bootstrap_api.actions.machines.delivery import describe_bootstrap
from bootstrap_api.actions.service import servers
from bootstrap_api.actions.store.conditions import (
    AGENT_CONNECTED,
    CERTIFICATES_EXPIRING,
    DATA_READY,
    ETCD_HEALTHY,
    INITIALIZED,
    KEYS_ROTATING,
    KUBEADM_CONFIG,
    MACHINES_CREATED,
    NODE_READY,
    NODES_HAVE_MACHINES,
    REACHABLE,
    REBOOT_REQUIRED,
    SERVING_APPROVED,
    SNAPSHOTS_CURRENT,
    SURGING,
    find_condition,
)
from bootstrap_api.actions.store.lookups import spares_of
from bootstrap_api.actions.store.operations import select_current
from bootstrap_api.errors import NotFound
from bootstrap_api.models import (
    FLEETS,
    Cluster,
    Fleet,
    Json,
    KubeadmControlPlane,
    Machine,
    MachinePool,
    NodeState,
    Operation,
    Store,
)
from bootstrap_api.schema.formats import format_time
from bootstrap_api.schema.redaction import redact_text

_Key = tuple[str, str]  # a cluster's namespace and name

# Reasons of a Cluster or a fleet that pass by themselves, besides those at which a Machine is only waiting.
_PASSING = ("Reconciling", "ScalingUp", "ApplyingAddons")
_OTHER_VERSION, _DIFFERS = "OtherVersion", "NotUpToDate"
_DUE, _JOINED = "Due", "Joined"
_NODE_NOTES = {
    NodeState.NOT_READY.value: ("NodeNotReady", "Nodes that are not ready"),
    NodeState.UNKNOWN.value: ("NodeStatusUnknown", "Nodes whose kubelet is silent"),
    _OTHER_VERSION: (_OTHER_VERSION, "Hosts that run another version than their Machine says"),
    _DIFFERS: (_DIFFERS, "Hosts that differ from the manifests"),
    AGENT_MISSING: (AGENT_MISSING, "Hosts whose agent has yet to be installed"),
    AGENT_AWAY: (AGENT_AWAY, "Hosts whose agent is not connected"),
    REBOOT_REQUIRED: (REBOOT_REQUIRED, "Hosts that ask for a reboot"),
}
_RECENT = timedelta(minutes=10)  # for so long, an operation's failure ends a `wait` that began after it
_SHOWN = ("namespace", "cluster_name", "name", "host", "control_plane", "status", "reason")
_STALE = timedelta(minutes=1)


class _Group(NamedTuple):
    """A cluster's Machines that have the same reason and state."""

    reason: str
    state: str
    size: int
    first: int  # the id of the oldest


def build_report(namespace: str = "", cluster: str = "", *, reason: str = "", list_all: bool = False) -> Json:
    """Returns the report. An empty `namespace` or `cluster` means all. `reason` narrows only the lists."""
    if not (namespace + cluster + reason).isprintable():  # PostgreSQL cannot even search for a NUL
        raise NotFound("No name or reason holds a control character.")
    scope = {"namespace": namespace} if namespace else {}
    members = {**scope, "cluster_name": cluster} if cluster else scope
    rows = Cluster.objects.filter(**scope, **({"name": cluster} if cluster else {})).defer("sealed")
    clusters = {(row.namespace, row.name): row for row in rows}
    # Fleets are read first, so that one which says that it is complete has all of its Machines counted.
    fleets: dict[_Key, list[Fleet]] = defaultdict(list)
    for model in FLEETS:
        for fleet in model._default_manager.filter(**members).defer("sealed").order_by("name"):
            fleets[fleet.namespace, fleet.cluster_name].append(fleet)
    spares = {key: _find_surge_spare(own) for key, own in fleets.items()}
    machines = Machine.objects.filter(**members).exclude(id__in=[each.id for each in spares.values() if each])
    groups, nodes = _group_machines(machines), _count_nodes(machines)
    operations: dict[_Key, list[Json]] = defaultdict(list)
    for operation in select_current(Operation.objects.filter(**members)).defer("sealed"):
        operations[operation.namespace, operation.cluster_name].append(_describe_operation(operation))
    swept_at = Store.objects.values_list("swept_at", flat=True).first()

    wanted = {key: [each for each in own if reason in ("", each.reason)] for key, own in groups.items()}
    sizes = {key: _add_up(own) for key, own in wanted.items() if own}
    large = {key for key, size in sizes.items() if size > limits.MACHINES_IN_STATUS and not list_all}
    listed = _list_machines(machines.filter(reason=reason) if reason else machines, sizes.keys() - large)

    def describe(key: _Key) -> Json:
        return {
            "namespace": key[0],
            "name": key[1],
            "version": clusters[key].status.get("version", "") if key in clusters else "",
            "total": _add_up(groups[key]),
            "joined": nodes[key][_JOINED],
            "states": {
                state: _add_up(each for each in groups[key] if each.state == state)
                for state in lifecycle.state_rules()
            },
            "complete": _is_complete(clusters.get(key), fleets[key]) and not nodes[key][_DUE],
            "notes": [
                *_list_notes(key[1], clusters.get(key), fleets[key]),
                *_describe_spare(spares.get(key)),
                *_describe_nodes(clusters.get(key), nodes[key], swept_at, operations[key]),
            ],
            "operations": operations[key],
            "machines": listed.get(key, []),
            "reasons": _describe_groups(wanted[key]) if key in large else [],
        }

    keys = sorted({*clusters, *fleets, *groups})
    if cluster and not keys:
        where = f' in namespace "{namespace}"' if namespace else ""
        raise NotFound(f'There is no Cluster "{cluster}"{where}.')
    warnings = [
        sentence if exchange.confined_to() else f"{sentence} Read the log on {server.host}."
        for server in servers.list_running()
        for sentence in servers.describe_failing_parts(server)
    ]
    return {"clusters": list(map(describe, keys)), "warnings": warnings}


def _group_machines(machines: QuerySet[Machine]) -> dict[_Key, list[_Group]]:
    """Reads only an index."""
    groups: dict[_Key, list[_Group]] = defaultdict(list)
    kinds = lifecycle.with_state(machines).values_list("namespace", "cluster_name", "reason", "state")
    for namespace, cluster, *group in kinds.annotate(Count("id"), Min("id")):
        groups[namespace, cluster].append(_Group(*group))
    return groups


def _add_up(groups: Iterable[_Group]) -> int:
    return sum(each.size for each in groups)


def _count_nodes(machines: QuerySet[Machine]) -> dict[_Key, Counter[str]]:
    """Counts the joined Machines, and what is noted of those whose Nodes were observed, in one pass."""
    nodes: dict[_Key, Counter[str]] = defaultdict(Counter)
    kinds = machines.values(
        "namespace", "cluster_name", "node_state", "off_version", "differs", "agent_trouble", "needs_reboot"
    )
    is_due = Q(due_at__lte=timezone.now(), agent_digest__isnull=False)  # its reconcile may start an Update
    for kind in kinds.annotate(size=Count("id"), joined=Count("joined_at"), due=Count("id", filter=is_due)):
        own, size = nodes[kind["namespace"], kind["cluster_name"]], kind["size"]
        own[_JOINED] += kind["joined"]
        if kind["node_state"]:
            own[kind["node_state"]] += size
            own[kind["agent_trouble"]] += size
            own[_OTHER_VERSION] += size * kind["off_version"]
            own[_DIFFERS] += size * kind["differs"]
            own[REBOOT_REQUIRED] += size * kind["needs_reboot"]
            own[_DUE] += kind["due"]
    return nodes


def redact_messages(report: Json) -> None:
    """Hides from the report what a viewer does not see in the conditions that it quotes."""
    for cluster in report["clusters"]:
        examples = (group["example"] for group in cluster["reasons"])
        for each in (*cluster["notes"], *cluster["operations"], *cluster["machines"], *examples):
            each["message"] = redact_text(each["message"])


def _describe_operation(operation: Operation) -> Json:
    return {
        "name": operation.name,
        "type": operation.type,
        "phase": operation.phase,
        "message": operation.message,
        "awaitsOperator": "awaitsOperator" in operation.status,
        "steps": len(operation.steps),
        "stepsDone": operation.steps_done,
        "recent": not operation.finished_at or operation.finished_at > timezone.now() - _RECENT,
    }


def _find_surge_spare(fleets: list[Fleet]) -> Machine | None:
    """Returns the free Machine that a surge has added. No host need ever take it, so it is not counted."""
    for fleet in fleets:
        if isinstance(fleet, KubeadmControlPlane) and find_condition(fleet, SURGING):
            return spares_of(fleet).only("name", "fleet").order_by("id").last()
    return None


def _describe_spare(spare: Machine | None) -> Iterator[Json]:
    if spare:
        message = f'Machine "{spare.name}" is free for a host that replaces one that is out of date.'
        yield {"object": spare.fleet, "reason": "Surge", "message": message, "stuck": False}


def _is_complete(cluster: Cluster | None, fleets: list[Fleet]) -> bool:
    """Returns whether every Machine that the cluster's topology and fleets ask for has been made."""
    return (
        cluster is not None
        and not cluster.topology_due_at
        and find_condition(cluster, "TopologyReconciled").get("status") != "False"
        and all(
            describe_bootstrap(f, MACHINES_CREATED).ready for f in fleets if not isinstance(f, MachinePool)
        )
    )


def _list_notes(name: str, cluster: Cluster | None, fleets: list[Fleet]) -> Iterator[Json]:
    """Yields what holds up many machines at once, or keeps them from being made."""

    def note(subject: str, reason: str, message: str, *, may_be_stuck: bool = True) -> Json:
        is_stuck = may_be_stuck and reason not in (*_PASSING, *lifecycle.MEANINGS)
        return {"object": subject, "reason": reason, "message": message, "stuck": is_stuck}

    subject = f"Cluster/{name}"
    if cluster is None:
        yield note(subject, "WaitingForCluster", "This Cluster does not exist.")
    else:
        if find_condition(cluster, "Paused").get("status") == "True":
            yield note(subject, "Paused", "nothing changes, but tokens are kept alive.")
        # Before `kubeadm init`, there are no keys and nothing answers: that is no obstacle.
        later = (
            ("CertificatesAvailable", REACHABLE, ETCD_HEALTHY, ADDONS_APPLIED)
            if cluster.initialized_at
            else ()
        )
        for type_ in ("TopologyReconciled", INITIALIZED, *later):
            if (state := find_condition(cluster, type_)).get("status") == "False":
                # Whether `kubeadm init` is stuck shows on the Machine that is to run it.
                yield note(subject, state["reason"], state["message"], may_be_stuck=type_ != INITIALIZED)
        for type_ in (CERTIFICATES_EXPIRING, KEYS_ROTATING):
            if (state := find_condition(cluster, type_)).get("status") == "True":
                yield note(subject, state["reason"], state["message"], may_be_stuck=False)
        for type_ in (SNAPSHOTS_CURRENT, SERVING_APPROVED, NODES_HAVE_MACHINES):
            if (state := find_condition(cluster, type_)).get("status") == "False":
                yield note(subject, state["reason"], state["message"], may_be_stuck=False)
    for fleet in fleets:
        if state := find_condition(fleet, KUBEADM_CONFIG):
            yield note(fleet.key, state["reason"], state["message"])
        type_ = DATA_READY if isinstance(fleet, MachinePool) else MACHINES_CREATED
        if not (made := describe_bootstrap(fleet, type_)).ready or isinstance(fleet, MachinePool):
            yield note(fleet.key, made.reason, made.message, may_be_stuck=not made.ready)


def _describe_nodes(
    cluster: Cluster | None, counts: Counter[str], swept_at: datetime | None, operations: list[Json]
) -> list[Json]:
    """Returns notes on what was last seen of the cluster's Nodes, and on its age if no worker observes it."""
    if not (cluster and cluster.initialized_at):
        return []
    notes = [
        (reason, f"{what}: {counts[key]}.") for key, (reason, what) in _NODE_NOTES.items() if counts[key]
    ]
    if swept_at and swept_at < timezone.now() - _STALE:
        notes.append(("NotWatched", f"No worker has observed this cluster since {format_time(swept_at)}."))
    is_updating = any(each["type"] == UPDATE and each["phase"] != "Failed" for each in operations)
    return [
        {
            "object": f"Cluster/{cluster.name}",
            "reason": reason,
            "message": message,
            "stuck": reason in (_OTHER_VERSION, _DIFFERS) and not is_updating,
        }
        for reason, message in notes
    ]


def _load(machines: QuerySet[Machine]) -> QuerySet[Any]:
    return lifecycle.with_state(machines.only(*_SHOWN))


def _describe_machine(machine: Any) -> Json:
    ready = describe_bootstrap(machine, "Ready")
    later = (find_condition(machine, type_) for type_ in (NODE_READY, "UpToDate", AGENT_CONNECTED))
    noted = [*(c for c in later if c.get("status") != "True"), find_condition(machine, REBOOT_REQUIRED)]
    unmet = " ".join(f"{c['reason']}: {c['message']}" for c in noted if c)
    return {
        "name": machine.name,
        "host": machine.host_name,
        "role": "control-plane" if machine.control_plane else "worker",
        "phase": machine.status.get("phase", "Pending"),
        "state": machine.state,
        "reason": ready.reason,
        "message": ready.message or unmet,
    }


def _list_machines(machines: QuerySet[Machine], keys: set[_Key]) -> dict[_Key, list[Json]]:
    """Returns the machines of these clusters, from one query."""
    listed: dict[_Key, list[Json]] = {key: [] for key in keys}
    near = machines.filter(namespace__in={key[0] for key in keys}, cluster_name__in={key[1] for key in keys})
    for machine in _load(near).order_by("-control_plane", "name").iterator():
        if (key := (machine.namespace, machine.cluster_name)) in keys:
            listed[key].append(_describe_machine(machine))
    return listed


def _describe_groups(groups: list[_Group]) -> list[Json]:
    examples = _load(Machine.objects.all()).in_bulk([each.first for each in groups])
    return [
        {"count": each.size, "example": _describe_machine(examples[each.first])}
        for each in sorted(groups, key=lambda each: (-each.size, each.reason, each.state))
        if each.first in examples  # unless it was deleted just now
    ]
