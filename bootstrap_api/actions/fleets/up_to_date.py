"""The condition UpToDate, which says how a Machine's host differs from the manifests."""

from bootstrap_api.actions.clusters.versions import explain_other_version
from bootstrap_api.actions.fleets.differences import Differences, find_differences, has_host, name_fields
from bootstrap_api.actions.fleets.in_place import start_update_if_due
from bootstrap_api.actions.machines import lifecycle
from bootstrap_api.actions.machines.agents import is_managed
from bootstrap_api.actions.machines.applied import VERSION, describe_wanted
from bootstrap_api.actions.machines.changes import Change
from bootstrap_api.actions.machines.data import find_published, is_made_from
from bootstrap_api.actions.machines.inputs import digest_inputs
from bootstrap_api.actions.store.conditions import (
    UP_TO_DATE,
    clear_condition,
    find_condition,
    set_condition,
)
from bootstrap_api.actions.store.lookups import find_config
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Cluster, Machine
from bootstrap_api.render.inputs import Path

_CONDITION = "UpToDate"


def provide_record(tx: Transaction, machine: Machine) -> None:
    """Gives a record to a host that has none: it joined without data, or before such records were kept.

    It is taken to have the present inputs. If those have changed since the last reconcile, nobody knows in
    what, and the record has no parts until they are changed back.
    """
    if (machine.applied and machine.applied["parts"]) or machine.own_data_secret:
        return
    if not (machine.data_path or has_host(machine)):
        return
    cluster, config = tx.get(Cluster, machine.namespace, machine.cluster_name), find_config(tx, machine)
    if not (cluster and config):
        return
    record = describe_wanted(tx, cluster, machine, config)
    was_current = machine.applied or find_condition(machine, UP_TO_DATE).get("status") == "True"
    if was_current and machine.data_path and (secret := find_published(tx, machine)):
        digest = digest_inputs(tx, cluster, machine, config, Path(machine.data_path))
        record = record if is_made_from(secret, digest) else {**record, "parts": {}}
    machine.applied = record


def report_up_to_date(tx: Transaction, machine: Machine) -> None:
    """Sets the condition, and the columns by which fleets and `status` count it. A repeat is safe."""
    if machine.control_plane and not tx.holds_namespace:
        return  # its reconcile was put off
    cluster = tx.get(Cluster, machine.namespace, machine.cluster_name)
    other, fields = explain_other_version(cluster, machine), []
    managed = None
    if cluster and (machine.outdated or has_host(machine)):
        fields = list((found := find_differences(tx, cluster, machine)).fields)
        if is_managed(tx, machine):
            start_update_if_due(tx, cluster, machine, managed := found)
        else:
            machine.update_tried = None  # an Update leaves it out, and a new one starts if it comes back
    differs = machine.outdated or fields not in ([], [VERSION] if other else [])
    lifecycle.record_differences(tx, machine, is_off_version=bool(other), differs=differs)
    if managed and (managed.has_work or managed.select(Change.REINSTALL)):
        _warn_of_reinstall(tx, machine, managed)
        set_condition(tx, machine, _CONDITION, False, *_explain_update(managed))
    elif differs:
        set_condition(tx, machine, _CONDITION, False, "NotUpToDate", _explain(machine, fields))
    elif other:
        set_condition(tx, machine, _CONDITION, False, "OtherVersion", other)
    elif machine.fleet or (machine.kubelet_version and machine.version):
        set_condition(tx, machine, _CONDITION, True, "UpToDate")
    else:
        clear_condition(tx, machine, _CONDITION)


def _explain_update(found: Differences) -> tuple[str, str]:
    """Returns the reason and the message for a host with an agent."""
    lasting = found.select(Change.REINSTALL)
    others = [field for field in found.fields if field not in lasting]
    progress = found.held_by or "`operation list` says how far it is."
    rest = f"An Update is to change {name_fields(others)}. {progress}"
    if not lasting:
        return "NotUpToDate", rest
    message = _explain_reinstall(lasting)
    return Change.REINSTALL.value, f"{message} {rest}" if found.has_work else message


def _explain_reinstall(fields: list[str]) -> str:
    return (
        f"No Update can change {name_fields(fields)} on a running host. Reset or retire the Machine, or "
        "change the host by hand and run `machine accept`."
    )


def _warn_of_reinstall(tx: Transaction, machine: Machine, found: Differences) -> None:
    """Tells whoever makes such an edit, or tries it in a dry run, since no Update's plan will name it."""
    if not (lasting := found.select(Change.REINSTALL)):
        return
    warning = f"{machine.fleet or machine.title}: {_explain_reinstall(lasting)}"
    if warning not in tx.context.warnings:
        tx.context.warnings.append(warning)


def _explain(machine: Machine, fields: list[str]) -> str:
    cause = f"Its host differs from the manifests in {name_fields(fields)}."
    if not fields:
        cause = "Its fleet's rollout.after has come, or its template has changed."
    if not machine.joined_at:
        return f"{cause} Reset the Machine for new data."
    return f"{cause} Reset or retire the Machine, or change the host by hand and run `machine accept`."
