"""Gives each Host a Machine of its fleet, and says where it stands."""

from bootstrap_api.actions.fleets.claims import (
    BootingHost,
    explain_changed_fleet,
    find_free,
    list_claimed_at_boot,
)
from bootstrap_api.actions.fleets.waiting_hosts import explain_wait
from bootstrap_api.actions.hosts.addresses import warn_of_addresses
from bootstrap_api.actions.machines import lifecycle
from bootstrap_api.actions.machines.approval import check_approved
from bootstrap_api.actions.machines.delivery import describe_bootstrap
from bootstrap_api.actions.store.conditions import (
    Waiting,
    mark_observed,
    set_condition,
    set_status,
)
from bootstrap_api.actions.store.digests import digest_text
from bootstrap_api.actions.store.lookups import find_by_host_name, find_fleet, find_held_machine
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Host, Machine
from bootstrap_api.schema.hosts.ids import list_spellings


def reconcile_host(tx: Transaction, host: Host) -> None:
    """Claims a Machine if the Host has none, which needs the whole namespace. A repeat is safe.

    For a Host that has one, the lock on that Machine is enough.
    """
    host.due_at, host.wait_digest = None, ""
    try:
        machine = find_held_machine(tx, host) or _claim(tx, host)
    except Waiting as wait:
        host.machine_name = ""
        set_condition(tx, host, "Ready", False, wait.reason, str(wait))
    else:
        host.machine_name, host.cluster_name = machine.name, machine.cluster_name
        if machine.is_delivery_final and machine.early_instance_id == host.next_instance_id:
            host.claim_count = (host.claim_count or 0) + 1  # its next Machine is another instance
        _report_machine(tx, host, machine)
    if host.status.get("observedGeneration") != host.generation:
        warn_of_addresses(tx, host)
    set_status(tx, host, machineName=host.machine_name or None)
    mark_observed(tx, host)


def check_fleet_unchanged(host: Host, machine: Machine) -> None:
    if machine.fleet != host.fleet:
        raise Waiting("FleetChanged", explain_changed_fleet(machine, host.fleet))


def _claim(tx: Transaction, host: Host) -> Machine:
    fleet = find_fleet(tx, host.namespace, host.fleet)
    host.cluster_name = fleet.cluster_name if fleet else ""
    machine = _find_earlier(tx, host) or (fleet and find_free(tx, fleet))
    if not machine:
        wait = explain_wait(host.fleet, fleet)
        host.wait_digest = digest_text(str(wait))
        raise wait
    if not machine.claimed:
        # Its host may have started under this id while it waited for a Machine.
        lifecycle.keep_instance_id(machine, host.next_instance_id)
        lifecycle.record_claim(tx, machine, host.name, f'Claimed for Host "{host.name}".')
    machine.held_by = host.name
    tx.enqueue_reconcile(machine)
    return machine


def _find_earlier(tx: Transaction, host: Host) -> Machine | None:
    """Returns the Machine that the host claimed before it had a Host, by its name or by one of its ids.

    A name counts only in the Host's own cluster. By an id the Machine may be any other fleet's. The Host
    holds it all the same, or its host would have two.
    """
    if machine := find_by_host_name(tx, host.namespace, host.name, host.cluster_name):
        if machine.fleet != host.fleet or machine.held_by or machine.host_name != host.name:
            raise Waiting(
                "HostNameTaken",
                f'Machine "{machine.name}" has this name in Cluster "{machine.cluster_name}", and is not a '
                f"free Machine of {host.fleet}. Delete it, or change the Host's spec.from.",
            )
        return machine
    ids = set[str]().union(*map(list_spellings, host.spec.get("ids", ())))
    claimants = {id_.lower() for id_ in ids}
    for fleet in list_claimed_at_boot(tx, host.namespace):
        known_as = ids | {host.name} if fleet.cluster_name == host.cluster_name else ids
        claimants.update(*(BootingHost(fleet, id_).claimants for id_ in known_as))
    found = tx.pick(Machine.objects.filter(host__in=claimants, namespace=host.namespace))
    unheld = (each for each in found if each.fleet and not each.held_by and each.host != host.name)
    return min(unheld, key=lambda each: each.fleet != host.fleet, default=None)


def _report_machine(tx: Transaction, host: Host, machine: Machine) -> None:
    try:
        check_fleet_unchanged(host, machine)
        if machine.started_with_stub and not machine.is_data_final:
            check_approved(tx, host, machine)
    except Waiting as wait:
        set_condition(tx, host, "Ready", False, wait.reason, str(wait))
    else:
        state = describe_bootstrap(machine, "Ready")
        set_condition(tx, host, "Ready", state.ready, state.reason, state.message)
