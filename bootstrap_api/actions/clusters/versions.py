"""The versions that a cluster is seen to run, and the joins that they allow."""

from contextlib import suppress
from dataclasses import dataclass

from django.db.models import QuerySet

from bootstrap_api import names
from bootstrap_api.actions.clusters.reachability import find_access
from bootstrap_api.actions.store import locks
from bootstrap_api.actions.store.conditions import REACHABLE, Waiting, find_condition
from bootstrap_api.actions.store.events import record_event
from bootstrap_api.actions.store.lookups import find_fleet
from bootstrap_api.actions.store.transaction import AfterCommitStep, Transaction, WriteContext
from bootstrap_api.models import FLEETS, Cluster, DataOwner, KubeadmControlPlane, Machine, NodeState
from bootstrap_api.schema.fleets.preflight import KUBELET_SKEW, find_skew, skipped_preflight_checks
from bootstrap_api.schema.formats import parse_version
from bootstrap_api.workload.access import Access
from bootstrap_api.workload.deadlines import time_limit
from bootstrap_api.workload.nodes import find_release
from bootstrap_api.workload.transport import WorkloadError, open_transport
from bootstrap_api.workload.upgrades import LiveConfig, Servers, read_kubeadm_config, read_servers

VERSION_SKEW = "VersionSkew"

_READING_SECONDS = 1


def find_version(cluster: Cluster, machine: DataOwner) -> str:
    """Returns the machine's Kubernetes version, or else that of its Cluster's topology, or nothing."""
    return str(machine.version or cluster.spec.get("topology", {}).get("version") or "")


def find_plane(tx: Transaction, cluster: Cluster) -> KubeadmControlPlane | None:
    name = cluster.control_plane_name  # by which it is read only once, however many Machines ask
    if (
        name
        and (named := tx.get(KubeadmControlPlane, cluster.namespace, name))
        and named.cluster_name == cluster.name
    ):
        return named
    return tx.first(KubeadmControlPlane, namespace=cluster.namespace, cluster_name=cluster.name)


def select_planes(cluster: Cluster) -> QuerySet[Machine]:
    return cluster.select(Machine, control_plane=True)


def check_version(tx: Transaction, cluster: Cluster, machine: DataOwner, config_version: str) -> None:
    """Raises Waiting for a join that kubeadm would refuse, or a worker that is newer than an API server."""
    version, oldest = find_version(cluster, machine), cluster.running_version
    is_too_new = bool(version and oldest) and parse_version(version)[:2] > parse_version(oldest)[:2]
    skip = f"set the annotation {names.SKIP_PREFLIGHT_CHECKS}: All."
    if is_too_new and not machine.control_plane and KUBELET_SKEW not in list_skipped_checks(tx, machine):
        message = (
            f'This asks for {version}, and an API server of Cluster "{cluster.name}" runs {oldest}. Upgrade '
            f"every control plane first, change the version, or {skip} {cluster.servers_problem or ''}"
        )
        raise Waiting(VERSION_SKEW, message.strip(), is_fault=True)
    if find_skew(version, config_version, (), uses_kubeadm=True) and find_skew(
        version, config_version, list_skipped_checks(tx, machine), uses_kubeadm=True
    ):
        message = (
            f'This asks for {version}, and the kubeadm-config of Cluster "{cluster.name}" has '
            f"{config_version}. kubeadm joins only with that minor version. Change the version, or {skip}"
        )
        raise Waiting(VERSION_SKEW, message, is_fault=True)


def list_skipped_checks(tx: Transaction, machine: DataOwner) -> set[str]:
    fleet = find_fleet(tx, machine.namespace, machine.fleet) if isinstance(machine, Machine) else None
    return {
        check for each in (machine, fleet) if each for check in skipped_preflight_checks(each.annotations)
    }


