"""Makes, updates and removes a fleet's Machines, many at a time. All of it needs the whole namespace."""

from django.db.models import Q, QuerySet

from bootstrap_api import names
from bootstrap_api.actions.fleets.templates import ResolvedTemplate
from bootstrap_api.actions.machines.objects import (
    assign_machine,
    delete_machine,
    make_own_config,
    owner_reference,
)
from bootstrap_api.actions.machines.tokens import time_to_live
from bootstrap_api.actions.store.lookups import find_reserving_clusters, keys_of_machine, members_of
from bootstrap_api.actions.store.schedule import schedule_job
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Cluster, Host, JoinToken, Json, KubeadmConfig, Machine, MachineFleet, Secret
from bootstrap_api.schema.fleets.machine_naming import machine_name, random_suffix
from bootstrap_api.schema.kubeadm import kubeadm_config

# So many go one by one, with their tokens deleted before the reply. The rest go in bulk.
_DELETED_SINGLY = 20
# Nothing of such a Machine has reached anybody, though a Host may hold it.
UNTOUCHED = Q(
    served_at=None,
    stub_served_at=None,
    joined_at=None,
    registered_by=None,
    last_node_uid="",
    token_revoked=False,
) & ~Q(config_name=None)


def add_machines(tx: Transaction, fleet: MachineFleet, resolved: ResolvedTemplate, count: int) -> int:
    """Adds Machines and their configs. Returns how many, which is fewer if a random name is taken."""
    namespace, template = fleet.namespace, fleet.spec.get("machineNaming", {}).get("template")
    wanted = {
        machine_name(template, cluster=fleet.cluster_name, fleet=fleet.name, random=random_suffix())
        for _ in range(count)
    }
    holders = (Machine, KubeadmConfig, Secret)
    for model in holders:
        tx.preload(model, namespace, wanted)
    reference = {"apiGroup": kubeadm_config.SCHEMA.group, "kind": "KubeadmConfig"}
    free = [
        name
        for name in sorted(wanted)
        if not any(tx.get(model, namespace, name) for model in holders)
        and not find_reserving_clusters(tx, namespace, name)
    ]
    for name in free:
        member = Machine(namespace=namespace, name=name, fleet=fleet.key, revision=resolved.revision)
        spec = resolved.machine_spec
        if resolved.config is not None:
            spec = {**spec, "bootstrap": {"configRef": {**reference, "name": name}}}
        propagate_metadata(
            tx, member, resolved, {"metadata": {"ownerReferences": [owner_reference(fleet)]}, "spec": spec}
        )
        if resolved.config is not None:
            make_own_config(tx, member, resolved.config)
    return len(free)


def propagate_metadata(tx: Transaction, member: Machine, resolved: ResolvedTemplate, document: Json) -> None:
    assign_metadata(member, resolved, document)
    tx.enqueue_reconcile(member)


def assign_metadata(member: Machine, resolved: ResolvedTemplate, document: Json) -> None:
    """Replaces the labels and annotations that the Machine has from its template. Those of others stay."""
    metadata, last = dict(document["metadata"]), member.propagated_keys or {}
    for part, given in (("labels", resolved.labels), ("annotations", resolved.annotations)):
        others = {
            key: value for key, value in metadata.get(part, {}).items() if key not in last.get(part, ())
        }
        metadata[part] = {**others, **given}
        if member.outdated:  # its role and its options are part of what it was made as
            was = document["metadata"].get(part, {})
            metadata[part] = {key: value for key, value in metadata[part].items() if not _shapes_data(key)}
            metadata[part] |= {key: value for key, value in was.items() if _shapes_data(key)}
    spec = {
        key: value for key, value in {**document["spec"], **resolved.in_place}.items() if value is not None
    }
    assign_machine(member, {"metadata": metadata, "spec": spec})
    member.propagated_keys = {"labels": list(resolved.labels), "annotations": list(resolved.annotations)}
    member.metadata_digest = resolved.metadata_digest


def _shapes_data(key: str) -> bool:
    return key == names.CONTROL_PLANE_LABEL or key.startswith(names.OWN_PREFIX)


def remove_machines(tx: Transaction, fleet: MachineFleet, machines: QuerySet[Machine]) -> None:
    """Deletes the Machines with their configs, data and tokens."""
    singly = tx.pick(machines.order_by("-control_plane", "id")[:_DELETED_SINGLY])
    if len(singly) == _DELETED_SINGLY and singly[-1].control_plane:  # none of these can go in bulk
        singly = tx.pick(machines.filter(control_plane=True))
    tx.load(*(key for member in singly for key in keys_of_machine(member)))
    for member in singly:
        delete_machine(tx, member)
        tx.delete(member)
    if len(singly) < _DELETED_SINGLY:
        return
    tx.flush()
    tokens = JoinToken.objects.filter(machine_uid__in=machines.values("uid"))
    tx.delete_all(tokens.filter(supplied=True))
    if tokens.update(machine_uid=None, due_at=tx.now, lapses_at=tx.now + time_to_live()) and (
        cluster := tx.get(Cluster, fleet.namespace, fleet.cluster_name)
    ):
        schedule_job(tx, cluster, "tokens")
    delete_with_data(tx, fleet.namespace, machines)


def delete_with_data(tx: Transaction, namespace: str, machines: QuerySet[Machine]) -> None:
    """Deletes Machines, configs and data in bulk. The caller sees to the tokens and the init lock."""
    tx.flush()
    configs, named = machines.values("config_name"), machines.values("name")
    is_concerned = Q(machine_name__in=named) | Q(name__in=named) | Q(name__in=machines.values("host"))
    tx.enqueue_all(Host.objects.filter(is_concerned, namespace=namespace))
    tx.delete_all(Secret.objects.filter(namespace=namespace, name__in=configs).exclude(data_of=""))
    tx.delete_all(KubeadmConfig.objects.filter(namespace=namespace, name__in=configs))
    tx.delete_all(machines)


def remove_unused(tx: Transaction, fleet: MachineFleet, revision: str) -> None:
    """Deletes the Machines of another revision that no host has. A Host that held one claims the next."""
    held = Host.objects.filter(namespace=fleet.namespace, fleet=fleet.key).values("machine_name")
    tx.flush(Host, Machine)
    is_unused = Q(claimed=False) | (UNTOUCHED & Q(outdated=False, name__in=held))
    remove_machines(tx, fleet, members_of(fleet).filter(is_unused).exclude(revision=revision))
