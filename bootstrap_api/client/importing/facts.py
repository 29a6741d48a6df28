"""What was read of a running cluster and its hosts, and what the operator is to be told of it."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import NamedTuple

from bootstrap_api import names
from bootstrap_api.client.files import parse_file
from bootstrap_api.client.new.kubeadm_file import read_kubeadm
from bootstrap_api.errors import Refusal
from bootstrap_api.schema.nodes import Object
from bootstrap_api.schema.paths import section
from bootstrap_api.schema.reading.documents import load_yaml

NODES = "/api/v1/nodes"
CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps"
DAEMON_SETS = "/apis/apps/v1/namespaces/kube-system/daemonsets"
DEPLOYMENTS = "/apis/apps/v1/namespaces/kube-system/deployments"
LISTS = (NODES, CONFIG_MAPS, DAEMON_SETS, DEPLOYMENTS)


class HostFile(NamedTuple):
    content: bytes | None  # None for one that is too large to be read
    mode: int = 0o644
    owner: str = "root:root"

    @property
    def text(self) -> str:
        return (self.content or b"").decode("utf-8-sig", "replace")

    def __repr__(self) -> str:
        return "HostFile(…)"


@dataclass
class HostFacts:
    """A Node, and what its host has printed. Without SSH there is only the Node."""

    node: Object
    ssh: str = ""
    said: dict[str, str] = field(default_factory=dict, repr=False)  # by the names in survey.sh
    files: dict[str, HostFile] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return str(self.node["metadata"]["name"])

    @property
    def info(self) -> Mapping[str, str]:
        return section(self.node, "status", "nodeInfo")

    @property
    def is_control_plane(self) -> bool:
        has_label = names.CONTROL_PLANE_ROLE in section(self.node, "metadata", "labels")
        return has_label or "/etc/kubernetes/manifests/kube-apiserver.yaml" in self.files

    def list_addresses(self, *types: str) -> list[str]:
        listed = section(self.node, "status").get("addresses") or ()
        return [each["address"] for type_ in types for each in listed if each["type"] == type_]

    def read(self, path: str) -> str:
        return self.files[path].text if path in self.files else ""

    def list_files(self, path: str) -> list[str]:
        """Returns the file at this path, or those under it."""
        return sorted(each for each in self.files if f"{each}/".startswith(f"{path.rstrip('/')}/"))


@dataclass
class ClusterFacts:
    lists: Mapping[str, list[Object]] = field(repr=False)  # the items under each of `LISTS`
    hosts: list[HostFacts] = field(default_factory=list)
    server: str = ""  # HOST:PORT, at which a kubeconfig has reached it

    @property
    def control_planes(self) -> list[HostFacts]:
        return [host for host in self.hosts if host.is_control_plane]

    def find(self, path: str, name: str) -> Object:
        return next((each for each in self.lists[path] if each["metadata"]["name"] == name), {})

    def read(self, config_map: str, key: str) -> str:
        return str(section(self.find(CONFIG_MAPS, config_map), "data").get(key, ""))

    @property
    def proxy_server(self) -> str:
        """HOST:PORT, where kube-proxy calls the API server, or nothing."""
        found = re.search(r"server: *https://(\S+)", self.read("kube-proxy", "kubeconfig.conf"))
        return found[1] if found else ""

    @property
    def certificates(self) -> str:
        return posixpath.normpath(self.kubeadm_config.get("certificatesDir") or "/etc/kubernetes/pki")

    @property
    def services(self) -> IPv4Network | IPv6Network:
        """The range whose first address is the API's, and whose tenth is DNS's."""
        ranges = section(self.kubeadm_config, "networking").get("serviceSubnet", "10.96.0.0/12")
        return ip_network(ranges.split(",")[0].strip(), strict=False)

    @cached_property
    def kubeadm_config(self) -> Object:
        """The ClusterConfiguration, as kubeadm has stored it."""
        if not isinstance(document := load_yaml(self.read("kubeadm-config", "ClusterConfiguration")), dict):
            raise Refusal("This cluster has no kubeadm-config in kube-system, so kubeadm has not made it.")
        return document


class Notes:
    """Sentences for the operator. One that is true of several hosts is said once."""

    def __init__(self) -> None:
        self._hosts: dict[str, list[str]] = {}

    def add(self, sentence: str, *hosts: HostFacts) -> None:
        self._hosts.setdefault(sentence, []).extend(host.name for host in hosts)

    def __iter__(self) -> Iterator[str]:
        for sentence, hosts in self._hosts.items():
            yield f"{', '.join(dict.fromkeys(hosts))}: {sentence}" if hosts else sentence


def read_release(text: str) -> str:
    """Returns `v1.34.3` for a kubelet's version or an image that has it, and else nothing."""
    return found[1] if (found := re.search(r"(?:^|:)(v\d+\.\d+\.\d+)", text)) else ""


def read_settings(where: str, text: str, kind: str) -> Object:
    """Returns the checked fields of a kubelet's or kube-proxy's configuration, which may be missing."""
    if not (documents := parse_file(where, text.encode(), last_key_wins=True)):
        return {}
    if not (part := read_kubeadm(documents).parts.get(kind)):
        raise Refusal(f"{where}: holds no {kind}")
    return part.fields
