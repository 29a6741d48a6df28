"""What an upgrade reads and changes in a workload cluster: kubeadm-config, versions, roles, add-ons."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from bootstrap_api import names
from bootstrap_api.errors import Refusal
from bootstrap_api.render import yaml_text
from bootstrap_api.render.inputs import RenderError
from bootstrap_api.schema.formats import kubernetes_version, parse_version, with_v
from bootstrap_api.schema.paths import section
from bootstrap_api.schema.reading.documents import load_yaml
from bootstrap_api.workload.cluster_configuration import HOST_VALUE, apply_change
from bootstrap_api.workload.lists import list_items
from bootstrap_api.workload.nodes import MERGE_PATCH, find_image_version, find_release, list_static_pods
from bootstrap_api.workload.replies import SHAPE_ERRORS, expecting_kubernetes, read_text
from bootstrap_api.workload.transport import Transport, WorkloadError

KUBELET_BINDING = "kubeadm:apiserver-kubelet-client"

_KUBEADM_CONFIG = "/api/v1/namespaces/kube-system/configmaps/kubeadm-config"
_ADDRESS = "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint"
_KEY = "ClusterConfiguration"
_KUBE_PROXY = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy"
_COREDNS = "/apis/apps/v1/namespaces/kube-system/deployments/coredns"
_RBAC = "rbac.authorization.k8s.io"
ADMINS = "kubeadm:cluster-admins"
FIRST_WITH_ADMINS = (1, 29, 0)


@dataclass(frozen=True)
class LiveConfig:
    """The ClusterConfiguration that each `kubeadm join` reads."""

    version: str
    has_external_etcd: bool
    document: Mapping[str, Any] = field(repr=False)
    resource_version: str


@dataclass(frozen=True)
class Servers:
    """The versions of a cluster's API servers."""

    by_node: dict[str, str]  # from their pods' images
    at_endpoint: str = ""  # of the one that answers, which is asked only if no pod tells
    problem: str = ""  # why the pods cannot be listed
    addresses: dict[str, str] = field(default_factory=dict)  # each one's HOST:PORT by Node, if its pod tells


def read_servers(api: Transport) -> Servers:
    """A failure is part of the result, since a supplied credential need not be allowed to list pods."""
    by_node, addresses, problem, at_endpoint = {}, {}, "", ""
    try:
        with expecting_kubernetes():
            pods = list_static_pods(api, "kube-apiserver")
            images = {pod["spec"].get("nodeName"): pod["spec"]["containers"][0]["image"] for pod in pods}
            by_node = {
                read_text(node, 253): version
                for node, image in images.items()
                if node and (version := find_image_version(image))
            }
            for pod in pods:
                if node := read_text(pod["spec"].get("nodeName") or "", 253):
                    addresses[node] = read_text(section(pod, "metadata", "annotations").get(_ADDRESS, ""))
    except WorkloadError as error:
        problem = f"The API servers' pods cannot be listed. {error}"
    if not by_node:
        with suppress(WorkloadError, *SHAPE_ERRORS):
            at_endpoint = find_release(api.call("GET", "/version")[1]["gitVersion"])
    return Servers(by_node, at_endpoint, problem, addresses)


def read_kubeadm_config(api: Transport) -> LiveConfig | None:
    """Returns None if the cluster answers, but has none that this credential can read."""
    _, stored = api.call("GET", _KUBEADM_CONFIG, expect=(403, 404))
    try:
        document = load_yaml(stored["data"][_KEY])
        if kubernetes_version(version := document["kubernetesVersion"]):
            return None
        is_external = bool((document.get("etcd") or {}).get("external"))
        return LiveConfig(with_v(version), is_external, document, stored["metadata"]["resourceVersion"])
    except (Refusal, *SHAPE_ERRORS):
        return None


