"""Pod and service ranges that the control plane refuses, or that do not fit the addresses around them."""

import ipaddress
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from bootstrap_api.render.checks.components import read_kube_proxy, read_kubelet
from bootstrap_api.render.checks.kubeadm import parse_address
from bootstrap_api.render.checks.settings import Finding, Settings, quote
from bootstrap_api.render.profile.virtual_ip import holds_virtual_ip
from bootstrap_api.schema.paths import look_up, section

_Network = ipaddress.IPv4Network | ipaddress.IPv6Network
_Address = ipaddress.IPv4Address | ipaddress.IPv6Address

_KUBEADMS_SERVICES = "10.96.0.0/12"
_NODE_MASKS = {4: 24, 6: 64}
_MOST_NODE_BITS = 16
_MOST_SERVICE_BITS = 20
_FEWEST_BITS = 4  # kubeadm wants 10 service addresses and 14 for pods
_SERVER_FLAGS = "clusterConfiguration.apiServer.extraArgs"
_MANAGER_FLAGS = "clusterConfiguration.controllerManager.extraArgs"


class Ranges(NamedTuple):
    """Those for pods, or those for services."""

    field: str
    text: str  # as it was given
    on_cluster: bool
    networks: list[_Network]  # with kubeadm's default, and without what is no CIDR

    def report(self, message: str, *, certain: bool = False) -> Finding:
        return Finding(self.field, message, certain, on_cluster=self.on_cluster)

    def __str__(self) -> str:
        return ",".join(map(str, self.networks))


def read_ranges(spec: Mapping[str, Any], cluster_network: Mapping[str, Any]) -> dict[str, Ranges]:
    """Returns those for `pods` and for `services`. The config's win over the Cluster's."""
    found = {}
    for kind, default in (("pods", ""), ("services", _KUBEADMS_SERVICES)):
        field = f"clusterConfiguration.networking.{kind[:-1]}Subnet"
        if on_cluster := not (text := look_up(spec, field)):
            field = f"clusterNetwork.{kind}.cidrBlocks"
            text = ",".join(section(cluster_network, kind).get("cidrBlocks") or ())
        found[kind] = Ranges(field, text, on_cluster, _parse_ranges(text or default))
    return found


def check_ranges(settings: Settings) -> Iterator[Finding]:
    if not settings.is_init:
        return
    pods, services = read_ranges(settings.spec, settings.inputs.cluster_network).values()
    refusals = [
        *_find_refusals(settings, pods, _judge_pods),
        *_find_refusals(settings, services, _judge_services),
    ]
    yield from refusals or (
        *_compare_ranges(settings, pods, services),
        *_compare_flags(settings, pods, services),
    )


def _find_refusals(
    settings: Settings, given: Ranges, judge: Callable[[Settings, list[_Network]], Iterator[str]]
) -> Iterator[Finding]:
    text, ranges = given.text or str(given), given.networks
    if not text or not settings.is_final(text):
        return
    if len({network.version for network in ranges}) < len(text.split(",", 2)):
        problems = [
            f"kubeadm will refuse {quote(text)}. Give one CIDR, or one for IPv4 and one for IPv6, "
            "with no spaces."
        ]
    else:
        problems = [
            f"kubeadm will refuse {network}, which has too few addresses. Use a larger range."
            for network in ranges
            if network.max_prefixlen - network.prefixlen < _FEWEST_BITS
        ] or list(judge(settings, ranges))
    yield from (given.report(problem, certain=True) for problem in problems)


