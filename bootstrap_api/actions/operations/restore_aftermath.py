"""The steps of a Restore that bring a cluster from the past in line with what the service knows now."""

from bootstrap_api import names
from bootstrap_api.actions.clusters.certificates import find_secret
from bootstrap_api.actions.clusters.kept_keys import read_pair
from bootstrap_api.actions.clusters.kubeadm_config import find_written
from bootstrap_api.actions.clusters.status import enqueue_whole_cluster
from bootstrap_api.actions.clusters.versions import select_planes
from bootstrap_api.actions.machines import lifecycle
from bootstrap_api.actions.machines.applied import KUBE_PROXY, record_applied
from bootstrap_api.actions.nodes import retirement
from bootstrap_api.actions.nodes.matching import TAKEN_OVER
from bootstrap_api.actions.nodes.ownership import name_node
from bootstrap_api.actions.operations.agent_steps import Task, agent_step
from bootstrap_api.actions.operations.base import Step
from bootstrap_api.actions.operations.cordons import lift_unless_broken
from bootstrap_api.actions.operations.restore_hosts import list_member_names, on_silence, read_plan
from bootstrap_api.actions.operations.work import Failed, NotYet, Work
from bootstrap_api.actions.store.events import record_event
from bootstrap_api.actions.store.lookups import find_config
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import name_some
from bootstrap_api.models import Cluster, JoinToken, Machine, Operation
from bootstrap_api.names import Purpose
from bootstrap_api.render.inputs import Path
from bootstrap_api.schema.formats import parse_version
from bootstrap_api.schema.paths import section
from bootstrap_api.workload import nodes, restoring, tokens, trust, upgrades
from bootstrap_api.workload.transport import WorkloadError

_API_SECONDS = 300
_KUBELET_SECONDS = 60  # one renews its lease every ten, and may need 45 to give up a dead connection


def _await_api(work: Work) -> None:
    try:
        if restoring.read_revision(work.api) >= read_plan(work.operation)["revision"]:
            return
        problem = f"{work.api.server} answers from an etcd that was not restored."
    except WorkloadError as error:
        problem = str(error)
    raise Failed(problem) if work.seconds_spent > _API_SECONDS else NotYet(problem, seconds=1)


def _remove_lost_planes(work: Work) -> None:
    members = list_member_names(work.operation)
    for node in list(nodes.list_nodes(work.api, metadata_only=True, labelSelector=names.CONTROL_PLANE_ROLE)):
        if node and node.control_plane and node.name not in members.values():
            restoring.delete_control_plane(work.api, node)


def _record_planes(tx: Transaction, work: Work) -> None:
    """A Node of the snapshot may have the new host's name, so only that host can say which is its own."""
    members = list_member_names(work.operation)
    for machine in tx.query(select_planes(work.cluster)):
        if machine.name in members:
            if machine.served_at and not machine.joined_at:
                lifecycle.record_join(tx, machine, members[machine.name])
        elif machine.is_data_final:
            message = f"{machine.title} was left out of the restored etcd, and is deleted."
            record_event(tx, work.cluster, "MachineRetired", message, warning=True)
            retirement.end_retirement(tx, machine, resets=False)
        elif machine.last_node_name:
            lifecycle.record_node_removed(machine)
            tx.save(machine)
    work.cluster.restored_by = None
    enqueue_whole_cluster(tx, work.cluster)


def _put_trust_right(work: Work) -> None:
    """Two ConfigMaps name the CAs of the snapshot's time, and a rotation may have changed those since."""
    ca, proxy = (find_secret(Transaction(), work.cluster, each) for each in (Purpose.CA, Purpose.PROXY))
    if (
        ca
        and proxy
        and any(each.next_pair or each.dropped_keys or each.replaced_keys for each in (ca, proxy))
    ):
        trust.publish_ca(work.api, read_pair(ca).certificate)
        trust.limit_extensions_to(work.api, read_pair(ca).certificate, read_pair(proxy).certificate)


def _put_settings_right(work: Work) -> None:
    plan, cluster = read_plan(work.operation), work.cluster
    _put_trust_right(work)
    stored = tokens.list_disposable_tokens(work.api, with_defaults=not cluster.init_lists_tokens)
    for token_id in stored - set(cluster.select(JoinToken).values_list("token_id", flat=True)):
        tokens.delete_token_by_id(work.api, token_id)
    # On a new host, `kubeadm init` has just written it.
    if plan["isInPlace"] and (live := upgrades.read_kubeadm_config(work.api)):
        history = [plan["given"]["configuration"], find_written(Transaction(), cluster)["configuration"]]
        version = max(live.version, plan["version"] or live.version, key=parse_version)
        if not upgrades.write_kubeadm_config(work.api, live, history, version):
            raise NotYet("kubeadm-config has just changed.", seconds=0.5)


