"""`up --prune`: takes the Hosts that have left the files out of the cluster.

A Host is deleted last, so that a later `up --prune` goes on where an earlier one has stopped.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from bootstrap_api.client.inventory import OWN_API, Inventory, Member
from bootstrap_api.client.operations import wait_for_operation
from bootstrap_api.client.output import tell, warn
from bootstrap_api.client.service import Json, Refused, Service
from bootstrap_api.client.ssh.hosts import SshHosts
from bootstrap_api.client.up.hosts import WIPE_SECONDS, Look, call_host
from bootstrap_api.client.up.looking import Survey
from bootstrap_api.client.up.manifests import Wanted
from bootstrap_api.errors import Refusal
from bootstrap_api.names import PROGRAM
from bootstrap_api.render.profile.virtual_ip import asks_for_virtual_ip
from bootstrap_api.schema.paths import section
from bootstrap_api.schema.reading.documents import Document


def check_prunable(
    service: Service, documents: Sequence[Document], wanted: Wanted, inventory: Inventory, survey: Survey
) -> None:
    left = wanted.list_left(inventory)
    reasons = list(_find_harm(wanted, inventory, left, survey))
    for member in left:
        if member.has_joined and member.name not in survey.looks:  # it would keep its keys, and be forgotten
            retire = (
                f"{PROGRAM} machine retire {member.name} --cluster {wanted.name} --force{service.options}"
            )
            reasons.append(
                f'"{member.name}" cannot be reset. {survey.problems[member.name]} If its Node is gone for '
                f"good, run `{retire}`, and then this again."
            )
        for each in documents:
            if section(each.value, "metadata").get("name") == member.name and "ssh" in section(
                each.value, "spec"
            ):
                reasons.append(f'{each.locate()} has the name of Host "{member.name}", and is no Host.')
        for name in wanted.hosts:
            if _are_one_host(survey.seen.get(name), survey.seen.get(member.name)):
                reasons.append(f'"{member.name}" is the same host as "{name}". Give that Host its old name.')
    if reasons:
        raise Refusal("Nothing was changed, since --prune is refused:", *(f"  {each}" for each in reasons))


def _find_harm(wanted: Wanted, inventory: Inventory, left: Sequence[Member], survey: Survey) -> Iterator[str]:
    """Yields what the rest of the cluster would lose."""
    planes = {name for name, each in inventory.hosts.items() if each.is_control_plane and each.has_joined}
    if planes and planes <= {member.name for member in left}:
        yield "The files hold none of the control planes that run."
    resolved = (each for look in survey.seen.values() for each in look.facts.addresses("endpoint"))
    endpoint = {str(each) for each in resolved if not each.is_loopback}
    leaving = {each["address"] for member in left for each in member.status.get("addresses", ())}
    if (
        endpoint
        and endpoint <= leaving
        and not asks_for_virtual_ip(section(wanted.cluster, "metadata", "annotations"))
    ):
        yield f"The endpoint {inventory.endpoint} leads only to a host that has left the files."
    specs = (each["spec"] for each in wanted.applied["operations"] if each["spec"]["type"] == "Retire")
    retired = Counter(_name_fleet(inventory.machines[name]) for spec in specs for name in spec["machines"])
    for fleet in retired - Counter(_name_fleet(member.machine) for member in left if member.has_joined):
        yield f"{fleet} would lose more Machines than Hosts have left. Lower its `replicas` by fewer."


def _name_fleet(machine: Json) -> str:
    return "".join(
        f"{each['kind']}/{each['name']}" for each in machine["metadata"].get("ownerReferences", ())[:1]
    )


def _are_one_host(look: Look | None, other: Look | None) -> bool:
    """Clones share a machine id, and containers a boot id."""
    return bool(
        look
        and other
        and (look.machine_id, look.facts.text("boot")) == (other.machine_id, other.facts.text("boot"))
    )


def prune_hosts(
    service: Service, cluster: str, left: Sequence[Member], hosts: SshHosts, timeout: int | None
) -> None:
    for member in sorted(left, key=lambda each: each.is_control_plane):
        connection, machine = hosts.open.get(member.destination), service.locate("machines", member.name)
        host = service.locate("hosts", member.name, root=OWN_API)
        if member.reason() == "HostNameTaken":  # that Machine is not its own, and may run on its host
            service.call("DELETE", host)
            warn(f'Host "{member.name}" is deleted. The Machine of that name stays.')
            continue
        if connection and member.has_joined:
            call_host(connection, member.uid, "mark_if_node")
        if member.machine:
            retired = service.call("POST", f"{machine}/retire", {"cluster": cluster}).json()
            if operation := retired.get("operation"):
                wait_for_operation(service, operation, timeout)
        is_wiped = connection and call_host(connection, member.uid, "leave", timeout=WIPE_SECONDS)
        service.call("DELETE", host)
        try:  # the Host has claimed the Machine that took the place of its own
            service.call("DELETE", machine, {"cluster": cluster})
        except Refused as refusal:
            if refusal.code != 404:
                raise
        if is_wiped:
            tell(f'Host "{member.name}" is retired, and {member.destination} is reset.')
        else:
            warn(f'Host "{member.name}" is deleted. Nothing was changed on {member.destination}.')
