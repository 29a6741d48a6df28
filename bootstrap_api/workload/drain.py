"""The pods on a Node: which of them a drain evicts, their eviction, and their volumes."""

import re
from dataclasses import dataclass
from typing import Any

from bootstrap_api.workload.lists import list_items
from bootstrap_api.workload.replies import expecting_kubernetes, read_identifier, read_text
from bootstrap_api.workload.transport import Transport

LABEL = "cluster.x-k8s.io/drain"
_MIRROR = "kubernetes.io/config.mirror"
_BUDGET = re.compile(r"The disruption budget ([a-z0-9.-]+)")


@dataclass(frozen=True)
class Pod:
    namespace: str
    name: str
    uid: str
    stays: bool  # it belongs to the Node, or asks to be skipped
    finishes: bool  # it asks to be waited for instead of evicted
    has_wish: bool  # it asks for either
    is_terminating: bool
    claims: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@expecting_kubernetes()
def list_pods(api: Transport, node_name: str) -> list[Pod]:
    items = list_items(api, "/api/v1/pods", "application/json", fieldSelector=f"spec.nodeName={node_name}")
    return list(map(read_pod, items))


@expecting_kubernetes()
def evict_pod(api: Transport, pod: Pod) -> str:
    """Asks for the pod's eviction. Returns why the cluster refuses it, or nothing."""
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"namespace": pod.namespace, "name": pod.name},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    }
    path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/eviction"
    status, reply = api.call("POST", path, eviction, expect=range(400, 501))
    if status < 400 or status in (404, 409):  # it is gone, or another pod has its name
        return ""
    for cause in (reply.get("details") or {}).get("causes") or ():
        if budget := _BUDGET.match(read_text(cause.get("message", ""), 512)):
            return f'PodDisruptionBudget "{pod.namespace}/{budget[1]}" allows no disruption'
    return f"the cluster answers {status}: {read_text(reply.get('message', '')).rstrip('.')}"


@expecting_kubernetes()
def list_volumes(api: Transport, pods: list[Pod]) -> set[str]:
    """Returns the pods' CSI volumes, named as in a Node's `status.volumesAttached`."""
    volumes = set()
    for namespace, claim in {(pod.namespace, claim) for pod in pods for claim in pod.claims}:
        path = f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{claim}"
        if name := api.call("GET", path, expect=(404,))[1].get("spec", {}).get("volumeName"):
            path = f"/api/v1/persistentvolumes/{read_identifier(name, 253)}"
            if csi := api.call("GET", path, expect=(404,))[1].get("spec", {}).get("csi"):
                volumes.add(f"kubernetes.io/csi/{csi['driver']}^{csi['volumeHandle']}")
    return volumes


def read_pod(item: dict[str, Any]) -> Pod:
    metadata = item["metadata"]
    wish = (metadata.get("labels") or {}).get(LABEL)
    has_ended = (item.get("status") or {}).get("phase") in ("Succeeded", "Failed")
    owners = metadata.get("ownerReferences") or ()
    is_daemon = any(owner.get("controller") and owner["kind"] == "DaemonSet" for owner in owners)
    claims = (volume.get("persistentVolumeClaim") for volume in item["spec"].get("volumes") or ())
    return Pod(
        namespace=read_identifier(metadata["namespace"], 63),
        name=read_identifier(metadata["name"], 253),
        uid=read_identifier(metadata["uid"], 64),
        stays=wish == "skip" or is_daemon or _MIRROR in (metadata.get("annotations") or {}),
        finishes=wish == "wait-completed" and not has_ended,
        has_wish=wish in ("skip", "wait-completed"),
        is_terminating=bool(metadata.get("deletionTimestamp")),
        claims=tuple(read_identifier(claim["claimName"], 253) for claim in claims if claim),
    )