def take_back_addons(tx: Transaction, cluster: Cluster, operation: Operation) -> None:
    """Has what was applied since the snapshot applied again."""
    then = read_plan(operation)["given"]["addons"]
    cluster.addons = {uid: {"applied": applied} for uid, applied in then.items()} or None
    tx.enqueue_reconcile(cluster)


def _take_back_records(tx: Transaction, work: Work) -> None:
    """The jobs, and for kube-proxy's settings an Update, then find what the cluster lacks."""
    plan, cluster = read_plan(work.operation), work.cluster
    cluster.select(JoinToken).exclude(due_at=None, for_pool=False).update(due_at=tx.now)
    cluster.kubelet_binding = None
    if plan["isInPlace"]:
        take_back_addons(tx, cluster, work.operation)
        if plan["kubernetesVersion"] != plan["version"]:
            cluster.kube_proxy_is_behind = cluster.coredns_is_behind = True
        then = plan["given"]["kubeProxy"]
        for machine in tx.query(select_planes(cluster).filter(joined_at__isnull=False)):
            if machine.applied and (parts := machine.applied["parts"]):
                fields = {*then, *(field for field in parts if field.startswith(KUBE_PROXY))}
                record_applied(tx, machine, {"version": "", "parts": then}, fields)
    enqueue_whole_cluster(tx, cluster)


def _restart_kubelet(work: Work) -> Task | None:
    """A kubelet registers its Node only when it starts."""
    is_lost = work.machine.is_done and not nodes.find_node(work.api, name_node(work.machine))
    return Task("restore", {"part": "register"}) if is_lost else None


def _match_nodes(work: Work) -> None:
    """A Node that never had a Machine stays, since nothing says that its host has left."""
    plan = read_plan(work.operation)
    living = restoring.list_living_nodes(work.api, plan["revision"])
    found = {node.name: node for node in nodes.list_nodes(work.api) if node}
    servers = upgrades.read_servers(work.api).by_node
    machines = Transaction().query(work.cluster.select(Machine).exclude(served_at=None, joined_at=None))
    away = sorted(
        name
        for machine in machines
        if (name := machine.node_name)
        and not (name in living and name in found and _catch_up(work, machine, found[name], servers))
    )
    gone = sorted((found.keys() & plan["given"]["nodes"]) - living - set(map(name_node, machines)))
    if (away or gone) and work.seconds_spent < _KUBELET_SECONDS:
        raise NotYet(f"These Nodes have yet to report: {name_some(away + gone)}.", seconds=1)
    for name, node in found.items():
        if name in gone:
            nodes.delete_node(work.api, node)
        elif owner := node.annotations.get(names.NODE_CORDONED_FOR):  # by an operation of that time
            lift_unless_broken(work.api, {"node": name, "owner": owner})
    if away:
        advice = "Start each host, or restart its kubelet."
        work.warn(
            "NodesNotBack", f"These Nodes have not reported since the restore: {name_some(away)}. {advice}"
        )
    _record_nodes(work, {name: node.uid for name, node in found.items()})


def _catch_up(work: Work, machine: Machine, node: nodes.Node, servers: dict[str, str]) -> bool:
    """Returns whether the Node has kubeadm's marks and today's versions. Old ones would start an Update."""
    is_new = node.created_at >= work.operation.created_at.replace(microsecond=0)
    if is_new or (machine.control_plane and not node.control_plane):
        config = find_config(Transaction(), machine)
        settings = "initConfiguration" if machine.data_path == Path.INIT else "joinConfiguration"
        registration = section(config.spec if config else {}, settings, "nodeRegistration")
        if not restoring.mark_node(work.api, node, registration, control_plane=machine.control_plane):
            return False
    known = (machine.kubelet_version or machine.version, machine.server_version)
    shown = (node.info["kubeletVersion"], servers.get(node.name, ""))
    return all(
        nodes.find_release(a) in ("", nodes.find_release(b)) for a, b in zip(known, shown, strict=True)
    )


def _record_nodes(work: Work, uids: dict[str, str]) -> None:
    """A Machine's Node may be one from its host's last life, or a new one."""
    with work.write() as tx:
        for machine in tx.query(work.cluster.select(Machine, joined_at__isnull=False)):
            if (uid := uids.get(machine.node_name)) and machine.last_node_uid not in (uid, TAKEN_OVER):
                lifecycle.record_node_uid(machine, uid)
                lifecycle.forget_node_digest(machine)
                tx.save(machine)


AWAIT_API = Step("AwaitAPI", _await_api, disturbs=False)
REMOVE_LOST = Step("RemoveLostControlPlanes", _remove_lost_planes, _record_planes, disturbs=False)
PUT_RIGHT = Step("PutSettingsRight", _put_settings_right, _take_back_records, disturbs=False)
REGISTER = on_silence(
    agent_step("RegisterNode", _restart_kubelet, disturbs=False, outlasts_cancel=True),
    lambda work, silence: None,  # if its host is off, the kubelet registers at the next boot
)
MATCH_NODES = Step("MatchNodes", _match_nodes, disturbs=False, seconds=300)
