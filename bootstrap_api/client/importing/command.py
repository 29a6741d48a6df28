"""Reads the cluster, has the service store it in one request, and prints its manifests."""

import json
from collections.abc import Sequence

import click

from bootstrap_api.client.importing import keys, kubeconfig
from bootstrap_api.client.importing.describe import Description
from bootstrap_api.client.importing.facts import ClusterFacts, HostFacts
from bootstrap_api.client.importing.survey import survey_cluster
from bootstrap_api.client.new.command import check_names
from bootstrap_api.client.new.manifests import list_manifests, name_fleets, write_manifests
from bootstrap_api.client.output import print_exactly, tell, warn
from bootstrap_api.client.service import Json, Refused, Service
from bootstrap_api.client.ssh.hosts import SshHosts
from bootstrap_api.errors import Refusal
from bootstrap_api.names import PROGRAM, Purpose
from bootstrap_api.schema.hosts.destinations import ssh_destination
from bootstrap_api.schema.paths import section

_WITHOUT_SSH = (
    "Without SSH, the hosts' own flags, settings and files were not read, and the service has no key of the "
    "cluster. It watches and retires Nodes, and lets workers join. For the rest, import again with --ssh."
)


def import_cluster(
    service: Service, name: str, destinations: Sequence[str], file: str | None, without: Sequence[str]
) -> None:
    check_names(name, service.named_namespace)
    if bool(destinations) == bool(file):
        raise click.UsageError("Give either --ssh DEST for a control plane, or --from-kubeconfig FILE.")
    for destination in destinations:
        if problem := ssh_destination(destination):
            raise click.UsageError(f"--ssh {destination!r} {problem}.")
    known, taken = _list_hosts(service, name)
    reached = {node: host["spec"]["ssh"] for node, host in known.items() if "ssh" in host["spec"]}
    if file:
        if reached:
            raise Refusal(f'The Hosts of Cluster "{name}" are reached by SSH. Import it with --ssh.')
        facts = kubeconfig.read_cluster(access := kubeconfig.read_access(file), without)
    else:
        with SshHosts() as ssh:
            facts = survey_cluster(ssh, destinations, reached, without)
    host_names = {host.name: f"{name}-" * (host.name in taken) + host.name for host in facts.hosts}
    host_names |= {node: host["metadata"]["name"] for node, host in known.items()}
    found = Description(name, service.named_namespace, facts, host_names)
    if file:
        ca, secrets = access.ca_certificate, [keys.describe_kubeconfig(name, access)]
        found.advice.add(_WITHOUT_SSH)
    else:
        pairs = keys.read_keys(facts, found.losses)
        ca, secrets = pairs[Purpose.CA].certificate, list(keys.describe_keys(name, facts, pairs))
    found.plan.losses = list(found.losses)
    text = write_manifests(found.plan, list(list_manifests(found.plan)))
    manifests = (
        "".join(f"--- {json.dumps(secret)}\n" for secret in (*secrets, *found.secrets)) + f"---\n{text}"
    )
    nodes = {host_names[host.name]: _trim(host) for host in facts.hosts}
    warnings = _store(service, name, {"manifests": manifests, "nodes": nodes, "ca": ca})
    print_exactly(text)
    warn(*(f"Not carried over: {loss}" for loss in found.losses), *found.advice, *warnings)
    _say_what_follows(name, facts, [secret["metadata"]["name"] for secret in (*secrets, *found.secrets)])


def _list_hosts(service: Service, name: str) -> tuple[dict[str, Json], set[str]]:
    """Returns the Cluster's Hosts by Node, and the names of other Clusters' Hosts."""
    hosts, machines = (
        service.call("GET", service.locate(plural, root=f"/apis/{group}")).json()["items"]
        for plural, group in (("hosts", "bootstrap-api/v1"), ("machines", "cluster.x-k8s.io/v1beta2"))
    )
    nodes = {
        each["metadata"]["name"]: section(each, "status", "nodeRef").get("name")
        for each in machines
        if each["spec"]["clusterName"] == name
    }
    known = {node: host for host in hosts if (node := nodes.get(section(host, "status").get("machineName")))}
    others = (
        host for host in hosts if not host["spec"]["from"].partition("/")[2].startswith(name_fleets(name))
    )
    return known, {host["metadata"]["name"] for host in (*others, *known.values())}


def _trim(host: HostFacts) -> Json:
    """Most of a Node's size is its images and its managed fields."""
    metadata, status = (section(host.node, part) for part in ("metadata", "status"))
    return {
        "metadata": {key: metadata[key] for key in ("name", "uid", "creationTimestamp")},
        "spec": section(host.node, "spec"),
        "status": {key: status[key] for key in ("addresses", "conditions", "nodeInfo") if key in status},
    }


def _store(service: Service, name: str, body: Json) -> list[str]:
    try:
        reply = service.call(
            "POST", service.locate("clusters", name, "import"), body=json.dumps(body).encode()
        )
    except Refused as refusal:
        faults = [f"  {cause['field']}: {cause['message']}" for cause in refusal.causes]
        raise Refusal("Nothing was imported.", *(faults or [f"  {refusal}"])) from None
    return list(reply.json()["warnings"])


def _say_what_follows(name: str, facts: ClusterFacts, secrets: list[str]) -> None:
    count = len(facts.hosts)
    tell(f'Imported Cluster "{name}" with {count} Node{"s" * (count != 1)}. No host was changed.')
    tell(f"The service holds these Secrets, which the manifests do not: {', '.join(secrets)}.")
    if facts.hosts[0].ssh:
        tell(f"Keep the manifests in a file, and run `{PROGRAM} up FILE` to give each host the agent.")
