"""The file of variables that the fixed programs read."""

import posixpath
import re
import shlex
from collections.abc import Mapping
from typing import Any

from bootstrap_api.render.inputs import Inputs, Path
from bootstrap_api.render.kubeadm import translate_spec
from bootstrap_api.render.profile.programs import read_template
from bootstrap_api.render.profile.proxy import describe_proxy, list_ranges
from bootstrap_api.render.profile.requirements import (
    choose_install,
    list_containerd_releases,
    list_preflight_tools,
    needs_containerd_2,
)
from bootstrap_api.render.profile.sources import describe_sources, write_registry_logins
from bootstrap_api.render.profile.virtual_ip import holds_virtual_ip
from bootstrap_api.render.yaml_text import dump_documents
from bootstrap_api.schema.formats import with_v
from bootstrap_api.schema.hosts.public_keys import CERTIFICATE
from bootstrap_api.schema.paths import section

# What is installed, pulled or started writes under these.
_WRITTEN = (
    "/opt/bin",
    "/opt/cni/bin",
    "/usr/local/bin",
    "/var/cache",
    "/var/log",
    "/var/lib/containerd",
    "/var/lib/etcd",
    "/var/lib/kubelet",
)
_PLAIN_PATH = re.compile(r"/[^{\n]+")
_IMAGE_NAME = re.compile(r"[\w./:+-]+", re.ASCII)
_SYSCTLS = {
    "net.ipv4.ip_forward": 1,
    "net.bridge.bridge-nf-call-iptables": 1,
    "net.bridge.bridge-nf-call-ip6tables": 1,
}
# With `protectKernelDefaults` the kubelet does not set these, and refuses to start without them.
_KUBELET_SYSCTLS = {
    "vm.overcommit_memory": 1,
    "vm.panic_on_oom": 0,
    "kernel.panic": 10,
    "kernel.panic_on_oops": 1,
    "kernel.keys.root_maxkeys": 1000000,
    "kernel.keys.root_maxbytes": 25000000,
}


def collect_settings(inputs: Inputs) -> dict[str, str]:
    """The same for a control plane whether it comes to run `kubeadm init` or `kubeadm join`."""
    profile, install = inputs.profile_spec, choose_install(inputs)
    own_paths = {file["path"] for file in inputs.spec.get("files") or () if not file.get("append")}
    own_paths |= {file["path"] for file in section(profile, "cloudConfig").get("write_files", ())}
    return {
        "VERSION": with_v(inputs.version),
        "INSTALL": install,
        "PROGRAMS": "kubeadm kubelet" if install == "none" else "kubeadm kubelet kubectl",
        "TOOLS": " ".join(_list_tools(inputs)),
        "MOUNTS": "\n".join(_list_needed_mounts(inputs)),
        "KEEP_SWAP": _flag(section(profile, "kubelet").get("failSwapOn") is False),
        "SYSCTLS": "\n".join(f"{name} = {value}" for name, value in _choose_sysctls(inputs).items()),
        **collect_network_settings(inputs),
        **(describe_sources(inputs, install) if install != "none" else {}),
        "CONTAINERD_RELEASES": list_containerd_releases(inputs.version),
        "NEEDS_CONTAINERD_2": _flag(needs_containerd_2(inputs.version)),
        "REGISTRY_LOGINS": write_registry_logins(inputs),
        "KEEP_CONTAINERD_CONFIG": _flag("/etc/containerd/config.toml" in own_paths),
        "HAS_REGISTRY_MIRRORS": _flag(any(section(profile, "mirrors", "registries").values())),
        "CONTAINERD_1": read_template("containerd-1.toml"),
        "CONTAINERD_2": read_template("containerd-2.toml"),
        "IMAGES_CONFIG": _describe_images(inputs),
        "IMAGES_WANTED": "/(pause|kube-proxy):" if inputs.path is Path.WORKER_JOIN else ".",
    }


def collect_network_settings(inputs: Inputs) -> dict[str, str]:
    certificates = CERTIFICATE.findall("\n".join(inputs.profile_spec.get("trustedCAs", ())))
    return {"TRUSTED_CAS": "\n".join(certificates).replace("\r", ""), **describe_proxy(inputs)}


def write_settings(settings: Mapping[str, str]) -> str:
    return "".join(f"{name}={shlex.quote(value)}\n" for name, value in settings.items())


def _flag(value: bool) -> str:
    return "yes" if value else ""


def _list_tools(inputs: Inputs) -> list[str]:
    tools = {"curl", *list_preflight_tools(inputs.version)}
    if holds_virtual_ip(inputs):
        tools.add("keepalived")
    # The CNI plugins call it. A host with a mirror may have no other source, and must not wait for one.
    if choose_install(inputs) not in section(inputs.profile_spec, "mirrors"):
        tools.add("iptables")
    return sorted(tools)


def _choose_sysctls(inputs: Inputs) -> dict[str, int]:
    sysctls = dict(_SYSCTLS)
    # Only where it is needed: with forwarding on, the kernel ignores routers' advertisements.
    if "[" in inputs.endpoint or ":" in "".join(
        [*list_ranges(inputs, "pods"), *list_ranges(inputs, "services")]
    ):
        sysctls |= dict.fromkeys(("net.ipv6.conf.all.forwarding", "net.ipv6.conf.default.forwarding"), 1)
    # It may be a flag, a field or a patch. Where it is off, the kubelet sets the same values itself.
    if re.search("protect-kernel-defaults|protectKernelDefaults", repr([inputs.spec, inputs.profile_spec])):
        sysctls |= _KUBELET_SYSCTLS
    return sysctls


def _list_needed_mounts(inputs: Inputs) -> list[str]:
    """Outer ones first. cloud-init goes on after a mount that failed, and the root disk would fill up."""
    etcd = section(inputs.spec, "clusterConfiguration", "etcd", "local").get("dataDir")
    written = [f"{folder}/" for folder in (*_WRITTEN, etcd) if folder]
    entries = [
        *(inputs.spec.get("mounts") or ()),
        *section(inputs.profile_spec, "cloudConfig").get("mounts", ()),
    ]
    targets = {
        posixpath.normpath(entry[1])
        for entry in entries
        if len(entry) > 1
        and _PLAIN_PATH.fullmatch(entry[1])
        and "noauto" not in ",".join(entry[2:]).split(",")
    }
    return sorted(t for t in targets if any(f.startswith(f"{t}/") or t.startswith(f) for f in written))


def _describe_images(inputs: Inputs) -> str:
    """As much of a ClusterConfiguration as decides which images kubeadm names."""

    def pick(given: Mapping[str, Any], *names: str) -> dict[str, Any]:
        # A placeholder is filled in too late for this.
        return {name: given[name] for name in names if _IMAGE_NAME.fullmatch(given.get(name) or "")}

    given = {"imageRepository": inputs.image_repository, **section(inputs.spec, "clusterConfiguration")}
    cluster = {
        "kubernetesVersion": with_v(inputs.version),
        **pick(given, "imageRepository"),
        "dns": pick(section(given, "dns"), "imageRepository", "imageTag"),
        "etcd": {"local": pick(section(given, "etcd", "local"), "imageRepository", "imageTag")},
    }
    api_version = translate_spec(Path.INIT, {}, inputs.version).api_version
    return dump_documents(
        [{"apiVersion": api_version, "kind": "ClusterConfiguration", **cluster}], jinja=False
    )
