"""Resolves a fleet's template into what each of its Machines is made from."""

from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from bootstrap_api import names
from bootstrap_api.actions.machines.inputs import find_options
from bootstrap_api.actions.store.conditions import Waiting
from bootstrap_api.actions.store.digests import digest_values
from bootstrap_api.actions.store.lookups import config_named_by
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import (
    Json,
    KubeadmConfigTemplate,
    KubeadmControlPlane,
    MachineDeployment,
    MachineFleet,
    MachineSet,
)
from bootstrap_api.schema.fleets.selectors import label_value
from bootstrap_api.schema.machines.machine_spec import default_node_deletion_timeout

_NAME_LABELS: dict[type[MachineFleet], str] = {
    KubeadmControlPlane: names.CONTROL_PLANE_NAME_LABEL,
    MachineDeployment: names.DEPLOYMENT_NAME_LABEL,
    MachineSet: names.SET_NAME_LABEL,
}
# These say nothing about what a host boots with, so changing them replaces no Machine.
_IN_PLACE = ("deletion", "minReadySeconds", "readinessGates", "taints")


class ResolvedTemplate(NamedTuple):
    labels: dict[str, str]
    annotations: dict[str, str]
    machine_spec: Json
    config: Json | None  # a KubeadmConfig's metadata and spec; None where the template brings its own data
    revision: str  # a change replaces Machines
    metadata_digest: str  # a change is made to the Machines that there are
    revision_at: Callable[[str], str]  # the revision that this template would have with another version

    @property
    def in_place(self) -> Json:
        return {key: self.machine_spec.get(key) for key in _IN_PLACE}


def identifying_labels(fleet: MachineFleet) -> dict[str, str]:
    labels = {
        names.CLUSTER_NAME_LABEL: fleet.cluster_name,
        _NAME_LABELS[type(fleet)]: label_value(fleet.name),
    }
    return {**labels, names.CONTROL_PLANE_LABEL: ""} if isinstance(fleet, KubeadmControlPlane) else labels


def rollout_time(fleet: MachineFleet) -> datetime | None:
    after = fleet.spec.get("rollout", {}).get("after")
    return datetime.fromisoformat(after) if after else None


def resolve_template(tx: Transaction, fleet: MachineFleet) -> ResolvedTemplate:
    """Returns what the fleet's Machines are made from.

    Raises Waiting while its config template is missing.
    """
    config: Json | None = None
    if isinstance(fleet, KubeadmControlPlane):
        template, options = fleet.spec.get("machineTemplate", {}), find_options(fleet)
        spec = {
            **template.get("spec", {}),
            "clusterName": fleet.cluster_name,
            "version": fleet.spec["version"],
        }
        # Any of them may be the first, whatever else the config holds.
        config = {"spec": {"clusterConfiguration": {}, **fleet.spec.get("kubeadmConfigSpec", {})}}
    else:
        template, options = fleet.spec["template"], find_options(fleet)
        spec = {key: value for key, value in template["spec"].items() if key != "providerID"}
        if config_named_by(spec):
            message = (
                "bootstrap.configRef must name a KubeadmConfigTemplate: each Machine gets a "
                "config of its own."
            )
            raise Waiting("InvalidConfig", message, is_fault=True)
        if fleet.template_name:
            source = tx.get(KubeadmConfigTemplate, fleet.namespace, fleet.template_name)
            if source is None:
                message = f'KubeadmConfigTemplate "{fleet.template_name}" does not exist. Apply it.'
                raise Waiting("WaitingForConfig", message)
            config, options = config_from(source), find_options(source, fleet)
    if config is not None:
        spec = {**spec, "bootstrap": {}}
    spec = {**spec, "deletion": dict(spec.get("deletion", {}))}
    default_node_deletion_timeout(spec)

    metadata = template.get("metadata", {})
    labels = {**metadata.get("labels", {}), **identifying_labels(fleet)}
    annotations = {**metadata.get("annotations", {}), **options}
    fixed = {key: value for key, value in spec.items() if key not in _IN_PLACE}
    others = config, options, names.CONTROL_PLANE_LABEL in labels, fleet.rolled_out_at
    return ResolvedTemplate(
        labels,
        annotations,
        spec,
        config,
        revision=digest_values(fixed, *others),
        metadata_digest=digest_values(labels, annotations, spec),
        revision_at=lambda version: digest_values({**fixed, "version": version}, *others),
    )


def config_from(template: KubeadmConfigTemplate) -> Json:
    """Returns the metadata and spec of a config that is made from the template."""
    content = template.spec["template"]
    metadata = content.get("metadata", {})
    annotations = {**metadata.get("annotations", {}), **find_options(template)}
    return {"metadata": {**metadata, "annotations": annotations}, "spec": content["spec"]}
