"""From a Machine to its data, by one of three paths: init, control-plane join or worker join."""

from dataclasses import replace

from bootstrap_api import names, pki
from bootstrap_api.actions import locks
from bootstrap_api.actions.certificates import load_key_pairs, request_key_pairs
from bootstrap_api.actions.cluster_status import waiting_for_infrastructure
from bootstrap_api.actions.conditions import Waiting
from bootstrap_api.actions.data import check_data, publish_data, withdraw_data
from bootstrap_api.actions.events import record_event
from bootstrap_api.actions.init_lock import acquire_init_lock, find_own_lock, release_init_lock
from bootstrap_api.actions.inputs import gather_inputs
from bootstrap_api.actions.joins import await_node
from bootstrap_api.actions.machine_status import report_machine
from bootstrap_api.actions.reachability import waiting_for_endpoint
from bootstrap_api.actions.tokens import follow_supplied_token, provide_token
from bootstrap_api.actions.transaction import Transaction
from bootstrap_api.models import Cluster, KubeadmConfig, Machine
from bootstrap_api.names import Purpose
from bootstrap_api.render import needs
from bootstrap_api.render.inputs import Path

_GENERATING = "GeneratingCertificates"


def reconcile_machine(tx: Transaction, machine: Machine) -> None:
    """Give the machine its data, or the reason why it waits. Safe to repeat."""
    if machine.control_plane and not tx.holds_namespace:
        return _reconcile_later(tx, machine)
    machine.due_at = None
    config = tx.get(KubeadmConfig, machine.namespace, machine.config_name) if machine.config_name else None
    if config:
        read = dict.fromkeys(name for name, _ in needs.secret_references(config.spec))
        machine.secret_names = "," + "".join(f"{name}," for name in read)
    try:
        _provide_data(tx, machine, config)
    except Waiting as wait:
        if wait.reason not in (_GENERATING, "Paused"):
            _give_up_lock(tx, machine)
        return report_machine(tx, machine, config, wait)
    return report_machine(tx, machine, config, None)


def _reconcile_later(tx: Transaction, machine: Machine) -> None:
    """A control plane can affect its whole cluster, which this transaction does not hold."""

    def wake(later: Transaction) -> None:
        if current := later.get(Machine, machine.namespace, machine.name):
            later.wake(current)

    machine.due_at = tx.now
    tx.outcome.errands.append(lambda: (locks.whole(machine.namespace), wake))


def _give_up_lock(tx: Transaction, machine: Machine) -> None:
    if tx.holds_namespace and (lock := find_own_lock(tx, machine)) and not lock.fetched_at:
        release_init_lock(tx, machine, "it has no init data")


def _provide_data(tx: Transaction, machine: Machine, config: KubeadmConfig | None) -> None:
    cluster = tx.get(Cluster, machine.namespace, machine.cluster_name)
    if cluster is None:
        raise Waiting("WaitingForCluster", f'Cluster "{machine.cluster_name}" does not exist. Apply it.')
    paused = cluster.paused or any(obj and names.PAUSED in obj.annotations for obj in (machine, config))
    if config and machine.data_path:
        if check_data(tx, cluster, machine, config, may_regenerate=not paused):
            return None
        withdraw_data(tx, machine)
    if paused and not machine.data_ready:
        raise Waiting(
            "Paused", f"Nothing is generated while paused. Unset spec.paused, or remove {names.PAUSED}."
        )
    if not cluster.provisioned:
        raise waiting_for_infrastructure(cluster)
    if machine.own_data_secret:
        _give_up_lock(tx, machine)
        return await_node(tx, cluster, machine, {})
    if config is None:
        raise _why_no_config(machine)
    if machine.joined_at:
        raise Waiting("AlreadyJoined", "This machine has joined. To reinstall its host, reset it.")
    if machine.token_revoked:
        raise Waiting("TokenRevoked", "The join token was revoked. Reset the machine to issue a new one.")
    if cluster.initialized_at:
        return _join(tx, cluster, machine, config)
    return _init(tx, cluster, machine, config)


def _why_no_config(machine: Machine) -> Waiting:
    if machine.config_name:
        return Waiting("WaitingForConfig", f'KubeadmConfig "{machine.config_name}" does not exist. Apply it.')
    return Waiting(
        "ConfigNotServed",
        "spec.bootstrap names no KubeadmConfig. Name one in configRef, or give the data in dataSecretName.",
    )


def _init(tx: Transaction, cluster: Cluster, machine: Machine, config: KubeadmConfig) -> None:
    spec = config.spec
    only_joins = (
        "joinConfiguration" in spec and not {"initConfiguration", "clusterConfiguration"} & spec.keys()
    )
    if not machine.control_plane or only_joins:
        gather_inputs(
            tx, cluster, machine, config, _join_path(machine)
        )  # a fault shows now, not after the wait
        raise Waiting(
            "WaitingForControlPlane",
            f'This machine can only join, and the control plane of Cluster "{cluster.name}" is not up yet. '
            "The Cluster's ControlPlaneInitialized condition says what that needs.",
        )
    acquire_init_lock(tx, cluster, machine)
    inputs = gather_inputs(tx, cluster, machine, config, Path.INIT)
    settings, wanted = spec.get("clusterConfiguration", {}), needs.key_pair_needs(Path.INIT, spec)
    load_key_pairs(tx, cluster, {purpose: need for purpose, need in wanted.items() if not need.generated})
    if request_key_pairs(tx, cluster, machine, wanted, settings):
        raise Waiting(_GENERATING, "The cluster's keys are being generated. Ask again.")
    publish_data(tx, cluster, machine, config, replace(inputs, key_pairs=load_key_pairs(tx, cluster, wanted)))
    # Every control plane must keep its keys where this one does, even if its own config is silent.
    cluster.note(pkiLayout={key: settings[key] for key in ("certificatesDir", "etcd") if key in settings})
    record_event(tx, cluster, "InitLockAcquired", f'Machine "{machine.name}" is to run kubeadm init.')
    tx.wake(cluster)
    await_node(tx, cluster, machine, spec.get("initConfiguration", {}))


def _join(tx: Transaction, cluster: Cluster, machine: Machine, config: KubeadmConfig) -> None:
    inputs = gather_inputs(tx, cluster, machine, config, _join_path(machine))
    key_pairs = load_key_pairs(tx, cluster, needs.key_pair_needs(inputs.path, inputs.spec))
    if needs.needs_endpoint(inputs.spec) and not cluster.endpoint:
        raise waiting_for_endpoint(cluster)
    token = ""
    if needs.needs_token(inputs.spec):
        token = provide_token(tx, cluster, machine)
    else:
        follow_supplied_token(tx, cluster, machine, needs.supplied_token(inputs.spec))
    hashes = pki.ca_hashes(key_pairs[Purpose.CA].certificate)
    publish_data(
        tx, cluster, machine, config, replace(inputs, key_pairs=key_pairs, ca_hashes=hashes, token=token)
    )
    await_node(tx, cluster, machine, inputs.spec.get("joinConfiguration", {}))


def _join_path(machine: Machine) -> Path:
    return Path.CONTROL_PLANE_JOIN if machine.control_plane else Path.WORKER_JOIN
