"""What writing or deleting a Host does."""

from bootstrap_api.actions.fleets import replicas
from bootstrap_api.actions.fleets.topology_admission import Arriving
from bootstrap_api.actions.hosts import ids
from bootstrap_api.actions.machines.approval import check_credential_approved
from bootstrap_api.actions.machines.credentials import revoke_credential
from bootstrap_api.actions.store.conditions import Waiting, find_condition
from bootstrap_api.actions.store.lookups import find_fleet, find_held_machine
from bootstrap_api.actions.store.statements import Key
from bootstrap_api.actions.store.transaction import Transaction, key_of
from bootstrap_api.errors import Conflict
from bootstrap_api.models import Host, HostId, Json, Machine
from bootstrap_api.schema.hosts.values import describe_references
from bootstrap_api.schema.report import Report


def check_host(tx: Transaction, stored: Json, old: Host | None, arriving: Arriving, report: Report) -> None:
    """Frees ids before any Host of the request is written, so that one apply can move an id to another."""
    if old:
        _refuse_namesake(tx, old, stored["spec"])
        ids.release_ids(tx, old, stored["spec"])


def _refuse_namesake(tx: Transaction, old: Host, spec: Json) -> None:
    """Keeps a second cluster's manifests from overwriting the first one's Host of the same name."""
    if spec["from"] == old.fleet or not ids.are_disjoint(old.spec, spec):
        return
    was, new = (find_fleet(tx, old.namespace, key) for key in (old.fleet, spec["from"]))
    if was and not (new and new.cluster_name == was.cluster_name):
        raise Conflict(
            f'Host "{old.name}" is in Cluster "{was.cluster_name}", and has other ids or another '
            "destination. Give this one another name or namespace. If it is the same host, change those and "
            "its fleet one after the other."
        )


def list_reads(namespace: str, stored: Json, old: Host | None) -> list[Key]:
    is_settled = old and _is_settled(old, stored)
    wanted = () if is_settled else ids.list_ids(stored["spec"])
    keys = [key_of(HostId, namespace=namespace, name=id_) for id_ in wanted]
    if old and old.machine_name and (old.spec.get("ssh") or not is_settled):
        keys.append(key_of(Machine, namespace=namespace, name=old.machine_name))
    return keys


def _is_settled(host: Host, stored: Json) -> bool:
    """Returns whether the write changes nothing of a Host that holds a Machine of its fleet."""
    labels, annotations = (stored["metadata"].get(part) or {} for part in ("labels", "annotations"))
    is_same = (host.spec, host.labels, host.annotations) == (stored["spec"], labels, annotations)
    has_machine = host.machine_name and find_condition(host, "Ready").get("reason") != "FleetChanged"
    return bool(is_same and has_machine)


def write_host(tx: Transaction, host: Host, stored: Json) -> None:
    """An inventory is applied whole for each edit, so a settled Host is not reconciled."""
    if _is_settled(host, stored):
        host.assign(stored)
        machine = find_held_machine(tx, host) if host.spec.get("ssh") else None
        if machine and machine.due_at and machine.due_at <= tx.now:
            tx.enqueue_reconcile(machine)  # so that `up`'s plan has a renewal that no sweep has started yet
        return
    ids.take_ids(tx, host, stored["spec"])
    host.assign(stored)
    host.fleet = host.spec["from"]
    tx.enqueue_reconcile(host)
    if machine := find_held_machine(tx, host):
        tx.enqueue_reconcile(machine)
        if machine.fleet != host.fleet and (fleet := find_fleet(tx, host.namespace, machine.fleet)):
            replicas.remove_machines(tx, fleet, Machine.objects.filter(replicas.UNTOUCHED, id=machine.id))


def delete_host(tx: Transaction, host: Host) -> None:
    """Frees its ids. Its Machine stays claimed under its name, so the same Host would hold it again."""
    ids.release_ids(tx, host, {})
    if machine := find_held_machine(tx, host):
        try:
            if not machine.is_done:
                check_credential_approved(tx, machine)
        except Waiting:  # without the Host, nothing would hold back a stub that was fetched while approved
            revoke_credential(tx, machine)
        machine.held_by = None
        machine.last_host_values = describe_references(host.name, host.spec.get("values", {}))
        tx.enqueue_reconcile(machine)
