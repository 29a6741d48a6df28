"""Makes and maintains the objects of a Cluster's topology."""

import copy
import time
from typing import NamedTuple

from bootstrap_api import names
from bootstrap_api.actions.fleets.classes import find_class
from bootstrap_api.actions.kinds import objects, registry
from bootstrap_api.actions.store.conditions import set_condition
from bootstrap_api.actions.store.events import record_event
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Invalid, Refusal, list_faults
from bootstrap_api.models import ApiObject, Cluster, Json, KubeadmConfig, Secret
from bootstrap_api.schema.kind import Schema
from bootstrap_api.schema.nodes import V1BETA2
from bootstrap_api.schema.reading.manifests import apply_manifest, outline
from bootstrap_api.schema.report import Report
from bootstrap_api.topology.cluster_checks import fit_to_class
from bootstrap_api.topology.desired import CONTROL_PLANE, TopologyInputs, Wanted, plan_objects, reference_to
from bootstrap_api.topology.patching import Blocked

_RECONCILED = "ReconcileSucceeded"
_WAITS = ("Paused", "WaitingForClusterClass", "WaitingForTemplate")
# Once a request has spent this long on topologies, it leaves the others to Celery.
_INLINE_SECONDS = 1


class _Write(NamedTuple):
    wanted: Wanted
    old: ApiObject | None
    stored: Json


def reconcile_topology(tx: Transaction, cluster: Cluster) -> None:
    """Brings the topology's objects in line with the Cluster and its class, if it is due.

    Every object is admitted before the first is written. Needs the whole namespace; a repeat is safe.
    """
    if not cluster.spec.get("topology"):
        cluster.topology_due_at = None  # it was due for its add-ons
    elif cluster.topology_due_at and tx.context.topologies.seconds > _INLINE_SECONDS:
        cluster.topology_due_at = tx.now
        tx.context.warnings.append(f'The topology of Cluster "{cluster.name}" follows in the background.')
    elif cluster.topology_due_at:
        began = time.monotonic()
        _reconcile(tx, cluster)
        cluster.topology_due_at = None
        tx.context.topologies.seconds += time.monotonic() - began
    if outcome := cluster.topology_outcome:  # also after a client has written the status
        set_condition(tx, cluster, "TopologyReconciled", outcome[0] == _RECONCILED, *outcome)


def _reconcile(tx: Transaction, cluster: Cluster) -> None:
    try:
        own, writes = _plan(tx, cluster)
    except Blocked as blocked:
        outcome = [blocked.reason, str(blocked)]
        tx.context.warnings.append(f'The topology of Cluster "{cluster.name}" waits. {blocked}')
        if blocked.reason not in _WAITS and outcome != cluster.topology_outcome:
            record_event(tx, cluster, blocked.reason, str(blocked), warning=True)
    else:
        outcome = [_RECONCILED, ""]
        _carry_out(tx, cluster, own, writes)
    cluster.topology_outcome = outcome


def _find_owned(tx: Transaction, cluster: Cluster) -> dict[str, ApiObject]:
    listed = (cluster.topology_objects or {}).items()
    found = {
        role: tx.get(registry.BY_NAME[kind].model, cluster.namespace, name) for role, (kind, name) in listed
    }
    return {role: obj for role, obj in found.items() if obj and _belongs(obj, cluster)}


def _belongs(obj: ApiObject, cluster: Cluster) -> bool:
    """Returns whether the topology owns the object.

    Labels count too, for objects that were exported and applied again.
    """
    labels = obj.labels
    is_labelled = (
        names.TOPOLOGY_OWNED_LABEL in labels and labels.get(names.CLUSTER_NAME_LABEL) == cluster.name
    )
    return is_labelled or bool(obj.topology_owner and obj.topology_owner["cluster"] == cluster.name)


def _plan(tx: Transaction, cluster: Cluster) -> tuple[Json, list[_Write]]:
    """Returns the Cluster as it should be stored, and its objects. Raises Blocked."""
    if cluster.paused:
        raise Blocked("Paused", "The Cluster is paused.")
    if (cluster_class := find_class(tx, cluster.namespace, cluster.spec["topology"])) is None:
        namespace, _, name = cluster.class_key.partition("/")
        raise Blocked(
            "WaitingForClusterClass", f'Create the ClusterClass "{name}" in namespace "{namespace}".'
        )
    document, report = {**cluster.document(), "spec": copy.deepcopy(cluster.spec)}, Report()
    document.pop("status", None)
    fit_to_class(document["spec"]["topology"], {}, cluster_class.spec, report, private=False)
    if report.faults:
        faults = list_faults(report.faults.values())
        raise Blocked(
            "TopologyInvalid", f'It does not fit the ClusterClass "{cluster_class.name}": {faults}.'
        )

    def find_template(schema: Schema, name: str) -> Json | None:
        template = tx.get(registry.BY_NAME[schema.kind].model, cluster_class.namespace, name)
        return template.document() if template else None

    current = {role: obj.document() for role, obj in _find_owned(tx, cluster).items()}
    wanted = plan_objects(TopologyInputs(document, cluster_class.spec, find_template, current))
    plane = next(each for each in wanted if each.role == CONTROL_PLANE)
    document["spec"].setdefault("controlPlaneRef", reference_to(plane.schema, plane.name))
    return _admit(registry.CLUSTER.schema, document, cluster), [
        _prepare(tx, cluster, each) for each in wanted
    ]


