"""All the checks, and those that compare hosts: their names, their ids, and their way to the endpoint."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from bootstrap_api.client.checks.host import check_host
from bootstrap_api.client.checks.needs import Candidate
from bootstrap_api.client.service import Json
from bootstrap_api.names import PROGRAM
from bootstrap_api.render.profile.virtual_ip import asks_for_virtual_ip
from bootstrap_api.schema.endpoint import format_endpoint, read_virtual_ip
from bootstrap_api.schema.paths import section

_CHANGE = "Correct the Cluster's controlPlaneEndpoint"


@dataclass
class Findings:
    by_host: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # it cannot join
    of_all: list[str] = field(default_factory=list)  # none can
    doubts: list[str] = field(default_factory=list)


def check_hosts(hosts: Sequence[Candidate], cluster: Json, machines: Sequence[Json]) -> Findings:
    """`machines` are all that the Cluster has, with or without a Host."""
    found = Findings()
    for host in hosts:
        problems = list(check_host(host, cluster))
        if not (host.has_joined or host.is_node):
            problems += _find_twins(host, hosts, machines)
        elif not (host.has_joined or host.is_begun):
            problems.append(_explain_node(host, machines))
        if problems:
            found.by_host[host.name] = problems
    _Endpoint(cluster, hosts, found).check()
    return found


def _find_twins(host: Candidate, hosts: Sequence[Candidate], machines: Sequence[Json]) -> Iterator[str]:
    others = [each for each in hosts if each is not host and not each.has_joined]
    known = [(f'Host "{each.name}"', each.node_name, each.machine_id) for each in others]
    for machine in machines:
        if name := section(machine, "status", "nodeRef").get("name"):
            known.append(
                (f'Node "{name}"', name, section(machine, "status", "nodeInfo").get("machineID", ""))
            )
    boot = (host.facts.text("boot"), host.machine_id)  # containers share the first
    if same := [each.name for each in others if (each.facts.text("boot"), each.machine_id) == boot]:
        yield f'It is the same host as "{same[0]}". Remove one of the two Hosts.'
        return
    if twin := next((title for title, name, _ in known if name and name == host.node_name), None):
        yield (
            f'Its name "{host.node_name}" is also that of {twin}. Give it another with `hostnamectl '
            "set-hostname`."
        )
    if twin := next((title for title, _, id_ in known if id_ and id_ == host.machine_id), None):
        yield (
            f"It has the machine id of {twin}, as a clone does. Run `rm -f /etc/machine-id "
            "/var/lib/dbus/machine-id && systemd-machine-id-setup` on it, and reboot it."
        )


def _explain_node(host: Candidate, machines: Sequence[Json]) -> str:
    for machine in machines:
        node, info = (section(machine, "status", part) for part in ("nodeRef", "nodeInfo"))
        if (node.get("name"), info.get("machineID")) == (host.node_name, host.machine_id):
            return (
                f'It is in this cluster already, as Machine "{machine["metadata"]["name"]}". Give its Host '
                "the name and the fleet that it has joined with."
            )
    if "mark" in host.facts.all("has"):
        return (
            "`up` has made it a node of a cluster that these files and this store do not have. Use that "
            f"cluster's files, and its data folder or service. If those are lost, run `{PROGRAM} import`."
        )
    return (
        f"It is a node of another cluster. To keep that cluster, run `{PROGRAM} import NAME --ssh DEST` "
        "with one of its control planes. To use the host here, run `kubeadm reset` on it."
    )


class _Endpoint:
    """A probe is `answered` over HTTPS, or only `connected`, or `refused`, `unreachable` or `silent`."""

    def __init__(self, cluster: Json, hosts: Sequence[Candidate], found: Findings) -> None:
        endpoint = section(cluster, "spec", "controlPlaneEndpoint")
        self._text, self._host, self._port = format_endpoint(endpoint), *map(endpoint.get, ("host", "port"))
        self._is_virtual = asks_for_virtual_ip(section(cluster, "metadata", "annotations"))
        self._is_up = bool(section(cluster, "status", "initialization").get("controlPlaneInitialized"))
        self._all, self._found = hosts, found
        # A config may set up a proxy, kube-vip, a firewall or /etc/hosts, which nothing shows beforehand.
        words = (str(self._host), str(self._port), "kube-vip")
        self._new = [each for each in hosts if each.is_new and not each.needs.mentions(*words)]

    def check(self) -> None:
        if not self._text:
            self._found.of_all.append("The Cluster has no controlPlaneEndpoint. Give it a host and a port.")
            return
        is_founding = not (self._is_up or any(x.is_begun and x.needs.is_control_plane for x in self._all))
        for host in self._new:
            if problem := self._judge_way(host, is_founding):
                self._found.by_host[host.name].append(problem)
        if is_founding and self._new and (problem := self._judge_address()):
            self._found.of_all.append(problem)

    def _has_address(self, host: Candidate) -> bool:
        """Debian gives a host's own name a loopback address."""
        own, found = host.facts.addresses("address"), host.facts.addresses("endpoint")
        is_name = not read_virtual_ip(str(self._host))
        return any(each in own or (is_name and each.is_loopback) for each in found)

    def _is_nowhere(self) -> bool:
        probes = {each.facts.text("probe") for each in self._new} - {""}
        return probes == {"unreachable"} and not any(map(self._has_address, self._all))

    def _judge_way(self, host: Candidate, is_founding: bool) -> str:
        """Returns what keeps this host from the endpoint."""
        probe, address = host.facts.text("probe"), read_virtual_ip(str(self._host))
        if not (address or host.facts.all("endpoint")):
            return f'It cannot resolve "{self._host}". Add that to DNS, or use an address as the endpoint.'
        if self._is_virtual and address:
            subnets = (each.network for each in host.facts.interfaces("address"))
            if host.needs.is_control_plane and not any(address in subnet for subnet in subnets):
                return f"The virtual IP {address} is in none of its subnets. Choose a free address in one."
            if not self._is_up:
                return ""
        elif is_founding and self._is_nowhere():
            return ""  # which is no host's fault
        if probe in ("", "answered") or (not self._is_up and probe in ("connected", "refused")):
            return ""
        problem = f"It cannot reach the endpoint {self._text} ({probe}). Check its routes and the firewalls."
        # A load balancer may be silent until it has an API server, and a control plane may bring that back.
        if (probe == "silent" and not self._is_up) or (self._is_up and host.needs.is_control_plane):
            self._found.doubts.append(f"{host.name}: {problem}")
            return ""
        return problem

    def _judge_address(self) -> str:
        """Returns why no API server could come to answer at the endpoint."""
        probes = {each.facts.text("probe") for each in self._new} - {""}
        owner = next(filter(self._has_address, self._all), None)
        is_forwarded, address = "connected" in probes, read_virtual_ip(str(self._host))
        if "answered" in probes:
            return (
                f"A server answers at {self._text} already. If that is a cluster to keep, run `{PROGRAM} "
                "import`. Otherwise stop it, or choose another endpoint."
            )
        if self._is_virtual:
            on_link = {each.facts.text("probe") for each in self._new if each.needs.is_control_plane}
            if owner or on_link & {"connected", "refused"}:
                who = f'Host "{owner.name}"' if owner else "Another host"
                return f"{who} has {self._host}, which is to be the virtual IP. Choose a free address."
        elif is_forwarded:
            return ""
        elif address and address.is_loopback:
            if len(self._all) > 1:
                return f"At {self._text} each host would call itself. {_CHANGE}."
        elif owner and not owner.needs.is_control_plane:
            return f'{self._text} is the worker "{owner.name}", and nothing listens there. {_CHANGE}.'
        elif owner and owner.needs.api_port != self._port:
            port = owner.needs.api_port
            return f"Nothing listens at {self._text}, and the API server will use port {port}. {_CHANGE}."
        elif self._is_nowhere():
            return (
                f"No host can reach the endpoint {self._text}. Start its load balancer, or name a control "
                'plane. For a free address in their subnet, set bootstrap-api/virtual-ip: "true".'
            )
        return ""
