"""Why an Update is refused, before any host is touched."""

import re
from collections.abc import Mapping

from bootstrap_api.actions.clusters.versions import select_planes
from bootstrap_api.actions.fleets.differences import Differences, gather_wanted, name_fields
from bootstrap_api.actions.fleets.in_place import UPDATE
from bootstrap_api.actions.machines.changes import Change
from bootstrap_api.actions.machines.findings import list_findings
from bootstrap_api.actions.store.conditions import Waiting
from bootstrap_api.actions.store.operations import select_operations
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Conflict
from bootstrap_api.models import Cluster, Machine, NodeState, Phase
from bootstrap_api.render.inputs import Path
from bootstrap_api.schema.formats import parse_version

# The other findings are about a first boot.
_SETTING_OF_A_PROGRAM = re.compile(r"[eE]xtraArgs|extraVolumes|featureGates|^kubelet|^kubeProxy")


def check_update(tx: Transaction, cluster: Cluster, found: Mapping[Machine, Differences]) -> None:
    """Raises Conflict."""
    planes = tx.query(
        select_planes(cluster).filter(joined_at__isnull=False).exclude(node_state=NodeState.DELETED)
    )
    servers = dict(cluster.server_versions or {}) | {
        each.node_name: found[each].wanted["version"]
        for each in planes
        if each in found and found[each].select(Change.VERSION)
    }
    oldest = min(servers.values(), key=parse_version, default=cluster.running_version)
    for machine, differences in found.items():
        if fields := differences.select(Change.IMPOSSIBLE):
            raise Conflict(f"A running cluster cannot change {name_fields(fields)}. Take that edit back.")
        if differences.select(Change.VERSION):
            _check_version(machine, differences.wanted["version"], oldest)
            _check_lowering(tx, cluster, machine, differences.wanted["version"])
        _check_settings(tx, cluster, machine)


def _check_version(machine: Machine, version: str, oldest_server: str) -> None:
    """`oldest_server` is the lowest version that an API server will have after the update."""
    major, minor, _ = parse_version(version)
    for seen in filter(None, (machine.kubelet_version, machine.server_version)):
        runs = f"{machine.title} runs {seen}, and the manifests ask for {version}."
        if parse_version(seen)[:2] > (major, minor):
            raise Conflict(f"{runs} Kubernetes cannot go back to an earlier minor version.")
        if parse_version(seen)[:2] < (major, minor - 1):
            raise Conflict(
                f"{runs} Go one minor version at a time, first to v{major}.{parse_version(seen)[1] + 1}."
            )
    if oldest_server and parse_version(oldest_server)[:2] < (major, minor):
        raise Conflict(
            f"{machine.title} is to run {version}, and an API server would stay at {oldest_server}. Raise "
            "the version of every control plane too, and give each of them an agent."
        )


def _check_lowering(tx: Transaction, cluster: Cluster, machine: Machine, version: str) -> None:
    """Only an edit lowers a version: not an upgrade by hand, nor an old backup of the service."""
    given = machine.applied["version"] if machine.applied else ""
    seen = max(machine.kubelet_version or version, machine.server_version or version, key=parse_version)
    if parse_version(seen) <= parse_version(version) or given not in ("", version):
        return
    # An Update that was given up may have raised the host, before its edit was taken back.
    updates = select_operations(cluster).filter(type=UPDATE, finished_at__isnull=False).order_by("-id")
    latest = next((each for each in tx.query(updates) if machine.name in (each.targets or ())), None)
    if not latest or latest.phase == Phase.SUCCEEDED:
        raise Conflict(
            f"{machine.title} runs {seen}, which this service has not given it, and the manifests still ask "
            f"for {version}. Raise their version to {seen}."
        )


def _check_settings(tx: Transaction, cluster: Cluster, machine: Machine) -> None:
    try:
        inputs = gather_wanted(tx, cluster, machine)
    except Waiting as wait:
        raise Conflict(f"{machine.title} cannot be updated. {wait}") from None
    paths = [Path.INIT, Path.CONTROL_PLANE_JOIN] if machine.control_plane else [Path.WORKER_JOIN]
    for finding in list_findings(tx, cluster, dict(inputs.spec), inputs.version, inputs.annotations, paths):
        if finding.certain and _SETTING_OF_A_PROGRAM.search(finding.field):
            raise Conflict(f"{machine.title} would not come back with {inputs.version}. {finding}")
