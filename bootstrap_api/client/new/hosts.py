"""The Hosts of a new cluster, from their SSH destinations."""

import hashlib
import re
import subprocess
from collections.abc import Sequence

import click

from bootstrap_api.client.new.manifests import name_fleets
from bootstrap_api.client.new.plan import Plan, PlannedHost
from bootstrap_api.schema.endpoint import is_host, read_virtual_ip
from bootstrap_api.schema.hosts.destinations import parse_destination, ssh_destination

_LONGEST_NAME = 63


def plan_hosts(plan: Plan, control_planes: Sequence[str], workers: Sequence[str]) -> None:
    control_plane, worker_fleet = name_fleets(plan.name)
    seen: dict[str, str] = {}
    for option, fleet, destinations in (
        ("--control-plane-host", f"KubeadmControlPlane/{control_plane}", control_planes),
        ("--worker-host", f"MachineDeployment/{worker_fleet}", workers),
    ):
        for destination in destinations:
            if problem := ssh_destination(destination):
                raise click.UsageError(f"{option} {destination!r} {problem}.")
            if (place := parse_destination(destination).place) in seen:
                raise click.UsageError(f"{seen[place]} and {destination} are one host. Give each host once.")
            seen[place] = destination
            plan.hosts.append(PlannedHost(name_host(plan, destination), fleet, destination))


def name_host(plan: Plan, destination: str) -> str:
    """Returns a free name that starts with the cluster's, since all clusters of a namespace share them."""
    place = parse_destination(destination).place
    name = "-".join(re.findall("[a-z0-9]+", f"{plan.name}-{place}"))
    if len(name) > _LONGEST_NAME or any(host.name == name for host in plan.hosts):
        return f"{name[: _LONGEST_NAME - 9].rstrip('-')}-{hashlib.sha256(place.encode()).hexdigest()[:8]}"
    return name


def find_endpoint_host(control_planes: Sequence[str]) -> str:
    """Returns the address that ssh would dial for the one control plane. It does not connect."""
    if len(control_planes) > 1:
        raise click.UsageError(
            "Several control planes need one address for all of them. Give --endpoint HOST:PORT with a load "
            "balancer's, or with a free address in their subnet and --virtual-ip."
        )
    [destination], advice = control_planes, "Give --endpoint HOST:PORT, where the other hosts reach it."
    try:
        settings = subprocess.run(["ssh", "-G", "--", destination], capture_output=True, text=True)
    except OSError as error:
        raise click.UsageError(f"ssh cannot be run: {error.strerror}. Install OpenSSH's client.") from None
    if not (found := re.search(r"(?m)^hostname (\S+)$", settings.stdout)):
        raise click.UsageError(f"ssh finds no address for {destination}: {settings.stderr.strip()} {advice}")
    host, address = found[1], read_virtual_ip(found[1])
    if host == "localhost" or not is_host(host) or (address and address.is_loopback):
        raise click.UsageError(f"ssh reaches {destination} at {host}, which no other host can use. {advice}")
    return host
