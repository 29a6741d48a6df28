"""What a Cluster's state means: its conditions, and which of its machines must look again."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db.models import Q

from bootstrap_api import names
from bootstrap_api.actions.clusters import expiry, init_lock, init_token, kept_keys, key_rotation
from bootstrap_api.actions.clusters.certificates import find_secret, load_key_pairs
from bootstrap_api.actions.clusters.init_lock import explain_failed_init
from bootstrap_api.actions.clusters.reachability import (
    explain_failure,
    request_observation,
    waiting_for_endpoint,
)
from bootstrap_api.actions.store.conditions import (
    ETCD_HEALTHY,
    INITIALIZED,
    KUBE_PROXY,
    NODES_HAVE_MACHINES,
    REACHABLE,
    SERVING_APPROVED,
    Waiting,
    clear_condition,
    find_condition,
    mark_observed,
    report_wait,
    set_condition,
    set_initialization,
    set_status,
)
from bootstrap_api.actions.store.events import record_event
from bootstrap_api.actions.store.lookups import find_config
from bootstrap_api.actions.store.operations import select_unfinished
from bootstrap_api.actions.store.schedule import restart_jobs, schedule_job, select_jobs
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import FLEETS, ApiObject, Cluster, DataOwner, Fleet, Machine, Secret
from bootstrap_api.names import Purpose
from bootstrap_api.render.inputs import Path
from bootstrap_api.render.needs import key_pair_needs
from bootstrap_api.workload.transport import ANOTHER_CLUSTER

_PAUSED = f"Nothing changes while paused. Unset spec.paused, or remove {names.PAUSED}."
_UNSTARTED = "WaitingForControlPlaneMachine"
_HOLDER_TROUBLES = {
    "BootFailed": "reported that its boot failed",
    "BootSilent": "has been silent since it fetched its data",
}


def require_cluster(tx: Transaction, member: Machine | Fleet) -> Cluster:
    """Returns the Cluster that a Machine or a fleet belongs to. Raises Waiting if it does not exist."""
    if (cluster := tx.get(Cluster, member.namespace, member.cluster_name)) is None:
        raise Waiting("WaitingForCluster", f'Cluster "{member.cluster_name}" does not exist. Apply it.')
    return cluster


def is_paused(cluster: Cluster | None, *members: ApiObject | None) -> bool:
    return bool(cluster and cluster.paused) or any(
        m and (m.spec.get("paused") or names.PAUSED in m.annotations) for m in members
    )


def is_owner_paused(tx: Transaction, owner: DataOwner) -> bool:
    """Returns whether a Machine or a pool is paused, or its config or its Cluster is."""
    return is_paused(tx.get(Cluster, owner.namespace, owner.cluster_name), owner, find_config(tx, owner))


def check_unpaused(cluster: Cluster, *members: ApiObject | None) -> None:
    if is_paused(cluster, *members):
        raise Waiting("Paused", _PAUSED)


@contextmanager
def mentioning_pause() -> Iterator[None]:
    """For the checks of a paused object, whose pause must not hide what else it lacks."""
    try:
        yield
    except Waiting as lack:
        raise Waiting(lack.reason, f"{lack} {_PAUSED}", is_fault=lack.is_fault) from None


def waiting_for_control_plane(cluster: Cluster) -> Waiting:
    advice = (
        explain_failed_init(cluster)
        or "The Cluster's ControlPlaneInitialized condition says what that needs."
    )
    return Waiting(
        "WaitingForControlPlane",
        f'This can only join, and the control plane of Cluster "{cluster.name}" is not up yet. {advice}',
    )


def waiting_for_infrastructure(cluster: Cluster) -> Waiting:
    return Waiting(
        "WaitingForInfrastructure",
        f'Cluster "{cluster.name}" has an infrastructureRef. Once that infrastructure exists, apply the '
        "Cluster with ?provisioned=true, or set its status.initialization.infrastructureProvisioned.",
    )


def mark_initialized(tx: Transaction, cluster: Cluster, how: str) -> None:
    """Records that the control plane is up, which ends the init lock.

    Needs the whole namespace; a repeat changes nothing.
    """
    if cluster.initialized_at:
        return
    cluster.initialized_at = tx.now
    init_token.schedule_deletion(tx, cluster)
    init_lock.discard(tx, cluster)
    record_event(tx, cluster, INITIALIZED, how)
    tx.enqueue_reconcile(cluster)


def mark_uninitialized(tx: Transaction, cluster: Cluster) -> None:
    """Forgets the running cluster, and keeps its keys. Needs the whole namespace."""
    cluster.has_stray_init_data = cluster.kube_proxy_is_behind = cluster.coredns_is_behind = False
    cluster.initialized_at = cluster.endpoint_expires_at = cluster.plane_expiries = None
    cluster.is_full_of_tokens, cluster.version = False, ""
    cluster.plane_settings = cluster.unconfirmed_settings = cluster.kubeadm_config_problem = None
    cluster.addons = cluster.server_versions = cluster.endpoint_version = None
    cluster.servers_problem = cluster.kubelet_binding = None
    cluster.snapshot_problem = cluster.snapshot_sources = None
    key_rotation.abandon(tx, cluster)
    for type_ in (
        INITIALIZED,
        REACHABLE,
        ANOTHER_CLUSTER,
        KUBE_PROXY,
        NODES_HAVE_MACHINES,
        ETCD_HEALTHY,
        SERVING_APPROVED,
    ):
        clear_condition(tx, cluster, type_)
    set_initialization(tx, cluster, controlPlaneInitialized=False)
    set_status(tx, cluster, deprecated=None)  # where a v1beta1 client may have said that it is initialized
    select_jobs(cluster).filter(subject="init-token").delete()
    init_lock.discard(tx, cluster)
    tx.enqueue_reconcile(cluster)


def mark_found_running(tx: Transaction, cluster: Cluster, address: str) -> None:
    """Records that the control plane answers. Needs the whole namespace; a repeat changes nothing."""
    cluster.has_stray_init_data = True  # no init data that is still undelivered can have started it
    mark_initialized(tx, cluster, f"Found the control plane at {address}.")


def reconcile_cluster(tx: Transaction, cluster: Cluster) -> None:
    """Updates the Cluster's status, and enqueues its machines if what they depend on has changed.

    Needs the whole namespace; a repeat is safe.
    """
    if cluster.adopted and not cluster.initialized_at:
        kept_keys.restore_keys(tx, cluster)
        mark_initialized(tx, cluster, "The cluster was adopted while running.")
    elif _client_says_initialized(cluster):
        mark_initialized(tx, cluster, "A client set the control plane as initialized.")
    _report(tx, cluster)

    options = {key: value for key, value in cluster.annotations.items() if key.startswith(names.OWN_PREFIX)}
    state = {
        "spec": {key: cluster.spec.get(key) for key in ("controlPlaneEndpoint", "clusterNetwork")},
        "version": cluster.spec.get("topology", {}).get("version"),
        "options": options,
        "flags": [cluster.paused, cluster.provisioned, bool(cluster.initialized_at)],
    }
    if failure := explain_failed_init(cluster):
        state["initFailed"] = failure
    if state != cluster.state_for_machines:
        cluster.state_for_machines = state
        enqueue_whole_cluster(tx, cluster)
    elif cluster.endpoint and not cluster.initialized_at and find_secret(tx, cluster, Purpose.CA):
        schedule_job(tx, cluster, "control-plane")


def enqueue_if_unstarted(tx: Transaction, machine: Machine) -> None:
    """Enqueues a control plane's Cluster while nobody has the init lock, since it names the next host."""
    cluster = tx.get(Cluster, machine.namespace, machine.cluster_name) if machine.control_plane else None
    if cluster and find_condition(cluster, INITIALIZED).get("reason") == _UNSTARTED:
        tx.enqueue_reconcile(cluster)


