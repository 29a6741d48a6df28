"""From a Machine to its data, by one of three paths: init, control-plane join or worker join."""

from dataclasses import replace

from bootstrap_api.actions.clusters.certificates import load_key_pairs, request_key_pairs
from bootstrap_api.actions.clusters.init_lock import (
    acquire_init_lock,
    check_init_lock,
    find_own_lock,
    release_init_lock,
    release_unused_lock,
)
from bootstrap_api.actions.clusters.kubeadm_config import check_joinable
from bootstrap_api.actions.clusters.status import (
    check_unpaused,
    enqueue_if_unstarted,
    is_paused,
    mark_initialized,
    require_cluster,
    waiting_for_control_plane,
    waiting_for_infrastructure,
)
from bootstrap_api.actions.machines import gate, join_queue, lifecycle, stubs
from bootstrap_api.actions.machines.data import check_data, publish_data, require_own_data
from bootstrap_api.actions.machines.findings import report_findings
from bootstrap_api.actions.machines.inputs import (
    add_discovery,
    gather_inputs,
    note_objects_read,
    require_config,
)
from bootstrap_api.actions.machines.lifecycle import WAITING_FOR_BOOT
from bootstrap_api.actions.machines.restoring import add_snapshot
from bootstrap_api.actions.machines.status import explain_retirement, report_machine
from bootstrap_api.actions.machines.tokens import add_token, find_token
from bootstrap_api.actions.machines.transitions import Stage, find_stage
from bootstrap_api.actions.store.conditions import Waiting
from bootstrap_api.actions.store.events import record_event
from bootstrap_api.actions.store.lookups import find_config, find_holder, is_reached_by_ssh, keys_of_machine
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Cluster, DataOwner, Json, KubeadmConfig, Machine
from bootstrap_api.names import PROGRAM
from bootstrap_api.render import needs
from bootstrap_api.render.inputs import Path

_GENERATING = "GeneratingCertificates"


def reconcile_machine(tx: Transaction, machine: Machine) -> None:
    """Gives the machine its data, or the reason why it waits.

    A control plane needs the whole namespace, and is put off without it. A repeat is safe.
    """
    if machine.control_plane and not tx.holds_namespace:
        tx.enqueue_after_commit(machine)  # it can affect its whole cluster
        return
    machine.due_at = None
    tx.load(*keys_of_machine(machine))
    config = find_config(tx, machine)
    note_objects_read(tx, machine, config)
    wait, reason = None, machine.reason
    try:
        _provide_data(tx, machine, config)
    except Waiting as error:
        wait = error.with_traceback(None)  # which would keep the whole transaction in a cycle
        if wait.reason not in (_GENERATING, "Paused"):
            release_unused_lock(tx, machine, "it has no init data")
        join_queue.leave_if_blocked(tx, machine, wait)
    report_findings(tx, machine, config, list_paths(tx, machine, config))
    is_held = wait and wait.reason in ("Paused", "TokenRevoked")
    report_machine(tx, machine, config, wait, _find_obstacle(tx, machine, config) if is_held else None)
    if machine.data_path == Path.INIT and machine.reason != reason and find_own_lock(tx, machine):
        tx.enqueue_reconcile(require_cluster(tx, machine))  # its conditions speak of the lock's holder
    enqueue_if_unstarted(tx, machine)
    if host := find_holder(tx, machine):
        tx.enqueue_reconcile(host)  # its condition is the Machine's
    if machine.control_plane and machine.reason != lifecycle.WAITING_FOR_TURN:
        join_queue.pass_turn(tx, machine)


def list_paths(tx: Transaction, machine: Machine, config: KubeadmConfig | None) -> list[Path]:
    """Returns the path of the machine's data, or else each path that it may still take."""
    if machine.data_path:
        return [Path(machine.data_path)]
    cluster = tx.get(Cluster, machine.namespace, machine.cluster_name)
    may_init = cluster and config and not cluster.initialized_at and can_init(machine, config.spec)
    return [Path.INIT, join_path(machine)] if may_init else [join_path(machine)]


def _find_obstacle(tx: Transaction, machine: Machine, config: KubeadmConfig | None) -> Waiting | None:
    """Returns what a paused or revoked machine would wait for next. It changes nothing."""
    cluster = require_cluster(tx, machine)
    try:
        if not cluster.provisioned:
            return waiting_for_infrastructure(cluster)
        if machine.own_data_secret:
            require_own_data(tx, machine)
            return None
        config = require_config(machine, config)
        stubs.check_shape(tx, cluster, machine, config)
        may_init = not cluster.initialized_at and can_init(machine, config.spec)
        inputs = gather_inputs(tx, cluster, machine, config, Path.INIT if may_init else join_path(machine))
        if cluster.initialized_at:
            add_discovery(tx, cluster, inputs)
    except Waiting as obstacle:
        return obstacle
    return _waiting_for_reset() if machine.token_revoked else None


def _waiting_for_reset() -> Waiting:
    return Waiting("TokenRevoked", "The join token was revoked. Reset the machine to issue a new one.")


def _is_void(tx: Transaction, cluster: Cluster, machine: Machine) -> bool:
    """Returns whether data that nobody has yet would now do harm."""
    if machine.data_path == Path.INIT:  # the cluster is up, adopted or started by another host
        return bool(cluster.initialized_at and (cluster.adopted or cluster.has_stray_init_data))
    try:
        check_joinable(tx, cluster, machine)
        gate.check_join(tx, cluster, machine)
    except Waiting:
        return True
    return False


