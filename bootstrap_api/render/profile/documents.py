"""What a profile and a virtual IP change in kubeadm's configuration."""

import re
from dataclasses import replace
from typing import Any

from bootstrap_api.render.host import HostPlan
from bootstrap_api.render.inputs import Inputs, Path
from bootstrap_api.render.profile.flags import add_flag, add_kubelet_flag
from bootstrap_api.render.profile.kubelet import configure_kubelet
from bootstrap_api.render.profile.requirements import choose_install
from bootstrap_api.render.profile.virtual_ip import holds_virtual_ip, pin_endpoint
from bootstrap_api.schema.formats import parse_version

# The default is under /usr. Where that can be written to, the step `system` links this to it.
_VOLUME_PLUGINS = "/opt/libexec/kubernetes/kubelet-plugins/volume/exec"
_FIRST_WITHOUT_PLUGIN_MOUNT = (1, 36)
_KUBE_PROXY = {"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration"}


def amend_kubeadm(host: HostPlan, inputs: Inputs) -> HostPlan:
    if inputs.profile is None:
        return host
    profile, is_init = inputs.profile.spec, inputs.path is Path.INIT
    documents = {document["kind"]: dict(document) for document in host.kubeadm.documents}
    node = documents["InitConfiguration" if is_init else "JoinConfiguration"]
    files = (*host.files, *configure_kubelet(node, inputs))
    if choose_install(inputs) != "packages":
        _move_volume_plugins(node, documents.get("ClusterConfiguration"), inputs)
    if "kubeProxy" in profile and is_init:
        documents[_KUBE_PROXY["kind"]] = {**_KUBE_PROXY, **profile["kubeProxy"]}
    if holds_virtual_ip(inputs):
        pin_endpoint(node, inputs)
    return replace(host, kubeadm=replace(host.kubeadm, documents=tuple(documents.values())), files=files)


def _move_volume_plugins(node: dict[str, Any], cluster: dict[str, Any] | None, inputs: Inputs) -> None:
    """On a read-only /usr their folder cannot be made, and the controller manager's pod then never starts."""
    given = repr([inputs.spec, inputs.profile_spec])  # a field, a patch or a command may choose a folder too
    if not re.search(r"volumePluginDir|--volume-plugin-dir", given):
        add_kubelet_flag(node, "volume-plugin-dir", _VOLUME_PLUGINS)
    if cluster and parse_version(inputs.version) < _FIRST_WITHOUT_PLUGIN_MOUNT:
        add_flag(cluster, "controllerManager", "extraArgs", "flex-volume-plugin-dir", _VOLUME_PLUGINS)
