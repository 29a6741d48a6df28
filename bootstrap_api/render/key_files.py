"""Which of the cluster's key pairs a control plane gets, and where kubeadm looks for them."""

import posixpath
from collections.abc import Mapping
from typing import Any, NamedTuple

from bootstrap_api.names import Purpose
from bootstrap_api.schema.paths import section

_NAMES = {
    Purpose.CA: ("ca.crt", "ca.key"),
    Purpose.ETCD: ("etcd/ca.crt", "etcd/ca.key"),
    Purpose.PROXY: ("front-proxy-ca.crt", "front-proxy-ca.key"),
    Purpose.SERVICE_ACCOUNT: ("sa.pub", "sa.key"),
}


class KeyFiles(NamedTuple):
    certificate: str
    key: str  # empty where the key must stay off the machine
    external: bool = False


def locate_key_files(spec: Mapping[str, Any]) -> dict[Purpose, KeyFiles]:
    cluster = section(spec, "clusterConfiguration")
    folder = cluster.get("certificatesDir") or "/etc/kubernetes/pki"
    files = {
        purpose: KeyFiles(posixpath.join(folder, certificate), posixpath.join(folder, key))
        for purpose, (certificate, key) in _NAMES.items()
    }
    if etcd := section(cluster, "etcd", "external"):
        files[Purpose.ETCD] = KeyFiles(etcd.get("caFile", ""), "", external=True)
        files[Purpose.ETCD_CLIENT] = KeyFiles(
            etcd.get("certFile", ""), etcd.get("keyFile", ""), external=True
        )
    return files
