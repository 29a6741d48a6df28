"""Secrets that clients write, and the names that they share with configs and Clusters."""

from bootstrap_api import names
from bootstrap_api.actions.cluster_status import wake_whole_cluster
from bootstrap_api.actions.transaction import Transaction
from bootstrap_api.errors import AlreadyExists, Conflict
from bootstrap_api.models import Cluster, Json, KubeadmConfig, Machine, MachinePool, Secret


def check_config_name(tx: Transaction, namespace: str, name: str) -> None:
    """A config's data is published under its name, so that name must be free among Secrets."""
    if clusters := find_reserving_clusters(tx, namespace, name):
        raise AlreadyExists(f'The name "{name}" is reserved for a Secret of Cluster "{clusters[0].name}"')
    if tx.get(Secret, namespace, name):
        raise AlreadyExists(
            f'Secret "{name}" already exists, and a KubeadmConfig needs that name for its data'
        )


def write_secret(tx: Transaction, secret: Secret, stored: Json) -> None:
    _refuse_published(secret)
    if not secret.sealed and tx.get(KubeadmConfig, secret.namespace, secret.name):
        raise AlreadyExists(f'KubeadmConfig "{secret.name}" already exists, and needs that name for its data')
    before = secret.body.get("data")
    secret.assign(stored)
    if before is None or before != secret.body.get("data"):
        secret.generated_for = ""  # it is the client's now, and outlives its Cluster
        _wake_readers(tx, secret)


def delete_secret(tx: Transaction, secret: Secret) -> None:
    _refuse_published(secret)
    _wake_readers(tx, secret)


def _refuse_published(secret: Secret) -> None:
    if secret.data_of:
        raise Conflict(
            f'Secret "{secret.name}" is the bootstrap data of "{secret.data_of}". Reset or '
            "delete that instead."
        )


def _wake_readers(tx: Transaction, secret: Secret) -> None:
    for cluster in find_reserving_clusters(tx, secret.namespace, secret.name):
        tx.wake(cluster)
        wake_whole_cluster(tx, cluster)
    readers = {"namespace": secret.namespace, "secret_names__contains": f",{secret.name},"}
    for pool in tx.query(MachinePool.objects.filter(**readers)):
        tx.wake(pool)
    tx.wake_machines(Machine.objects.filter(**readers))


def find_reserving_clusters(tx: Transaction, namespace: str, name: str) -> list[Cluster]:
    return [
        cluster for owner in names.clusters_reserving(name) if (cluster := tx.get(Cluster, namespace, owner))
    ]
