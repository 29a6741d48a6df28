"""Keeps a cluster's keys from being lost: protection, and a copy that is kept for a while.

Once a host may have the keys, whatever replaces or drops one of them calls `keep_keys` first.
"""

import json
from datetime import datetime, timedelta
from typing import NotRequired, TypedDict

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from bootstrap_api import names, pki, sealing
from bootstrap_api.actions.clusters.certificates import find_kubeconfig_ca, find_secret, store_key_pair
from bootstrap_api.actions.clusters.init_lock import find_lock
from bootstrap_api.actions.store.events import record_event
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Conflict
from bootstrap_api.models import Cluster, Json, KeptKeys, Secret
from bootstrap_api.names import Purpose
from bootstrap_api.render.inputs import KeyPair

KEY_PURPOSES = tuple(purpose for purpose in Purpose if purpose is not Purpose.KUBECONFIG)


class _Copy(TypedDict):
    """What a KeptKeys row holds."""

    pairs: dict[str, list[str]]  # a certificate and a key, by purpose
    ca: str
    pkiLayout: Json | None
    cluster: NotRequired[str]  # the Cluster's UID
    supplied: NotRequired[dict[str, str]]  # the type of each Secret that was not generated, by purpose


def refuse_if_protected(cluster: Cluster, what: str, verb: str = "deleted") -> None:
    if cluster.annotations.get(names.PROTECT) == "true":
        raise Conflict(
            f'{what} cannot be {verb}, because "{cluster.name}" is protected. '
            f"Remove that Cluster's annotation {names.PROTECT} first."
        )


def have_gone_out(tx: Transaction, cluster: Cluster) -> bool:
    """Returns whether a host may have the Cluster's keys."""
    if cluster.initialized_at or cluster.has_stray_init_data:
        return True
    lock = find_lock(tx, cluster)
    return bool(lock and lock.fetched_at)


def read_pair(secret: Secret) -> KeyPair:
    """Returns what the Secret holds, unchecked."""
    return KeyPair(
        *((secret.read(key) or b"").decode("utf-8-sig", "ignore") for key in ("tls.crt", "tls.key"))
    )


def keep_keys(tx: Transaction, cluster: Cluster) -> datetime | None:
    """Keeps a copy of the Cluster's key pairs as they are now, and returns until when, if it does.

    Needs the whole namespace.
    """
    tx.check_namespace_held()
    if not ((pairs := read_pairs(tx, cluster)) and settings.KEEP_KEYS_DAYS):
        return None
    copy = _Copy(pairs=pairs, ca=find_ca(tx, cluster), pkiLayout=cluster.pki_layout, cluster=str(cluster.uid))
    copy["supplied"] = {
        purpose: secret.body.get("type", "Opaque")
        for purpose in KEY_PURPOSES
        if (secret := find_secret(tx, cluster, purpose)) and not secret.generated_for
    }
    kept = KeptKeys(namespace=cluster.namespace, cluster_name=cluster.name, kept_at=tx.now)
    kept.sealed = sealing.seal(json.dumps(copy).encode(), kept.uid.bytes)
    kept.save()
    return tx.now + timedelta(days=settings.KEEP_KEYS_DAYS)


def restore_keys(tx: Transaction, cluster: Cluster) -> None:
    """Gives a Cluster that is being adopted the keys that were kept under its name.

    They replace only generated keys that have never gone out. Otherwise they fill in what is missing, and
    only from a copy with the same CA. Needs the whole namespace.
    """
    rows = cluster.select(KeptKeys)
    copies: dict[KeptKeys, _Copy] = {
        row: json.loads(sealing.unseal(row.sealed, row.uid.bytes))
        for row in rows.exclude(id__in=_select_expired()).order_by("-id")
    }
    is_out = have_gone_out(tx, cluster)
    chosen = _choose_copies(tx, cluster, list(copies.values()), is_out=is_out)
    restored = []
    for purpose in KEY_PURPOSES:
        having = [copy for copy in chosen if purpose in copy["pairs"]]
        if having and _restore_pair(tx, cluster, purpose, having, may_replace=not is_out):
            restored.append(purpose.secret_name(cluster.name))
    if chosen and not is_out:
        cluster.pki_layout = chosen[0]["pkiLayout"]
    if restored:
        _tell(tx, cluster, "KeysRestored", f"Restored {', '.join(restored)} from the keys that were kept.")
    present, ca = read_pairs(tx, cluster), find_ca(tx, cluster)
    for row, copy in copies.items():
        if copy["pairs"].items() <= present.items():
            row.delete()
    if any(copy["ca"] and not pki.share_a_ca(ca, copy["ca"]) for copy in copies.values()):
        message = (
            "Keys with another CA are also kept under this name, and were not restored. If those are the "
            "running cluster's, delete this Cluster. Then apply it with the annotation, and with that "
            f'cluster\'s ca.crt as tls.crt of Secret "{Purpose.CA.secret_name(cluster.name)}".'
        )
        _tell(tx, cluster, "KeysNotRestored", message)


