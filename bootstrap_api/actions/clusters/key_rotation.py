"""The store's side of a rotation. What it writes needs the whole namespace, and a repeat is safe.

A Secret's `tls.crt` has all that is trusted, and its first entry belongs to `tls.key`, which signs. The new
pair is also in a note. The stage is the Cluster's, so it outlasts an Operation that was cancelled.
"""

from collections.abc import Mapping, Sequence
from enum import StrEnum

from bootstrap_api import names, pki
from bootstrap_api.actions.clusters.certificates import find_secret, load_kubeconfig
from bootstrap_api.actions.clusters.kept_keys import find_ca, keep_keys, read_pair
from bootstrap_api.actions.store.conditions import KEYS_ROTATING, Waiting, clear_condition, set_condition
from bootstrap_api.actions.store.events import record_event
from bootstrap_api.actions.store.lookups import find_reserving_clusters
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Conflict
from bootstrap_api.models import Cluster, Json, Secret
from bootstrap_api.names import Purpose
from bootstrap_api.render.inputs import KeyPair
from bootstrap_api.workload.access import Access, read_cluster_ca, rewrite_kubeconfig

PURPOSES = (Purpose.CA, Purpose.ETCD, Purpose.PROXY, Purpose.SERVICE_ACCOUNT)


class Stage(StrEnum):
    TRUSTING = "Trusting"
    TRUSTED = "Trusted"
    ISSUING = "Issuing"
    DROPPING = "Dropping"


_MEANINGS = {
    Stage.TRUSTING: "The old keys sign, and the hosts are being told to trust the new ones too.",
    Stage.TRUSTED: "The old keys sign, and every host trusts the new ones too.",
    Stage.ISSUING: "The new keys sign, and the old ones are still trusted.",
    Stage.DROPPING: "The new keys sign, and some hosts may still trust the old ones.",
}


def begin(tx: Transaction, cluster: Cluster, pairs: Mapping[Purpose, KeyPair]) -> None:
    """Has the new pairs trusted beside the old ones."""
    if cluster.rotation:
        return
    for purpose, new in pairs.items():
        secret = tx.require(Secret, cluster.namespace, purpose.secret_name(cluster.name))
        secret.next_pair = [new.certificate, new.key]
        _write(tx, secret, [*_list_trusted(secret), new.certificate])
    _enter(tx, cluster, Stage.TRUSTING)


def confirm_trust(tx: Transaction, cluster: Cluster) -> None:
    """From now on the new CA signs kubeconfigs, so that they outlast the old one."""
    if cluster.rotation == Stage.TRUSTING:
        _enter(tx, cluster, Stage.TRUSTED)


def switch_signers(tx: Transaction, cluster: Cluster) -> None:
    if cluster.rotation != Stage.TRUSTED:
        return
    keep_keys(tx, cluster)
    for secret in list_rotating(tx, cluster).values():
        certificate, key = secret.next_pair or []
        _write(tx, secret, list(dict.fromkeys([certificate, *_list_trusted(secret)])), key)
    _enter(tx, cluster, Stage.ISSUING)


def drop_others(tx: Transaction, cluster: Cluster) -> None:
    if cluster.rotation == Stage.ISSUING:
        _trust_only_signers(tx, cluster)
        _enter(tx, cluster, Stage.DROPPING)


def finish(tx: Transaction, cluster: Cluster) -> None:
    if cluster.rotation != Stage.DROPPING:
        return
    secrets = list_rotating(tx, cluster).values()
    for secret in secrets:
        secret.replaced_keys = [*(secret.replaced_keys or ()), *(secret.dropped_keys or ())]
        secret.next_pair = secret.dropped_keys = None
        tx.save(secret)
    record_event(tx, cluster, "KeysRotated", f"Replaced {', '.join(each.name for each in secrets)}.")
    _enter(tx, cluster, None)


def abandon(tx: Transaction, cluster: Cluster) -> None:
    """Ends a rotation with the keys that sign now, since `kubeadm init` can take no second CA."""
    if not cluster.rotation:
        return
    _trust_only_signers(tx, cluster)
    for secret in list_rotating(tx, cluster).values():
        secret.next_pair = None
    _enter(tx, cluster, None)


def abandon_inherited(
    tx: Transaction, cluster: Cluster, pairs: Mapping[str, Sequence[str]], dropped: Mapping[str, list[str]]
) -> None:
    """Does what `abandon` does, for Secrets that hold the pairs of a snapshot from during a rotation."""
    for purpose, hashes in dropped.items():
        secret = find_secret(tx, cluster, Purpose(purpose))
        if secret and read_pair(secret).certificate == pairs[purpose][0]:
            known = {*(secret.dropped_keys or ()), *hashes} - {*(secret.replaced_keys or ())}
            secret.dropped_keys = sorted(known)
            _trust_only_signer(tx, secret)


def list_rotating(tx: Transaction, cluster: Cluster) -> dict[Purpose, Secret]:
    secrets = {purpose: find_secret(tx, cluster, purpose) for purpose in PURPOSES}
    return {purpose: secret for purpose, secret in secrets.items() if secret and secret.next_pair}


