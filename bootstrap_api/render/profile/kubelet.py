"""Gives one machine's kubelet the profile's settings, in a way that `kubeadm upgrade` leaves alone.

A KubeletConfiguration given to `kubeadm init` would become that of every node. A patch is for one machine,
but an upgrade without `--patches` drops it. So from 1.30, when the kubelet reads a folder of drop-ins, the
settings are there too.
"""

import json
import posixpath
from collections.abc import Mapping
from typing import Any

from bootstrap_api.render.host_file import File
from bootstrap_api.render.inputs import Inputs
from bootstrap_api.render.profile.flags import add_kubelet_flag
from bootstrap_api.schema.formats import parse_version
from bootstrap_api.schema.paths import section

PATCHES = "/etc/kubernetes/patches"
DROP_INS = "/etc/kubernetes/kubelet.conf.d"
_FIRST_WITH_DROP_INS = (1, 30)
_FIRST_WITH_RESOLV_CONF_IN_DROP_INS = (1, 32)
_HEAD = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
_DEFAULT_SIGNALS = (
    "memory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
)


def configure_kubelet(node: dict[str, Any], inputs: Inputs) -> list[File]:
    """Returns the files with the settings, and names them in `node`, an Init- or JoinConfiguration."""
    if (settings := inputs.profile_spec.get("kubelet")) is None:
        return []
    node["patches"] = {"directory": PATCHES, **section(node, "patches")}
    files = [_write(node["patches"]["directory"], "kubeletconfiguration-profile+merge.json", settings)]
    release = parse_version(inputs.version)[:2]
    if release < _FIRST_WITH_DROP_INS:
        return files
    if "resolvConf" in settings and release < _FIRST_WITH_RESOLV_CONF_IN_DROP_INS:
        add_kubelet_flag(node, "resolv-conf", settings["resolvConf"])
    folder = add_kubelet_flag(node, "config-dir", DROP_INS) or DROP_INS
    # First by name, so that the config's own drop-ins win.
    return [*files, _write(folder, "00-profile.conf", _as_drop_in(settings))]


def _as_drop_in(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The kubelet sets its defaults before it reads a drop-in, so those that follow a setting are given."""
    drop_in = {**settings, **_HEAD}
    if settings.get("maxParallelImagePulls", 1) > 1:  # or the kubelet would refuse to start
        drop_in.setdefault("serializeImagePulls", False)
    if "nodeStatusUpdateFrequency" in settings:
        drop_in.setdefault("nodeStatusReportFrequency", settings["nodeStatusUpdateFrequency"])
    if settings.get("evictionHard") and not settings.get("mergeDefaultEvictionSettings"):
        # null removes a default.
        drop_in["evictionHard"] = dict.fromkeys(_DEFAULT_SIGNALS) | settings["evictionHard"]
    return drop_in


def _write(folder: str, name: str, settings: Mapping[str, Any]) -> File:
    text = json.dumps(settings, indent=1, sort_keys=True) + "\n"
    return File(posixpath.join(folder, name), text.encode(), 0o600)
