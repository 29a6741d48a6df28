"""Decides whether a kubelet may have the serving certificate that it asks for.

The cluster's CA signs it, and a kubelet writes its own Node's addresses. So one that named the API server or
another host could pass for those.
"""

import ipaddress
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from bootstrap_api.actions.store.conditions import SERVING_APPROVED, clear_condition, set_condition
from bootstrap_api.actions.store.events import record_event
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Cluster, Host, Machine, NodeState
from bootstrap_api.render.profile.virtual_ip import asks_for_virtual_ip
from bootstrap_api.schema.hosts.addresses import list_addresses
from bootstrap_api.schema.paths import section
from bootstrap_api.workload.replies import SHAPE_ERRORS, read_text
from bootstrap_api.workload.serving_requests import ServingRequest, approve, list_serving_requests
from bootstrap_api.workload.transport import Transport, WorkloadError
from bootstrap_api.workload.upgrades import LiveConfig

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address

_SERVICES, _DOMAIN = "10.96.0.0/12", "cluster.local"  # kubeadm's defaults
_ALWAYS_THE_API_SERVERS = ("kubernetes", "kubernetes.default", "localhost")
_REASON = "ServingRequestNotApproved"
_SECONDS = 20  # of one run; the rest is left to the next
_NAMED = 5


def approve_requests(api: Transport, cluster: Cluster, live: LiveConfig | None) -> str:
    """Returns why some were not approved. Those stay pending, for a person or another approver."""
    judge, last_start, problems = Judge(cluster, live), time.monotonic() + _SECONDS, []
    # A kubelet waits only for its latest, so one Node's flood holds up no other.
    for request in {each.node_name: each for each in list_serving_requests(api)}.values():
        if request.is_pending and (problem := _decide(api, judge, request, last_start)):
            problems.append(f'Request "{request.name}" of Node "{request.node_name}": {problem.rstrip(".")}.')
    more = [f"{len(problems) - _NAMED} more are not approved."] * (len(problems) > _NAMED)
    advice = ["Correct the address, or decide with `kubectl certificate approve` or `deny`."] * bool(problems)
    return " ".join([*problems[:_NAMED], *more, *advice])


def report_refusals(tx: Transaction, cluster: Cluster, message: str) -> None:
    if not message:
        clear_condition(tx, cluster, SERVING_APPROVED)
    elif cluster.initialized_at and set_condition(tx, cluster, SERVING_APPROVED, False, _REASON, message):
        record_event(tx, cluster, _REASON, message, warning=True)


def _decide(api: Transport, judge: "Judge", request: ServingRequest, last_start: float) -> str:
    if not (machine := judge.find_machine(request)):
        return ""
    if fault := judge.find_fault(machine, request):
        return fault
    try:
        if time.monotonic() < last_start:
            approve(api, request, f"It names only the host of {machine.title}.")
    except WorkloadError as error:
        return str(error)
    return ""


class Judge:
    """It reads the cluster's Machines and Hosts once, so it serves for a few seconds only."""

    def __init__(self, cluster: Cluster, live: LiveConfig | None) -> None:
        self._cluster, self._settings = cluster, live.document if live else {}
        self._own = {"namespace": cluster.namespace, "cluster_name": cluster.name}

    def find_machine(self, request: ServingRequest) -> Machine | None:
        """Returns the Machine whose Node has asked."""
        return self._machines.get(request.node_name)

    def find_fault(self, machine: Machine, request: ServingRequest) -> str:
        """Returns why the request must not be approved, or nothing."""
        if (names := request.read_names()) is None:
            return "it is not a request for that Node's serving certificate alone"
        for name in map(_normalize, names):
            if fault := self._judge_name(machine, name):
                return f"{read_text(str(name), 253)} {fault}"
        return ""

    def _judge_name(self, machine: Machine, name: str | _Address) -> str:
        endpoint = _normalize(section(self._cluster.spec, "controlPlaneEndpoint").get("host", ""))
        if name == endpoint and asks_for_virtual_ip(self._cluster.annotations):
            return "is the cluster's virtual IP"
        if not machine.control_plane and name in (endpoint, *self._server_names):
            return "is a name of the API server"
        if not isinstance(name, str):
            given = self._host_addresses.get(machine.held_by or "", set())
            if name in given:
                return ""
            if any(each.version == name.version for each in given):
                return f'is not an address of Host "{machine.held_by}"'
            if any(name in addresses for addresses in self._host_addresses.values()):
                return "is another Host's address"
        if self._is_the_clusters(name):
            return "belongs to the cluster's Services, or to every host"
        if name == machine.node_name:
            return ""
        if machine.node_name not in self._claimants[name]:
            return "is not among its Node's addresses"
        if self._claimants[name] != {machine.node_name} or name in self._machines:
            return "is also another Node's"
        own_labels = {each.partition(".")[0] for each in (machine.node_name, machine.host_name)}
        if isinstance(name, str) and name.partition(".")[0] not in own_labels:
            return "does not begin with its host's name"
        return ""

    def _is_the_clusters(self, name: str | _Address) -> bool:
        networking, network = (
            section(self._settings, "networking"),
            section(self._cluster.spec, "clusterNetwork"),
        )
        if isinstance(name, str):
            domain = networking.get("dnsDomain") or network.get("serviceDomain") or _DOMAIN
            return name in _ALWAYS_THE_API_SERVERS or name.endswith((".svc", f".svc.{domain}"))
        blocks = networking.get("serviceSubnet") or ",".join(
            section(network, "services").get("cidrBlocks", ())
        )
        for block in str(blocks or _SERVICES).split(","):
            with suppress(ValueError):
                if name in ipaddress.ip_network(block.strip(), strict=False):
                    return True
        return name.is_loopback or name.is_unspecified

    @cached_property
    def _server_names(self) -> list[str | _Address]:
        try:
            return list(map(_normalize, section(self._settings, "apiServer").get("certSANs") or ()))
        except SHAPE_ERRORS:
            return []

    @cached_property
    def _machines(self) -> dict[str, Machine]:
        """By Node. Of two Machines with one Node, the later has it."""
        joined = Machine.objects.filter(**self._own, joined_at__isnull=False).order_by("joined_at")
        latest = {each.node_name: each for each in joined.defer("sealed")}
        return {name: each for name, each in latest.items() if each.node_state not in ("", NodeState.DELETED)}

    @cached_property
    def _claimants(self) -> dict[str | _Address, set[str]]:
        """The Nodes that give each address as theirs."""
        found = defaultdict[str | _Address, set[str]](set)
        for node_name, machine in self._machines.items():
            for each in machine.status.get("addresses", ()):
                found[_normalize(each["address"])].add(node_name)
        return found

    @cached_property
    def _host_addresses(self) -> dict[str, set[_Address]]:
        def read(host: Host) -> Iterator[_Address]:
            return (interface.ip for _, interface in list_addresses(host.spec.get("network"), ()))

        return {host.name: set(read(host)) for host in Transaction().query(Host.objects.filter(**self._own))}


def _normalize(name: str) -> str | _Address:
    try:
        address = ipaddress.ip_address(name.strip("[]"))
    except ValueError:
        return name.lower().rstrip(".")
    return getattr(address, "ipv4_mapped", None) or address
