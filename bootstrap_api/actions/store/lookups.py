"""Finds what belongs together, such as a fleet's Machines, and checks the names that kinds share."""

from functools import lru_cache
from typing import TypeVar

from django.db.models import Model, QuerySet

from bootstrap_api import exchange, names
from bootstrap_api.actions.store.statements import Key
from bootstrap_api.actions.store.transaction import Transaction, key_of
from bootstrap_api.errors import AlreadyExists
from bootstrap_api.models import (
    MACHINE_FLEETS,
    ApiObject,
    Cluster,
    DataOwner,
    Host,
    HostId,
    Job,
    JoinToken,
    Json,
    KubeadmConfig,
    Machine,
    MachineFleet,
    MachinePool,
    Namespace,
    Secret,
)
from bootstrap_api.names import Purpose
from bootstrap_api.schema.hosts.ids import canonical_id
from bootstrap_api.schema.kubeadm import kubeadm_config

M = TypeVar("M", bound=Model)

_NAME = ("namespace", "name")


def members_of(fleet: MachineFleet) -> QuerySet[Machine]:
    return Machine.objects.filter(namespace=fleet.namespace, fleet=fleet.key)


def spares_of(fleet: MachineFleet) -> QuerySet[Machine]:
    """Returns the unclaimed ones. `claimed=False` becomes `NOT claimed`, for which SQLite uses no index."""
    return members_of(fleet).filter(claimed__in=[False])


def find_fleet(tx: Transaction, namespace: str, key: str) -> MachineFleet | None:
    kind, _, name = key.partition("/")
    return tx.get(MACHINE_FLEETS[kind], namespace, name) if key else None


def enqueue_fleet(tx: Transaction, machine: Machine) -> None:
    """Enqueues the Machine's fleet, whose counts have changed. Needs the whole namespace."""
    if fleet := find_fleet(tx, machine.namespace, machine.fleet):
        tx.enqueue_reconcile(fleet)


def find_config(tx: Transaction, user: DataOwner) -> KubeadmConfig | None:
    return tx.get(KubeadmConfig, user.namespace, user.config_name) if user.config_name else None


def find_by_host_name(tx: Transaction, namespace: str, name: str, cluster: str) -> Machine | None:
    """Returns the cluster's Machine of that name, or else the one claimed under it or by that Host."""
    if (machine := tx.get(Machine, namespace, name)) and machine.cluster_name == cluster:
        return machine
    if machine := tx.find(Machine, namespace=namespace, host=name, cluster_name=cluster):
        return machine
    held = find_held_machine(tx, host) if (host := tx.get(Host, namespace, name)) else None
    return held if held and held.cluster_name == cluster else None


def list_by_host_name(tx: Transaction, namespace: str, name: str) -> list[Machine]:
    """Returns the Machine that the name stands for in each cluster that has one, by the cluster's name."""
    tx.load(Key(Machine, _NAME, (namespace, name)), Key(Host, _NAME, (namespace, name)))
    host = tx.get(Host, namespace, name)
    candidates = [
        host and find_held_machine(tx, host),
        *tx.query(Machine.objects.filter(namespace=namespace, host=name)),
        tx.get(Machine, namespace, name),  # within one cluster, the last of these counts
    ]
    by_cluster = {machine.cluster_name: machine for machine in candidates if machine}
    return [by_cluster[cluster] for cluster in sorted(by_cluster)]


def find_host(tx: Transaction, namespace: str, id_: str, cluster: str = "") -> Host | None:
    """Returns the Host that has this id in any spelling, or else this name.

    An id is one host's in the whole namespace, but a name is its cluster's own. So with `cluster`, another
    cluster's Host is found only by an id.
    """
    if known := tx.get(HostId, namespace, canonical_id(id_)):
        return tx.get(Host, namespace, known.host_name)
    host = tx.get(Host, namespace, id_.lower())
    is_anothers = host and cluster and host.cluster_name and not belongs_to(tx, host, cluster)
    return None if is_anothers else host


def belongs_to(tx: Transaction, host: Host, cluster: str) -> bool:
    """Returns whether the Host's Machine or its fleet is the cluster's. They differ while it moves."""
    if host.cluster_name == cluster:
        return True
    fleet = find_fleet(tx, host.namespace, host.fleet)
    return fleet is not None and fleet.cluster_name == cluster


def find_holder(tx: Transaction, machine: Machine) -> Host | None:
    return tx.get(Host, machine.namespace, machine.held_by) if machine.held_by else None


def find_held_machine(tx: Transaction, host: Host) -> Machine | None:
    machine = tx.get(Machine, host.namespace, host.machine_name) if host.machine_name else None
    return machine if machine and machine.held_by == host.name else None


