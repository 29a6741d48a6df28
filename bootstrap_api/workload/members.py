"""What a workload cluster says of itself: its CA, and who asked to become one of its Nodes."""

import base64
from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple, NoReturn

from cryptography import x509

from bootstrap_api import pki
from bootstrap_api.workload.access import read_cluster_ca
from bootstrap_api.workload.lists import explain_unreadable, list_items
from bootstrap_api.workload.replies import SHAPE_ERRORS, expecting_kubernetes, read_time
from bootstrap_api.workload.transport import ANOTHER_CLUSTER, Transport, WorkloadError

# Is told that a list had items which could not be read. If it returns, the list goes on without them.
OnUnreadable = Callable[[WorkloadError], None]

CLUSTER_INFO = "/api/v1/namespaces/kube-public/configmaps/cluster-info"

REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
KUBELET_SIGNER = "spec.signerName=kubernetes.io/kube-apiserver-client-kubelet"
TOKEN_USER, NODE_USER = "system:bootstrap:", "system:node:"


class NodeRequest(NamedTuple):
    """A kubelet's request for its first certificate, made with a bootstrap token."""

    token_id: str
    node_name: str
    created_at: datetime
    issued: bool


@expecting_kubernetes()
def find_published_ca(api: Transport) -> str | None:
    """Returns the CA in `kube-public/cluster-info`, or None until `kubeadm init` has got that far."""
    status, info = api.call("GET", CLUSTER_INFO, expect=(404,))
    if status == 404:
        return None
    if not isinstance(kubeconfig := info["data"]["kubeconfig"], str):
        raise TypeError("a ConfigMap holds only text")
    return read_cluster_ca(kubeconfig)


def is_initialized(api: Transport, ca: str) -> bool:
    """Returns whether `kubeadm init` has published this CA. Raises WorkloadError for another."""
    if (published := find_published_ca(api)) is not None and not pki.share_a_ca(published, ca):
        advice = "Stop that cluster, or change the endpoint."
        raise WorkloadError(ANOTHER_CLUSTER, f"The cluster-info at {api.server} names another CA. {advice}")
    return published is not None


def _raise(failure: WorkloadError) -> NoReturn:
    raise failure


@expecting_kubernetes()
def list_node_requests(api: Transport, on_unreadable: OnUnreadable = _raise) -> list[NodeRequest]:
    found, unreadable = [], 0
    for item in list_items(api, REQUESTS, "application/json", fieldSelector=KUBELET_SIGNER):
        try:
            found.append(_read_request(item))
        except SHAPE_ERRORS:
            unreadable += 1
    if unreadable:
        on_unreadable(explain_unreadable(unreadable, "certificate requests"))
    return [each for each in found if each]


def _read_request(item: dict[str, Any]) -> NodeRequest | None:
    """Returns None for a request that was refused, or that no joining kubelet made."""
    user, status = item["spec"].get("username", ""), item.get("status") or {}
    is_refused = any(each["type"] in ("Denied", "Failed") for each in status.get("conditions") or [])
    if is_refused or not user.startswith(TOKEN_USER):
        return None
    if not (name := _requested_node(item["spec"]["request"])):
        return None
    created_at = read_time(item["metadata"]["creationTimestamp"])
    return NodeRequest(user.removeprefix(TOKEN_USER), name, created_at, bool(status.get("certificate")))


def _requested_node(request: str) -> str:
    try:
        subject = x509.load_pem_x509_csr(base64.b64decode(request)).subject
    except (ValueError, x509.InvalidVersion):
        return ""
    names = (str(name.value) for name in subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME))
    return next((name.removeprefix(NODE_USER) for name in names if name.startswith(NODE_USER)), "")