def _compare_ranges(settings: Settings, pods: Ranges, services: Ranges) -> Iterator[Finding]:
    # The schema warns of two ranges that stand side by side.
    is_told = services.text and pods.on_cluster == services.on_cluster
    if not is_told and any(pod.overlaps(service) for pod in pods.networks for service in services.networks):
        yield pods.report(f"It overlaps the service range, {services}, so addresses will collide. Move one.")
    flags = settings.find_flags(_MANAGER_FLAGS)
    for network in pods.networks if _allocates_ranges(settings) else ():
        flag = flags.get("node-cidr-mask-size") or flags.get(f"node-cidr-mask-size-ipv{network.version}")
        if (flag.value if flag else str(_NODE_MASKS[network.version])) == str(network.prefixlen):
            yield pods.report(
                f"The first Node gets all of {network}, and no other gets a range for its pods. Use a larger "
                f"range, or raise the controller manager's flag node-cidr-mask-size-ipv{network.version}."
            )
    if not services.networks:
        return
    first, endpoint = services.networks[0], _parse_endpoint(settings)
    family = endpoint.version if endpoint else first.version
    if len(services.networks) > 1 and not holds_virtual_ip(settings.inputs):
        family = 4  # on a host with both, kubeadm advertises that one
    is_advertised = settings.get(f"{settings.local_endpoint}.advertiseAddress") or (
        settings.find_flags(_SERVER_FLAGS).keys() & {"advertise-address", "bind-address"}
    )
    if pods.networks and first.version not in {network.version for network in pods.networks}:
        yield services.report(
            f"Pods have no IPv{first.version} range, so they cannot reach Services in {first}."
        )
    elif family != first.version and not is_advertised:
        yield services.report(
            f"The API server will likely advertise an IPv{family} address, and then not start with {first} "
            f"as its first service range. Put an IPv{family} range first, or set "
            f"localAPIEndpoint.advertiseAddress to the host's IPv{first.version} address."
        )


def _compare_flags(settings: Settings, pods: Ranges, services: Ranges) -> Iterator[Finding]:
    flag = settings.find_flags(_SERVER_FLAGS).get("service-cluster-ip-range")
    for own, known in zip(_parse_ranges(flag.value)[:1] if flag else (), services.networks, strict=False):
        if flag and own.network_address != known.network_address:
            message = (
                f"kubeadm still takes the addresses of the API and of DNS from {known}. Remove the flag, "
                "and set the Cluster's clusterNetwork.services."
            )
            yield Finding(flag.field, message)
    differs = f"is not the pod range, {pods}, so pods' traffic is misrouted. Remove it."
    flag = settings.find_flags(_MANAGER_FLAGS).get("cluster-cidr")
    if flag and _allocates_ranges(settings) and _are_apart(flag.value, pods.networks):
        yield Finding(flag.field, f"cluster-cidr {differs}")
    if _are_apart((proxy := read_kube_proxy(settings)).get("clusterCIDR") or "", pods.networks):
        yield proxy.find_source("clusterCIDR").report("clusterCIDR", differs)


def check_addresses(settings: Settings) -> Iterator[Finding]:
    """Hosts' addresses must lie outside the ranges, and that of DNS inside."""
    ranges, kubelet = read_ranges(settings.spec, settings.inputs.cluster_network), read_kubelet(settings)
    field = f"{settings.local_endpoint}.advertiseAddress"
    own = [(field, parse_address(settings.get(field) or ""))]
    if flag := settings.find_flags(settings.kubelet_flags).get("node-ip"):
        own += [(flag.field, parse_address(text)) for text in flag.value.split(",", 1)]
    if settings.is_init:
        own.append(("controlPlaneEndpoint.host", _parse_endpoint(settings)))
    for field, address in own:
        if address and (problem := judge_host_address(address, ranges)):
            yield Finding(field, f"It {problem}", on_cluster=field.startswith("controlPlaneEndpoint"))
    services = ranges["services"]
    for address in map(parse_address, kubelet.get("clusterDNS") or ()):
        # A cache on each node has an address of the link or of the host.
        is_local = address and (address.is_link_local or address.is_loopback)
        if services.networks and not (is_local or any(address and address in n for n in services.networks)):
            problem = (
                f"is no address in the service range, {services}, so pods will not find CoreDNS. Remove it."
            )
            yield kubelet.find_source("clusterDNS").report("clusterDNS", problem)
    domain = look_up(settings.spec, "clusterConfiguration.networking.dnsDomain")
    domain = domain or settings.inputs.cluster_network.get("serviceDomain") or "cluster.local"
    own_domain = kubelet.get("clusterDomain")
    if own_domain and own_domain.rstrip(".") != domain and settings.is_final(domain):
        problem = f"is not {quote(domain)}, which CoreDNS serves. Set the Cluster's serviceDomain instead."
        yield kubelet.find_source("clusterDomain").report("clusterDomain", problem)