def _prepare(tx: Transaction, cluster: Cluster, wanted: Wanted) -> _Write:
    model, document = registry.BY_NAME[wanted.schema.kind].model, wanted.document
    old = tx.get(model, cluster.namespace, wanted.name)
    if old is None:
        if model is KubeadmConfig and tx.get(Secret, cluster.namespace, wanted.name):
            raise Blocked("NameTaken", f'Delete the Secret "{wanted.name}": {wanted.role} needs that name.')
    elif _belongs(old, cluster):
        last = old.topology_owner["outline"] if old.topology_owner else {}
        current = old.document()
        document = {part: apply_manifest(current[part], document[part], last.get(part)) for part in document}
        # Others may add labels, or scale what the topology does not. What hosts get is ours alone.
        own = wanted.document["spec"]
        document["spec"] |= {key: own[key] for key in ("template", "kubeadmConfigSpec") if key in own}
        if model is KubeadmConfig:
            document["spec"] = own
    else:
        raise Blocked(
            "NameTaken",
            f'{wanted.schema.kind} "{wanted.name}" exists and is not this topology\'s, but '
            f"{wanted.role} needs that name. Delete it, or change the class's naming template.",
        )
    stored = _admit(wanted.schema, document, old)
    _check_ignition(wanted, stored)
    return _Write(wanted, old, stored)


def _check_ignition(wanted: Wanted, stored: Json) -> None:
    """Checks the Ignition fragment before any object is written, rather than when this one is."""
    kind = registry.BY_NAME[wanted.schema.kind]
    try:
        if kind.config_at:
            objects.check_ignition(Transaction(), kind, wanted.name, stored)
    except Invalid as invalid:  # its messages may quote what a variable put there
        message = f"The patches leave {wanted.role} with an invalid {invalid.faults[0].field}."
        raise Blocked("PatchFailed", message) from None


def _admit(schema: Schema, stored: Json, old: ApiObject | None) -> Json:
    try:
        return schema.admit(schema.present(stored, V1BETA2), V1BETA2, old.document() if old else None).object
    except Invalid as invalid:
        message = f'{schema.kind} "{invalid.name}" would be invalid: {list_faults(invalid.faults)}.'
        raise Blocked("ObjectRefused", message) from None
    except Refusal as refusal:
        raise Blocked("ObjectRefused", f"{refusal}.") from None


def _carry_out(tx: Transaction, cluster: Cluster, own: Json, writes: list[_Write]) -> None:
    if own["spec"] != cluster.spec:
        objects.update_object(tx, registry.CLUSTER, cluster, own)
    kept = {id(write.old) for write in writes}
    for obj in reversed(_find_owned(tx, cluster).values()):  # a fleet goes before its configuration
        if id(obj) not in kept and tx.get(type(obj), obj.namespace, obj.name):
            objects.delete_object(tx, registry.BY_MODEL[type(obj)], obj)
            tx.context.warnings.append(f'The topology deletes {type(obj).__name__} "{obj.name}".')
    for write in writes:
        _write(tx, cluster, write)
    made = {write.wanted.role: [write.wanted.schema.kind, write.wanted.name] for write in writes}
    cluster.topology_objects = made


def _write(tx: Transaction, cluster: Cluster, write: _Write) -> None:
    kind, obj = registry.BY_NAME[write.wanted.schema.kind], write.old
    if obj is None:
        obj = objects.create_object(tx, kind, cluster.namespace, write.stored)
        tx.context.topologies.written.append(obj)
    elif _differs(obj, write.stored):
        objects.update_object(tx, kind, obj, write.stored)
        tx.context.topologies.written.append(obj)
    obj.topology_owner = {"cluster": cluster.name, "outline": outline(write.wanted.document)}
    tx.save(obj)


def _differs(obj: ApiObject, stored: Json) -> bool:
    current = obj.document()
    parts = ("labels", "annotations", "ownerReferences")
    return obj.spec != stored["spec"] or any(
        current["metadata"].get(p) != stored["metadata"].get(p) for p in parts
    )
