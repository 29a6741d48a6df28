"""Keeps the index of Hosts by id and by SSH destination. Writing it needs the whole namespace."""

from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Conflict
from bootstrap_api.models import Host, HostId, Json
from bootstrap_api.schema.hosts.destinations import parse_destination
from bootstrap_api.schema.hosts.ids import canonical_id

_DESTINATION = "ssh/"  # no id has a slash


def release_ids(tx: Transaction, host: Host, spec: Json) -> None:
    """Frees the Host's ids that its next spec lacks. A repeat is safe."""
    for id_ in list_ids(host.spec) - list_ids(spec):
        if (row := tx.get(HostId, host.namespace, id_)) and row.host_name == host.name:
            tx.delete(row)


def take_ids(tx: Transaction, host: Host, spec: Json) -> None:
    """Gives the Host the ids of its next spec, or raises Conflict if one is another's. A repeat is safe."""
    release_ids(tx, host, spec)
    for id_ in sorted(list_ids(spec)):
        if (row := tx.get(HostId, host.namespace, id_)) is None:
            tx.save(HostId(namespace=host.namespace, name=id_, host_name=host.name))
        elif row.host_name != host.name:
            whose = f'which belongs to Host "{row.host_name}".'
            if id_.startswith(_DESTINATION):
                advice = "Correct it, or keep that name if this is the same host."
                raise Conflict(f'Host "{host.name}" has the destination "{spec["ssh"]}", {whose} {advice}')
            raise Conflict(f'Host "{host.name}" has the id "{id_}", {whose}')


def are_disjoint(spec: Json, other: Json) -> bool:
    """Returns whether both specs have ids or a destination, and none in common."""
    ours, theirs = list_ids(spec), list_ids(other)
    return bool(ours and theirs) and ours.isdisjoint(theirs)


def list_ids(spec: Json) -> set[str]:
    destinations = [_DESTINATION + parse_destination(spec["ssh"]).place] if spec.get("ssh") else []
    return {*map(canonical_id, spec.get("ids", ())), *destinations}