def explain_other_version(cluster: Cluster | None, machine: Machine) -> str:
    """Returns a sentence if the host runs, or would run, another version than its Machine says."""
    if not (asked := find_release(machine.version)):
        return ""
    if machine.joined_at:
        for part, real in (("kubelet", machine.kubelet_version), ("API server", machine.server_version)):
            if real and real != asked:
                return (
                    f"Its {part} runs {real}, and the Machine says {machine.version}. Correct the version "
                    "in the manifests, upgrade the host, or retire the Machine."
                )
    elif cluster and machine.control_plane and find_release(cluster.version) not in ("", asked):
        return (
            f"Its API server would run {cluster.version}, the version in the cluster's kubeadm-config, and "
            f"the Machine says {machine.version}."
        )
    return ""


def record_version(tx: Transaction, cluster: Cluster, version: str) -> None:
    """Stores the version in kubeadm-config. Needs the whole namespace; a repeat changes nothing."""
    if version == cluster.version:
        return
    if version and cluster.version:
        record_event(tx, cluster, "VersionChanged", f"Its version went from {cluster.version} to {version}.")
    cluster.version = version
    enqueue_joiners(tx, cluster)


def have_servers_changed(cluster: Cluster, servers: Servers) -> bool:
    stored = cluster.server_versions, cluster.endpoint_version, bool(cluster.servers_problem)
    return stored != (*_merge_servers(cluster, servers), bool(servers.problem))


def record_servers(tx: Transaction, cluster: Cluster, servers: Servers) -> None:
    """Stores the API servers' versions. Needs the whole namespace; a repeat changes nothing."""
    if have_servers_changed(cluster, servers):
        cluster.server_versions, cluster.endpoint_version = _merge_servers(cluster, servers)
        cluster.servers_problem = servers.problem or None
        enqueue_joiners(tx, cluster)


def _merge_servers(cluster: Cluster, servers: Servers) -> tuple[dict[str, str] | None, str | None]:
    """What could not be read stays as it was last seen."""
    by_node = cluster.server_versions if servers.problem else servers.by_node
    return by_node or None, None if by_node else servers.at_endpoint or cluster.endpoint_version


def request_first_reading(tx: Transaction, cluster: Cluster) -> None:
    """Has a newly adopted cluster's version read after the commit, since joins may be asked for at once."""
    if (
        cluster.adopted
        and not (cluster.version or find_condition(cluster, REACHABLE))
        and tx.context.may_dial
    ):
        with suppress(Waiting):
            tx.context.add_step(cluster.uid, ReadVersion(cluster, find_access(tx, cluster)))


@dataclass(eq=False)
class ReadVersion(AfterCommitStep):
    """Reads a cluster's version. A failure is left for the first observation to find."""

    cluster: Cluster
    access: Access
    live: LiveConfig | None = None
    servers: Servers | None = None

    def run(self, context: WriteContext) -> locks.Scope | None:
        with suppress(WorkloadError), time_limit(_READING_SECONDS):
            self.live = read_kubeadm_config(api := open_transport(self.access))
            self.servers = read_servers(api)
        return locks.whole(self.cluster.namespace) if self.live else None

    def record(self, tx: Transaction) -> None:
        if self.live and self.servers and (cluster := tx.reload(self.cluster)) and not cluster.version:
            record_servers(tx, cluster, self.servers)
            record_version(tx, cluster, self.live.version)


def enqueue_joiners(tx: Transaction, cluster: Cluster) -> None:
    tx.enqueue_reconcile(cluster)
    tx.enqueue_machines(cluster.select(Machine, joined_at=None))
    for model in FLEETS:
        tx.enqueue_each(cluster.select(model))


def list_running(tx: Transaction, cluster: Cluster) -> list[str]:
    """Returns the versions of all API servers, and of the kubelets of the control planes' Machines.

    A kubelet that has not been seen yet counts with the version that its Machine says.
    """
    planes = select_planes(cluster).filter(joined_at__isnull=False).exclude(node_state=NodeState.DELETED)
    kubelets = (each.kubelet_version or find_release(each.version) for each in tx.query(planes))
    return list(filter(None, [cluster.running_version, *(cluster.server_versions or {}).values(), *kubelets]))
