"""What is wrong with one host by itself. Each check yields sentences that say what to do."""

import re
from collections.abc import Iterator

from bootstrap_api.client.checks.needs import Candidate
from bootstrap_api.client.service import Json
from bootstrap_api.render.checks.networks import judge_host_address, read_ranges
from bootstrap_api.schema import formats
from bootstrap_api.schema.paths import section
from bootstrap_api.terminal import format_size

_CLOCK_SECONDS = 60
_PLANE_CPUS, _PLANE_MEMORY, _WORKER_MEMORY = 2, 1700, 400  # the first two are kubeadm's; in MiB
_PLANE_ROOM, _WORKER_ROOM = 3 << 29, 1 << 30  # for the packages and images, in bytes
_EVICTION_SHARE = 0.15  # with less of the images' disk free, a kubelet evicts its pods
_KUBELET_PORT, _PLANE_PORTS, _ETCD_PORTS = 10250, (10257, 10259), (2379, 2380)


def check_host(host: Candidate, cluster: Json) -> Iterator[str]:
    if not (host.has_joined or host.is_node):
        yield from _check_system(host)
        yield from _check_size(host)
        if host.is_new:
            yield from _check_room(host)
            yield from _check_unused(host)
            yield from _check_addresses(host, cluster)
        if abs(lead := host.facts.clock_lead) > _CLOCK_SECONDS:
            yield (
                f"Its clock is {abs(lead):.0f} seconds {'ahead of' if lead > 0 else 'behind'} this "
                "computer's, and certificates depend on both. Run `timedatectl set-ntp true` "
                "on the one that is wrong."
            )


def _check_system(host: Candidate) -> Iterator[str]:
    facts, install, has = host.facts, host.needs.install, host.facts.all("has")
    if "systemd" not in has:
        yield "It does not run systemd. Install a system that does."
    if not {"curl", "apt-get", "dnf"} & {*has}:
        yield "It has no curl, and neither apt-get nor dnf. Install curl there."
    architecture = facts.text("architecture")
    if install in ("packages", "binaries") and architecture not in ("x86_64", "aarch64"):
        yield f"Its architecture is {architecture}. Install a 64-bit system for amd64 or arm64."
    if install == "packages" and facts.text("packages") not in ("apt", "dnf"):
        yield f"The HostProfile's {facts.text('packages')} Install one of those, or set `install: binaries`."
    lacking = [program for program in ("kubeadm", "kubelet") if program not in has]
    if install == "none" and lacking:
        yield f"It has no {' and no '.join(lacking)}. Remove `install: none` from the HostProfile."
    if (name := host.node_name).partition(".")[0] == "localhost" or (name and formats.subdomain(name)):
        yield f'Its name "{name}" cannot be a Node\'s. Give it another with `hostnamectl set-hostname`.'


def _check_size(host: Candidate) -> Iterator[str]:
    needs, cpus, memory = host.needs, host.facts.number("cpus"), host.facts.number("memory")
    role, least = ("control plane", _PLANE_MEMORY) if needs.is_control_plane else ("worker", _WORKER_MEMORY)
    advice = "Use a larger host, or add {} to the config's nodeRegistration.ignorePreflightErrors.".format
    if needs.is_control_plane and cpus and cpus < _PLANE_CPUS and not needs.ignores("NumCPU"):
        yield f"It has {cpus} CPU, and a {role} needs {_PLANE_CPUS}. {advice('NumCPU')}"
    if memory and memory // 1024 < least and not needs.ignores("Mem"):
        yield f"It has {memory // 1024} MiB of memory, and a {role} needs {least}. {advice('Mem')}"


def _check_room(host: Candidate) -> Iterator[str]:
    needs, found = host.needs, re.fullmatch(r"(\d+) (\d+) (.+)", host.facts.text("room"))
    if not found or needs.config.get("mounts") or needs.mentions("mount"):
        return
    free, least = int(found[1]) * 1024, _PLANE_ROOM if needs.is_control_plane else _WORKER_ROOM
    if not section(needs.profile or {}, "kubelet", "evictionHard"):
        least += int(int(found[2]) * 1024 * _EVICTION_SHARE)
    if free < least:
        yield (
            f"It has {format_size(free)} free on {found[3]}, and needs {format_size(least)} for Kubernetes "
            "and the kubelet's reserve. Make room, or mount a disk at /var/lib/containerd."
        )


def _check_unused(host: Candidate) -> Iterator[str]:
    needs, ports = host.needs, [_KUBELET_PORT]
    if needs.mentions("kubeadm reset"):
        return
    has_etcd = needs.is_control_plane and not section(
        needs.config, "clusterConfiguration", "etcd", "external"
    )
    ports += [needs.api_port, *_PLANE_PORTS] * needs.is_control_plane + [*_ETCD_PORTS] * has_etcd
    taken = [str(p) for p in ports if f"{p:04X}" in host.facts.all("port") and not needs.ignores(f"Port-{p}")]
    if taken:
        yield f"Another program listens on port {' and '.join(taken)}, which Kubernetes needs. Stop it."
    if has_etcd and "etcd-data" in host.facts.all("has") and not needs.ignores("DirAvailable--var-lib-etcd"):
        yield "/var/lib/etcd holds an earlier cluster's data. Move that away, or run `kubeadm reset`."


def _check_addresses(host: Candidate, cluster: Json) -> Iterator[str]:
    ranges = read_ranges(host.needs.config, section(cluster, "spec", "clusterNetwork"))
    for interface in host.facts.interfaces("main_address"):
        if problem := judge_host_address(interface.ip, ranges):
            yield f"Its address {interface.ip} {problem}"
