"""The look at all hosts before the first change, with one script for each."""

import base64
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

from bootstrap_api import pki
from bootstrap_api.client.checks.findings import check_hosts
from bootstrap_api.client.checks.needs import Candidate, read_needs
from bootstrap_api.client.inventory import OWN_API, Inventory, Member, find_object
from bootstrap_api.client.service import Json, Service
from bootstrap_api.client.ssh.connection import SshError
from bootstrap_api.client.ssh.hosts import SshHosts
from bootstrap_api.client.up.hosts import Look, look_at, needs_agent
from bootstrap_api.client.up.manifests import Wanted
from bootstrap_api.names import PROGRAM, Purpose

_APIS = {"HostProfile": OWN_API, "KubeadmConfigTemplate": "/apis/bootstrap.cluster.x-k8s.io/v1beta2"}


@dataclass
class Survey:
    seen: dict[str, Look] = field(default_factory=dict)  # by Host, of all that have answered
    looks: dict[str, Look] = field(default_factory=dict)  # by Host, of those that can be worked on
    problems: dict[str, str] = field(default_factory=dict)  # by Host, with a line for each
    of_all: list[str] = field(default_factory=list)  # the problems that leave no host anything to do
    doubts: list[str] = field(default_factory=list)


def look_at_hosts(
    service: Service, wanted: Wanted, known: Mapping[str, Json], inventory: Inventory, hosts: SshHosts
) -> Survey:
    """`known` has the Hosts of the files, and those that have left them.

    A host that turns out to be another loses its connection, so that nothing is done there.
    """

    @cache
    def read_ca() -> str:
        secret = find_object(service, "/api/v1", "secrets", Purpose.CA.secret_name(wanted.name))
        return _decode(secret.get("data", {}).get("tls.crt", ""))

    uids = {host["spec"]["ssh"]: host["metadata"].get("uid", "") for host in known.values()}
    found = hosts.for_each(lambda each: look_at(each, uids[each.destination], wanted.cluster)) | hosts.failed
    survey = Survey()
    for name, host in known.items():
        if isinstance(look := found[host["spec"]["ssh"]], SshError):
            survey.problems[name] = str(look)
            continue
        survey.seen[name] = look
        member, has_left = inventory.hosts.get(name, Member(host, {})), name not in wanted.hosts
        other = (member.has_joined or has_left) and _describe_other(look, member, read_ca, has_left=has_left)
        if other or (member.has_joined and not (look.is_node or has_left)):
            reset = f"{PROGRAM} machine reset {name} --cluster {wanted.name} --remove-node --force"
            advice = (
                f" Correct the destination, or, if the Node is gone for good, run `{reset}{service.options}`."
            )
            said = f"Its Machine has joined, but {host['spec']['ssh']} is {other or 'no node'}."
            survey.problems[name] = said + advice * (not has_left)
            if other:
                hosts.open.pop(host["spec"]["ssh"]).disconnect()
        else:
            survey.looks[name] = look
    candidates = _list_candidates(service, wanted, inventory, survey.looks)
    findings = check_hosts(candidates, wanted.cluster, list(inventory.machines.values()))
    for name, problems in findings.by_host.items():
        survey.problems[name] = "\n".join(problems)
        del survey.looks[name]
    survey.of_all, survey.doubts = findings.of_all, findings.doubts
    return survey


def _describe_other(look: Look, member: Member, read_ca: Callable[[], str], *, has_left: bool) -> str:
    """Returns what the host is, if not the member's own. Clones share a machine id, and a host keeps its id
    when it moves to another cluster, so its kubelet's credential decides.
    """
    known, node = (
        member.status.get("nodeInfo", {}).get("machineID"),
        member.status.get("nodeRef", {}).get("name"),
    )
    has_other_id = known not in (None, "", look.machine_id)
    # The audit record notes each read of the CA's Secret, so an `up` with nothing to do makes none.
    if has_left or has_other_id or needs_agent(member):
        trusted = _decode(look.facts.text("ca"))
        if trusted and read_ca() and not pki.share_a_ca(read_ca(), trusted):
            return "a node of another cluster"
    with suppress(pki.UnusableKeyPair):
        own = pki.find_common_name(look.facts.lines("kubelet")).removeprefix("system:node:")
        return f'Node "{own}"' if node not in (None, own) else ""
    return "another host" if has_other_id and (has_left or look.facts.text("name").lower() != node) else ""


def _decode(text: str) -> str:
    with suppress(ValueError):
        return base64.b64decode(text).decode("utf-8-sig")
    return ""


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
