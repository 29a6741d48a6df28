"""Give a free Machine of a fleet to one host. Claims hold the whole namespace, so no two get the same one."""

import secrets

from django.db.models import F

from bootstrap_api import names
from bootstrap_api.actions import credentials, locks
from bootstrap_api.actions.change import change
from bootstrap_api.actions.cluster_status import check_unpaused, require_cluster
from bootstrap_api.actions.conditions import Waiting, find_condition
from bootstrap_api.actions.digests import digest_text
from bootstrap_api.actions.events import record_event
from bootstrap_api.actions.fetch import Answer, answer_for
from bootstrap_api.actions.fleet_data import shape_for_hosts
from bootstrap_api.actions.fleet_status import MACHINES_CREATED
from bootstrap_api.actions.fleets import reconcile_fleet
from bootstrap_api.actions.handout import serve
from bootstrap_api.actions.inputs import reads_cluster_keys
from bootstrap_api.actions.machines import assign_machine
from bootstrap_api.actions.members import find_config, find_fleet, members_of
from bootstrap_api.actions.transaction import Transaction
from bootstrap_api.errors import Conflict, Fault, Forbidden, Invalid, Unavailable
from bootstrap_api.models import (
    ApiToken,
    Cluster,
    InitLock,
    Json,
    KubeadmControlPlane,
    Machine,
    MachineDeployment,
    MachineFleet,
    Role,
)
from bootstrap_api.schema.redaction import redact_text

# Faults of one Machine, which its siblings do not share.
_BROKEN = ("WaitingForConfig", "TokenRevoked")


def claim_for_operator(tx: Transaction, caller: ApiToken, cluster: Cluster, request: Json) -> Machine:
    """The caller has made sure that the host name is free."""
    name, fleet = request["name"], find_fleet(tx, cluster.namespace, request["from"])
    if fleet is None or fleet.cluster_name != cluster.name:
        fault = Fault("from", f'Cluster "{cluster.name}" has no {request["from"]}', "FieldValueNotFound")
        raise Invalid("Machine", name, [fault])
    if (machine := _find_free(tx, fleet)) is None:
        raise Conflict(_explain_full(fleet))
    _check_request(tx, caller, machine, request)
    if any(key.startswith(names.OWN_PREFIX) for key in request["annotations"]):
        try:
            _check_changeable(tx, machine)
        except Waiting as wait:
            raise Conflict(f"The claim's annotations would change the Machine's data. {wait}") from None
    document = machine.document()
    added = {
        part: {**request[part], **document["metadata"].get(part, {})} for part in ("labels", "annotations")
    }
    assign_machine(machine, {**document, "metadata": {**document["metadata"], **added}})
    machine.registered_by = caller.uid
    _take(tx, machine, name, f'Claimed for the host "{name}".')
    return machine


def claim_at_boot(seen: MachineDeployment, host_id: str | None) -> Answer:
    """The Machine for the host with this id, the same one on a repeat, and its stub. Raises Unavailable.

    A host that can give no id gets a new Machine at each call.
    """
    host = "@" + digest_text(f"{seen.uid}/{host_id or secrets.token_hex()}")
    # Hosts that wait on a full fleet must not queue for the namespace.
    members = members_of(seen)
    if not (seen.due_at or members.filter(host=host).exists() or members.filter(claimed=False).exists()):
        raise Unavailable(_explain_full(seen), "FleetFull")
    with change(locks.whole(seen.namespace)) as tx:
        fleet = tx.get(MachineDeployment, seen.namespace, seen.name)
        if fleet is None or fleet.boot_digest != seen.boot_digest:
            raise credentials.refusal()
        machine = tx.find(Machine, namespace=fleet.namespace, host=host)
        try:
            if not (machine and machine.is_done):  # a reboot needs nothing of the template
                shape_for_hosts(tx, fleet)
        except Waiting as wait:
            raise Unavailable(str(wait), wait.reason) from None
        if machine is None:
            if (machine := _find_free(tx, fleet)) is None:
                raise Unavailable(_explain_full(fleet), "FleetFull")
            try:
                _check_changeable(tx, machine)
            except Waiting as wait:
                raise Unavailable(str(wait), wait.reason) from None
            _take(
                tx,
                machine,
                host,
                f"Claimed at boot by the host with the id {redact_text(host_id or '(none)')}.",
            )
        serve(tx, machine)
    machine, stub = answer_for(tx, machine)
    if stub.holds_keys or (stub.ready and not stub.boot_url):  # an admin has made something else of it
        raise Forbidden("That Machine's data is not for this credential.")
    return machine, stub


def _find_free(tx: Transaction, fleet: MachineFleet) -> Machine | None:
    free = members_of(fleet).filter(claimed=False).order_by("id")
    if isinstance(fleet, KubeadmControlPlane):
        lock = tx.get(InitLock, fleet.namespace, fleet.cluster_name)
        if lock and (holder := tx.query(free.filter(name=lock.holder_name))):
            return holder[0]
        free = free.order_by(F("turn_at").asc(nulls_last=True), "id")
    found = tx.query(free.exclude(reason__in=_BROKEN)[:1]) or tx.query(free[:1])
    if not found and fleet.due_at:  # it is still growing
        reconcile_fleet(tx, fleet)
        found = tx.query(free[:1])
    return found[0] if found else None


def _check_changeable(tx: Transaction, machine: Machine) -> None:
    """Raises Waiting while paused: the claim would get, and so freeze, the data as it was made before."""
    config = find_config(tx, machine)
    check_unpaused(require_cluster(tx, machine), machine, config)


def _explain_full(fleet: MachineFleet) -> str:
    if (state := find_condition(fleet, MACHINES_CREATED)).get("status") == "False":
        return f"{fleet.key} has no free Machine: {state['message']}"
    if fleet.notes.get("topology"):
        where = f'the topology of Cluster "{fleet.cluster_name}"'
        return f"Every Machine of {fleet.key} is claimed. Raise its replicas in {where}."
    scale = (
        f"kubectl scale {fleet.key.lower()} --namespace {fleet.namespace} --replicas "
        f"{fleet.spec['replicas'] + 1}"
    )
    return f"Every Machine of {fleet.key} is claimed. Raise its spec.replicas, as with `{scale}`."


def _check_request(tx: Transaction, caller: ApiToken, machine: Machine, request: Json) -> None:
    if caller.role == Role.REGISTRAR:
        config = find_config(tx, machine)
        if machine.control_plane or not config or reads_cluster_keys(config.spec):
            raise Forbidden(
                f"The data of {machine.fleet} may hold a cluster's key, which a registrar may not obtain."
            )
    role = "control-plane" if machine.control_plane else "worker"
    faults = (
        [Fault("role", f"must be {role}, as the fleet's Machines are")]
        if request.get("role", role) != role
        else []
    )
    for part, own in (("labels", machine.labels), ("annotations", machine.annotations)):
        faults += [
            Fault(f"{part}[{key}]", "contradicts the fleet's own")
            for key, value in request[part].items()
            if own.get(key, value) != value and key != names.CONTROL_PLANE_LABEL
        ]
    if faults:
        raise Invalid("Machine", request["name"], faults)


def _take(tx: Transaction, machine: Machine, host: str, message: str) -> None:
    machine.claimed, machine.host = True, host
    if machine.expected_node == machine.name:
        machine.expected_node = machine.host_name
    record_event(tx, machine, "Claimed", message)
    tx.wake(machine)