def enqueue_whole_cluster(tx: Transaction, cluster: Cluster) -> None:
    """Enqueues the Cluster's Machines, fleets, operations and jobs, after a change to its keys or its spec.

    Needs the whole namespace.
    """
    cluster.failing_since = None
    restart_jobs(tx, cluster)
    if cluster.initialized_at:
        schedule_job(tx, cluster, "joins")
        request_observation(tx, cluster)
        if names.SNAPSHOTS in cluster.annotations:
            schedule_job(tx, cluster, "snapshots")
        tx.enqueue_all(select_unfinished(cluster))
    elif find_secret(tx, cluster, Purpose.CA):
        schedule_job(tx, cluster, "control-plane")
    tx.save(cluster)
    tx.enqueue_machines(cluster.select(Machine))
    for model in FLEETS:
        tx.enqueue_each(cluster.select(model))


def _client_says_initialized(cluster: Cluster) -> bool:
    old_style = cluster.status.get("deprecated", {}).get("v1beta1", {}).get("conditions", [])
    conditions = [find_condition(cluster, INITIALIZED), *(c for c in old_style if c["type"] == INITIALIZED)]
    flag = cluster.status.get("initialization", {}).get("controlPlaneInitialized")
    return bool(flag) or any(condition.get("status") == "True" for condition in conditions)


