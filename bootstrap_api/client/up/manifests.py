"""What the files ask for, as the service has read them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from bootstrap_api.client.applying import send_documents
from bootstrap_api.client.inventory import FLEET_APIS, Inventory, Member, find_object
from bootstrap_api.client.output import warn
from bootstrap_api.client.service import Json, Service
from bootstrap_api.errors import Refusal
from bootstrap_api.schema.reading.documents import Document


@dataclass(frozen=True)
class Wanted:
    applied: Json  # the reply to a dry run

    def list(self, *kinds: str) -> Sequence[Json]:
        return [each for each in self.applied["objects"] if each["kind"] in kinds]

    @property
    def cluster(self) -> Json:
        return self.list("Cluster")[0]

    @property
    def name(self) -> str:
        return str(self.cluster["metadata"]["name"])

    @cached_property
    def replicas(self) -> dict[str, int]:
        """By each fleet's KIND/NAME."""
        return {_name_fleet(each): each["spec"].get("replicas", 1) for each in self.list(*FLEET_APIS)}

    @cached_property
    def hosts(self) -> dict[str, Json]:
        """Those that have a destination, by name."""
        return {each["metadata"]["name"]: each for each in self.list("Host") if "ssh" in each["spec"]}

    def list_left(self, inventory: Inventory) -> Sequence[Member]:
        """Returns the cluster's Hosts that the files no longer hold."""
        named = {each["metadata"]["name"] for each in self.list("Host")}
        return [member for name, member in inventory.hosts.items() if name not in named]


def read_wanted(service: Service, documents: Sequence[Document]) -> Wanted:
    """Refuses files that `up` could not bring about. Later calls go to their Cluster's namespace."""
    wanted = Wanted(send_documents(service, documents, {"dryRun": "All"}))
    if (count := len(wanted.list("Cluster"))) != 1:
        warn(*wanted.applied["warnings"])  # which may name a typo
        raise Refusal(f"`up` takes all the manifests of one Cluster, and these files hold {count} Clusters.")
    if (namespace := wanted.cluster["metadata"]["namespace"]) != service.namespace:
        service.namespace, service.options = namespace, f" -n {namespace}"
    for fleet in wanted.list(*FLEET_APIS):
        selected = re.search("/cluster-name=([^,]+)", fleet.get("status", {}).get("selector", ""))
        if (owner := fleet["spec"].get("clusterName") or (selected and selected[1])) not in (
            None,
            wanted.name,
        ):
            raise Refusal(
                f'Nothing was changed, since {_name_fleet(fleet)} is in Cluster "{owner}", and not in '
                f'"{wanted.name}". A Cluster cannot be renamed, and another needs fleets of other names.'
            )
    for name, host in wanted.hosts.items():
        if host["spec"]["from"] not in wanted.replicas or host["metadata"]["namespace"] != namespace:
            raise Refusal(
                f'Host "{name}" is from {host["spec"]["from"]}, which the files do not hold in its namespace.'
            )
        if Member(host, {}).reason() == "FleetChanged":  # its old fleet would shrink by any Machine
            raise Refusal(
                f'Nothing was changed, since "{name}" cannot move to {host["spec"]["from"]} while it has a '
                "Machine of another fleet. Remove its Host with --prune, and then add it again."
            )
    for fleet, count in Counter(host["spec"]["from"] for host in wanted.list("Host")).items():
        if count > wanted.replicas.get(fleet, count):
            raise Refusal(f"{fleet} has {count} Hosts. Raise its `replicas` to that, or remove a Host.")
    return wanted


def keep_replicas(
    service: Service, documents: Sequence[Document], wanted: Wanted, left: Sequence[Member]
) -> bool:
    """Takes back a lowering of `replicas` where a Host has left, and returns whether there was one.

    The fleet would choose a Machine to retire, and perhaps that of a Host which is to stay.
    """
    by_fleet, has_changed = {_name_fleet(each.value): each.value for each in documents}, False
    for fleet in {member.host["spec"]["from"] for member in left} & wanted.replicas.keys():
        kind, _, name = fleet.partition("/")
        stored = find_object(service, FLEET_APIS[kind], f"{kind.lower()}s", name).get("spec", {})
        if stored.get("replicas", 0) > wanted.replicas[fleet]:
            if fleet not in by_fleet:
                raise Refusal(f"{fleet} is to shrink, and a Host of it has left the files. Add --prune.")
            by_fleet[fleet]["spec"]["replicas"], has_changed = stored["replicas"], True
    return has_changed


def _name_fleet(value: Json) -> str:
    metadata = value.get("metadata")
    return f"{value.get('kind')}/{isinstance(metadata, dict) and metadata.get('name')}"
