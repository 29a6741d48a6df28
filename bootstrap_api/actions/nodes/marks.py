"""The labels and taints that a Machine keeps on its Node. Two annotations there say which are ours."""

from datetime import datetime

from bootstrap_api import names
from bootstrap_api.actions.clusters.reachability import request_observation
from bootstrap_api.actions.clusters.status import is_paused
from bootstrap_api.actions.store.lookups import is_reached_by_ssh
from bootstrap_api.actions.store.public_url import find_public_url
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Cluster, Json, Machine
from bootstrap_api.workload.nodes import Node

_ROLES = "node-role.kubernetes.io"
_RESTRICTED, _CLUSTER_API = "node-restriction.kubernetes.io", "node.cluster.x-k8s.io"


def note_marks(tx: Transaction, machine: Machine) -> None:
    """Stores what a joined Machine's Node is to have, where it can be read without unsealing."""
    wanted = _find_wanted(tx, machine) if machine.joined_at else None
    if wanted != machine.node_marks:
        machine.node_marks = wanted
        if tx.holds_namespace and (cluster := tx.get(Cluster, machine.namespace, machine.cluster_name)):
            request_observation(tx, cluster)


def find_start(tx: Transaction, machine: Machine) -> datetime:
    """Returns the earliest time, in whole seconds, at which the Machine's data can have made a Node."""
    start = machine.created_at if machine.own_data_secret else machine.served_at or tx.now
    return start.replace(microsecond=0)


def note_older_node(tx: Transaction, machine: Machine) -> None:
    """Records that the Node that it has just been given may have been running before it, as in a recovery.

    Such a Node is long initialized, and keeps what an earlier Machine has set on it.
    """
    machine.inherits_node_from_before = find_start(tx, machine).isoformat()


def _find_wanted(tx: Transaction, machine: Machine) -> Json | None:
    if is_paused(None, machine):
        return {"paused": True}
    taints: dict[str, list[Json]] = {"Always": [], "OnInitialization": []}
    for taint in machine.spec.get("taints", ()):
        taints[taint["propagation"]].append({key: taint[key] for key in taint if key != "propagation"})
    wanted: Json = {
        "labels": _select_labels(machine),
        "offered": _select_offered(machine),
        "taints": taints["Always"],
        "initial": taints["OnInitialization"] if machine.awaits_initial_taints else [],
    }
    if (
        machine.agent
        and is_reached_by_ssh(tx, machine)
        and (address := tx.read_once(find_public_url).reachable_address())
    ):
        wanted["address"] = address
    if before := machine.inherits_node_from_before:
        return {**wanted, "inheritsBefore": before}
    return wanted if any(wanted.values()) else None


def _select_labels(machine: Machine) -> dict[str, str]:
    labels = {key: value for key, value in machine.labels.items() if _is_copied(key)}
    withheld, from_fleet = machine.registrar_labels or {}, (machine.propagated_keys or {}).get("labels", ())
    return {key: value for key, value in labels.items() if key in from_fleet or withheld.get(key) != value}


def _select_offered(machine: Machine) -> dict[str, str]:
    """Returns its fleet's other labels, which give way to a value that the Node has from elsewhere."""
    keys, labels = (machine.propagated_keys or {}).get("labels", ()), machine.labels
    return {key: labels[key] for key in keys if key in labels and is_for_node(key) and not _is_copied(key)}


def is_for_node(key: str) -> bool:
    """Returns whether a label of a template is meant for Nodes, and not for Cluster API's own objects."""
    return _is_copied(key) or not _is_in(key, "cluster.x-k8s.io")


def _is_copied(key: str) -> bool:
    return key.startswith(f"{_ROLES}/") or _is_in(key, _RESTRICTED) or _is_in(key, _CLUSTER_API)


def _is_in(key: str, domain: str) -> bool:
    return f".{key.rpartition('/')[0]}".endswith(f".{domain}")


def plan_patch(marks: Json | None, node: Node) -> Json:
    """Returns the merge patch that gives the Node its marks and takes back earlier ones, or nothing."""
    marks = marks or {}
    if marks.get("paused"):
        return {}
    labels, taints = marks.get("labels", {}), {_name(taint): taint for taint in marks.get("taints", ())}
    before = marks.get("inheritsBefore")
    our_labels, our_taints = (
        [] if before else node.annotations.get(key, "").split(",")
        for key in (names.NODE_LABELS, names.NODE_TAINTS)
    )
    for key, value in marks.get("offered", {}).items():
        if key in our_labels or node.labels.get(key, value) == value:
            labels = {**labels, key: value}
    label_patch = {key: None for key in our_labels if key in node.labels and key not in labels}
    label_patch |= {key: value for key, value in labels.items() if node.labels.get(key) != value}

    present = {_name(taint): taint for taint in node.taints}
    result = {name: taint for name, taint in present.items() if name in taints or name not in our_taints}
    for name, taint in taints.items():
        if name not in result or result[name].get("value", "") != taint.get("value", ""):
            result[name] = taint
    if not before or node.created_at >= datetime.fromisoformat(before):
        for taint in marks.get("initial", ()):
            result.setdefault(_name(taint), taint)

    records = {names.NODE_LABELS: ",".join(sorted(labels)), names.NODE_TAINTS: ",".join(sorted(taints))}
    if "address" in marks:
        records[names.NODE_SERVICE_ADDRESS] = marks["address"]
    records = {key: text for key, text in records.items() if node.annotations.get(key, "") != text}
    if not (label_patch or records or result != present):
        return {}
    metadata = {"labels": label_patch, "annotations": {key: text or None for key, text in records.items()}}
    return {"metadata": metadata, "spec": {"taints": list(result.values())}}


def _name(taint: Json) -> str:
    return f"{taint['key']}:{taint['effect']}"
