"""How a Machine's host differs from what the manifests ask for."""

from typing import NamedTuple

from bootstrap_api.actions.clusters.status import check_unpaused
from bootstrap_api.actions.clusters.versions import find_version
from bootstrap_api.actions.fleets.present_template import preview_template
from bootstrap_api.actions.machines.applied import VERSION, describe_wanted, shapes_host
from bootstrap_api.actions.machines.changes import Change, classify_for
from bootstrap_api.actions.machines.inputs import (
    find_machine_options,
    find_profile,
    gather_inputs,
    own_options,
    require_config,
)
from bootstrap_api.actions.machines.reconcile import join_path
from bootstrap_api.actions.store.conditions import Waiting
from bootstrap_api.actions.store.digests import digest_values
from bootstrap_api.actions.store.lookups import find_config, find_fleet
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import name_some
from bootstrap_api.models import Cluster, Machine
from bootstrap_api.models.notes import Applied
from bootstrap_api.render.inputs import Inputs, Path
from bootstrap_api.render.parts import digest_parts, list_differences
from bootstrap_api.workload.nodes import find_release

_FIELDS_NAMED = 20
_UNKNOWN = "its config, its profile or a Secret"


class Differences(NamedTuple):
    wanted: Applied  # for `applied.record_applied`
    fields: dict[str, Change]
    held_by: str = ""  # a pause, or a fault of its fleet. `wanted` may then be older than the manifests.

    @property
    def goal(self) -> str:
        return digest_values(self.wanted)

    @property
    def has_work(self) -> bool:
        """There is something that an Update can do, or has to refuse."""
        return any(change not in (Change.CAUSE, Change.REINSTALL) for change in self.fields.values())

    @property
    def needs_new_machine(self) -> bool:
        """Taking the fleet's template would hide a difference, since the applied record does not have it."""
        return any(field.startswith(("spec.", "annotations.", VERSION)) for field in self.fields)

    def select(self, *changes: Change) -> list[str]:
        return [field for field, change in self.fields.items() if change in changes]


def find_differences(tx: Transaction, cluster: Cluster, machine: Machine) -> Differences:
    """Compares what its host was given with the manifests, and so with its fleet's present template.

    For the version, what the host is seen to run counts, once it has been seen. It changes nothing.
    """
    own_config, held_by = find_config(tx, machine), ""
    target, config = machine, own_config
    try:
        target, config = preview_template(tx, machine)
        check_unpaused(cluster, find_fleet(tx, machine.namespace, machine.fleet))
    except Waiting as wait:
        held_by = str(wait)
    wanted: Applied = {"version": find_version(cluster, target), "parts": {}}
    given = machine.applied if has_host(machine) else None
    fields = list_differences(_digest_spec(machine), _digest_spec(target)) if target is not machine else []
    if machine.kubelet_version or machine.server_version:
        fields += [VERSION] if list_other_versions(machine, wanted["version"]) else []
    elif wanted["version"] != (given["version"] if given else find_version(cluster, machine)):
        fields.append(VERSION)
    if config and own_config:
        wanted = describe_wanted(tx, cluster, target, config)
        if given and not given["parts"]:
            fields.append(_UNKNOWN)
        else:
            before = given or describe_wanted(tx, cluster, machine, own_config)
            changed = list_differences(before["parts"], wanted["parts"])
            fields += [field for field in changed if shapes_host(machine, field)]
    if not (fields and config):
        return Differences(wanted, dict.fromkeys(fields, Change.REINSTALL), held_by)
    profile = find_profile(tx, machine.namespace, find_machine_options(cluster, target, config))
    return Differences(wanted, classify_for(machine, fields, config.spec, profile, wanted), held_by)


def gather_wanted(tx: Transaction, cluster: Cluster, machine: Machine) -> Inputs:
    """Returns what the running host is to be made of, without keys or a token. Raises Waiting."""
    target, config = preview_template(tx, machine)
    path = Path(machine.data_path) if machine.data_path else join_path(machine)
    return gather_inputs(tx, cluster, target, require_config(machine, config), path)


def list_other_versions(machine: Machine, wanted: str) -> list[str]:
    """Returns what its kubelet and its API server are seen to run, where that is not this version."""
    seen = {machine.kubelet_version, machine.server_version} - {"", find_release(wanted)}
    return sorted(seen) if wanted else []


def has_host(machine: Machine) -> bool:
    return machine.is_data_final or bool(machine.preparation)


def name_fields(fields: list[str]) -> str:
    return name_some(fields, _FIELDS_NAMED)


def _digest_spec(machine: Machine) -> dict[str, str]:
    fixed = {key: machine.spec[key] for key in ("failureDomain", "infrastructureRef") if key in machine.spec}
    source = {"bootstrap": {"dataSecretName": machine.own_data_secret}}
    return digest_parts("spec", fixed | source) | digest_parts("annotations", own_options(machine))
