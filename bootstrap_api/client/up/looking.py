"""The look at all hosts before the first change, with one script for each."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

from bootstrap_api.client.checks.findings import check_hosts
from bootstrap_api.client.checks.needs import Candidate, read_needs
from bootstrap_api.client.inventory import OWN_API, Inventory, find_object
from bootstrap_api.client.service import Json, Service
from bootstrap_api.client.ssh.connection import SshError
from bootstrap_api.client.ssh.hosts import SshHosts
from bootstrap_api.client.up.hosts import Look, look_at
from bootstrap_api.client.up.manifests import Wanted
from bootstrap_api.names import PROGRAM

_APIS = {"HostProfile": OWN_API, "KubeadmConfigTemplate": "/apis/bootstrap.cluster.x-k8s.io/v1beta2"}


@dataclass
class Survey:
    looks: dict[str, Look] = field(default_factory=dict)  # by Host, of those that can be worked on
    problems: dict[str, str] = field(default_factory=dict)  # by Host, with a line for each
    of_all: list[str] = field(default_factory=list)  # the problems that leave no host anything to do
    doubts: list[str] = field(default_factory=list)


def look_at_hosts(
    service: Service, wanted: Wanted, known: Mapping[str, Json], inventory: Inventory, hosts: SshHosts
) -> Survey:
    """`known` has the Hosts of the files, and those that have left them."""
    uids = {host["spec"]["ssh"]: host["metadata"].get("uid", "") for host in known.values()}
    endpoint = wanted.cluster["spec"].get("controlPlaneEndpoint", {})
    found = {**hosts.for_each(lambda each: look_at(each, uids[each.destination], endpoint)), **hosts.failed}
    survey = Survey()
    for name, host in known.items():
        if isinstance(look := found[host["spec"]["ssh"]], SshError):
            survey.problems[name] = str(look)
            continue
        survey.looks[name], member = look, inventory.hosts.get(name)
        if member and member.has_joined and not look.is_node:
            reset = f"{PROGRAM} machine reset {name} --cluster {wanted.name} --remove-node --force"
            survey.problems[name] = (
                f"Its Machine has joined, but {member.destination} is no node. If that host was reinstalled, "
                f"run `{reset}{service.options}`."
            )
    candidates = _list_candidates(service, wanted, inventory, survey.looks)
    findings = check_hosts(candidates, wanted.cluster, list(inventory.machines.values()))
    for name, problems in findings.by_host.items():
        survey.problems[name] = "\n".join(problems)
        del survey.looks[name]
    survey.of_all, survey.doubts = findings.of_all, findings.doubts
    return survey


def _list_candidates(
    service: Service, wanted: Wanted, inventory: Inventory, looks: Mapping[str, Look]
) -> list[Candidate]:
    @cache
    def find(kind: str, name: str) -> Json:
        in_files = (each for each in wanted.list(kind) if each["metadata"]["name"] == name)
        return next(in_files, None) or find_object(service, _APIS[kind], f"{kind.lower()}s", name)

    return [
        Candidate(
            name=name,
            destination=host["spec"]["ssh"],
            needs=read_needs(host, wanted.cluster, find),
            facts=look.facts,
            machine_id=look.machine_id,
            is_node=look.is_node,
            is_begun=look.run != "none",
            machine=inventory.machines.get(host.get("status", {}).get("machineName"), {}).get("status", {}),
        )
        for name, host in wanted.hosts.items()
        if (look := looks.get(name))
    ]
