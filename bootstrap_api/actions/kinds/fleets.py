"""What writing or deleting a fleet, a pool or a KubeadmConfigTemplate does."""

from bootstrap_api import names
from bootstrap_api.actions.fleets import pools, replicas
from bootstrap_api.actions.fleets.waiting_hosts import list_waiting_hosts
from bootstrap_api.actions.machines.status import report_unused_config
from bootstrap_api.actions.store.lookups import check_config_unused, config_named_by, find_config, members_of
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import (
    Cluster,
    Json,
    KubeadmConfigTemplate,
    KubeadmControlPlane,
    Machine,
    MachineDeployment,
    MachineFleet,
    MachinePool,
    MachineSet,
)


def write_fleet(tx: Transaction, fleet: MachineFleet, stored: Json) -> None:
    version, rollout = fleet.spec.get("version"), fleet.spec.get("rollout")
    skipped = fleet.annotations.get(names.SKIP_PREFLIGHT_CHECKS)
    fleet.assign(stored)
    if fleet.annotations.get(names.SKIP_PREFLIGHT_CHECKS) != skipped:
        tx.enqueue_machines(members_of(fleet).filter(joined_at=None))
    if isinstance(fleet, KubeadmControlPlane):
        link_control_plane(tx, fleet)
        if fleet.spec["version"] != version:
            _enqueue_data_owners(tx, fleet)
        if rollout and fleet.spec["rollout"].get("before") != rollout.get("before"):  # a renewal may be due
            tx.enqueue_machines(members_of(fleet))
    else:
        fleet.cluster_name = fleet.spec["clusterName"]
        fleet.template_name = config_named_by(fleet.spec["template"]["spec"], "KubeadmConfigTemplate") or ""
        tx.enqueue_reconcile(fleet)


def link_control_plane(tx: Transaction, plane: KubeadmControlPlane) -> None:
    """Ties a KubeadmControlPlane to the Cluster that names it, or else to the one in its label.

    It never leaves a Cluster that exists.
    """
    if not (plane.cluster_name and tx.get(Cluster, plane.namespace, plane.cluster_name)):
        cluster = tx.first(Cluster, namespace=plane.namespace, control_plane_name=plane.name)
        plane.cluster_name = cluster.name if cluster else plane.labels.get(names.CLUSTER_NAME_LABEL, "")
    tx.enqueue_reconcile(plane)
    # For their preflight checks.
    _enqueue_workers(tx, namespace=plane.namespace, cluster_name=plane.cluster_name)


def delete_fleet(tx: Transaction, fleet: MachineFleet) -> None:
    replicas.remove_machines(tx, fleet, members_of(fleet))
    tx.enqueue_all(list_waiting_hosts(fleet))
    if isinstance(fleet, KubeadmControlPlane):
        _enqueue_workers(tx, namespace=fleet.namespace, cluster_name=fleet.cluster_name)
        _enqueue_data_owners(tx, fleet)


def _enqueue_data_owners(tx: Transaction, plane: KubeadmControlPlane) -> None:
    """Enqueues the Cluster's Machines and pools, whose file templates may read the plane's version."""
    own = {"namespace": plane.namespace, "cluster_name": plane.cluster_name}
    tx.enqueue_machines(Machine.objects.filter(**own).exclude(data_path=""))
    tx.enqueue_each(MachinePool.objects.filter(**own))


def write_template(tx: Transaction, template: KubeadmConfigTemplate, stored: Json) -> None:
    template.assign(stored)
    enqueue_template_users(tx, template)


def enqueue_template_users(tx: Transaction, template: KubeadmConfigTemplate) -> None:
    _enqueue_workers(tx, namespace=template.namespace, template_name=template.name)


def write_pool(tx: Transaction, pool: MachinePool, stored: Json) -> None:
    config_name = config_named_by(stored["spec"]["template"]["spec"])
    if config_name != pool.config_name:
        if config_name:
            check_config_unused(tx, pool.namespace, config_name)
        pools.forget_data(tx, pool)
        if config := find_config(tx, pool):
            report_unused_config(tx, config)
    pool.assign(stored)
    pool.cluster_name, pool.config_name = pool.spec["clusterName"], config_name
    if pool.own_data_secret:
        pools.forget_data(tx, pool)
    tx.enqueue_reconcile(pool)


def delete_pool(tx: Transaction, pool: MachinePool) -> None:
    pools.forget_data(tx, pool)
    if config := find_config(tx, pool):
        tx.delete(config)


def _enqueue_workers(tx: Transaction, **filters: str) -> None:
    for model in (MachineDeployment, MachineSet):
        tx.enqueue_each(model._default_manager.filter(**filters))
