"""Takes over a running cluster: its manifests and keys, and a Machine for each Node, all or nothing."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from bootstrap_api import names, pki
from bootstrap_api.actions.clusters import kept_keys, kubeadm_config
from bootstrap_api.actions.clusters.certificates import find_secret
from bootstrap_api.actions.clusters.status import mark_initialized
from bootstrap_api.actions.clusters.versions import find_plane
from bootstrap_api.actions.fleets import replicas
from bootstrap_api.actions.fleets.differences import name_fields
from bootstrap_api.actions.fleets.present_template import take_template
from bootstrap_api.actions.fleets.templates import resolve_template
from bootstrap_api.actions.kinds import registry
from bootstrap_api.actions.kinds.objects import delete_object, text_of
from bootstrap_api.actions.machines import lifecycle
from bootstrap_api.actions.machines.applied import describe_wanted
from bootstrap_api.actions.machines.inputs import require_config
from bootstrap_api.actions.machines.objects import assign_machine, discard_machine, owner_reference
from bootstrap_api.actions.machines.reconcile import note_pki_layout
from bootstrap_api.actions.nodes import observations
from bootstrap_api.actions.nodes.marks import note_older_node
from bootstrap_api.actions.requests.apply import Applied, Options, apply_documents
from bootstrap_api.actions.store.conditions import Waiting
from bootstrap_api.actions.store.lookups import find_by_host_name, find_config, find_fleet, members_of
from bootstrap_api.actions.store.operations import select_unfinished
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Conflict, Refusal
from bootstrap_api.models import Cluster, ClusterResourceSet, Host, Machine, MachineFleet, Secret
from bootstrap_api.names import Purpose
from bootstrap_api.schema.paths import printable, section
from bootstrap_api.schema.reading.documents import Document
from bootstrap_api.workload.nodes import Node


def import_cluster(
    name: str, documents: Sequence[Document], nodes: Mapping[str, Node], ca: str, options: Options
) -> Applied:
    """Applies the documents, and takes each Node's host as being what they say. `nodes` is by Host.

    It locks the namespace. A repeat keeps the Machines and their agents.
    """
    documents = [_keep_type(options.namespace, document) for document in documents]
    return apply_documents(documents, options, partial(_importing, options.namespace, name, nodes, ca))


def _keep_type(namespace: str, document: Document) -> Document:
    """A Secret cannot change its type, and one that was supplied by hand may have another."""
    metadata = document.value.get("metadata")
    name = text_of(metadata.get("name")) if isinstance(metadata, dict) else ""
    is_secret = document.value.get("kind") == "Secret" and name.isprintable()
    if is_secret and (stored := Transaction().get(Secret, namespace, name)):
        return replace(document, value={**document.value, "type": stored.body.get("type", "Opaque")})
    return document


@contextmanager
def _importing(
    namespace: str, name: str, nodes: Mapping[str, Node], ca: str, tx: Transaction
) -> Iterator[None]:
    if namespace not in tx.scope.namespaces:
        raise Refusal(f'The objects must be in the namespace "{printable(namespace)}".')
    others = Machine.objects.filter(namespace=namespace).exclude(cluster_name=name)
    for other in others.filter(last_node_uid__in=[node.uid for node in nodes.values()])[:1]:
        raise Conflict(f'This cluster is kept as Cluster "{other.cluster_name}" already. Use that name.')
    if earlier := tx.get(Cluster, namespace, name):
        _make_way(tx, earlier, ca)
    yield
    if not ((cluster := tx.get(Cluster, namespace, name)) and cluster.adopted):
        raise Refusal(f'The objects must hold Cluster "{printable(name)}", with {names.ADOPT}: "true".')
    mark_initialized(tx, cluster, "The cluster was imported while running.")
    _prefer_ca_key(tx, cluster)
    try:
        left = {_attach(tx, cluster, host, node) for host, node in nodes.items()}
    except Waiting as lack:
        raise Conflict(str(lack)) from None
    for fleet in filter(None, left):
        if not tx.query(members_of(fleet).filter(claimed=True)[:1]) and fleet.spec["replicas"]:
            delete_object(tx, registry.BY_MODEL[type(fleet)], fleet)
    for machine in tx.query(cluster.select(Machine, claimed=True).exclude(fleet="")):
        if machine.held_by not in nodes:  # its fleet's new replicas or template would retire or change it
            raise Conflict(f"{machine.title} has no Node among those imported. Retire or delete it first.")
    if plane := find_plane(tx, cluster):
        note_pki_layout(cluster, dict(section(plane.spec, "kubeadmConfigSpec", "clusterConfiguration")))
        kubeadm_config.start_from(tx, cluster, plane)
    tx.flush(Machine)
    attached = {node.name for node in nodes.values()}
    joined = [each for each in observations.list_joined(cluster) if each.node_name in attached]
    seen = observations.compare_nodes(joined, nodes.values(), {}, may_patch=False)
    observations.record_observations(tx, cluster, list(seen))


def _make_way(tx: Transaction, cluster: Cluster, ca: str) -> None:
    """Refuses a Cluster of that name that is another. One that has never started loses its hosts."""
    title = f'Cluster "{cluster.name}"'
    if not kept_keys.have_gone_out(tx, cluster):
        addons = tx.get(ClusterResourceSet, cluster.namespace, f"{cluster.name}-addons")
        unused = [*tx.query(cluster.select(Host)), *tx.query(cluster.select(Machine)), addons]
        for obj in filter(None, unused):
            delete_object(tx, registry.BY_MODEL[type(obj)], obj)
        for secret in filter(None, (find_secret(tx, cluster, purpose) for purpose in Purpose)):
            if secret.generated_for:
                tx.delete(secret)
        tx.context.warnings.append(f"{title} had never started. Its Hosts and add-ons are dropped.")
        return
    if (own := kept_keys.find_ca(tx, cluster)) and not pki.share_a_ca(own, ca):
        raise Conflict(f"{title} exists, and has another CA. Import this cluster under another name.")
    if not cluster.adopted:
        raise Conflict(f"{title} is kept by this service already. Edit its manifests instead.")
    for operation in tx.query(select_unfinished(cluster).exclude(type="Snapshot")[:1]):
        raise Conflict(f"{operation.title} is under way. Let it end or cancel it, and import again.")


def _prefer_ca_key(tx: Transaction, cluster: Cluster) -> None:
    """A kubeconfig wins over the CA's key, and ends. So one from an import goes once that key is there."""
    kubeconfig, ca = (find_secret(tx, cluster, purpose) for purpose in (Purpose.KUBECONFIG, Purpose.CA))
    if kubeconfig and ca and ca.read("tls.key") and names.IMPORTED_LABEL in kubeconfig.labels:
        tx.delete(kubeconfig)


