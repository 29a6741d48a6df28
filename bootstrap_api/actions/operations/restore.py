"""Restore: puts a snapshot back on the control planes, or gives it to a lost cluster's first new one."""

from datetime import datetime

from django.db.models import Q

from bootstrap_api.actions.clusters import init_lock, kept_keys, key_rotation
from bootstrap_api.actions.clusters.reachability import request_observation
from bootstrap_api.actions.clusters.status import enqueue_whole_cluster
from bootstrap_api.actions.clusters.versions import find_plane, find_version, select_planes
from bootstrap_api.actions.machines import gate, lifecycle
from bootstrap_api.actions.machines.agents import explain_absence
from bootstrap_api.actions.machines.renewals import has_ended
from bootstrap_api.actions.nodes.quorum import has_external_etcd
from bootstrap_api.actions.operations import progress
from bootstrap_api.actions.operations import restore_aftermath as afterwards
from bootstrap_api.actions.operations import restore_hosts as on_host
from bootstrap_api.actions.operations.agent_steps import AgentOperation, require_agents
from bootstrap_api.actions.operations.base import Stage, Step, for_each
from bootstrap_api.actions.operations.work import Blocked, Failed, Work
from bootstrap_api.actions.snapshots import archive, fitness, status
from bootstrap_api.actions.store.operations import select_unfinished
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Conflict, Refusal, Unavailable
from bootstrap_api.models import Cluster, Machine, Operation, Phase
from bootstrap_api.models.notes import ClusterContent
from bootstrap_api.names import PROGRAM
from bootstrap_api.render.inputs import Path
from bootstrap_api.schema.formats import parse_version

RESTORE = "Restore"

_REVISIONS_A_SECOND, _BLIND_BUMP = 10**6, 10**9


def _choose_bump(revision: int, now: datetime) -> int:
    """The new revision is the time in microseconds, which no etcd overtakes by writing.

    A fixed bump would take revisions backwards when an old snapshot is restored after an earlier restore. It
    is the last resort for a clock that was set back.
    """
    bump = int(now.timestamp() * _REVISIONS_A_SECOND) - revision
    return bump if bump > 0 else _BLIND_BUMP


def _check_snapshot(work: Work) -> None:
    try:
        archive.verify_snapshot(fitness.require_snapshot(work.cluster, work.operation.spec["snapshot"]))
    except Unavailable as error:
        raise Blocked(str(error)) from None
    except Refusal as refusal:
        raise Failed(str(refusal)) from None


def _take_over(tx: Transaction, cluster: Cluster, operation: Operation) -> None:
    """Waits for no join and no other operation, since those may need the cluster that is down."""
    for other in tx.query(select_unfinished(cluster).exclude(uid=operation.uid).exclude(type="Snapshot")):
        progress.abandon_operation(tx, other, f"{operation.title} restores the cluster.")
    gate.seize(tx, cluster, operation)


CHECK_SNAPSHOT = Step(
    "CheckSnapshot",
    _check_snapshot,
    lambda tx, work: _take_over(tx, work.cluster, work.operation),
    disturbs=False,
    seconds=3600,
)


