"""Gives a free Machine of a fleet to one host.

Claims hold the whole namespace, so no two get the same one.
"""

from dataclasses import dataclass
from functools import cached_property

from django.db.models import F

from bootstrap_api import names
from bootstrap_api.actions.clusters.status import check_unpaused, require_cluster
from bootstrap_api.actions.fleets.reconcile import reconcile_fleet
from bootstrap_api.actions.machines import lifecycle
from bootstrap_api.actions.machines.inputs import reads_cluster_keys
from bootstrap_api.actions.machines.objects import assign_machine
from bootstrap_api.actions.store.conditions import MACHINES_CREATED, Waiting, find_condition
from bootstrap_api.actions.store.digests import digest_text
from bootstrap_api.actions.store.lookups import (
    find_config,
    find_fleet,
    find_held_machine,
    find_host,
    spares_of,
)
from bootstrap_api.actions.store.transaction import Transaction, key_of
from bootstrap_api.errors import AlreadyExists, Conflict, Fault, Forbidden, Invalid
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

# Faults of one Machine, which its siblings do not share.
_BROKEN = ("WaitingForConfig", "TokenRevoked")
_BOOTING_HOST = "^@|-[0-9a-f]{10}$"


def claim_for_operator(tx: Transaction, caller: ApiToken, cluster: Cluster, request: Json) -> Machine:
    """Claims a Machine for a registration with `from`, or takes the one that a Host of that name holds.

    The caller has checked that no other Machine of the cluster has the host name.
    """
    name, fleet = request["name"], find_fleet(tx, cluster.namespace, request["from"])
    if fleet is None or fleet.cluster_name != cluster.name:
        fault = Fault("from", f'Cluster "{cluster.name}" has no {request["from"]}', "FieldValueNotFound")
        raise Invalid("Machine", name, [fault])
    host = find_host(tx, cluster.namespace, name, cluster.name)
    if host and (host.name, host.fleet) != (name, fleet.key):
        raise AlreadyExists(
            f'"{name}" belongs to Host "{host.name}". Claim under its name, from {host.fleet}.'
        )
    held = find_held_machine(tx, host) if host else None
    if held and held.fleet != fleet.key:
        raise AlreadyExists(f'Host "{name}" cannot claim yet. {explain_changed_fleet(held, fleet.key)}')
    booted = isinstance(fleet, MachineDeployment) and BootingHost(fleet, name).find_machine(tx)
    if booted and not held:
        raise AlreadyExists(f'The host with the id "{name}" has claimed Machine "{booted.name}" at boot.')
    if held and (held.registration_digest or (held.was_handed_out and caller.role == Role.REGISTRAR)):
        raise AlreadyExists(f'Host "{name}" holds Machine "{held.name}", which another request has claimed.')
    if (machine := held or find_free(tx, fleet)) is None:
        raise Conflict(explain_full(fleet))
    _check_request(tx, caller, machine, request)
    if any(key.startswith(names.OWN_PREFIX) for key in request["annotations"]):
        try:
            check_changeable(tx, machine)
        except Waiting as wait:
            raise Conflict(f"The claim's annotations would change the Machine's data. {wait}") from None
    document = machine.document()
    added = {
        part: {**request[part], **document["metadata"].get(part, {})} for part in ("labels", "annotations")
    }
    assign_machine(machine, {**document, "metadata": {**document["metadata"], **added}})
    machine.registered_by = caller.uid
    if held:
        tx.enqueue_reconcile(machine)
    else:
        lifecycle.record_claim(tx, machine, name, f'Claimed for the host "{name}".')
    if host:
        tx.enqueue_reconcile(host)
    return machine


@dataclass(frozen=True)
class BootingHost:
    """A host that calls with a MachineDeployment's credential and an id of its own."""

    fleet: MachineDeployment
    id: str

    @cached_property
    def digest(self) -> str:
        return digest_text(f"{self.fleet.uid}/{self.id}")

    @property
    def waiting_name(self) -> str:
        """The host name of a host that had to start before a Machine was free. It keeps that name."""
        return f"{self.fleet.name[:50].replace('.', '-').rstrip('-')}-{self.digest[:10]}"

    @property
    def waiting_instance_id(self) -> str:
        return f"i-{self.digest[-16:]}"

    @property
    def claimants(self) -> tuple[str, ...]:
        """What its Machine's `host` may be."""
        return "@" + self.digest, self.waiting_name, self.id.lower()

    def find_machine(self, tx: Transaction) -> Machine | None:
        """Returns the Machine that it claimed at boot, or that an operator claimed under its id."""
        namespace, cluster = self.fleet.namespace, self.fleet.cluster_name
        keys = [{"namespace": namespace, "host": host, "cluster_name": cluster} for host in self.claimants]
        tx.load(*(key_of(Machine, **key) for key in keys))
        found = (tx.find(Machine, **key) for key in keys)
        return next((machine for machine in found if machine and machine.fleet == self.fleet.key), None)


def list_claimed_at_boot(tx: Transaction, namespace: str) -> list[MachineDeployment]:
    """Returns the fleets of which some Machine's `host` was made from an id by `BootingHost`.

    A transaction asks once, however many Hosts it reconciles: it makes such claims before it reconciles any.
    """
    tx.flush(Machine)
    fleets = (find_fleet(tx, namespace, key) for key in tx.read_once(_list_fleet_keys, namespace))
    return [each for each in fleets if isinstance(each, MachineDeployment)]


def _list_fleet_keys(namespace: str) -> set[str]:
    claimed = Machine.objects.filter(host__isnull=False, namespace=namespace, host__regex=_BOOTING_HOST)
    return set(claimed.values_list("fleet", flat=True))


def find_free(tx: Transaction, fleet: MachineFleet) -> Machine | None:
    """Returns the unclaimed Machine that should go next, or None if the fleet is full."""
    free = spares_of(fleet).order_by("id")
    if isinstance(fleet, KubeadmControlPlane):
        lock = tx.get(InitLock, fleet.namespace, fleet.cluster_name)
        if lock and (holder := tx.pick(free.filter(name=lock.holder_name))):
            return holder[0]
        free = free.order_by(F("turn_at").asc(nulls_last=True), "id")
    found = tx.pick(free.exclude(reason__in=_BROKEN)[:1]) or tx.pick(free[:1])
    if not found and fleet.due_at:  # it is still growing
        reconcile_fleet(tx, fleet)
        found = tx.pick(free[:1])
    return found[0] if found else None


def check_changeable(tx: Transaction, machine: Machine) -> None:
    """Raises Waiting during a pause, when a claim would deliver data that was made before the claim."""
    config = find_config(tx, machine)
    check_unpaused(require_cluster(tx, machine), machine, config)


def explain_full(fleet: MachineFleet) -> str:
    if (state := find_condition(fleet, MACHINES_CREATED)).get("status") == "False":
        return f"{fleet.key} has no free Machine: {state['message']}"
    if fleet.topology_owner:
        where = f'the topology of Cluster "{fleet.cluster_name}"'
        return f"Every Machine of {fleet.key} is claimed. Raise its replicas in {where}."
    scale = (
        f"kubectl scale {fleet.key.lower()} --namespace {fleet.namespace} --replicas "
        f"{fleet.spec['replicas'] + 1}"
    )
    return f"Every Machine of {fleet.key} is claimed. Raise its spec.replicas, as with `{scale}`."


def explain_changed_fleet(held: Machine, wanted: str) -> str:
    return (
        f'It holds Machine "{held.name}" of {held.fleet} in Cluster "{held.cluster_name}". Retire or delete '
        f"that Machine, and it claims one of {wanted}."
    )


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