def _provide_data(tx: Transaction, machine: Machine, config: KubeadmConfig | None) -> None:
    cluster = require_cluster(tx, machine)
    if retiring := explain_retirement(machine):  # after a reset, a client must not get the old data
        raise retiring
    paused = is_paused(cluster, machine, config)
    if config and not paused and not machine.own_data_secret:
        stubs.choose_delivery(tx, cluster, machine, config)
    if machine.boot_result == "success" and machine.data_path == Path.INIT and not paused:
        mark_initialized(tx, cluster, f"{machine.title} reported that kubeadm init succeeded.")
    if find_stage(machine) is Stage.DATA_MADE and _is_void(tx, cluster, machine):
        lifecycle.withdraw_data(tx, machine)  # also in a pause, when data can still be fetched
    if config and machine.data_path:
        if check_data(tx, cluster, machine, config, may_regenerate=not paused):
            return
        lifecycle.withdraw_data(tx, machine)
    if not machine.data_ready:
        check_unpaused(cluster, machine, config)
    if not cluster.provisioned:
        raise waiting_for_infrastructure(cluster)
    if machine.own_data_secret:
        release_unused_lock(tx, machine, "it brings its own data")
        lifecycle.await_node(tx, cluster, machine)
        return
    config = require_config(machine, config)
    match find_stage(machine):
        case Stage.WAITING | Stage.PREPARING:
            stubs.check_shape(tx, cluster, machine, config)
            (_join if cluster.initialized_at else _init)(tx, cluster, machine, config)
        case Stage.JOINED:
            raise Waiting("AlreadyJoined", "This machine has joined. To reinstall its host, reset it.")
        case Stage.REVOKED:
            raise _waiting_for_reset()


def can_init(machine: DataOwner, spec: Json) -> bool:
    """Returns whether the machine may run `kubeadm init`: it is a control plane that does not only join."""
    only_joins = (
        "joinConfiguration" in spec and not {"initConfiguration", "clusterConfiguration"} & spec.keys()
    )
    return machine.control_plane and not only_joins


def note_pki_layout(cluster: Cluster, settings: Json) -> None:
    """Records where the first control plane keeps its keys, since the others must keep them there too."""
    cluster.pki_layout = {key: settings[key] for key in ("certificatesDir", "etcd") if key in settings}


def _init(tx: Transaction, cluster: Cluster, machine: Machine, config: KubeadmConfig) -> None:
    spec = config.spec
    try:
        if not can_init(machine, spec):
            raise waiting_for_control_plane(cluster)
        spare_holder = check_init_lock(tx, cluster, machine)
    except Waiting:  # a fault of its own should show now, and not after the wait
        gather_inputs(tx, cluster, machine, config, join_path(machine))
        raise
    inputs = add_snapshot(tx, cluster, machine, gather_inputs(tx, cluster, machine, config, Path.INIT))
    settings, wanted = inputs.spec.get("clusterConfiguration", {}), needs.key_pair_needs(Path.INIT, spec)
    load_key_pairs(tx, cluster, {purpose: need for purpose, need in wanted.items() if not need.generated})
    if not find_own_lock(tx, machine):
        _wait_for_call(tx, machine)
    if spare_holder:
        lifecycle.withdraw_data(tx, spare_holder)
        release_init_lock(tx, spare_holder, f'no host waits for it, and Machine "{machine.name}" has one')
        tx.enqueue_reconcile(spare_holder)
    acquire_init_lock(tx, cluster, machine)
    if request_key_pairs(tx, cluster, machine, wanted, settings):
        raise Waiting(_GENERATING, "The cluster's keys are being generated. Ask again.")
    publish_data(tx, cluster, machine, config, replace(inputs, key_pairs=load_key_pairs(tx, cluster, wanted)))
    note_pki_layout(cluster, settings)
    record_event(tx, cluster, "InitLockAcquired", f"{machine.title} is to run kubeadm init.")
    tx.enqueue_reconcile(cluster)
    lifecycle.record_data_made(tx, machine, cluster, inputs)


def _join(tx: Transaction, cluster: Cluster, machine: Machine, config: KubeadmConfig) -> None:
    inputs = add_discovery(tx, cluster, gather_inputs(tx, cluster, machine, config, join_path(machine)))
    check_joinable(tx, cluster, machine)
    gate.check_join(tx, cluster, machine)
    if join_queue.is_paced(machine):
        join_queue.wait_for_turn(tx, machine)
        if not machine.turn_at:
            _wait_for_call(tx, machine)
            join_queue.begin_turn(tx, machine)
    elif machine.stub and not find_token(tx, machine):
        _wait_for_call(tx, machine)
    publish_data(tx, cluster, machine, config, add_token(tx, cluster, machine, inputs))
    lifecycle.record_data_made(tx, machine, cluster, inputs)


def _wait_for_call(tx: Transaction, machine: Machine) -> None:
    """Raises Waiting for a stub machine whose host is not calling, so that one that never boots blocks
    nobody.
    """
    if machine.stub and not tx.context.is_host_calling(machine):
        advice = f"Run `{PROGRAM} up`" if is_reached_by_ssh(tx, machine) else "Boot the host with its stub"
        raise Waiting(WAITING_FOR_BOOT, f"{advice}. Its data is made when it calls.")


def join_path(machine: DataOwner) -> Path:
    return Path.CONTROL_PLANE_JOIN if machine.control_plane else Path.WORKER_JOIN