class Restore(AgentOperation):
    options = ("snapshot",)
    steps = (
        CHECK_SNAPSHOT,
        on_host.INSPECT,
        on_host.UNPACK,
        on_host.CALL_LEFT_OUT,
        on_host.CHECK_MEMBERS,
        on_host.DISMISS,
        on_host.STOP,
        on_host.START,
        on_host.AWAIT_FOUNDER,
        afterwards.AWAIT_API,
        afterwards.REMOVE_LOST,
        afterwards.PUT_RIGHT,
        afterwards.REGISTER,
        afterwards.MATCH_NODES,
    )

    def check(self, tx: Transaction, cluster: Cluster, operation: Operation, machines: list[Machine]) -> None:
        if not (name := operation.spec.get("snapshot")):
            raise Conflict("A Restore must name its snapshot in spec.snapshot.")
        if has_external_etcd(cluster, None):
            raise Conflict(status.EXTERNAL[1])
        for other in tx.query(select_unfinished(cluster).filter(type=RESTORE).exclude(uid=operation.uid)):
            if not (other.ending or other.phase == Phase.BLOCKED):
                raise Conflict(f"{other.title} is restoring this cluster already.")
        if not self.starts_over(operation):
            _check_resuming(cluster, operation)
            return
        snapshot = fitness.require_snapshot(cluster, name)
        check = _check_in_place if cluster.initialized_at else _check_new_host
        fitness.check_fit(tx, cluster, snapshot, check(tx, cluster, operation, machines))

    def starts_over(self, operation: Operation) -> bool:
        """Data that hosts have unpacked may be gone by a retry, and the members may be others."""
        plan, done = operation.restoration, [step["name"] for step in operation.steps if "finishedAt" in step]
        return not plan or (
            afterwards.AWAIT_API.name not in done if plan["isInPlace"] else not plan["members"]
        )

    def begin(self, tx: Transaction, cluster: Cluster, operation: Operation, machines: list[Machine]) -> None:
        if not self.starts_over(operation):
            _take_over(tx, cluster, operation)
            return
        snapshot = fitness.require_snapshot(cluster, operation.spec["snapshot"])
        record = archive.read_record(snapshot)
        keys = record["keys"]
        given = keys.get("given", ClusterContent(configuration={}, addons={}, kubeProxy={}, nodes=[]))
        if record["columns"]["cluster_uid"] != str(cluster.uid):  # its Machines were lost, and not retired
            given["nodes"] = []
        bump = _choose_bump(snapshot.revision, tx.now)
        versions = filter(None, (cluster.version, cluster.running_version))
        operation.restoration = {
            "isInPlace": bool(cluster.initialized_at),
            "size": snapshot.size,
            "etcdVersion": snapshot.etcd_version,
            "kubernetesVersion": snapshot.kubernetes_version,
            "given": given,
            "version": max(versions, key=parse_version, default=""),
            "bump": bump,
            "revision": snapshot.revision + bump,
            "members": {},
            "silent": [],
        }
        if not cluster.initialized_at:
            _await_new_host(tx, cluster, operation, keys)

    def plan(
        self, tx: Transaction, cluster: Cluster, operation: Operation, machines: list[Machine]
    ) -> list[Stage]:
        def once(*steps: Step) -> Stage:
            return [(step, None) for step in steps]

        planes, enrolled = _list_planes(machines), cluster.select(Machine, agent_digest__isnull=False)
        all_planes = tx.query(enrolled.filter(control_plane=True).order_by("id"))
        left_out = [each for each in all_planes if each.is_data_final and each not in planes]
        in_place = [
            for_each(planes, on_host.INSPECT),
            [*for_each(planes, on_host.UNPACK), *for_each(left_out, on_host.CALL_LEFT_OUT)],
            once(on_host.CHECK_MEMBERS),
            for_each(left_out, on_host.DISMISS),
            for_each(planes, on_host.STOP),
            for_each(planes, on_host.START),
        ]
        taken_at = fitness.require_snapshot(cluster, operation.spec["snapshot"]).taken_at
        later = enrolled.filter(Q(joined_at=None) | Q(joined_at__gt=taken_at), control_plane=False)
        return [
            once(CHECK_SNAPSHOT),
            *(in_place if cluster.initialized_at else [once(on_host.AWAIT_FOUNDER)]),
            once(afterwards.AWAIT_API, afterwards.REMOVE_LOST, afterwards.PUT_RIGHT),
            for_each(tx.query(later.order_by("id")), afterwards.REGISTER),
            once(afterwards.MATCH_NODES),
        ]

    def still_concerns(self, operation: Operation, machine: Machine) -> bool:
        """A reset ends the agent. A host that is joining or being retired counts too."""
        return bool(machine.agent)

    def end(self, tx: Transaction, operation: Operation) -> None:
        """A step that a silent host has not taken must not reach it later."""
        for name in {step["machine"] for step in operation.steps if "machine" in step}:
            if machine := tx.get(Machine, operation.namespace, name):
                self.leave(tx, operation, machine)
        request_observation(tx, tx.require(Cluster, operation.namespace, operation.cluster_name))


def _list_planes(machines: list[Machine]) -> list[Machine]:
    return [machine for machine in machines if machine.control_plane]


def _check_in_place(
    tx: Transaction, cluster: Cluster, operation: Operation, machines: list[Machine]
) -> list[str]:
    """Returns the versions of the control planes."""
    for machine in machines if operation.spec.get("machines") else ():
        if not (machine.control_plane and machine.joined_at):
            raise Conflict(f"{machine.title} is no control plane that has joined.")
    advice = on_host.advise_leaving_out(cluster.name)
    if not (planes := _list_planes(machines)):
        raise Conflict(f'Cluster "{cluster.name}" has no control plane with a Machine. {advice}')
    for machine in planes:
        if absence := explain_absence(machine):
            raise Conflict(f"{machine.title} cannot be restored. {absence} {advice}")
        if has_ended(machine, tx.now) or has_ended(machine, tx.now, of_kubelet=True):
            raise Conflict(
                f"{machine.title} would not come back, since its certificates have ended. Wait for "
                f"RenewCertificates, or run `{PROGRAM} cluster renew {cluster.name}`."
            )
    require_agents(tx, planes, "restored")
    return [each.server_version or each.kubelet_version or find_version(cluster, each) for each in planes]


def _check_new_host(
    tx: Transaction, cluster: Cluster, operation: Operation, machines: list[Machine]
) -> list[str]:
    """Returns the version that a new control plane gets, if a fleet decides it."""
    if operation.spec.get("machines"):
        raise Conflict("The first control plane that boots gets the snapshot. Leave out spec.machines.")
    if (lock := init_lock.find_lock(tx, cluster)) and lock.fetched_at:
        raise Conflict(
            f'Machine "{lock.holder_name}" has fetched init data without this snapshot. Stop its host, and '
            "reset the Machine."
        )
    return [plane.spec["version"]] if (plane := find_plane(tx, cluster)) else []


def _check_resuming(cluster: Cluster, operation: Operation) -> None:
    is_later = Q(created_at__gt=operation.created_at) & ~Q(uid=operation.uid)
    is_awaited = cluster.initialized_at or cluster.restored_by == operation.name
    if not is_awaited or cluster.select(Operation, type=RESTORE).filter(is_later).exists():
        raise Conflict("The cluster has been restored or reinitialized since. Start a new Restore.")


def _await_new_host(tx: Transaction, cluster: Cluster, operation: Operation, keys: archive.Keys) -> None:
    kept_keys.give_keys(tx, cluster, keys["pairs"], keys["pkiLayout"])
    key_rotation.abandon_inherited(tx, cluster, keys["pairs"], keys.get("rotating", {}))
    cluster.restored_by = operation.name
    afterwards.take_back_addons(tx, cluster, operation)
    for machine in tx.query(select_planes(cluster).filter(data_path=Path.INIT, served_at=None)):
        lifecycle.withdraw_data(tx, machine)
    _take_over(tx, cluster, operation)
    enqueue_whole_cluster(tx, cluster)