def keys_of_machine(machine: DataOwner) -> list[Key]:
    """Returns the keys of the rows that work on a worker reads, for `Transaction.load`.

    Leaving one out costs only time.
    """
    namespace, config = machine.namespace, machine.config_name or ""
    keys = [
        Key(type(machine), _NAME, (namespace, machine.name)),
        Key(KubeadmConfig, _NAME, (namespace, config)),
        Key(Secret, _NAME, (namespace, config)),
    ]
    if isinstance(machine, Machine) and machine.held_by:
        keys.append(Key(Host, _NAME, (namespace, machine.held_by)))
    if machine.id:
        keys.append(key_of(JoinToken, machine_uid=machine.uid))
    return [*keys, *keys_of_cluster(namespace, machine.cluster_name)]


@lru_cache(maxsize=64)
def keys_of_cluster(namespace: str, name: str) -> tuple[Key, ...]:
    secrets = (purpose.secret_name(name) for purpose in (Purpose.CA, Purpose.KUBECONFIG))
    return (
        Key(Cluster, _NAME, (namespace, name)),
        *(Key(Secret, _NAME, (namespace, secret)) for secret in secrets),
        *(key_of(Job, namespace=namespace, name=name, subject=subject) for subject in ("tokens", "joins")),
    )


def keys_of_new_object(namespace: str, stored: Json, old: ApiObject | None) -> list[Key]:
    """Returns the keys of the rows that writing a Machine or a config reads, if it is new."""
    if old:
        return []
    cluster = stored["spec"].get("clusterName")  # which a Machine's reconcile reads next
    return [
        key_of(Namespace, namespace="", name=namespace),
        *keys_of_name(namespace, stored["metadata"]["name"], cluster or ""),
        *(keys_of_cluster(namespace, cluster) if cluster else ()),
    ]


def keys_of_name(namespace: str, name: str, cluster: str) -> list[Key]:
    """Returns the keys of the rows that could stand in the way of a new Machine or config of this name."""
    values = namespace, name
    return [
        *[Key(model, _NAME, values) for model in (Machine, KubeadmConfig, Secret, Host)],
        *[Key(model, ("namespace", "config_name"), values) for model in (Machine, MachinePool)],
        Key(Machine, ("namespace", "host", "cluster_name"), (*values, cluster)),
    ]


def config_named_by(spec: Json, kind: str = "KubeadmConfig") -> str | None:
    """Returns the name in a machine spec's `configRef`, if that refers to this kind."""
    reference = spec["bootstrap"].get("configRef", {})
    is_ours = reference.get("kind") == kind and reference.get("apiGroup") == kubeadm_config.SCHEMA.group
    return reference["name"] if is_ours else None


def find_config_owner(tx: Transaction, namespace: str, config_name: str) -> DataOwner | None:
    """Returns the Machine or pool that uses the config."""
    named = {"namespace": namespace, "config_name": config_name}
    return tx.find(Machine, **named) or tx.find(MachinePool, **named)


def check_config_unused(tx: Transaction, namespace: str, name: str) -> None:
    if other := find_config_owner(tx, namespace, name):
        raise AlreadyExists(
            f'KubeadmConfig "{name}" is already used by {type(other).__name__} "{other.name}"'
        )


def check_config_name(tx: Transaction, namespace: str, name: str) -> None:
    """Refuses a config's name if a Secret has it, since the config's data is published under that name."""
    if clusters := find_reserving_clusters(tx, namespace, name):
        raise AlreadyExists(f'The name "{name}" is reserved for a Secret of Cluster "{clusters[0].name}"')
    if tx.get(Secret, namespace, name):
        raise AlreadyExists(
            f'Secret "{name}" already exists, and a KubeadmConfig needs that name for its data'
        )


def find_reserving_clusters(tx: Transaction, namespace: str, name: str) -> list[Cluster]:
    """Returns the Clusters that keep a certificate or a kubeconfig under this Secret name."""
    return [
        cluster for owner in names.clusters_reserving(name) if (cluster := tx.get(Cluster, namespace, owner))
    ]


def visible(model: type[M]) -> QuerySet[M]:
    """Returns the model's rows that the caller may see: all of them, or those of its one namespace."""
    rows, own = model._default_manager.all(), exchange.confined_to()
    return rows.filter(**{"name" if model is Namespace else "namespace": own}) if own else rows


def is_reached_by_ssh(tx: Transaction, machine: Machine) -> bool:
    host = find_holder(tx, machine)
    return bool(host and "ssh" in host.spec)