def judge_host_address(address: _Address, ranges: Mapping[str, Ranges]) -> str:
    """Returns the end of a sentence about an address of the hosts' own network, or nothing."""
    for kind, given in ranges.items():
        if network := next((network for network in given.networks if address in network), None):
            return f"is inside {network}, the range for {kind}, whose routes will hide it. Move that range."
    return ""


def _are_apart(text: str, networks: list[_Network]) -> bool:
    """Whether both name ranges, and have no address in common."""
    others = _parse_ranges(text)
    return bool(others and networks) and not any(a.overlaps(b) for a in others for b in networks)


def _allocates_ranges(settings: Settings) -> bool:
    flag = settings.find_flags(_MANAGER_FLAGS).get("allocate-node-cidrs")
    return not (flag and flag.value == "false")


def _parse_endpoint(settings: Settings) -> _Address | None:
    return parse_address(settings.inputs.endpoint.rpartition(":")[0].strip("[]"))


def _parse_ranges(text: str) -> list[_Network]:
    return [network for part in text.split(",", 2) if (network := _parse_range(part))]


def _parse_range(text: str) -> _Network | None:
    host, _, length = text.partition("/")
    address = parse_address(host)
    if address and re.fullmatch(r"[0-9]{1,3}", length) and int(length) <= address.max_prefixlen:
        return ipaddress.ip_network((address, int(length)), strict=False)
    return None


def _judge_services(settings: Settings, ranges: list[_Network]) -> Iterator[str]:
    for network in ranges:
        if network.prefixlen < (shortest := network.max_prefixlen - _MOST_SERVICE_BITS):
            yield (
                f"kubeadm will refuse {network} as too large for services. Use /{shortest} or a smaller "
                "range."
            )
    address = parse_address(settings.get(f"{settings.local_endpoint}.advertiseAddress") or "")
    if address and not address.is_unspecified and address.version != ranges[0].version:
        yield (
            f"The API server advertises an IPv{address.version} address, and will not start with "
            f"{ranges[0]} as its first service range. Put an IPv{address.version} range first."
        )


def _judge_pods(settings: Settings, ranges: list[_Network]) -> Iterator[str]:
    flags = {name: flag.value for name, flag in settings.find_flags(_MANAGER_FLAGS).items()}
    if not _allocates_ranges(settings):
        return
    if len(ranges) == 2 and "node-cidr-mask-size" in flags:
        yield (
            "With two pod ranges, the controller manager will not start with its flag node-cidr-mask-size. "
            "Use node-cidr-mask-size-ipv4 and node-cidr-mask-size-ipv6."
        )
    elif len(ranges) == 1:
        yield from _judge_single_mask(flags, ranges[0])
    for network in ranges:
        name = f"node-cidr-mask-size-ipv{network.version}"
        given = flags.get(name) or str(_NODE_MASKS[network.version])
        if not re.fullmatch(r"[0-9]{1,3}", given):  # it is reported with the flags
            continue
        cure = f"or set the controller manager's flag {name}"
        if network.prefixlen > (mask := int(given)):
            yield (
                f"kubeadm will refuse {network}, which is smaller than one node's /{mask}. Use a larger "
                f"range, {cure}."
            )
        elif mask - network.prefixlen > _MOST_NODE_BITS:
            yield (
                f"kubeadm will refuse {network}, which holds too many nodes of /{mask} each. "
                f"Use /{mask - _MOST_NODE_BITS} or a smaller range, {cure}."
            )


def _judge_single_mask(flags: Mapping[str, str], network: _Network) -> Iterator[str]:
    """kubeadm does not look at the flag node-cidr-mask-size."""
    refused = f"With {network} as the only pod range, the controller manager will not start"
    given = flags.get("node-cidr-mask-size", "")
    allowed = "node-cidr-mask-size" if given else f"node-cidr-mask-size-ipv{network.version}"
    for name in sorted({"node-cidr-mask-size-ipv4", "node-cidr-mask-size-ipv6"} & flags.keys() - {allowed}):
        yield f"{refused} with its flag {name}. Keep only {allowed}."
    if re.fullmatch(r"[0-9]{1,3}", given) and int(given) < network.prefixlen:
        yield f"{refused} with a node-cidr-mask-size of {given}, which is wider. Raise it."
