"""The kinds that are served. docs/architecture.md lists what a new one needs besides an entry here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from bootstrap_api import models
from bootstrap_api.actions.fleets.topology_admission import Arriving, check_class, check_cluster
from bootstrap_api.actions.kinds import (
    addons,
    classes,
    clusters,
    configs,
    fleets,
    hosts,
    machines,
    namespaces,
    operations,
    profiles,
    secrets,
    virtual_ip,
)
from bootstrap_api.actions.machines.objects import delete_machine
from bootstrap_api.actions.store import events
from bootstrap_api.actions.store.lookups import keys_of_new_object
from bootstrap_api.actions.store.statements import Key
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import ApiObject, Json
from bootstrap_api.schema.addons import cluster_resource_set
from bootstrap_api.schema.clusters import cluster, operation
from bootstrap_api.schema.core import config_map, event, namespace, secret
from bootstrap_api.schema.fleets import (
    kubeadm_control_plane,
    kubeadm_control_plane_template,
    machine_deployment,
    machine_pool,
    machine_set,
)
from bootstrap_api.schema.hosts import host, host_profile
from bootstrap_api.schema.kind import Schema
from bootstrap_api.schema.kubeadm import kubeadm_config, kubeadm_config_template
from bootstrap_api.schema.machines import machine
from bootstrap_api.schema.report import Report
from bootstrap_api.topology import class_checks


def _assign(tx: Transaction, obj: ApiObject, stored: Json) -> None:
    obj.assign(stored)


def _nothing(tx: Transaction, obj: ApiObject) -> None:
    pass


def _check_cluster(tx: Transaction, stored: Json, old: Any, arriving: Arriving, report: Report) -> None:
    check_cluster(tx, stored, old, arriving, report)
    virtual_ip.check_cluster(tx, stored, old, arriving, report)


@dataclass(frozen=True)
class Kind:
    schema: Schema
    model: type[ApiObject]
    write: Callable[[Transaction, Any, Json], None] = _assign  # gives the row its admitted content
    status_written: Callable[[Transaction, Any], None] = _nothing
    delete: Callable[[Transaction, Any], None] = _nothing  # runs before the row goes
    selectable: Mapping[str, str] = field(default_factory=dict)  # field selectors, with their columns
    config_at: tuple[str, ...] = ()  # where it holds a KubeadmConfig's spec
    # Judges what a client sent, and the row that it replaces, against other objects. It may add defaults.
    check: Callable[[Transaction, Json, Any, Arriving, Report], None] | None = None
    # The rows that `write` reads, for loading many objects' at once. Leaving one out costs only time.
    list_reads: Callable[[str, Json, Any], list[Key]] = lambda namespace, stored, old: []


NAMESPACE = Kind(
    namespace.SCHEMA, models.Namespace, namespaces.write_namespace, delete=namespaces.delete_namespace
)
SECRET = Kind(secret.SCHEMA, models.Secret, secrets.write_secret, delete=secrets.delete_secret)
EVENT = Kind(
    event.SCHEMA,
    models.Event,
    events.write_event,
    selectable=events.SELECTABLE,
)
CLUSTER = Kind(
    cluster.SCHEMA,
    models.Cluster,
    clusters.write_cluster,
    Transaction.enqueue_reconcile,
    clusters.delete_cluster,
    check=_check_cluster,
)
CLUSTER_CLASS = Kind(
    class_checks.SCHEMA,
    models.ClusterClass,
    classes.write_class,
    classes.report_class,
    classes.delete_class,
    check=check_class,
)
MACHINE = Kind(
    machine.SCHEMA,
    models.Machine,
    machines.write_machine,
    machines.write_machine_status,
    delete_machine,
    selectable={"spec.clusterName": "cluster_name"},
    list_reads=keys_of_new_object,
)
CONFIG = Kind(
    kubeadm_config.SCHEMA,
    models.KubeadmConfig,
    configs.write_config,
    configs.refresh_config,
    configs.delete_config,
    config_at=("spec",),
    check=virtual_ip.check_config,
    list_reads=keys_of_new_object,
)
CONFIG_TEMPLATE = Kind(
    kubeadm_config_template.SCHEMA,
    models.KubeadmConfigTemplate,
    fleets.write_template,
    delete=fleets.enqueue_template_users,
    config_at=("spec", "template", "spec"),
)

_FLEET_ACTIONS = fleets.write_fleet, Transaction.enqueue_reconcile, fleets.delete_fleet
MACHINE_SET = Kind(machine_set.SCHEMA, models.MachineSet, *_FLEET_ACTIONS)
MACHINE_DEPLOYMENT = Kind(machine_deployment.SCHEMA, models.MachineDeployment, *_FLEET_ACTIONS)
MACHINE_POOL = Kind(
    machine_pool.SCHEMA,
    models.MachinePool,
    fleets.write_pool,
    Transaction.enqueue_reconcile,
    fleets.delete_pool,
)
CONTROL_PLANE = Kind(
    kubeadm_control_plane.SCHEMA,
    models.KubeadmControlPlane,
    *_FLEET_ACTIONS,
    config_at=("spec", "kubeadmConfigSpec"),
    check=virtual_ip.check_control_plane,
)
CONTROL_PLANE_TEMPLATE = Kind(
    kubeadm_control_plane_template.SCHEMA,
    models.KubeadmControlPlaneTemplate,
    config_at=("spec", "template", "spec", "kubeadmConfigSpec"),
)
HOST_PROFILE = Kind(
    host_profile.SCHEMA, models.HostProfile, profiles.write_profile, delete=profiles.enqueue_users
)
HOST = Kind(
    host.SCHEMA,
    models.Host,
    hosts.write_host,
    Transaction.enqueue_reconcile,
    hosts.delete_host,
    selectable={"spec.from": "fleet"},
    check=hosts.check_host,
    list_reads=hosts.list_reads,
)
CONFIG_MAP = Kind(config_map.SCHEMA, models.ConfigMap, addons.write_config_map, delete=addons.enqueue_users)
RESOURCE_SET = Kind(
    cluster_resource_set.SCHEMA,
    models.ClusterResourceSet,
    addons.write_set,
    addons.write_set_status,
    addons.enqueue_selected,
    check=addons.check_set,
)
OPERATION = Kind(
    operation.SCHEMA,
    models.Operation,
    operations.write_operation,
    operations.refuse_status,
    operations.delete_operation,
    selectable={"spec.clusterName": "cluster_name", "spec.type": "type", "status.phase": "phase"},
    check=operations.check_operation,
)

KINDS = (
    NAMESPACE,
    SECRET,
    CONFIG_MAP,
    EVENT,
    CLUSTER,
    CLUSTER_CLASS,
    RESOURCE_SET,
    MACHINE,
    CONFIG,
    CONFIG_TEMPLATE,
    MACHINE_SET,
    MACHINE_DEPLOYMENT,
    MACHINE_POOL,
    CONTROL_PLANE,
    CONTROL_PLANE_TEMPLATE,
    HOST,
    HOST_PROFILE,
    OPERATION,
)
BY_NAME = {kind.schema.kind: kind for kind in KINDS}
BY_MODEL = {kind.model: kind for kind in KINDS}
