"""Whether a cluster can do without one of its control planes, and the removal of its etcd member."""

from collections.abc import Iterable
from typing import NamedTuple

from bootstrap_api import names
from bootstrap_api.actions.clusters.certificates import load_key_pair
from bootstrap_api.actions.store import database
from bootstrap_api.actions.store.conditions import Waiting
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Cluster
from bootstrap_api.names import Purpose
from bootstrap_api.workload import etcd
from bootstrap_api.workload.nodes import find_node, list_nodes
from bootstrap_api.workload.transport import Transport, WorkloadError
from bootstrap_api.workload.upgrades import LiveConfig


class Needed(Exception):
    """The cluster cannot do without this control plane. The message says why."""


class Departure(NamedTuple):
    """The etcd member of a control plane that may leave."""

    client: etcd.Etcd
    member: etcd.Member
    successor: etcd.Member
    is_replaced: bool  # it is dead, and a healthy member has its name

    def carry_out(self) -> None:
        self.client.remove_member(self.member, self.successor)


def has_external_etcd(cluster: Cluster, live: LiveConfig | None) -> bool:
    return live.has_external_etcd if live else "external" in (cluster.pki_layout or {}).get("etcd", {})


def plan_departure(
    api: Transport, cluster: Cluster, node_name: str, *, has_external_etcd: bool
) -> Departure | None:
    """Returns the member that is to be removed, or None if there is none. It changes nothing.

    Raises Needed, or a WorkloadError if etcd cannot be asked.
    """
    if has_external_etcd:
        _check_other_planes(api, node_name)
        return None
    client = open_etcd(cluster)
    members = client.list_members(etcd.find_client_urls(api))
    # Two members can have one name, if a host was reinstalled. The one that is not healthy is the old one.
    own = sorted(
        (each for each in members if node_name in (each.name, each.hex_id)),
        key=lambda each: bool(each.healthy_url),
    )
    if not own:
        return None
    others = [each for each in members if each != own[0] and not each.is_learner]
    if not others:
        raise Needed(f'"{node_name}" is the only member of etcd. Join another control plane first.')
    healthy = [each for each in others if each.healthy_url]
    if len(healthy) <= len(others) // 2:
        silent = _name_members(each for each in others if not each.healthy_url)
        raise Needed(
            f'etcd would lose its quorum without "{node_name}": {len(healthy)} of the other {len(others)} '
            f"members answer as healthy. Repair or retire {silent} first."
        )
    is_replaced = not own[0].healthy_url and bool(own[-1].healthy_url)
    return Departure(client, own[0], healthy[0], is_replaced)


def read_health(api: Transport, cluster: Cluster) -> list[tuple[str, bool]]:
    """Returns each voting member's name and health. Where the service cannot reach etcd, their pods count."""
    pods = etcd.list_pods(api)
    try:
        members = open_etcd(cluster).list_members([url for pod in pods for url in pod.client_urls])
        health = [
            (each.name or each.hex_id, bool(each.healthy_url)) for each in members if not each.is_learner
        ]
    except WorkloadError:
        if not pods:
            raise
        health = [(pod.node_name, pod.is_ready) for pod in pods]
    return health


def check_restart(api: Transport, cluster: Cluster, node_name: str) -> bool:
    """Returns whether the Node runs a healthy member of a stacked etcd. Raises Needed if that must stay up.

    An etcd of one or two members cannot spare any, so it is enough that all are healthy.
    """
    health = read_health(api, cluster)
    if (node_name, True) not in health:
        return False
    down = [f'"{name}"' for name, is_healthy in health if not is_healthy]
    if down and len(health) - len(down) - 1 <= len(health) // 2:
        raise Needed(
            f'etcd would lose its quorum without "{node_name}". Repair or retire {", ".join(down)} first.'
        )
    return True


def explain_stray_members(api: Transport, cluster: Cluster, node_name: str) -> str:
    """Returns a warning if etcd has members that no Node is named after, since one may be this host's."""
    members = open_etcd(cluster).list_members(etcd.find_client_urls(api))
    if not (strays := [each for each in members if not (each.name and find_node(api, each.name))]):
        return ""
    return (
        f'etcd has no member "{node_name}", so none was removed. No Node has the name of its members '
        f"{_name_members(strays)}. If one is this host's, {_explain_command(cluster)} for it."
    )


def explain_unchecked_member(cluster: Cluster, node_name: str) -> str:
    return (
        f'No etcd member was removed, since "{node_name}" may be another host\'s. If this host has left one '
        f"behind, {_explain_command(cluster)} for it."
    )


def open_etcd(cluster: Cluster) -> etcd.Etcd:
    try:
        client = etcd.Etcd(load_key_pair(Transaction(), cluster, Purpose.ETCD, with_key=True))
    except Waiting:
        secret = Purpose.ETCD.secret_name(cluster.name)
        raise WorkloadError(etcd.UNREACHABLE, f'Secret "{secret}" has no usable CA and key') from None
    database.release_connection()
    return client


def _name_members(members: Iterable[etcd.Member]) -> str:
    return ", ".join(f'"{each.name or each.hex_id}"' for each in members)


def _check_other_planes(api: Transport, node_name: str) -> None:
    planes = list_nodes(api, labelSelector=names.CONTROL_PLANE_ROLE)
    if not any(node and node.name != node_name and node.ready != "Unknown" for node in planes):
        raise Needed(f'"{node_name}" is the last control plane whose Node is alive. Join another first.')


def explain_removal_by_hand(cluster: Cluster, node_name: str, problem: str) -> str:
    return (
        f"etcd cannot be reached: {problem}. The service keeps trying. To go on by hand, "
        f'{_explain_command(cluster)} for "{node_name}". Then delete the Node, and delete or reset this '
        "Machine."
    )


def _explain_command(cluster: Cluster) -> str:
    folder = f"{(cluster.pki_layout or {}).get('certificatesDir', '/etc/kubernetes/pki')}/etcd"
    command = (
        f"kubectl -n kube-system exec etcd-OTHER -- etcdctl --cacert {folder}/ca.crt "
        f"--cert {folder}/peer.crt --key {folder}/peer.key member remove ID"
    )
    return f"run `{command}`, where OTHER is another control plane and ID is what `member list` shows"