def find_lasting_ca(tx: Transaction, cluster: Cluster) -> KeyPair | None:
    """Returns the new CA, once every API server trusts it."""
    secret = find_secret(tx, cluster, Purpose.CA)
    is_trusted = cluster.rotation not in (None, Stage.TRUSTING)
    return KeyPair(*secret.next_pair) if is_trusted and secret and secret.next_pair else None


def list_replaced(tx: Transaction, cluster: Cluster, pairs: Mapping[str, Sequence[str]]) -> list[str]:
    """Returns the names of the Secrets that no longer trust all that these pairs, as of a snapshot, did.

    What an unfinished rotation has dropped still counts, or there would be no snapshot to go back to.
    """
    replaced = []
    for purpose in PURPOSES:
        if purpose in pairs and (secret := find_secret(tx, cluster, purpose)):
            known = {*pki.list_key_hashes(read_pair(secret).certificate), *(secret.dropped_keys or ())}
            replaced += [secret.name] * (not known.issuperset(pki.list_key_hashes(pairs[purpose][0])))
    return replaced


def find_own_kubeconfig(tx: Transaction, cluster: Cluster) -> Access | None:
    """Returns the supplied kubeconfig, unless it leads through a proxy that has a CA of its own."""
    access = load_kubeconfig(tx, cluster)
    is_own = access and (
        not access.ca_certificate or pki.share_a_ca(access.ca_certificate, find_ca(tx, cluster))
    )
    return access if is_own else None


def check_ended(cluster: Cluster) -> None:
    """Raises Waiting while kubeadm must write no control plane's pods.

    It would give the controller manager both CAs as the one to sign with, and that would not start.
    """
    if cluster.rotation:
        message = f"No control plane joins or is updated until the keys are replaced. {_advise(cluster)}"
        raise Waiting("WaitingForTurn", message)


def guard_secret(tx: Transaction, secret: Secret, stored: Json | None) -> None:
    """Refuses new content, or with None a deletion, that would disturb a rotation or undo one."""
    written = Secret(namespace=secret.namespace, name=secret.name)
    written.assign(stored or {})
    trusted = read_pair(written).certificate + read_cluster_ca(written.read("value") or b"")
    for cluster in find_reserving_clusters(tx, secret.namespace, secret.name):
        is_kubeconfig = secret.name == Purpose.KUBECONFIG.secret_name(cluster.name)
        holder = find_secret(tx, cluster, Purpose.CA) if is_kubeconfig else secret
        if not holder or (is_kubeconfig and not stored):
            continue
        if cluster.rotation and holder.next_pair:
            raise Conflict(
                f'Secret "{secret.name}" cannot change while the keys of Cluster "{cluster.name}" are being '
                "replaced. If it is in a file that you apply, remove it there."
            )
        if {*pki.list_key_hashes(trusted)} & {*(holder.replaced_keys or ())}:
            raise Conflict(
                f'Secret "{secret.name}" would get back a key of Cluster "{cluster.name}" that RotateKeys '
                "has replaced. Remove the Secret from your file: the service has the new one."
            )


def report(tx: Transaction, cluster: Cluster) -> None:
    if stage := cluster.rotation:
        set_condition(
            tx, cluster, KEYS_ROTATING, True, stage, f"{_MEANINGS[Stage(stage)]} {_advise(cluster)}"
        )
    else:
        clear_condition(tx, cluster, KEYS_ROTATING)


def _advise(cluster: Cluster) -> str:
    return f"If no RotateKeys is under way, `{names.PROGRAM} cluster rotate-keys {cluster.name}` goes on."


def _enter(tx: Transaction, cluster: Cluster, stage: Stage | None) -> None:
    cluster.rotation = stage and stage.value
    tx.save(cluster)
    tx.enqueue_reconcile(cluster)
    if (secret := find_secret(tx, cluster, Purpose.KUBECONFIG)) and (own := find_own_kubeconfig(tx, cluster)):
        signer = find_lasting_ca(tx, cluster) if stage == Stage.ISSUING else None
        client = (
            pki.reissue_client_certificate(signer, own.client.certificate) if signer and own.client else None
        )
        secret.write({"value": rewrite_kubeconfig(secret.read("value") or b"", find_ca(tx, cluster), client)})
        tx.save(secret)


def _trust_only_signers(tx: Transaction, cluster: Cluster) -> None:
    for secret in list_rotating(tx, cluster).values():
        _trust_only_signer(tx, secret)


def _trust_only_signer(tx: Transaction, secret: Secret) -> None:
    signer, *others = _list_trusted(secret)
    secret.dropped_keys = [*(secret.dropped_keys or ()), *pki.list_key_hashes("".join(others))]
    _write(tx, secret, [signer])


def _list_trusted(secret: Secret) -> list[str]:
    return pki.split_bundle(read_pair(secret).certificate)


def _write(tx: Transaction, secret: Secret, trusted: Sequence[str], key: str = "") -> None:
    secret.write({"tls.crt": "".join(trusted), **({"tls.key": key} if key else {})})
    tx.save(secret)
