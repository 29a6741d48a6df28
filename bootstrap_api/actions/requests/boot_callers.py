"""Finds out who calls under `/boot/`, once for each request and before the handler of its file runs.

Without `hosts/ID` in the path, that is the credential's owner. With it, it is the Machine of the host with
that id, which may first have to be claimed or approved.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from urllib.parse import quote

from django.utils import timezone

from bootstrap_api.actions.fleets.claims import BootingHost
from bootstrap_api.actions.machines import stubs
from bootstrap_api.actions.machines.approval import check_approved, lacks_approval
from bootstrap_api.actions.machines.credentials import CredentialOwner
from bootstrap_api.actions.requests.boot_claims import check_keyless, claim_at_boot
from bootstrap_api.actions.requests.boot_requests import write_for_host
from bootstrap_api.actions.requests.fleet_data import shape_for_hosts, shape_of_template
from bootstrap_api.actions.requests.host_boot import SharedOwner, identify_host, provide_for_host
from bootstrap_api.actions.requests.scripts import check_script
from bootstrap_api.actions.store import audit, locks
from bootstrap_api.actions.store.conditions import Waiting, unavailable_while_waiting
from bootstrap_api.actions.store.lookups import find_fleet, find_held_machine, spares_of
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Forbidden, NotFound, Unavailable
from bootstrap_api.models import ApiObject, Cluster, Host, Machine, MachineDeployment, MachinePool
from bootstrap_api.models.notes import StubShape
from bootstrap_api.schema.machines.boot_report import admit_host_id

_NETWORK_FILES = ("network-config", "vendor-data")  # these need no Machine
_FIRST_FETCHES = ("meta-data", "user-data", "ignition")  # NoCloud and Ignition give up if one of these waits
_LAST_REPORT = timedelta(hours=1)  # after the join, for the commands that follow kubeadm


@dataclass(frozen=True)
class WaitingHost:
    """A host that has to start before it may have a Machine. It gets a stub that asks again."""

    instance_id: str
    name: str
    shape: StubShape
    place: str  # the path under /boot/ that its stub calls


Caller = Machine | MachinePool | MachineDeployment | Host | WaitingHost
DependOn = Callable[[ApiObject], None]


def resolve_caller(owner: CredentialOwner, id_: str | None, file: str, depend_on: DependOn) -> Caller:
    """Returns whose file is asked for, or raises Unavailable. A repeat is safe.

    `depend_on` is told each object whose change may end a wait.
    """
    if id_ is None:
        if isinstance(owner, Cluster):
            raise NotFound(f"A Cluster's boot URL serves each of its Hosts: ask for hosts/ID/{file}.")
        depend_on(owner)
        return owner
    if not isinstance(owner, Cluster | MachineDeployment) or file in ("claim", "enrol", "member", "snapshot"):
        raise NotFound("hosts/ is for the network boot of a Cluster's or a MachineDeployment's hosts.")
    if host := identify_host(owner, admit_host_id(id_)):
        depend_on(host)  # its condition is its Machine's
        caller = _resolve_host(owner, host, id_, file)
    else:
        assert isinstance(owner, MachineDeployment)  # a Cluster refuses an id that no Host has
        caller = _resolve_id(BootingHost(owner, id_), file, depend_on)
    if isinstance(caller, Machine):
        depend_on(caller)
        if file == "report":
            _check_shared_report(caller, host)
    return caller


def claim_for_id(fleet: MachineDeployment, id_: str) -> Machine:
    """Returns the Machine of the host that runs a fleet's stub, or raises Unavailable. A repeat is safe."""
    host = identify_host(fleet, id_)
    return _provide_machine(fleet, host) if host else claim_at_boot(BootingHost(fleet, id_))


def note_shared_fetch(seen: Machine, file: str) -> None:
    """Records that a file has gone out under `hosts/ID`. It may lock the machine; a repeat only reads."""
    if seen.is_done:
        return
    if file in ("user-data", "ignition"):
        audit.note_machine_read("stub", seen)
    elif file == "data" and seen.shared_fetch_digest != seen.boot_digest:
        with write_for_host(seen, locks.scope_of(seen)) as (tx, machine):
            machine.shared_fetch_digest = machine.boot_digest
            tx.save(machine)


def _resolve_host(owner: SharedOwner, host: Host, id_: str, file: str) -> Caller:
    if file in _NETWORK_FILES:
        return host
    if file == "script":
        _check_script(find_held_machine(Transaction(), host))
    try:
        return _provide_machine(owner, host, needs_approval=file != "meta-data")
    except Unavailable:
        if file not in _FIRST_FETCHES:
            raise
        held = find_held_machine(tx := Transaction(), host)
        shape = stubs.find_shape(tx, held) if held else None
        if not shape and (fleet := find_fleet(tx, host.namespace, host.fleet)):
            with suppress(Waiting):
                shape = shape_of_template(tx, fleet)
        if not shape and file == "ignition":  # the version of its stub is not known
            raise
        instance_id = (held and held.early_instance_id) or host.next_instance_id
        return WaitingHost(instance_id, host.name, shape or stubs.shape_of({}, {}), _place(owner, id_))


def _resolve_id(host: BootingHost, file: str, depend_on: DependOn) -> Caller:
    fleet, tx = host.fleet, Transaction()
    if file in _NETWORK_FILES:
        return fleet
    if file == "script":
        _check_script(host.find_machine(tx) or spares_of(fleet).order_by("id").first())
    if file == "report" and not host.find_machine(tx):
        raise Forbidden("The host with this id has claimed no Machine.")
    try:
        return claim_at_boot(host, has_started=file in ("user-data", "data"))
    except Unavailable:
        depend_on(fleet)
        if file not in _FIRST_FETCHES:
            raise
    try:
        with unavailable_while_waiting():
            shape = shape_for_hosts(Transaction(), fleet)
    except Unavailable:
        if file == "ignition":
            raise
        shape = stubs.shape_of({}, {})
    return WaitingHost(host.waiting_instance_id, host.waiting_name, shape, _place(fleet, host.id))


def _place(owner: SharedOwner, id_: str) -> str:
    return f"{owner.boot_credential}/hosts/{quote(id_, safe='')}"


def _provide_machine(owner: SharedOwner, host: Host, *, needs_approval: bool = True) -> Machine:
    machine = provide_for_host(owner, host)
    if isinstance(owner, MachineDeployment):
        return check_keyless(Transaction(), machine)
    if needs_approval and not machine.is_done:  # what a joined host is sent holds no secret
        with unavailable_while_waiting():
            check_approved(Transaction(), host, machine)
    return machine


def _check_script(machine: Machine | None) -> None:
    """Refuses a script that cannot be made, before a Machine is claimed or given a stub for it."""
    if machine and not machine.is_done:
        check_script(machine)


def _check_shared_report(machine: Machine, host: Host | None) -> None:
    """Anybody who has the shared URL can send a report, so one is taken only while the boot may run there."""
    if host and lacks_approval(Transaction(), host, machine):
        raise Forbidden("This Host is not approved, so a shared URL takes no report about it.")
    if machine.joined_at and not (
        machine.shared_fetch_digest == machine.boot_digest
        and timezone.now() < machine.joined_at + _LAST_REPORT
    ):
        raise Forbidden("This machine has joined, so a shared URL takes no report about it.")
