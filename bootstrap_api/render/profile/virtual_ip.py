"""The control plane's virtual IP, which keepalived moves between its hosts."""

import re
from collections.abc import Iterator, Mapping
from ipaddress import IPv4Address, IPv6Address
from typing import Any

from bootstrap_api import names
from bootstrap_api.render.host_file import File
from bootstrap_api.render.inputs import Inputs, Path
from bootstrap_api.render.profile.flags import add_kubelet_flag, read_flags
from bootstrap_api.render.profile.programs import copy_program, make_file, read_template
from bootstrap_api.render.profile.proxy import list_ranges
from bootstrap_api.schema.endpoint import parse_endpoint, read_virtual_ip
from bootstrap_api.schema.paths import section

_UNIT_PATH = "/etc/systemd/system/bootstrap-api-virtual-ip.service"
_ROUTER_IDS = 255
_FIRST_GROUP, _GROUPS = 151, 100  # IANA has assigned none of 224.0.0.151 to 224.0.0.250
_KUBE_VIP_IMAGE = re.compile(
    r"""^[ \t-]*+image: *+["']?[^\s"']*/kube-vip[^\s/"']*+["']?[ \t]*$""", re.MULTILINE
)
_KUBE_VIP_COMMAND = re.compile(r"\bkube-vip manifest pod\b|/manifests/kube-vip")


def asks_for_virtual_ip(annotations: Mapping[str, str]) -> bool:
    return annotations.get(names.VIRTUAL_IP) == "true"


def holds_virtual_ip(inputs: Inputs) -> bool:
    return asks_for_virtual_ip(inputs.annotations) and inputs.path is not Path.WORKER_JOIN


def find_address(inputs: Inputs) -> IPv4Address | IPv6Address | None:
    return read_virtual_ip(parse_endpoint(inputs.endpoint)["host"]) if inputs.endpoint else None


def find_kube_vip(
    spec: Mapping[str, Any], secrets: Mapping[tuple[str, str], bytes]
) -> Iterator[tuple[str, int]]:
    """Yields the place of each file or command of a config that makes a kube-vip pod."""
    for index, file in enumerate(spec.get("files") or ()):
        source = section(file, "contentFrom", "secret")
        stored = secrets.get((source.get("name", ""), source.get("key", "")), b"")
        content = file.get("content") or stored.decode(errors="replace")
        is_static_pod = "/kubernetes/manifests/" in file["path"]
        if is_static_pod and ("kube-vip" in file["path"] or _KUBE_VIP_IMAGE.search(content)):
            yield "files", index
    for key in ("bootCommands", "preKubeadmCommands", "postKubeadmCommands"):
        for index, command in enumerate(spec.get(key) or ()):
            if _KUBE_VIP_COMMAND.search(command):
                yield key, index


def describe_virtual_ip(address: IPv4Address | IPv6Address) -> tuple[File, ...]:
    """A service of its own, which leaves /etc/keepalived to whoever else needs it."""
    return (
        copy_program("virtual-ip.sh"),
        make_file("virtual-ip", f"{address}\n"),
        make_file("keepalived.conf", _write_keepalived(address)),
        File(_UNIT_PATH, read_template("virtual-ip.service").encode(), 0o644),
    )


def pin_endpoint(node: dict[str, Any], inputs: Inputs) -> None:
    """Has the API server listen on the endpoint's port, and it and the kubelet use the host's own address.

    `node` is an InitConfiguration or a JoinConfiguration. An address that it gives to one of the two serves
    for both. Otherwise they get the unspecified address, which virtual-ip.sh replaces on the host.
    """
    holder = node
    if inputs.path is not Path.INIT:
        holder = node["controlPlane"] = dict(node["controlPlane"])
    # Nothing forwards the endpoint's port to another.
    endpoint = {**section(holder, "localAPIEndpoint"), "bindPort": parse_endpoint(inputs.endpoint)["port"]}
    holder["localAPIEndpoint"] = endpoint
    flags = read_flags(section(node, "nodeRegistration").get("kubeletExtraArgs"))
    if own := _choose_own_address([endpoint.get("advertiseAddress"), flags.get("node-ip")], inputs):
        endpoint["advertiseAddress"] = endpoint.get("advertiseAddress") or own
        add_kubelet_flag(node, "node-ip", own)


def _choose_own_address(given: list[str | None], inputs: Inputs) -> str:
    """An API server must advertise an address of the same family as the first range of services."""
    version = 6 if ":" in next(iter(list_ranges(inputs, "services")), "") else 4
    for text in ",".join(filter(None, given)).split(","):
        if (address := read_virtual_ip(text.strip())) and address.version == version:
            return str(address)
    if (address := find_address(inputs)) and address.version == version:
        return str(type(address)(0))
    return ""  # a virtual IP of the other family is not taken for the host's own


def _write_keepalived(address: IPv4Address | IPv6Address) -> str:
    """VRRP has only 255 router ids, which routers and other clusters use too.

    So the announcements go to a multicast group that is not VRRP's own, and both group and id follow from
    the address: no two addresses of a /18, or of an IPv6 /96, share both. The IPv4 groups are link-local,
    which switches flood whether or not they snoop on IGMP.
    """
    number = int(address)
    if address.version == 4:
        group = f"vrrp_mcast_group4 224.0.0.{_FIRST_GROUP + number // _ROUTER_IDS % _GROUPS}"
    else:
        group = f"vrrp_mcast_group6 {IPv6Address('ff12::1:0:0') + number % 2**32}"
    values = {
        "GROUP": group,
        "ROUTER_ID": number % _ROUTER_IDS + 1,
        "ADDRESS": f"{address}/{address.max_prefixlen}",
    }
    definitions = "".join(f"${name}={value}\n" for name, value in values.items())
    return definitions + read_template("keepalived.conf")
