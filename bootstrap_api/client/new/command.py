"""Checks the options, fills in a plan and prints its manifests.

Imports take most of the command's time, so the module behind an option is imported only if it is given.
"""

import re
from collections.abc import Sequence
from ipaddress import ip_network

import click

from bootstrap_api import names
from bootstrap_api.client.new.manifests import list_manifests, write_manifests
from bootstrap_api.client.new.plan import Plan
from bootstrap_api.client.output import print_exactly, tell, warn
from bootstrap_api.errors import Refusal, list_faults
from bootstrap_api.render.inputs import Inputs, Path, Profile
from bootstrap_api.render.kubeadm import translate_spec
from bootstrap_api.render.profile.faults import find_profile_faults
from bootstrap_api.schema import formats
from bootstrap_api.schema.endpoint import format_endpoint, parse_endpoint, read_virtual_ip
from bootstrap_api.schema.nodes import Format
from bootstrap_api.schema.paths import section

_PODS = "10.244.0.0/16"  # what Flannel's published manifest expects; Calico and Cilium can follow any range
_KUBEADMS_SERVICES = "10.96.0.0/12"
_OTHER_PODS, _OTHER_SERVICES = "172.20.0.0/16", "172.21.0.0/16"
_OLDEST, _RELEASE = (1, 24, 0), re.compile(r"v[0-9.]+")
_LONGEST_NAME = 63 - len("-control-plane")  # a fleet's name is also the value of a label


def print_manifests(
    endpoint: str | None,
    version: str | None,
    addons: Sequence[str],
    kubeadm_files: Sequence[str],
    name: str,
    namespace: str | None,
    control_planes: int | None,
    workers: int | None,
    control_plane_hosts: Sequence[str],
    worker_hosts: Sequence[str],
    virtual_ip: bool,
    format: str,
) -> None:
    control_planes = _count("--control-planes", control_planes, control_plane_hosts, usual=1)
    workers = _count("--workers", workers, worker_hosts, usual=0 if control_plane_hosts else 2)
    plan = Plan(name, namespace, control_planes, workers, virtual_ip, is_ignition=format == "ignition")
    _read_options(plan, endpoint, version)
    if control_plane_hosts or worker_hosts:
        from bootstrap_api.client.new.hosts import find_endpoint_host, plan_hosts

        plan_hosts(plan, control_plane_hosts, worker_hosts)
    if kubeadm_files:
        from bootstrap_api.client.new.takeover import take_over_files

        take_over_files(kubeadm_files, plan)
    if control_plane_hosts and not (plan.endpoint or virtual_ip):
        plan.endpoint = {"host": find_endpoint_host(control_plane_hosts), "port": _find_api_port(plan)}
    if plan.is_ignition:
        plan.control_plane, plan.worker = ({"format": format, **x} for x in (plan.control_plane, plan.worker))
    _check_plan(plan, is_from_file=bool(kubeadm_files))
    if not kubeadm_files:
        plan.network = _choose_network(plan.endpoint["host"])
    _check_renderable(plan)
    if addons:
        from bootstrap_api.client.new.addons import plan_addons

        plan_addons(plan, addons)

    manifests = list(list_manifests(plan))
    for _, schema, value in manifests:
        warnings = schema.admit(value, schema.versions[0]).warnings
        plan.advice += [f"{schema.kind}: {warning}" for warning in warnings]
    print_exactly(write_manifests(plan, manifests))
    for loss in plan.losses:
        warn(f"Not carried over: {loss}")
    for advice in plan.advice:
        warn(advice)
    if not addons:
        tell("Nodes become Ready only with a network plugin. To have one applied, add --addon FILE.")


def _count(option: str, given: int | None, hosts: Sequence[str], usual: int) -> int:
    if hosts and given not in (None, len(hosts)):
        raise click.UsageError(f"Leave out {option}: the hosts that you give are counted.")
    return len(hosts) or (usual if given is None else given)


def _find_api_port(plan: Plan) -> int:
    return int(section(plan.control_plane, "initConfiguration", "localAPIEndpoint").get("bindPort", 6443))


def check_names(name: str, namespace: str | None, version: str | None = None) -> None:
    checks: list[tuple[str, str | None, Format]] = [
        ("NAME", name, formats.cluster_name),
        ("--namespace", namespace, formats.dns_label),
        ("--version", version, formats.kubernetes_version),
    ]
    for option, value, check in checks:
        if value is not None and (problem := check(value)):
            raise click.UsageError(f"{option} {problem}.")
    if len(name) > _LONGEST_NAME:
        raise click.UsageError(
            f"NAME must be at most {_LONGEST_NAME} characters, to leave room for its fleets'."
        )


