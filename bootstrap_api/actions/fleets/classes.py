"""Ties ClusterClasses to their Clusters, and enqueues the topologies that a change affects.

A write holds its own namespace, which is all that a class and the Clusters beside it need. Across
namespaces, `locks.hold_classes` orders whoever changes a class or its templates with whoever reads them.
Neither writes a row in the other's namespace: that is left to `jobs.reconciles`.
"""

from django.db.models import QuerySet

from bootstrap_api import exchange
from bootstrap_api.actions.store import locks
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Forbidden, name_some
from bootstrap_api.models import (
    ApiObject,
    Cluster,
    ClusterClass,
    Json,
    KubeadmConfigTemplate,
    KubeadmControlPlaneTemplate,
)
from bootstrap_api.schema.clusters.cluster_class import templates_in

# How many of a class's Clusters one write reconciles before it answers. Celery does the rest.
INLINE_TOPOLOGIES = 5

_CLUSTERS_NAMED = 10


def class_of(namespace: str, topology: Json) -> tuple[str, str]:
    return topology["classRef"].get("namespace", namespace), topology["classRef"]["name"]


def find_class(tx: Transaction, namespace: str, topology: Json) -> ClusterClass | None:
    """Returns the class of a Cluster in `namespace`. Neither it nor its templates change until the commit."""
    place = class_of(namespace, topology)
    if place[0] != namespace:
        locks.hold_classes()
    return tx.get(ClusterClass, *place)


def find_users(tx: Transaction, cluster_class: ClusterClass) -> QuerySet[Cluster]:
    """Returns the Clusters that use the class. No other can start to use it until the commit.

    It is called before a change to the class or its templates, which would change those Clusters too. So a
    caller that is confined to one namespace is refused if any of them is in another.
    """
    locks.hold_classes()
    tx.flush(Cluster)
    users = Cluster.objects.filter(class_key=cluster_class.key).order_by("id")
    if (own := exchange.confined_to()) and users.exclude(namespace=own).exists():
        raise Forbidden(
            f'ClusterClass "{cluster_class.name}" is used outside namespace "{own}", so a credential for '
            "that namespace may not change or delete it or its templates."
        )
    return users


def name_clusters(names: list[str]) -> str:
    listed = name_some((f'"{name}"' for name in names), _CLUSTERS_NAMED)
    return f"Cluster{'s' if names[1:] else ''} {listed}"


def note_topology(tx: Transaction, cluster: Cluster) -> None:
    """Makes the topology of a Cluster that was just written due."""
    if topology := cluster.spec.get("topology"):
        cluster.class_key = "/".join(class_of(cluster.namespace, topology))
        cluster.topology_due_at = tx.now


def delete_topology_templates(tx: Transaction, cluster: Cluster) -> None:
    """Deletes the templates that a deleted Cluster's topology made. Its other objects go with its fleets."""
    made = (cluster.topology_objects or {}).values()
    if names := [name for kind, name in made if kind == KubeadmConfigTemplate.__name__]:
        tx.delete_all(KubeadmConfigTemplate.objects.filter(namespace=cluster.namespace, name__in=names))


def enqueue_topologies(tx: Transaction, obj: ApiObject) -> None:
    """Enqueues the topologies that use an object, or that made it, when it changes or is deleted."""
    if isinstance(obj, ClusterClass):
        _enqueue_users(tx, obj)
    elif owner := obj.topology_owner:
        cluster = tx.get(Cluster, obj.namespace, owner["cluster"])
        if cluster and cluster.topology_due_at is None:  # it is set while the topology itself writes
            cluster.topology_due_at = tx.now
            tx.enqueue_reconcile(cluster)
            tx.context.warnings.append(
                f'{type(obj).__name__} "{obj.name}" belongs to the topology of Cluster "{cluster.name}", '
                "which restores what it sets. To change that, edit the Cluster or its ClusterClass."
            )
    elif isinstance(obj, KubeadmConfigTemplate | KubeadmControlPlaneTemplate):
        for cluster_class in tx.query(ClusterClass.objects.filter(namespace=obj.namespace)):
            used = {(ref["kind"], ref["name"]) for _, ref in templates_in(cluster_class.spec)}
            if (type(obj).__name__, obj.name) in used:
                _enqueue_users(tx, cluster_class)


def _enqueue_users(tx: Transaction, cluster_class: ClusterClass) -> None:
    users = find_users(tx, cluster_class)
    near = users.filter(namespace=cluster_class.namespace)
    first = tx.query(near[:INLINE_TOPOLOGIES])
    for cluster in first:
        cluster.topology_due_at = tx.now
        tx.enqueue_reconcile(cluster)
    later = near.exclude(id__in=[cluster.id for cluster in first]).update(topology_due_at=tx.now)
    if far := users.exclude(namespace=cluster_class.namespace).count():
        cluster_class.due_at = tx.now
        tx.save(cluster_class)
    warning = (
        f'ClusterClass "{cluster_class.name}" has {later + far} more Cluster(s), which follow in '
        "the background."
    )
    if later + far and warning not in tx.context.warnings:
        tx.context.warnings.append(warning)