def _report(tx: Transaction, cluster: Cluster) -> None:
    provisioned = cluster.provisioned
    tx.preload(Secret, cluster.namespace, [purpose.secret_name(cluster.name) for purpose in Purpose])
    for type_, good_reason, wait in (
        ("InfrastructureReady", "Provisioned", None if provisioned else waiting_for_infrastructure(cluster)),
        ("CertificatesAvailable", "Available", _why_no_certificates(tx, cluster)),
        (INITIALIZED, "Initialized", _why_not_initialized(tx, cluster)),
    ):
        is_new = report_wait(tx, cluster, type_, wait, good_reason)
        if is_new and wait and wait.is_fault:
            record_event(tx, cluster, wait.reason, str(wait), warning=True)
    set_condition(tx, cluster, "Paused", cluster.paused, "Paused" if cluster.paused else "NotPaused")
    set_initialization(tx, cluster, controlPlaneInitialized=bool(cluster.initialized_at))
    if provisioned:
        set_initialization(tx, cluster, infrastructureProvisioned=True)
    phase = "Provisioned" if provisioned else "Provisioning"
    set_status(tx, cluster, phase=phase, version=cluster.running_version or None)
    expiry.report_expiry(tx, cluster)
    key_rotation.report(tx, cluster)
    mark_observed(tx, cluster)


def _why_no_certificates(tx: Transaction, cluster: Cluster) -> Waiting | None:
    # An adopted cluster may take workers alone, and they need no key.
    path = Path.WORKER_JOIN if cluster.adopted else Path.CONTROL_PLANE_JOIN
    needs = key_pair_needs(path, {"clusterConfiguration": cluster.pki_layout or {}})
    present = {purpose: need for purpose, need in needs.items() if find_secret(tx, cluster, purpose)}
    if present != needs and (lock := init_lock.find_lock(tx, cluster)) and lock.fetched_at:
        absent = ", ".join(
            f'"{purpose.secret_name(cluster.name)}"' for purpose in needs if purpose not in present
        )
        message = (
            f'Missing Secret {absent}, though Machine "{lock.holder_name}" has fetched init data with those '
            "keys. Supply them again, from /etc/kubernetes/pki on its host. Or stop that host and reset the "
            "Machine, and new keys are generated."
        )
        return Waiting("CertificateMissing", message, is_fault=True)
    try:
        load_key_pairs(tx, cluster, needs if cluster.initialized_at else present)
    except Waiting as wait:
        return wait
    if cluster.initialized_at or present == needs:
        return None
    return Waiting("NotGenerated", "Keys that are not supplied are generated for the first control plane.")


def _why_not_initialized(tx: Transaction, cluster: Cluster) -> Waiting | None:
    if cluster.initialized_at:
        return None
    if not cluster.provisioned:
        return waiting_for_infrastructure(cluster)
    lock = init_lock.find_lock(tx, cluster)
    holder = tx.get(Machine, cluster.namespace, lock.holder_name) if lock else None
    if holder and (trouble := _HOLDER_TROUBLES.get(holder.reason)):
        message = (
            f"{holder.title} holds the init lock, and its host {trouble}. Read that Machine's "
            "conditions. Unless its control plane comes up all the same, correct the cause, stop the "
            "host, and reset or delete the Machine."
        )
        return Waiting(init_lock.INIT_FAILED, message, is_fault=True)
    if lock and lock.fetched_at and (missing := _why_no_certificates(tx, cluster)):
        return Waiting(missing.reason, str(missing))
    if not cluster.endpoint:
        return waiting_for_endpoint(cluster)
    if (failure := explain_failure(cluster)) and failure.reason != "WorkloadUnreachable":
        return failure
    if holder:
        host = "Its host is running kubeadm init" if holder.called_at else "Boot its host with its data"
        return Waiting(
            "WaitingForKubeadmInit",
            f"{holder.title} holds the init lock. {host}; "
            f"the service watches {cluster.endpoint} for the control plane.",
        )
    tx.flush(Machine)
    planes = cluster.select(Machine, control_plane=True)
    if registered := tx.query(planes.filter(Q(claimed=True) | Q(fleet="")).order_by("id")[:1]):
        is_ready = registered[0].reason in ("", "WaitingForBoot")
        advice = "Boot its host, which then takes the init lock." if is_ready else "Read its conditions."
        return Waiting(_UNSTARTED, f"{registered[0].title} is registered. {advice}")
    return Waiting(
        _UNSTARTED, "No machine has taken the init lock. Register a control plane, as with `machine add`."
    )