def _read_options(plan: Plan, endpoint: str | None, version: str | None) -> None:
    check_names(plan.name, plan.namespace, version)
    plan.version = formats.with_v(version) if version else ""
    try:
        plan.endpoint = {} if endpoint is None else parse_endpoint(endpoint)
    except Refusal as refusal:
        raise click.UsageError(f"--{refusal}.") from None


def _check_plan(plan: Plan, *, is_from_file: bool) -> None:
    for option, value, lacking in (
        ("--endpoint HOST:PORT", plan.endpoint, "controlPlaneEndpoint"),
        ("--version, such as v1.37.4", plan.version, "exact kubernetesVersion"),
    ):
        if not value:
            raise click.UsageError(f"Give {option}{f': the file has no {lacking}' * is_from_file}.")
    if formats.parse_version(plan.version) < _OLDEST or not _RELEASE.fullmatch(plan.version):
        raise click.UsageError(
            f"Kubernetes' repositories have no packages of {plan.version} for stock hosts. "
            "Give --version with a release from v1.24.0 on."
        )
    if plan.hosts and plan.is_ignition:
        raise click.UsageError("Ignition runs only at a host's first boot. Leave out --format, or the hosts.")
    if plan.virtual_ip and plan.is_ignition:
        raise click.UsageError(
            "--virtual-ip needs keepalived, which is not installed under Ignition. Use a load balancer."
        )
    if plan.virtual_ip and not read_virtual_ip(plan.endpoint["host"]):
        raise click.UsageError("--virtual-ip needs an endpoint whose host is an IP address, and not a name.")
    if plan.control_planes % 2 == 0 and not section(
        plan.control_plane, "clusterConfiguration", "etcd", "external"
    ):
        what = "The number of control planes" if plan.hosts else "--control-planes"
        raise click.UsageError(f"{what} must be odd, since etcd's quorum needs a majority.")
    if plan.hosts and not plan.workers:
        plan.advice.append("With no worker, only pods that tolerate a control plane's taint will run.")
    if plan.control_planes > 1 and not plan.virtual_ip:
        advice = f"{format_endpoint(plan.endpoint)} must be a load balancer in front of the control planes."
        if not plan.is_ignition:
            advice += " If you have none, name a free address in their subnet and add --virtual-ip."
        plan.advice.append(advice)
    if (port := _find_api_port(plan)) != plan.endpoint["port"] and not plan.virtual_ip:
        plan.advice.append(
            f"The API servers listen on port {port}. Forward port {plan.endpoint['port']} to it, or set "
            "localAPIEndpoint.bindPort in the control plane's initConfiguration and joinConfiguration."
        )


def _choose_network(host: str) -> dict[str, object]:
    """Returns ranges of the endpoint's family that do not hold the endpoint."""
    address = read_virtual_ip(host)
    if address and address.version == 6:
        return {
            "pods": {"cidrBlocks": ["fd00:10:244::/56"]},
            "services": {"cidrBlocks": ["fd00:10:96::/112"]},
        }
    is_in_pods = address and address in ip_network(_PODS)
    is_in_services = address and address in ip_network(_KUBEADMS_SERVICES)
    return {
        "pods": {"cidrBlocks": [_OTHER_PODS if is_in_pods else _PODS]},
        **({"services": {"cidrBlocks": [_OTHER_SERVICES]}} if is_in_services else {}),
    }


def _check_renderable(plan: Plan) -> None:
    """Refuses what would keep a machine from getting data, and names what this version's kubeadm lacks."""
    for path in Path:
        spec = plan.worker if path is Path.WORKER_JOIN else plan.control_plane
        translated = translate_spec(path, spec, plan.version)
        plan.losses += [f"{each}." for each in translated.warnings if f"{each}." not in plan.losses]
        inputs = Inputs(
            path,
            spec,
            plan.version,
            plan.name,
            format_endpoint(plan.endpoint),
            annotations={names.VIRTUAL_IP: "true"} if plan.virtual_ip else {},
            profile=Profile(plan.name, plan.profile),
        )
        faults = translated.faults or find_profile_faults(inputs)
        if lost := next((fault for fault in faults if fault.field.endswith("spec.kubelet")), None):
            plan.losses.append(f"the KubeletConfiguration, which {lost.message}.")
            del plan.profile["kubelet"]
        if faults := [fault for fault in faults if not fault.field.endswith("spec.kubelet")]:
            raise Refusal(f"No machine could be made of this: {list_faults(faults)}")
