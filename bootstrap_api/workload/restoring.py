"""What is asked and changed in a cluster whose etcd has just been restored. Every call is safe to repeat."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from bootstrap_api import names
from bootstrap_api.workload.lists import list_items
from bootstrap_api.workload.nodes import Node, delete_node, patch_node
from bootstrap_api.workload.replies import expecting_kubernetes
from bootstrap_api.workload.transport import Transport

_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
_SOCKET = "kubeadm.alpha.kubernetes.io/cri-socket"  # which `kubeadm upgrade` reads, up to 1.33
_PLANE_LABELS = (names.CONTROL_PLANE_ROLE, "node.kubernetes.io/exclude-from-external-load-balancers")


@expecting_kubernetes()
def read_revision(api: Transport) -> int:
    """Returns etcd's revision, which a list has as its version."""
    return int(api.call("GET", f"{_LEASES}?limit=1")[1]["metadata"]["resourceVersion"])


@expecting_kubernetes()
def list_living_nodes(api: Transport, revision: int) -> set[str]:
    """Returns the Nodes whose kubelet has renewed its lease since that revision. No clock is compared."""
    leases = (lease["metadata"] for lease in list_items(api, _LEASES, "application/json"))
    return {lease["name"] for lease in leases if int(lease["resourceVersion"]) > revision}


def delete_control_plane(api: Transport, node: Node) -> None:
    """Its static pods go first, since `kubeadm join` looks for etcd at their addresses."""
    query = {"labelSelector": "tier=control-plane", "fieldSelector": f"spec.nodeName={node.name}"}
    api.call("DELETE", f"/api/v1/namespaces/kube-system/pods?{urlencode(query)}", {"gracePeriodSeconds": 0})
    delete_node(api, node)


def mark_node(api: Transport, node: Node, registration: Mapping[str, Any], *, control_plane: bool) -> bool:
    """Gives a Node that its kubelet has registered anew what kubeadm had added. Returns whether it has it."""
    patch: dict[str, Any] = {"metadata": {}}
    if _SOCKET not in node.annotations:
        socket = registration.get("criSocket", "unix:///var/run/containerd/containerd.sock")
        patch["metadata"]["annotations"] = {_SOCKET: socket}
    if control_plane and not node.control_plane:
        taints = registration.get("taints", [{"key": names.CONTROL_PLANE_ROLE, "effect": "NoSchedule"}])
        by_name = {(taint["key"], taint["effect"]): taint for taint in (*taints, *node.taints)}
        patch["metadata"]["labels"] = dict.fromkeys(_PLANE_LABELS, "")
        patch["spec"] = {"taints": list(by_name.values())}
    return not patch["metadata"] or patch_node(api, node, patch)
