"""The Secrets that hold an imported cluster's keys. They are stored, and never printed."""

import json
from collections.abc import Iterator, Mapping

from bootstrap_api import names, pki
from bootstrap_api.client.importing.facts import ClusterFacts, Notes
from bootstrap_api.errors import Refusal
from bootstrap_api.names import Purpose
from bootstrap_api.render.inputs import KeyPair
from bootstrap_api.render.key_files import KeyFiles, locate_key_files
from bootstrap_api.schema.formats import encode_base64
from bootstrap_api.schema.nodes import Object
from bootstrap_api.workload.access import Access, UnusableKubeconfig, read_kubeconfig

_ADMIN = "/etc/kubernetes/admin.conf"


def list_key_files(facts: ClusterFacts) -> list[str]:
    return [
        _ADMIN,
        *(path for each in _locate(facts).values() for path in (each.certificate, each.key) if path),
    ]


def _locate(facts: ClusterFacts) -> dict[Purpose, KeyFiles]:
    return locate_key_files({"clusterConfiguration": facts.kubeadm_config})


def read_keys(facts: ClusterFacts, losses: Notes) -> dict[Purpose, KeyPair]:
    """A key may be on only one of the control planes, or on none."""
    pairs = {}
    for purpose, paths in _locate(facts).items():
        found = [KeyPair(host.read(paths.certificate), host.read(paths.key)) for host in facts.control_planes]
        if not (pair := max(found, key=lambda each: (bool(each.certificate), bool(each.key)))).certificate:
            if paths.certificate:
                raise Refusal(f"No control plane has {paths.certificate}.")
            continue
        try:
            pki.check_key_pair(pair, is_ca=purpose not in (Purpose.SERVICE_ACCOUNT, Purpose.ETCD_CLIENT))
        except pki.UnusableKeyPair as error:
            raise Refusal(f"{paths.certificate} cannot be used: {error}.") from None
        others = [
            each.certificate for each in found if each.certificate and purpose is not Purpose.ETCD_CLIENT
        ]
        if not all(pki.have_one_key(other, pair.certificate) for other in others):
            raise Refusal(
                f"The control planes differ in {paths.certificate}. Give all of them one key first."
            )
        if paths.key and not pair.key:
            losses.add(
                f"No control plane has {paths.key}. Without that key no control plane can join, and the "
                "certificates under it are not renewed."
            )
        pairs[purpose] = pair
    return pairs


def describe_keys(name: str, facts: ClusterFacts, pairs: Mapping[Purpose, KeyPair]) -> Iterator[Object]:
    for purpose, pair in pairs.items():
        parts = {"tls.crt": pair.certificate, "tls.key": pair.key}
        yield make_secret(name, purpose.secret_name(name), {key: text for key, text in parts.items() if text})
    if not pairs[Purpose.CA].key:
        try:
            access = read_kubeconfig(facts.control_planes[0].read(_ADMIN).encode())
        except UnusableKubeconfig as error:
            raise Refusal(
                f"The CA's key is on no control plane, and {_ADMIN} cannot be used: {error}."
            ) from None
        yield describe_kubeconfig(name, access)


def describe_kubeconfig(name: str, access: Access) -> Object:
    """Of all that the operator's file holds, only this cluster's credential is stored."""
    user = {"token": access.token} if access.token else {}
    if access.client:
        user["client-certificate-data"] = encode_base64(access.client.certificate)
        user["client-key-data"] = encode_base64(access.client.key)
    cluster = {"server": access.server, "certificate-authority-data": encode_base64(access.ca_certificate)}
    cluster |= {"tls-server-name": access.server_name} if access.server_name else {}
    config = {"apiVersion": "v1", "kind": "Config", "current-context": name}
    entries = {"cluster": cluster, "user": user, "context": {"cluster": name, "user": name}}
    text = json.dumps(config | {f"{key}s": [{"name": name, key: entry}] for key, entry in entries.items()})
    secret = make_secret(name, Purpose.KUBECONFIG.secret_name(name), {"value": text})
    secret["metadata"]["labels"][names.IMPORTED_LABEL] = "true"
    return secret


def make_secret(cluster: str, name: str, data: Mapping[str, str | bytes]) -> Object:
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "labels": {names.CLUSTER_NAME_LABEL: cluster}},
        "type": names.CLUSTER_SECRET_TYPE,
        "data": {key: encode_base64(value) for key, value in data.items()},
    }
