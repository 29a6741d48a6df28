"""What holds a cluster's CAs and tokens inside the cluster: ConfigMaps, Secrets and running pods."""

import base64
import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from bootstrap_api import pki
from bootstrap_api.workload import drain
from bootstrap_api.workload.access import read_cluster_ca, rewrite_kubeconfig
from bootstrap_api.workload.lists import list_items
from bootstrap_api.workload.members import CLUSTER_INFO
from bootstrap_api.workload.nodes import MERGE_PATCH
from bootstrap_api.workload.replies import SHAPE_ERRORS, expecting_kubernetes, read_identifier, read_time
from bootstrap_api.workload.transport import Transport

_FOR_EXTENSIONS = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"
_CLIENT_CA, _PROXY_CA = "client-ca-file", "requestheader-client-ca-file"
_ROOT_CA = "kube-root-ca.crt"
_REFERENCES = ("configMap", "configMapKeyRef", "secret", "secretKeyRef", "secretRef")
_JSON = "application/json"


@dataclass(frozen=True)
class TokenSecret:
    """A Secret of type service-account-token."""

    namespace: str
    name: str
    key_id: str | None  # of the key that signed its token, or None while it has none
    is_immutable: bool

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True)
class Client:
    """A pod that has not ended, and is given the cluster's CA or a token."""

    pod: drain.Pod
    owner: str  # the UID of the controller that would make it again, or nothing if it must not be evicted
    created_at: float  # by the cluster's clock
    is_ready: bool


@expecting_kubernetes()
def publish_ca(api: Transport, bundle: str) -> None:
    """Puts it into `cluster-info`, from which a joining host learns whom to trust."""
    status, info = api.call("GET", CLUSTER_INFO, expect=(404,))
    if status != 404 and (published := read_cluster_ca(info["data"]["kubeconfig"])) and published != bundle:
        kubeconfig = rewrite_kubeconfig(info["data"]["kubeconfig"], bundle)
        api.call("PATCH", CLUSTER_INFO, {"data": {"kubeconfig": kubeconfig}}, content_type=MERGE_PATCH)


@expecting_kubernetes()
def read_proxy_ca(api: Transport) -> str:
    """Returns the front proxy's CAs as the API servers publish them, if they do."""
    return str(api.call("GET", _FOR_EXTENSIONS, expect=(404,))[1].get("data", {}).get(_PROXY_CA, ""))


def limit_extensions_to(api: Transport, ca: str, proxy_ca: str) -> None:
    """Aggregated API servers, controller managers and schedulers take their clients' CAs from a ConfigMap.

    API servers only add to that, so a CA would stay in it until it has expired.
    """
    patch = {"data": {_CLIENT_CA: ca, _PROXY_CA: proxy_ca}}
    api.call("PATCH", _FOR_EXTENSIONS, patch, expect=(404,), content_type=MERGE_PATCH)


@expecting_kubernetes()
def list_token_key_ids(api: Transport) -> list[str]:
    """Returns the keys whose tokens the API server takes, if it tells."""
    keys = api.call("GET", "/openid/v1/jwks", expect=(403, 404), accept="*/*")[1].get("keys", ())
    return [str(key["kid"]) for key in keys]


@expecting_kubernetes()
def list_token_secrets(api: Transport) -> list[TokenSecret]:
    items = list_items(
        api, "/api/v1/secrets", _JSON, fieldSelector="type=kubernetes.io/service-account-token"
    )
    return [
        TokenSecret(
            read_identifier(item["metadata"]["namespace"], 63),
            read_identifier(item["metadata"]["name"], 253),
            _read_key_id(token) if (token := (item.get("data") or {}).get("token")) else None,
            bool(item.get("immutable")),
        )
        for item in items
        if not item["metadata"].get("deletionTimestamp")
    ]


def clear_token(api: Transport, secret: TokenSecret) -> None:
    """The controller manager then signs another."""
    path = f"/api/v1/namespaces/{secret.namespace}/secrets/{secret.name}"
    api.call("PATCH", path, {"data": {"token": None}}, expect=(404,), content_type=MERGE_PATCH)


@expecting_kubernetes()
def list_distrusting_namespaces(api: Transport, ca: str) -> set[str]:
    """Returns those whose new pods would not be given this CA yet."""
    items = list_items(api, "/api/v1/configmaps", _JSON, fieldSelector=f"metadata.name={_ROOT_CA}")
    return {
        read_identifier(item["metadata"]["namespace"], 63)
        for item in items
        if not pki.share_a_ca((item.get("data") or {}).get("ca.crt", ""), ca)
    }


@expecting_kubernetes()
def list_clients(api: Transport, secrets: Collection[TokenSecret]) -> list[Client]:
    clients = []
    for item in list_items(api, "/api/v1/pods", _JSON):
        metadata, status = item["metadata"], item.get("status") or {}
        sources = {_ROOT_CA, *(each.name for each in secrets if each.namespace == metadata["namespace"])}
        if status.get("phase") in ("Succeeded", "Failed") or not any(_find_uses(item["spec"], sources)):
            continue
        pod, owners = drain.read_pod(item), metadata.get("ownerReferences") or ()
        owner = next((each["uid"] for each in owners if each.get("controller")), "")
        # A Job would count an eviction as a failure.
        may_go = item["spec"].get("restartPolicy") == "Always" and not pod.has_wish
        conditions = {each["type"]: each["status"] for each in status.get("conditions") or ()}
        created_at = read_time(metadata["creationTimestamp"]).timestamp()
        clients.append(
            Client(
                pod,
                read_identifier(owner, 64) if owner and may_go else "",
                created_at,
                conditions.get("Ready") == "True",
            )
        )
    return clients


def _find_uses(part: Any, sources: Collection[str]) -> Iterator[bool]:
    """Yields for each place in a pod's spec whether it takes a token, or reads one of these objects."""
    if isinstance(part, Mapping):
        for key, value in part.items():
            if key in _REFERENCES and isinstance(value, Mapping):
                yield (value.get("name") or value.get("secretName")) in sources
            yield key == "serviceAccountToken"
            yield from _find_uses(value, sources)
    elif isinstance(part, list):
        for value in part:
            yield from _find_uses(value, sources)


def _read_key_id(encoded: str) -> str:
    with suppress(*SHAPE_ERRORS):
        header = base64.b64decode(encoded).partition(b".")[0]
        return str(json.loads(base64.urlsafe_b64decode(header + b"=="))["kid"])
    return ""
