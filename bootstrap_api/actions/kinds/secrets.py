"""What writing or deleting a Secret does."""

from django.db.models import Min, Q

from bootstrap_api import names, pki
from bootstrap_api.actions.clusters import kept_keys, key_rotation
from bootstrap_api.actions.clusters.status import enqueue_whole_cluster
from bootstrap_api.actions.kinds import addons
from bootstrap_api.actions.store.conditions import find_condition
from bootstrap_api.actions.store.lookups import find_reserving_clusters
from bootstrap_api.actions.store.transaction import INLINE_MACHINES, Transaction
from bootstrap_api.errors import AlreadyExists, Conflict
from bootstrap_api.models import Cluster, Json, KubeadmConfig, Machine, MachinePool, Secret
from bootstrap_api.names import Purpose
from bootstrap_api.render.inputs import KeyPair
from bootstrap_api.workload.transport import ANOTHER_CLUSTER


def write_secret(tx: Transaction, secret: Secret, stored: Json) -> None:
    _refuse_published(secret)
    if not secret.sealed and tx.get(KubeadmConfig, secret.namespace, secret.name):
        raise AlreadyExists(f'KubeadmConfig "{secret.name}" already exists, and needs that name for its data')
    before = secret.body.get("data")
    if before and before != stored.get("data"):
        key_rotation.guard_secret(tx, secret, stored)
    if before:
        _guard_keys(tx, secret, stored)
    secret.assign(stored)
    if before is None or before != secret.body.get("data"):
        secret.generated_for = ""  # it is the client's now, and outlives its Cluster
        _enqueue_readers(tx, secret)


def delete_secret(tx: Transaction, secret: Secret) -> None:
    _refuse_published(secret)
    for cluster in find_reserving_clusters(tx, secret.namespace, secret.name):
        kept_keys.refuse_if_protected(cluster, f'Secret "{secret.name}"')
    key_rotation.guard_secret(tx, secret, None)
    for cluster, _ in _list_key_users(tx, secret):
        _keep_keys(tx, cluster, secret, f'To get it back, set the annotation {names.ADOPT}: "true" anew.')
    _enqueue_readers(tx, secret)


def _list_key_users(tx: Transaction, secret: Secret) -> list[tuple[Cluster, Purpose]]:
    """Returns the Clusters whose hosts may have this key pair. Until then, one's own may replace it."""
    return [
        (cluster, purpose)
        for cluster in find_reserving_clusters(tx, secret.namespace, secret.name)
        for purpose in kept_keys.KEY_PURPOSES
        if secret.name == purpose.secret_name(cluster.name) and kept_keys.have_gone_out(tx, cluster)
    ]


def _guard_keys(tx: Transaction, secret: Secret, stored: Json) -> None:
    """Refuses new content that would harm a cluster, or else keeps the pair that it overwrites."""
    for cluster, purpose in _list_key_users(tx, secret):
        written = Secret(namespace=secret.namespace, name=secret.name)
        written.assign(stored)
        old, new = kept_keys.read_pair(secret), kept_keys.read_pair(written)
        is_lossy = old.certificate not in ("", new.certificate) or old.key not in ("", new.key)
        if purpose in key_rotation.PURPOSES:
            if is_lossy:
                kept_keys.refuse_if_protected(cluster, f'The keys in Secret "{secret.name}"', "replaced")
            if _would_lock_out(cluster, purpose, old, new):
                raise Conflict(
                    f'Secret "{secret.name}" holds a key that Cluster "{cluster.name}" runs with, and the '
                    "cluster would accept no other. A certificate for the same key can replace it. If you "
                    "have changed the key on the hosts, delete the Secret and create it anew."
                )
        if is_lossy:
            _keep_keys(tx, cluster, secret, "A host may still have it.")


def _would_lock_out(cluster: Cluster, purpose: Purpose, old: KeyPair, new: KeyPair) -> bool:
    """Returns whether a running cluster's pair would give way to another key, or to a broken pair."""

    def is_usable(pair: KeyPair) -> bool:
        try:
            pki.check_key_pair(pair, is_ca=purpose is not Purpose.SERVICE_ACCOUNT)
        except pki.UnusableKeyPair:
            return False
        return True

    # What is there may be the mistake, which the operator is correcting.
    if not cluster.initialized_at or find_condition(cluster, ANOTHER_CLUSTER) or not is_usable(old):
        return False
    only_trusts = not new.key and pki.share_a_ca(old.certificate, new.certificate)
    return not (is_usable(new) and (only_trusts or pki.have_one_key(old.certificate, new.certificate)))


def _keep_keys(tx: Transaction, cluster: Cluster, secret: Secret, advice: str) -> None:
    if until := kept_keys.keep_keys(tx, cluster):
        tx.context.warnings.append(
            f'Cluster "{cluster.name}": What Secret "{secret.name}" held is kept until {until:%Y-%m-%d}. '
            + advice
        )


def _refuse_published(secret: Secret) -> None:
    if secret.data_of:
        raise Conflict(
            f'Secret "{secret.name}" is the bootstrap data of "{secret.data_of}". Reset or '
            "delete that instead."
        )


def _enqueue_readers(tx: Transaction, secret: Secret) -> None:
    addons.enqueue_users(tx, secret)
    for cluster in find_reserving_clusters(tx, secret.namespace, secret.name):
        tx.enqueue_reconcile(cluster)
        enqueue_whole_cluster(tx, cluster)
    enqueue_readers(tx, secret.namespace, secret.name)


def enqueue_readers(tx: Transaction, namespace: str, entry: str) -> None:
    """Enqueues the Machines and pools whose `secret_names` hold the entry.

    A Machine that an Update has yet to bring to its fleet's template may read it only there.
    """
    readers = {"namespace": namespace, "secret_names__contains": f",{entry},"}
    tx.enqueue_each(MachinePool.objects.filter(**readers))
    is_updating = Q(namespace=namespace, outdated=True, agent_digest__isnull=False)
    machines = Machine.objects.filter(Q(**readers) | is_updating)
    tx.enqueue_machines(machines)
    if len(tx.queued[Machine]) >= INLINE_MACHINES:  # one of each fleet, so that the reply warns of them all
        samples = (
            machines.exclude(agent_digest=None).values("fleet").annotate(first=Min("id")).values("first")
        )
        tx.enqueue_machines(Machine.objects.filter(id__in=samples))
