"""Starts an Update when the manifests differ from what a host with an agent was given."""

from contextlib import suppress
from datetime import datetime

from bootstrap_api.actions.fleets.differences import Differences, find_differences
from bootstrap_api.actions.fleets.present_template import take_template
from bootstrap_api.actions.machines.agents import is_managed
from bootstrap_api.actions.machines.changes import Change
from bootstrap_api.actions.store.conditions import Waiting
from bootstrap_api.actions.store.lookups import find_fleet
from bootstrap_api.actions.store.operations import add_operation, select_operations, select_unfinished
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Cluster, Machine, Operation, Phase

UPDATE = "Update"
SUPERSEDED = "The manifests have changed, so a new Update takes over what is left."


def needs_no_new_host(tx: Transaction, cluster: Cluster, machine: Machine) -> bool:
    """Returns whether an Update can make every change that the Machine lacks."""
    if not is_managed(tx, machine) or _is_rolled_out(tx, machine):
        return False
    return Change.REINSTALL not in find_differences(tx, cluster, machine).fields.values()


def start_update_if_due(tx: Transaction, cluster: Cluster, machine: Machine, found: Differences) -> None:
    """Has each new wanted state tried once: after a failure or a cancel, only a person or an edit goes on.

    A Machine whose host has all that an Update can give it takes its fleet's template. A repeat is safe.
    """
    if found.held_by or not cluster.initialized_at:  # workers outlast the loss of the control planes
        return
    is_due = found.has_work and machine.update_tried != found.goal
    is_overtaken = machine.update_tried not in (None, found.goal)
    takes_template = machine.outdated and not (found.has_work or found.needs_new_machine)
    if not (is_due or is_overtaken or takes_template or (machine.update_tried and not found.has_work)):
        return
    if not tx.holds_namespace:
        machine.due_at = tx.now
        return
    running = _find_update(tx, cluster)
    is_target = bool(running and machine.name in (running.targets or ()))
    if running and running.phase and (is_due or (is_overtaken and is_target)):
        running.ending = running.ending or {"phase": Phase.CANCELLED.value, "message": SUPERSEDED}
        tx.enqueue_reconcile(running)
    elif not running and (is_due or (is_overtaken and _has_failed(tx, cluster))):
        # If the edit has only been taken back it has no steps, and shows that the failure is over.
        add_operation(tx, cluster, UPDATE)
    if not (found.has_work or is_target):
        machine.update_tried = None
    if takes_template and not _is_rolled_out(tx, machine):
        with suppress(Waiting):  # its fleet says what is wrong
            take_template(tx, machine)


def _find_update(tx: Transaction, cluster: Cluster) -> Operation | None:
    return next(iter(tx.query(select_unfinished(cluster).filter(type=UPDATE))), None)


def _has_failed(tx: Transaction, cluster: Cluster) -> bool:
    latest = tx.query(select_operations(cluster).filter(type=UPDATE).order_by("-id")[:1])
    return any(each.phase == Phase.FAILED for each in latest)


def _is_rolled_out(tx: Transaction, machine: Machine) -> bool:
    """`rollout.after` asks for a new host."""
    fleet = find_fleet(tx, machine.namespace, machine.fleet)
    since = fleet and machine.revision != fleet.template_revision and fleet.rolled_out_at
    return bool(since and machine.joined_at and datetime.fromisoformat(since) > machine.created_at)
