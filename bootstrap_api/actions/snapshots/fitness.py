"""Whether a snapshot fits the cluster as it is now. Nothing here reads the storage."""

from collections.abc import Iterator
from contextlib import suppress

from bootstrap_api import names, pki
from bootstrap_api.actions.clusters import kept_keys
from bootstrap_api.actions.clusters.certificates import find_secret
from bootstrap_api.actions.clusters.key_rotation import PURPOSES, list_replaced
from bootstrap_api.actions.machines.restoring import explain_version
from bootstrap_api.actions.snapshots import archive
from bootstrap_api.actions.snapshots.taking import find_encryption_config
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Conflict, Refusal
from bootstrap_api.models import Cluster, Snapshot
from bootstrap_api.names import Purpose
from bootstrap_api.schema.reading.documents import load_yaml
from bootstrap_api.workload.replies import SHAPE_ERRORS


def require_snapshot(cluster: Cluster, name: str) -> Snapshot:
    if not (snapshot := archive.select_snapshots(cluster.namespace, cluster.name).filter(name=name).last()):
        raise Conflict(
            f'Cluster "{cluster.name}" has no snapshot "{name}". To find those in the storage, run '
            f"`{names.PROGRAM} snapshot list {cluster.name}`."
        )
    return snapshot


def check_fit(tx: Transaction, cluster: Cluster, snapshot: Snapshot, versions: list[str]) -> None:
    """Raises Conflict unless control planes of these versions can run it with the Cluster's keys."""
    keys = archive.read_record(snapshot)["keys"]
    problems = [
        _explain_keys(tx, cluster, snapshot, keys),
        *(explain_version(snapshot.kubernetes_version, version) for version in versions),
        _explain_encryption(keys["encryptionConfig"], find_encryption_config(tx, cluster)),
    ]
    if problem := next(filter(None, problems), ""):
        raise Conflict(f'Snapshot "{snapshot.name}" cannot be restored. {problem}')


def _explain_keys(tx: Transaction, cluster: Cluster, snapshot: Snapshot, keys: archive.Keys) -> str:
    ca, secret = kept_keys.find_ca(tx, cluster), find_secret(tx, cluster, Purpose.CA)
    if not kept_keys.have_gone_out(tx, cluster) and (not ca or (secret and secret.generated_for)):
        replaced = _list_superseded(snapshot, keys)  # it gets those of the snapshot
    elif snapshot.cluster_uid != cluster.uid and not pki.share_a_ca(ca, keys["ca"]):
        return "It is of another cluster, which had this name and another CA."
    else:
        replaced = list_replaced(tx, cluster, keys["pairs"])
    if replaced:
        return (
            f"It is from before a rotation of the keys in {', '.join(replaced)}, and would have the cluster "
            "trust the old ones again. Use a later one."
        )
    return ""


def _list_superseded(snapshot: Snapshot, keys: archive.Keys) -> list[str]:
    """Returns the names of the Secrets in which another key signed by the cluster's latest snapshot."""
    own = archive.select_snapshots(snapshot.namespace, snapshot.cluster_name)
    latest = own.filter(cluster_uid=snapshot.cluster_uid).last() or snapshot
    then, later = keys["pairs"], archive.read_record(latest)["keys"]["pairs"]
    return [
        purpose.secret_name(snapshot.cluster_name)
        for purpose in PURPOSES
        if purpose in then.keys() & later.keys()
        and then[purpose][0] != later[purpose][0]
        and not pki.have_one_key(then[purpose][0], later[purpose][0])
    ]


def _explain_encryption(then: str, now: str) -> str:
    if all(key in now for key in _list_writing_keys(then)):
        return ""
    return (
        "The control planes' encryption-provider-config lacks the key that its Secrets are encrypted with. "
        f"Add that key again. `{names.PROGRAM} snapshot save --keys` writes the file of that time."
    )


def _list_writing_keys(config: str) -> Iterator[str]:
    """An API server encrypts with the first key of a resource's first provider."""
    with suppress(Refusal, *SHAPE_ERRORS):
        for resource in load_yaml(config)["resources"]:
            for provider in resource["providers"][0].values():
                yield from (str(key["secret"]) for key in (provider or {}).get("keys", [])[:1])
