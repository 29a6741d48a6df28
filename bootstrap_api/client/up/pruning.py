"""`up --prune`: takes the Hosts that have left the files out of the cluster.

A Host is deleted last, so that a later `up --prune` goes on where an earlier one has stopped.
"""

from collections.abc import Mapping, Sequence

from bootstrap_api.client.inventory import OWN_API, Inventory, Member
from bootstrap_api.client.operations import wait_for_operation
from bootstrap_api.client.output import tell, warn
from bootstrap_api.client.service import Refused, Service
from bootstrap_api.client.ssh.hosts import SshHosts
from bootstrap_api.client.up.hosts import WIPE_SECONDS, Look, call_host
from bootstrap_api.errors import Refusal
from bootstrap_api.names import PROGRAM


def check_prunable(
    service: Service, inventory: Inventory, left: Sequence[Member], looks: Mapping[str, Look]
) -> None:
    """Refuses a node that could not be reset: it would keep its keys, and nothing would remember it."""
    planes = {name for name, each in inventory.hosts.items() if each.is_control_plane and each.has_joined}
    if planes and planes <= {member.name for member in left}:
        raise Refusal("Nothing was changed, since the files hold none of the control planes that run.")
    for member in left:
        look, known = looks.get(member.name), member.status.get("nodeInfo", {}).get("machineID")
        if member.has_joined and not (look and known in (None, "", look.machine_id)):
            cluster = inventory.cluster["metadata"]["name"]
            retire = f"{PROGRAM} machine retire {member.name} --cluster {cluster} --force{service.options}"
            cause = "is another host now" if look else "cannot be reached"
            raise Refusal(
                f'Nothing was changed. {member.destination} {cause}, so "{member.name}" cannot be reset.',
                f"If its host is gone for good, run `{retire}`, and then this again.",
            )


def prune_hosts(
    service: Service, cluster: str, left: Sequence[Member], hosts: SshHosts, timeout: int | None
) -> None:
    for member in sorted(left, key=lambda each: each.is_control_plane):
        connection, machine = hosts.open.get(member.destination), service.locate("machines", member.name)
        if connection and member.has_joined:
            call_host(connection, member.uid, "mark")
        if member.machine:
            retired = service.call("POST", f"{machine}/retire", {"cluster": cluster}).json()
            if operation := retired.get("operation"):
                wait_for_operation(service, operation, timeout)
        is_wiped = connection and call_host(connection, member.uid, "leave", timeout=WIPE_SECONDS)
        service.call("DELETE", service.locate("hosts", member.name, root=OWN_API))
        try:  # the Host has claimed the Machine that took the place of its own
            service.call("DELETE", machine, {"cluster": cluster})
        except Refused as refusal:
            if refusal.code != 404:
                raise
        if is_wiped:
            tell(f'Host "{member.name}" is retired, and {member.destination} is reset.')
        else:
            warn(f'Host "{member.name}" is deleted. Nothing was changed on {member.destination}.')
