"""A workload cluster's Nodes, and the API servers that run on them."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from bootstrap_api import names
from bootstrap_api.schema.formats import parse_version
from bootstrap_api.schema.machines.machine import ADDRESS_TYPES, NODE_FACTS
from bootstrap_api.workload.lists import list_items
from bootstrap_api.workload.replies import (
    SHAPE_ERRORS,
    expecting_kubernetes,
    read_identifier,
    read_text,
    read_time,
)
from bootstrap_api.workload.transport import Transport

MERGE_PATCH = "application/merge-patch+json"

_NODES = "/api/v1/nodes"
_PAGE = 100  # a Node is tens of kilobytes of JSON, and ten times that once it is parsed
_MOST_ADDRESSES = 64
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"


class Node(NamedTuple):
    name: str
    uid: str
    resource_version: str
    created_at: datetime
    ready: str  # the status of its Ready condition, or nothing before the kubelet has set one
    message: str  # of that condition
    info: dict[str, Any]
    addresses: list[dict[str, str]]
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    taints: list[dict[str, Any]]
    is_cordoned: bool
    volumes: list[str]  # those that are attached
    provider_id: str = ""

    @property
    def control_plane(self) -> bool:
        return names.CONTROL_PLANE_ROLE in self.labels


def list_nodes(api: Transport, *, metadata_only: bool = False, **query: str) -> Iterator[Node | None]:
    """Yields each Node, or None for one that cannot be read. It holds one page at a time."""
    accept, limit = (_METADATA_ONLY, 5 * _PAGE) if metadata_only else ("application/json", _PAGE)
    with expecting_kubernetes():
        for item in list_items(api, _NODES, accept, limit=str(limit), **query):
            try:
                yield read_node(item)
            except SHAPE_ERRORS:
                yield None


@expecting_kubernetes()
def find_node(api: Transport, name: str) -> Node | None:
    status, item = api.call("GET", f"{_NODES}/{read_identifier(name, 253)}", expect=(404,))
    return None if status == 404 else read_node(item)


def patch_node(api: Transport, node: Node, patch: Mapping[str, Any]) -> bool:
    """Applies a merge patch unless the Node has changed since it was read. Returns whether it did."""
    metadata = {**patch.get("metadata", {}), "resourceVersion": node.resource_version}
    body, missed = {**patch, "metadata": metadata}, (404, 409)
    status, _ = api.call("PATCH", f"{_NODES}/{node.name}", body, expect=missed, content_type=MERGE_PATCH)
    return status not in missed


def delete_node(api: Transport, node: Node) -> None:
    """Deletes this very Node, and not another that has taken its name since."""
    api.call("DELETE", f"{_NODES}/{node.name}", {"preconditions": {"uid": node.uid}}, expect=(404, 409))


def list_static_pods(api: Transport, component: str) -> list[dict[str, Any]]:
    """Returns the pods that kubeadm made for one component of the control plane."""
    selector = f"component={component},tier=control-plane"
    with expecting_kubernetes():
        path = "/api/v1/namespaces/kube-system/pods"
        return list(list_items(api, path, "application/json", labelSelector=selector))


def find_image_version(image: str) -> str:
    return find_release(image.partition("@")[0].rpartition("/")[2].partition(":")[2])


def find_release(version: str) -> str:
    """Returns `v1.34.3` for `v1.34.3+vendor.1`, and nothing for text that is no version."""
    try:
        return "v{}.{}.{}".format(*parse_version(version[:64]))
    except ValueError:
        return ""


def read_node(item: dict[str, Any]) -> Node:
    metadata, spec, status = item["metadata"], item.get("spec") or {}, item.get("status") or {}
    ready: dict[str, Any] = next(
        (each for each in status.get("conditions") or () if each["type"] == "Ready"), {}
    )
    facts = status.get("nodeInfo") or {}
    info: dict[str, Any] = {key: read_text(facts.get(key, "")) for key in NODE_FACTS}
    if type(swap := (facts.get("swap") or {}).get("capacity")) is int and abs(swap) < 2**63:
        info["swap"] = {"capacity": swap}
    return Node(
        name=read_identifier(metadata["name"], 253),
        uid=read_identifier(metadata["uid"], 64),
        resource_version=read_text(metadata.get("resourceVersion", "")),
        created_at=read_time(metadata["creationTimestamp"]),
        ready=read_text(ready.get("status", "")),
        message=read_text(ready.get("message", ""), 1024),
        info=info,
        provider_id=read_text(spec.get("providerID") or "", 512),
        addresses=[
            {"type": each["type"], "address": read_text(each["address"])}
            for each in (status.get("addresses") or [])[:_MOST_ADDRESSES]
            if each["type"] in ADDRESS_TYPES and each["address"]
        ],
        labels=dict(metadata.get("labels") or {}),
        annotations={key: str(value) for key, value in (metadata.get("annotations") or {}).items()},
        taints=[
            {**each, "key": read_text(each["key"], 317), "effect": read_text(each["effect"])}
            for each in spec.get("taints") or ()
        ],
        is_cordoned=bool(spec.get("unschedulable")),
        volumes=[read_text(each["name"], 1024) for each in status.get("volumesAttached") or ()],
    )