def write_kubeadm_config(
    api: Transport, live: LiveConfig, history: Sequence[Mapping[str, Any]], version: str
) -> bool:
    """Makes the change from each of the settings to the next, in one write and at this version.

    Returns False if another write came between.
    """
    try:
        document = live.document
        for old, new in pairwise(history):
            document = apply_change(document, old, new, version)
        text = yaml_text.dump(document, jinja=False)
    except (RenderError, *SHAPE_ERRORS):
        message = "Its ClusterConfiguration is neither valid v1beta3 nor valid v1beta4. Correct it."
        raise WorkloadError("KubeadmConfigNotWritten", message) from None
    if document == live.document:
        return True
    if parse_version(live.version) < FIRST_WITH_ADMINS <= parse_version(version):
        # From 1.29 on, a control plane joins as a member of this group, which only init and upgrade bind.
        bind_role(api, ADMINS, "cluster-admin", "Group", ADMINS)
    patch = {"metadata": {"resourceVersion": live.resource_version}, "data": {_KEY: text}}
    return api.call("PATCH", _KUBEADM_CONFIG, patch, expect=(409,), content_type=MERGE_PATCH)[0] != 409


def bind_kubelet_client(api: Transport) -> None:
    """Lets the API servers call the kubelets, for logs and exec. A repeat changes nothing."""
    bind_role(api, KUBELET_BINDING, "system:kubelet-api-admin", "User", "kube-apiserver-kubelet-client")


def bind_role(api: Transport, name: str, role: str, kind: str, subject: str) -> None:
    binding = {
        "metadata": {"name": name},
        "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": role},
        "subjects": [{"apiGroup": _RBAC, "kind": kind, "name": subject}],
    }
    api.call("POST", f"/apis/{_RBAC}/v1/clusterrolebindings", binding, expect=(409,))


@expecting_kubernetes()
def raise_kube_proxy(api: Transport, version: str, repository: str) -> bool:
    """Gives kube-proxy this version's image, and returns whether that was a change.

    One that is absent, newer, or pinned by a digest or by a tag of its own stays as it is. A repository
    with a placeholder was filled in for the first control plane, so the image keeps the one that it has.
    """
    image = _read_image(api, _KUBE_PROXY, "kube-proxy")
    if not _is_older(image, version):
        return False
    is_named = repository and not HOST_VALUE.search(repository)
    name = f"{repository}/kube-proxy" if is_named else image.rpartition(":")[0]
    _write_image(api, _KUBE_PROXY, "kube-proxy", f"{name}:{version.replace('+', '_')}")
    return True


@expecting_kubernetes()
def raise_coredns(api: Transport) -> str:
    """Gives CoreDNS the newest image that kubeadm has pulled on a control plane. Returns it, if it is new.

    Only kubeadm knows which one belongs to a release, and an image that a host has is also in its mirror.
    With `dns.imageTag`, no other tag counts. One that is absent, newer or pinned stays as it is.
    """
    if not ((image := _read_image(api, _COREDNS, "coredns")) and (live := read_kubeadm_config(api))):
        return ""
    dns = live.document.get("dns") or {}
    repository = dns.get("imageRepository") or live.document.get("imageRepository") or "registry.k8s.io"
    known = (image.rpartition(":")[0], f"{repository}/coredns", f"{repository}/coredns/coredns")
    planes = list_items(api, "/api/v1/nodes", "application/json", labelSelector=names.CONTROL_PLANE_ROLE)
    pulled = [
        name
        for node in planes
        for each in node.get("status", {}).get("images") or ()
        for name in each.get("names") or ()
        if name.rpartition(":")[0] in known
        and dns.get("imageTag") in (None, "", name.rpartition(":")[2])
        and _is_older(image, find_image_version(name))
    ]
    if newest := max(pulled, key=lambda name: parse_version(find_image_version(name)), default=""):
        _write_image(api, _COREDNS, "coredns", newest)
    return str(newest)


def _read_image(api: Transport, path: str, container: str) -> str:
    status, stored = api.call("GET", path, expect=(404,))
    containers = [] if status == 404 else stored["spec"]["template"]["spec"]["containers"]
    return next((each["image"] for each in containers if each["name"] == container), "")


def _is_older(image: str, version: str) -> bool:
    present = "" if "@" in image else find_image_version(image)
    return bool(present and version) and parse_version(present) < parse_version(version)


def _write_image(api: Transport, path: str, container: str, image: str) -> None:
    patch = {"spec": {"template": {"spec": {"containers": [{"name": container, "image": image}]}}}}
    api.call("PATCH", path, patch, content_type="application/strategic-merge-patch+json")