def give_keys(tx: Transaction, cluster: Cluster, pairs: dict[str, list[str]], layout: Json | None) -> None:
    """Gives the Cluster a snapshot's keys, in the way of `restore_keys`. Needs the whole namespace."""
    copy, is_out = _Copy(pairs=pairs, ca="", pkiLayout=layout), have_gone_out(tx, cluster)
    for purpose in pairs:
        _restore_pair(tx, cluster, Purpose(purpose), [copy], may_replace=not is_out)
    cluster.pki_layout, cluster.has_stray_init_data = cluster.pki_layout if is_out else layout, True


def _choose_copies(tx: Transaction, cluster: Cluster, copies: list[_Copy], *, is_out: bool) -> list[_Copy]:
    """Returns the copies of one Cluster, the latest first. The first may lack what an earlier one has."""
    secret = find_secret(tx, cluster, Purpose.CA)
    ca = "" if secret and secret.generated_for and not is_out else find_ca(tx, cluster)
    for index, copy in enumerate(copies):
        if ca or (secret and not secret.generated_for):
            fits = pki.share_a_ca(ca, copy["ca"])
        else:
            fits = not is_out or copy.get("cluster") == str(cluster.uid)
        if fits:
            uid = copy.get("cluster")
            return [copy, *(older for older in copies[index + 1 :] if uid and older.get("cluster") == uid)]
    return []


def _restore_pair(
    tx: Transaction, cluster: Cluster, purpose: Purpose, copies: list[_Copy], *, may_replace: bool
) -> bool:
    """Restores the latest pair, or only the key of a certificate that is there. Returns whether it did."""
    secret, kept = find_secret(tx, cluster, purpose), [KeyPair(*copy["pairs"][purpose]) for copy in copies]
    if secret and secret.generated_for and may_replace:
        tx.delete(secret)
        secret = None
    pair = read_pair(secret) if secret else kept[0]
    key = pair.key or next(
        (each.key for each in kept if each.key and pki.have_one_key(each.certificate, pair.certificate)), ""
    )
    if secret is None:
        made = store_key_pair(tx, cluster, purpose, KeyPair(pair.certificate, key))
        if type_ := copies[0].get("supplied", {}).get(purpose):  # which its owner's next apply cannot change
            made.assign({**made.document(), "type": type_})
            made.generated_for = ""
    elif key != pair.key:
        secret.write({"tls.key": key})
        tx.save(secret)
    return secret is None or key != pair.key


def prune_kept_keys() -> None:
    """Destroys the keys whose time is over. A repeat is safe."""
    _select_expired().delete()


def _select_expired() -> QuerySet[KeptKeys]:
    return KeptKeys.objects.filter(kept_at__lte=timezone.now() - timedelta(days=settings.KEEP_KEYS_DAYS))


def read_pairs(tx: Transaction, cluster: Cluster) -> dict[str, list[str]]:
    secrets = {purpose: find_secret(tx, cluster, purpose) for purpose in KEY_PURPOSES}
    pairs = {purpose.value: read_pair(secret) for purpose, secret in secrets.items() if secret}
    return {
        name: [pair.certificate, pair.key] for name, pair in pairs.items() if pair.certificate or pair.key
    }


def find_ca(tx: Transaction, cluster: Cluster) -> str:
    if secret := find_secret(tx, cluster, Purpose.CA):
        return read_pair(secret).certificate
    return pair.certificate if (pair := find_kubeconfig_ca(tx, cluster)) else ""


def _tell(tx: Transaction, cluster: Cluster, reason: str, message: str) -> None:
    record_event(tx, cluster, reason, message)
    tx.context.warnings.append(f'Cluster "{cluster.name}": {message}')
