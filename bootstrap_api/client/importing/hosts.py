"""What one host has of its own, in the terms of a config and a profile."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from bootstrap_api.client.importing import kubelet, runtime, sources, static_pods
from bootstrap_api.client.importing.facts import ClusterFacts, HostFacts, HostFile, Notes, read_release
from bootstrap_api.client.importing.keys import list_key_files
from bootstrap_api.client.new.takeover import CONTAINERD_SOCKET
from bootstrap_api.render.named_files import is_made_by_kubeadm
from bootstrap_api.render.profile.kubelet import PATCHES
from bootstrap_api.render.yaml_text import JINJA_OPENER
from bootstrap_api.schema.hosts.values import value_text
from bootstrap_api.schema.nodes import Object

_FLAG_OF_ONE_HOST = re.compile(r"--(node-ip|provider-id|hostname-override|address)=([^\s\"']+)")
_ANY_ADDRESS = ("0.0.0.0", "::", "127.0.0.1")
_MOST_IN_A_FOLDER = 100
_NOT_OWN = re.compile(r"/(10-kubeadm|bootstrap-api-\w+|00-profile)\.conf$|/kubeletconfiguration-profile\+")
# A file is printed only if it is known to be one of these, and has nothing that looks like a credential.
_PRINTED_PATH = re.compile(r"/etc/(containerd/.*\.toml|(default|sysconfig)/kubelet|systemd/.*\.conf)")
_PRINTED_KIND = re.compile(
    r"""(?m)^kind: *["']?(Policy|(Admission|KubeScheduler|Kubelet|Authorization)Configuration)\b"""
)
_CREDENTIAL = re.compile(
    r"(?im)PRIVATE KEY|://[^/\s]*@|\.header\]|URLHeader|^\s*Environment=(?![\"']?KUBELET_)"
    r"""|(passw\w*|token|secret|auth|authorization|key)["']?[ \t]*[=:][ \t]*["']?[^\s"']"""
)


@dataclass
class HostSettings:
    """Workers for which all of this is equal can share a fleet. What differs by nature is in `values`."""

    version: str
    socket: str = ""
    flags: list[tuple[str, str]] = field(default_factory=list)
    kubelet: dict[tuple[str, ...], Any] = field(default_factory=dict)
    printed: dict[str, HostFile] = field(default_factory=dict)
    hidden: dict[str, HostFile] = field(default_factory=dict)  # files whose content goes into a Secret
    profile: Object = field(default_factory=dict)
    values: dict[str, str] = field(default_factory=dict, compare=False)

    def generalize(self, text: str) -> str:
        """Replaces the values of those flags that are true of one host by the Host's."""

        def replace(flag: re.Match[str]) -> str:
            name, value = flag.groups()
            if value in _ANY_ADDRESS or value_text(value) or self.values.setdefault(name, value) != value:
                return flag[0]
            return f"--{name}={{{{ .host.values.{name} }}}}"

        return _FLAG_OF_ONE_HOST.sub(replace, text)


def describe_host(facts: ClusterFacts, host: HostFacts, losses: Notes, advice: Notes) -> HostSettings:
    settings = HostSettings(read_release(host.info.get("kubeletVersion", "")))
    if not CONTAINERD_SOCKET.fullmatch(socket := kubelet.find_socket(host)):
        settings.socket = socket
    for name, value in kubelet.list_own_flags(host):
        settings.flags.append((name, settings.generalize(f"--{name}={value}").partition("=")[2]))
    settings.profile = _describe_installation(host, losses)
    if not host.ssh:
        return settings
    named, paths = [*kubelet.list_own_paths(host), runtime.MIRRORS, PATCHES], []
    repository = facts.kubeadm_config.get("imageRepository") or "registry.k8s.io"
    if runtime.runs_containerd(host) and (own := runtime.list_own_settings(host, repository)):
        named, paths = [*named, runtime.MORE_CONFIG], [runtime.CONFIG]
        advice.add(
            f"containerd has its own {', '.join(own)}. So the manifests have {runtime.CONFIG}, and the "
            "profile leaves that file alone, with its pause image.",
            host,
        )
    if host.is_control_plane:
        named += static_pods.list_named_files(facts, host)
    for path in dict.fromkeys([*paths, *_list_files(facts, host, named, losses)]):
        file = host.files.get(path, HostFile(b"# containerd runs with its defaults.\n"))
        if file.content is None:
            losses.add(f"{path} is over 256 KiB. It stays as it is, and a new host does not get it.", host)
        elif _may_be_printed(path, file):
            settings.printed[path] = file._replace(content=settings.generalize(file.text).encode())
        else:
            settings.hidden[path] = file
    return settings


def _describe_installation(host: HostFacts, losses: Notes) -> Object:
    if not runtime.runs_containerd(host):
        losses.add(
            f"The runtime is {host.info['containerRuntimeVersion']}, and a profile installs only "
            "containerd. So this one has install: none. No Update changes the version, and a new host must "
            "bring its runtime and Kubernetes.",
            host,
        )
        return {"install": "none"}
    if not host.ssh:
        return {}
    if host.said["proxies"]:
        losses.add(
            "containerd has a proxy. Set `proxy` in the HostProfile, or an upgrade pulls without it.", host
        )
    if not host.said["kubelet-package"]:
        losses.add(
            "The kubelet is from no package, so the profile has install: binaries. An upgrade puts the "
            "programs into /usr/local/bin or /opt/bin, and writes kubelet.service and 10-kubeadm.conf anew.",
            host,
        )
        return {"install": "binaries"}
    return {"mirrors": mirrors} if (mirrors := sources.describe_mirrors(host, losses)) else {}


def _list_files(facts: ClusterFacts, host: HostFacts, named: Sequence[str], losses: Notes) -> list[str]:
    """Returns the files at and under these paths, except the keys and what kubeadm or a profile makes."""
    paths = []
    for each in named:
        if len(found := host.list_files(each)) > _MOST_IN_A_FOLDER:
            losses.add(f"{each} has over {_MOST_IN_A_FOLDER} files. A new host does not get them.", host)
        else:
            paths += found
    keys = list_key_files(facts)
    return [path for path in paths if not (path in keys or is_made_by_kubeadm(path) or _NOT_OWN.search(path))]


def _may_be_printed(path: str, file: HostFile) -> bool:
    is_known = _PRINTED_PATH.fullmatch(path) or _PRINTED_KIND.search(file.text)
    is_plain = file.text.encode() == file.content and not JINJA_OPENER.search(file.text)
    return bool(is_known and is_plain and not _CREDENTIAL.search(file.text))
