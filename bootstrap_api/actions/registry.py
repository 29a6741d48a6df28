"""The kinds that are served. A new one takes a schema, a model and an entry here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from bootstrap_api import models
from bootstrap_api.actions import clusters, events, machines, secrets
from bootstrap_api.actions.transaction import Transaction
from bootstrap_api.models import ApiObject, Json
from bootstrap_api.schema import (
    cluster,
    event,
    kubeadm_config,
    kubeadm_config_template,
    machine,
    namespace,
    secret,
)
from bootstrap_api.schema.kind import Schema


def _assign(tx: Transaction, obj: ApiObject, stored: Json) -> None:
    obj.assign(stored)


def _nothing(tx: Transaction, obj: ApiObject) -> None:
    pass


@dataclass(frozen=True)
class Kind:
    schema: Schema
    model: type[ApiObject]
    write: Callable[[Transaction, Any, Json], None] = _assign  # gives the row its admitted content
    status_written: Callable[[Transaction, Any], None] = _nothing
    delete: Callable[[Transaction, Any], None] = _nothing  # runs before the row goes
    selectable: Mapping[str, str] = field(default_factory=dict)  # field selectors, with their columns


NAMESPACE = Kind(
    namespace.SCHEMA, models.Namespace, clusters.write_namespace, delete=clusters.delete_namespace
)
SECRET = Kind(secret.SCHEMA, models.Secret, secrets.write_secret, delete=secrets.delete_secret)
EVENT = Kind(
    event.SCHEMA,
    models.Event,
    events.write_event,
    selectable={
        **{f"involvedObject.{key}": f"involved_{key}" for key in ("kind", "namespace", "name", "uid")},
        "reason": "reason",
        "type": "type",
    },
)
CLUSTER = Kind(
    cluster.SCHEMA, models.Cluster, clusters.write_cluster, Transaction.wake, clusters.delete_cluster
)
MACHINE = Kind(
    machine.SCHEMA,
    models.Machine,
    machines.write_machine,
    machines.write_machine_status,
    machines.delete_machine,
    selectable={"spec.clusterName": "cluster_name"},
)
CONFIG = Kind(
    kubeadm_config.SCHEMA,
    models.KubeadmConfig,
    machines.write_config,
    machines.refresh_config,
    machines.delete_config,
)
CONFIG_TEMPLATE = Kind(kubeadm_config_template.SCHEMA, models.KubeadmConfigTemplate)

KINDS = (NAMESPACE, SECRET, EVENT, CLUSTER, MACHINE, CONFIG, CONFIG_TEMPLATE)
