"""What a cluster has that no Machine stands for, and the members of its etcd that are down."""

from collections import Counter
from collections.abc import Sequence

from django.db.models import Q

from bootstrap_api.actions.clusters.versions import select_planes
from bootstrap_api.actions.machines.gate import list_joining
from bootstrap_api.actions.nodes import quorum
from bootstrap_api.actions.nodes.ownership import name_node
from bootstrap_api.actions.store.conditions import (
    ETCD_HEALTHY,
    NODES_HAVE_MACHINES,
    clear_condition,
    find_condition,
    set_condition,
)
from bootstrap_api.actions.store.events import record_event
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import name_some
from bootstrap_api.models import Cluster, Machine, MachinePool
from bootstrap_api.workload import etcd
from bootstrap_api.workload.transport import Transport, WorkloadError

_NAMED = 20
_REASONS = {NODES_HAVE_MACHINES: "NodesWithoutMachine", ETCD_HEALTHY: "EtcdMemberDown"}

# The message of each of these conditions, which is empty if all is well. One that is unknown is left out.
Messages = dict[str, str]


def describe_strays(
    api: Transport, cluster: Cluster, uids: dict[str, str], *, has_external_etcd: bool
) -> Messages:
    """Asks etcd for its members, and compares them and the Nodes with the Machines. It stores nothing."""
    messages, members = Messages(), list[etcd.Member]()
    try:
        members, down = ([], []) if has_external_etcd else list_members(api, cluster)
        messages[ETCD_HEALTHY] = _explain_down(cluster, down)
    except WorkloadError:
        pass  # many networks keep the service from etcd, which only a retirement has to complain of
    nodes = select_stray_nodes(cluster, uids)
    messages[NODES_HAVE_MACHINES] = _explain_strays(cluster, nodes, select_stray_members(cluster, members))
    return messages


def list_members(api: Transport, cluster: Cluster) -> tuple[list[etcd.Member], list[etcd.Member]]:
    """Returns etcd's members, and those of them that are down. One that is being added is in neither list.

    A member that does not answer the service is up all the same if its kubelet says so.
    """
    pods = etcd.list_pods(api)
    if not (urls := [url for pod in pods for url in pod.client_urls if url]):
        return [], []
    members = quorum.open_etcd(cluster).list_members(urls)
    if any(each.is_learner or not each.name for each in members) and list_joining(Transaction(), cluster):
        members = [each for each in members if each.name and not each.is_learner]
    ready, namesakes = {pod.node_name for pod in pods if pod.is_ready}, Counter(m.name for m in members)
    down = [m for m in members if not (m.healthy_url or (m.name in ready and namesakes[m.name] == 1))]
    return members, down


def select_stray_nodes(cluster: Cluster, uids: dict[str, str]) -> list[str]:
    """Returns the names of the Nodes that no Machine has, had before its reset, or is joining as."""
    rows = cluster.select(Machine).values_list("last_node_uid", "node_name", "expected_node", "served_at")
    known_uids, known_names = set(), set()
    for uid, name, expected, served_at in rows:
        known_uids.add(uid)
        if not uid:
            known_names.add(name or (served_at and expected))
    return sorted(name for name, uid in uids.items() if uid not in known_uids and name not in known_names)


def select_stray_members(cluster: Cluster, members: Sequence[etcd.Member]) -> list[str]:
    """Returns the name of each member that no Machine has, or its ID if a name would not tell which it is."""
    if not members:
        return []
    has_booted = Q(served_at__isnull=False) | Q(joined_at__isnull=False) | ~Q(last_node_uid="")
    known = {name_node(each) for each in Transaction().query(select_planes(cluster).filter(has_booted))}
    namesakes = Counter(each.name for each in members)
    return sorted(
        each.name if each.name and namesakes[each.name] == 1 else each.hex_id
        for each in members
        if each.hex_id not in known
        and (each.name not in known or (namesakes[each.name] > 1 and not each.healthy_url))
    )


def has_changed(cluster: Cluster, messages: Messages) -> bool:
    return any(find_condition(cluster, type_).get("message", "") != text for type_, text in messages.items())


def record_strays(tx: Transaction, cluster: Cluster, messages: Messages) -> None:
    """Sets the conditions, and holds or frees joining control planes. Needs the whole namespace."""
    for type_, message in messages.items():
        if not has_changed(cluster, {type_: message}):
            continue
        if message:
            set_condition(tx, cluster, type_, False, _REASONS[type_], message)
        else:
            clear_condition(tx, cluster, type_)
        if type_ == ETCD_HEALTHY:
            tx.enqueue_machines(select_planes(cluster).filter(joined_at=None), "-claimed")
            if message:
                record_event(tx, cluster, _REASONS[type_], message, warning=True)


def _explain_down(cluster: Cluster, down: Sequence[etcd.Member]) -> str:
    if not down:
        return ""
    named = ", ".join(f'"{each.name}" (ID {each.hex_id})' for each in down[:_NAMED])
    return (
        f"These members of etcd are down: {named}. No control plane can join until they are up or gone. For "
        f"a lost host, run `bootstrap-api machine retire ID --force --cluster {cluster.name}`."
    )


def _explain_strays(cluster: Cluster, nodes: Sequence[str], members: Sequence[str]) -> str:
    parts = [
        f"{what} {_quote(found)}" for what, found in (("Nodes", nodes), ("etcd members", members)) if found
    ]
    if not parts:
        return ""
    has_pool = nodes and cluster.select(MachinePool).exists()
    return (
        f"No Machine has the {', nor the '.join(parts)}. "
        + ("A MachinePool's hosts never have one. " if has_pool else "")
        + f"To remove one, run `bootstrap-api machine retire NAME --node --cluster {cluster.name}`."
    )


def _quote(names: Sequence[str]) -> str:
    return name_some((f'"{name[:64]}"' for name in names), _NAMED)
