"""A Machine's agent: its enrolment, whether it is connected, and what it says of its host.

The service knows only the digest of an agent's credential. A host that joined without an agent enrols with
a ticket, which stands in that column until then.
"""

import secrets
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from django.db.models import Q

from bootstrap_api import names
from bootstrap_api.actions.machines.inputs import names_profile, own_options
from bootstrap_api.actions.store.conditions import (
    AGENT_CONNECTED,
    REBOOT_REQUIRED,
    clear_condition,
    find_condition,
    set_condition,
    set_status,
)
from bootstrap_api.actions.store.digests import digest_text
from bootstrap_api.actions.store.events import record_event
from bootstrap_api.actions.store.lookups import enqueue_fleet, find_config, find_fleet
from bootstrap_api.actions.store.schedule import schedule_job
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Conflict
from bootstrap_api.models import ApiObject, Cluster, KubeadmConfigTemplate, Machine
from bootstrap_api.schema.formats import format_time
from bootstrap_api.schema.machines.agent_report import Facts

LETTER = "a"  # with which an agent's credential and a ticket begin
AGENT_AWAY, AGENT_MISSING = "AgentDisconnected", "AgentMissing"  # the reasons of a false AgentConnected
_TICKET_LIFE = timedelta(hours=1)
_LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)  # a notice cannot be taken from the year 1


def wants_agent(tx: Transaction, machine: Machine) -> bool:
    """The annotation shapes no data, so a running Machine takes it from its fleet as that is now."""
    fleet = find_fleet(tx, machine.namespace, machine.fleet)
    template = fleet and tx.get(KubeadmConfigTemplate, fleet.namespace, fleet.template_name)
    cluster = tx.get(Cluster, machine.namespace, machine.cluster_name)
    nearest_first: list[ApiObject | None] = [template, fleet, find_config(tx, machine), machine, cluster]
    found = (own_options(obj, (names.AGENT,)) for obj in nearest_first if obj)
    return next(filter(None, found), {}).get(names.AGENT) == "true"


def is_managed(tx: Transaction, machine: Machine) -> bool:
    """Returns whether the service may change this running host."""
    is_running = machine.joined_at and not machine.retiring_since
    return bool(machine.agent and is_running and names_profile(machine) and wants_agent(tx, machine))


def provide_ticket(tx: Transaction, machine: Machine) -> str:
    """Returns a credential that can only enrol an agent, for at least half an hour. A repeat is safe."""
    ticket = machine.agent_ticket
    if not ticket or datetime.fromisoformat(ticket["until"]) < tx.now + _TICKET_LIFE / 2:
        until = (tx.now + _TICKET_LIFE).isoformat()
        ticket = machine.agent_ticket = {"credential": LETTER + secrets.token_hex(32), "until": until}
        machine.agent_digest = digest_text(ticket["credential"])
        tx.save(machine)
    return ticket["credential"]


def enrol(tx: Transaction, machine: Machine, digest: str) -> None:
    """Makes this the digest of the Machine's agent's credential. A repeat is safe."""
    if machine.agent and machine.agent_digest == digest:
        return
    if machine.agent:
        raise Conflict("This Machine has an agent already. Reset the machine to enrol another.")
    if not wants_agent(tx, machine):
        raise Conflict(f"This Machine is not to have an agent: it lacks the annotation {names.AGENT}.")
    if Machine.objects.filter(agent_digest=digest).exists():
        raise Conflict("That credential is taken. The host must make its own.")
    machine.agent_digest, machine.agent_ticket = digest, None
    machine.agent = {"program": "", "versions": {}}
    record_event(tx, machine, "AgentEnrolled", "Its host has enrolled an agent.")
    if machine.control_plane and machine.joined_at:
        enqueue_fleet(tx, machine)  # which may have made a Machine to replace a host that it could not update
    tx.enqueue_reconcile(machine)


def forget_agent(tx: Transaction, machine: Machine) -> None:
    """Ends the agent's credential, and with it the work that it was given."""
    machine.agent_digest = machine.agent_due_at = None
    machine.agent = machine.agent_ticket = machine.agent_task = machine.update_tried = None
    machine.certificate_ends = machine.renewal_tried = None
    machine.needs_reboot = False
    set_status(tx, machine, certificatesExpiryDate=None)


def record_connection(tx: Transaction, machine: Machine, due_at: datetime | None) -> None:
    """Records by when the agent will call again, or with None that it has not."""
    machine.agent_due_at = due_at
    if due_at and (cluster := tx.get(Cluster, machine.namespace, machine.cluster_name)):
        schedule_job(tx, cluster, "agents", due_at)
    tx.enqueue_reconcile(machine)


def record_facts(tx: Transaction, machine: Machine, facts: Facts) -> None:
    machine.agent = {"program": facts.program, "versions": facts.versions}
    machine.needs_reboot = facts.needs_reboot
    ends = _read_ends(facts.certificates if machine.control_plane else [])
    found = {"controlPlane": ends, "kubelet": _read_ends([facts.kubelet_certificate])}
    machine.certificate_ends = {owner: own for owner, own in found.items() if own} or None
    if ends:
        set_status(tx, machine, certificatesExpiryDate=ends[0])
    tx.enqueue_reconcile(machine)


def _read_ends(certificates: list[bytes]) -> list[str]:
    ends = set()
    for certificate in certificates:
        with suppress(ValueError, x509.InvalidVersion):
            ends.add(max(x509.load_der_x509_certificate(certificate).not_valid_after_utc, _LONG_AGO))
    return [format_time(end) for end in sorted(ends)]


def has_absent_agent() -> Q:
    return Q(agent_trouble__gt="", joined_at__isnull=False, retiring_since=None)


def explain_absence(machine: Machine) -> str:
    """Returns why the host can be given no work now, or nothing."""
    if not names_profile(machine):
        return f"An agent needs a HostProfile, and this Machine has no annotation {names.PROFILE}."
    if not machine.agent:
        script = f"{names.PROGRAM} machine data {machine.host_name} --cluster {machine.cluster_name} --script"
        return f"Its host has no agent. Run the script that `{script}` prints on it, as root."
    if not machine.agent_due_at:
        return "Its agent is not connected. On the host, read `journalctl -u bootstrap-api-agent`."
    return ""


def report_agent(tx: Transaction, machine: Machine) -> None:
    machine.agent_trouble = ""
    if machine.needs_reboot:
        message = (
            f"Its host asks for a reboot. Run `{names.PROGRAM} cluster reboot {machine.cluster_name} "
            f"--machine {machine.host_name}`."
        )
        set_condition(tx, machine, REBOOT_REQUIRED, True, REBOOT_REQUIRED, message)
    else:
        clear_condition(tx, machine, REBOOT_REQUIRED)
    if not (machine.agent or (machine.joined_at and wants_agent(tx, machine))):
        clear_condition(tx, machine, AGENT_CONNECTED)
    elif machine.agent and machine.agent_due_at:
        versions = ", ".join(f"{name} {version}" for name, version in machine.agent["versions"].items())
        set_condition(tx, machine, AGENT_CONNECTED, True, "Connected", versions and f"It runs {versions}.")
    else:
        was_connected = find_condition(machine, AGENT_CONNECTED).get("status") == "True"
        reason, message = AGENT_AWAY if machine.agent else AGENT_MISSING, explain_absence(machine)
        machine.agent_trouble = reason
        if set_condition(tx, machine, AGENT_CONNECTED, False, reason, message) and was_connected:
            record_event(tx, machine, reason, message, warning=True)
