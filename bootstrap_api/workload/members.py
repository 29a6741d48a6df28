"""What a workload cluster says of itself: its CA, its Nodes, and who asked to become one."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from cryptography import x509

from bootstrap_api.workload.access import read_cluster_ca
from bootstrap_api.workload.transport import Transport, WorkloadError, expecting_kubernetes

_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
_KUBELET_SIGNER = "spec.signerName=kubernetes.io/kube-apiserver-client-kubelet"
_PAGES = 200  # of 500 items: twenty times the Nodes that Kubernetes supports
_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
_TOKEN_USER, _NODE_USER = "system:bootstrap:", "system:node:"


@dataclass(frozen=True)
class Node:
    name: str
    uid: str
    created_at: datetime
    provider_id: str
    control_plane: bool = False


@dataclass(frozen=True)
class NodeRequest:
    """A kubelet's request for its first certificate, made with a bootstrap token."""

    token_id: str
    node_name: str
    created_at: datetime
    issued: bool


@expecting_kubernetes()
def find_published_ca(api: Transport) -> str | None:
    """The CA in `kube-public/cluster-info`, or None until `kubeadm init` has got that far."""
    status, info = api.call("GET", "/api/v1/namespaces/kube-public/configmaps/cluster-info", expect=(404,))
    return None if status == 404 else read_cluster_ca(info.get("data", {}).get("kubeconfig", ""))


@expecting_kubernetes()
def list_nodes(api: Transport, *, with_provider_ids: bool) -> list[Node]:
    """A whole Node is tens of kilobytes, so only metadata is read unless provider IDs are wanted."""
    accept = "application/json" if with_provider_ids else _METADATA_ONLY
    return [
        Node(
            name=item["metadata"]["name"],
            uid=item["metadata"].get("uid", ""),
            created_at=datetime.fromisoformat(item["metadata"]["creationTimestamp"]),
            provider_id=item.get("spec", {}).get("providerID", ""),
            control_plane=_CONTROL_PLANE in item["metadata"].get("labels", {}),
        )
        for item in _list(api, "/api/v1/nodes", accept)
    ]


@expecting_kubernetes()
def list_node_requests(api: Transport) -> list[NodeRequest]:
    path, requests = "/apis/certificates.k8s.io/v1/certificatesigningrequests", []
    for item in _list(api, path, "application/json", fieldSelector=_KUBELET_SIGNER):
        user, status = item["spec"].get("username", ""), item.get("status", {})
        refused = any(condition["type"] in ("Denied", "Failed") for condition in status.get("conditions", []))
        if (
            user.startswith(_TOKEN_USER)
            and not refused
            and (name := _requested_node(item["spec"]["request"]))
        ):
            created_at = datetime.fromisoformat(item["metadata"]["creationTimestamp"])
            issued = bool(status.get("certificate"))
            requests.append(NodeRequest(user.removeprefix(_TOKEN_USER), name, created_at, issued))
    return requests


def _requested_node(request: str) -> str:
    try:
        subject = x509.load_pem_x509_csr(base64.b64decode(request)).subject
    except (ValueError, x509.InvalidVersion):
        return ""
    names = (str(name.value) for name in subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME))
    return next((name.removeprefix(_NODE_USER) for name in names if name.startswith(_NODE_USER)), "")


def _list(api: Transport, path: str, accept: str, **query: str) -> Iterator[dict[str, Any]]:
    """A continue token outlives any visit. Should one expire (410), the next visit starts anew."""
    for _ in range(_PAGES):
        page = api.call("GET", f"{path}?{urlencode({'limit': 500, **query})}", accept=accept)[1]
        yield from page.get("items") or []
        query["continue"] = page.get("metadata", {}).get("continue", "")
        if not query["continue"]:
            return
    raise WorkloadError("WorkloadUnreachable", f"The list of {path} at {api.server} does not end.")