def _attach(tx: Transaction, cluster: Cluster, host_name: str, node: Node) -> MachineFleet | None:
    """Gives the Host a Machine that has the Node. Returns the fleet that this Machine has left, if any."""
    host = tx.get(Host, cluster.namespace, host_name)
    fleet = find_fleet(tx, cluster.namespace, host.fleet) if host else None
    if not (host and fleet and fleet.cluster_name == cluster.name):
        raise Refusal(
            f'Node "{node.name}" needs Host "{printable(host_name)}", from a fleet of this Cluster.'
        )
    machine = next(iter(tx.query(cluster.select(Machine, node_name=node.name).order_by("-joined_at"))), None)
    if machine and not (machine.fleet and machine.last_node_uid in ("", node.uid)):
        _discard(tx, machine)
        machine = None
    namesake = find_by_host_name(tx, cluster.namespace, host.name, cluster.name)
    if namesake and namesake is not machine:
        _discard(tx, namesake)
    resolved, left = resolve_template(tx, fleet), None
    fleet.template_revision = resolved.revision
    if machine is None:
        while not replicas.add_machines(tx, fleet, resolved, 1):
            pass  # its random name was taken
        [machine] = tx.query(members_of(fleet).order_by("-id")[:1])
        lifecycle.record_claim(tx, machine, host.name, f'Imported as Host "{host.name}".')
        lifecycle.record_join(tx, machine, node.name, node.uid)
        note_older_node(tx, machine)
    elif machine.fleet != fleet.key:
        left, document = find_fleet(tx, cluster.namespace, machine.fleet), machine.document()
        metadata = {**document["metadata"], "ownerReferences": [owner_reference(fleet)]}
        assign_machine(machine, {**document, "metadata": metadata})
        machine.fleet, machine.revision = fleet.key, ""
    machine.held_by, host.machine_name = host.name, machine.name
    take_template(tx, machine)
    wanted = describe_wanted(tx, cluster, machine, require_config(machine, find_config(tx, machine)))
    if gone := sorted((machine.applied or wanted)["parts"].keys() - wanted["parts"].keys()):
        tx.context.warnings.append(
            f'The earlier manifests gave "{host.name}" {name_fields(gone)}, and these do not. Copy over what '
            "you want to keep."
        )
    machine.applied = wanted
    tx.enqueue_reconcile(machine)
    return left


def _discard(tx: Transaction, machine: Machine) -> None:
    discard_machine(tx, machine)
    tx.delete(machine)
