"""Streams a snapshot from a healthy member of etcd into the storage. No transaction may be open."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import PurePosixPath

from django.utils import timezone

from bootstrap_api.actions.clusters import kept_keys, key_rotation
from bootstrap_api.actions.clusters.kubeadm_config import find_written
from bootstrap_api.actions.clusters.versions import select_planes
from bootstrap_api.actions.machines.applied import KUBE_PROXY
from bootstrap_api.actions.nodes import quorum
from bootstrap_api.actions.snapshots import archive
from bootstrap_api.actions.store.conditions import Waiting
from bootstrap_api.actions.store.lookups import find_config
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Cluster, Json, Machine, Secret, Snapshot
from bootstrap_api.render.file_encodings import Inflater, unwrap
from bootstrap_api.schema.endpoint import format_endpoint
from bootstrap_api.schema.paths import section
from bootstrap_api.workload import etcd
from bootstrap_api.workload.transport import Transport, WorkloadError
from bootstrap_api.workload.upgrades import read_kubeadm_config

_ETCD_PORT = 2379


def find_sources(dial: Callable[[], Transport], cluster: Cluster) -> list[etcd.Source] | None:
    """Returns the members that can give a snapshot, best first, or None if etcd is external.

    While no API server answers, as when one member stalls, etcd is looked for where it was last and at the
    control planes' addresses. Raises a WorkloadError if no member is healthy.
    """
    live, urls, outage = None, list[str](), ""
    try:
        live = read_kubeadm_config(dial())
        urls = [url for url in etcd.find_client_urls(dial()) if url]
    except (WorkloadError, Waiting) as error:
        outage = str(error)
    if quorum.has_external_etcd(cluster, live):
        return None
    if not (urls := urls or list_known_urls(cluster)) and outage:
        raise WorkloadError(etcd.UNREACHABLE, f"The addresses of etcd are not known. {outage}")
    try:
        return quorum.open_etcd(cluster).list_sources(urls)
    except WorkloadError as error:
        message = (
            f"No member of etcd can give a snapshot: {error}. The service must reach etcd's port on the "
            "control planes."
        )
        raise WorkloadError(etcd.UNREACHABLE, message) from None


def take_snapshot(cluster: Cluster, sources: list[etcd.Source], operation: str) -> Snapshot:
    """Returns a stored snapshot's row, which is not saved yet. If one member fails, the next is asked.

    Raises a WorkloadError if all have failed, and Unavailable if the storage has.
    """
    keys, client, failures = _read_keys(cluster), quorum.open_etcd(cluster), []
    for source in sources:
        snapshot = Snapshot(
            namespace=cluster.namespace,
            cluster_name=cluster.name,
            cluster_uid=cluster.uid,
            name=archive.name_snapshot(now := timezone.now()),
            taken_at=now,
            operation=operation,
            kubernetes_version=cluster.running_version,
            etcd_version=source.version,
            revision=source.revision,
        )
        try:
            archive.store_snapshot(snapshot, client.stream_snapshot(source), keys)
        except WorkloadError as error:
            failures.append(str(error))
        else:
            return snapshot
    raise WorkloadError(
        "SnapshotIncomplete", f"No member of etcd gave a whole snapshot: {'; '.join(failures)}."
    )


def list_known_urls(cluster: Cluster) -> list[str]:
    """Returns where etcd was at the last snapshot, and where it would be on the control planes."""
    return (cluster.snapshot_sources or []) + [
        f"https://{format_endpoint({'host': each['address'], 'port': _ETCD_PORT})}"
        for status in select_planes(cluster).filter(joined_at__isnull=False).values_list("status", flat=True)
        for each in status.get("addresses", ())
        if each["type"] == "InternalIP"
    ]


def _read_keys(cluster: Cluster) -> archive.Keys:
    tx = Transaction()
    applied = next((plane.applied["parts"] for plane in _list_planes(tx, cluster) if plane.applied), {})
    return archive.Keys(
        pairs=kept_keys.read_pairs(tx, cluster),
        ca=kept_keys.find_ca(tx, cluster),
        pkiLayout=cluster.pki_layout,
        encryptionConfig=find_encryption_config(tx, cluster),
        rotating={
            purpose: secret.dropped_keys or []
            for purpose, secret in key_rotation.list_rotating(tx, cluster).items()
        },
        given={
            "configuration": find_written(tx, cluster)["configuration"],
            "addons": {uid: record["applied"] for uid, record in (cluster.addons or {}).items()},
            "kubeProxy": {field: part for field, part in applied.items() if field.startswith(KUBE_PROXY)},
            "nodes": list(cluster.select(Machine).exclude(node_name="").values_list("node_name", flat=True)),
        },
    )


def _list_planes(tx: Transaction, cluster: Cluster) -> list[Machine]:
    """Returns those that have joined, the latest first, or else those that are to."""
    planes = select_planes(cluster)
    return tx.query(planes.filter(joined_at__isnull=False).order_by("-joined_at")) or tx.query(planes)


def find_encryption_config(tx: Transaction, cluster: Cluster) -> str:
    specs = (config.spec for plane in _list_planes(tx, cluster) if (config := find_config(tx, plane)))
    return next(filter(None, (_read_encryption_config(tx, cluster, spec) for spec in specs)), "")


def _read_encryption_config(tx: Transaction, cluster: Cluster, spec: Json) -> str:
    """A volume may give the file another folder in the API server's pod, so only its name is compared."""
    flags = section(spec, "clusterConfiguration", "apiServer").get("extraArgs", ())
    named = [
        PurePosixPath(f.get("value", "")).name for f in flags if f["name"] == "encryption-provider-config"
    ]
    for file in spec.get("files", ()):
        if PurePosixPath(file["path"]).name in named:
            content = file.get("content", "").encode()
            if source := section(file, "contentFrom", "secret"):
                secret = tx.get(Secret, cluster.namespace, source["name"])
                content = (secret and secret.read(source["key"])) or b""
            with suppress(ValueError):  # the Secret has changed since, which the Machine's conditions say
                raw = unwrap(content, encoding := file.get("encoding", ""))
                return (Inflater().inflate(raw) if encoding.startswith("gzip") else raw).decode()
    return ""
