"""Claims a fleet's Machine for a host that calls with the fleet's boot credential."""

import secrets

from bootstrap_api.actions.fleets.claims import BootingHost, check_changeable, explain_full, find_free
from bootstrap_api.actions.machines import credentials, lifecycle, stubs
from bootstrap_api.actions.requests.fleet_data import reboots_before_it_runs, shape_for_hosts
from bootstrap_api.actions.requests.host_boot import has_arrived, provide_stub
from bootstrap_api.actions.requests.write import write_transaction
from bootstrap_api.actions.store import audit, locks
from bootstrap_api.actions.store.conditions import Waiting, unavailable_while_waiting
from bootstrap_api.actions.store.lookups import find_host, spares_of
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Forbidden, Unavailable
from bootstrap_api.models import Machine, MachineDeployment
from bootstrap_api.schema.redaction import redact_text


def claim_at_boot(host: BootingHost, *, has_started: bool = False) -> Machine:
    """Returns the host's Machine, the same one on a repeat, with a boot credential. Raises Unavailable.

    `has_started` says that cloud-init already runs under the name and instance id of a waiting host.
    """
    seen, reader = host.fleet, Transaction()
    # Hosts that try again, or wait on a full fleet, must not queue for the namespace.
    machine = host.find_machine(reader)
    if machine and has_arrived(machine):
        check_keyless(reader, machine)
        audit.note_machine_read("stub", machine)
        return machine
    if not (machine or seen.due_at or spares_of(seen).exists()):
        raise Unavailable(explain_full(seen), "FleetFull")
    with write_transaction(locks.whole(seen.namespace)) as tx, unavailable_while_waiting():
        machine = _provide_machine(tx, credentials.check_again(tx, seen), host, has_started)
    return tx.context.latest(machine)


def claim_without_id(fleet: MachineDeployment, address: str) -> Machine:
    """Claims for Ignition, which sends no id, so that each call counts as a new host.

    Ignition reboots to set kernel arguments, and then calls again. With such a config the host's address
    stands in for an id, for as long as that Machine's credential gives data.
    """
    if not reboots_before_it_runs(Transaction(), fleet):
        return claim_at_boot(BootingHost(fleet, secrets.token_hex()))
    host = BootingHost(fleet, f"address:{address}")
    if (last := host.find_machine(Transaction())) and credentials.is_used_up(last):
        with write_transaction(locks.whole(fleet.namespace)) as tx:
            if (last := host.find_machine(tx)) and credentials.is_used_up(last):
                lifecycle.forget_host_id(tx, last)
    return claim_at_boot(host)


def _provide_machine(
    tx: Transaction, fleet: MachineDeployment, host: BootingHost, has_started: bool
) -> Machine:
    machine = host.find_machine(tx)
    if machine is None:
        if find_host(tx, fleet.namespace, host.id, fleet.cluster_name):
            raise Unavailable("A Host with this id has just been applied. Ask again.")
        shape_for_hosts(tx, fleet)
        if (machine := find_free(tx, fleet)) is None:
            raise Waiting("FleetFull", explain_full(fleet))
        check_changeable(tx, machine)
        if has_started:
            lifecycle.keep_instance_id(machine, host.waiting_instance_id)
            lifecycle.require_stub(machine)
        message = f"Claimed at boot by the host with the id {redact_text(host.id)}."
        lifecycle.record_claim(tx, machine, host.waiting_name if has_started else "@" + host.digest, message)
        audit.note_write(tx, "claim", machine)
    provide_stub(tx, machine, with_keys=False)
    return check_keyless(tx, machine)


def check_keyless(tx: Transaction, machine: Machine) -> Machine:
    """Refuses a Machine whose data holds keys. An admin may have made a control plane of it."""
    shape = stubs.find_shape(tx, machine)
    if not shape or shape["holdsKeys"]:
        raise Forbidden("That Machine's data is not for this credential.")
    return machine
