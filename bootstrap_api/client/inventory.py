"""A cluster's Hosts that have an SSH destination, each with its Machine."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from bootstrap_api import names
from bootstrap_api.client.service import Json, Refused, Service

OWN_API, CLUSTER_API = "/apis/bootstrap-api/v1", "/apis/cluster.x-k8s.io/v1beta2"
FLEET_APIS = {
    "KubeadmControlPlane": "/apis/controlplane.cluster.x-k8s.io/v1beta2",
    "MachineDeployment": CLUSTER_API,
    "MachineSet": CLUSTER_API,
}


@dataclass(frozen=True)
class Member:
    host: Json
    machine: Json  # empty while the Host has none

    @property
    def name(self) -> str:
        return str(self.host["metadata"]["name"])

    @property
    def uid(self) -> str:
        return str(self.host["metadata"]["uid"])

    @property
    def destination(self) -> str:
        return str(self.host["spec"]["ssh"])

    @property
    def is_control_plane(self) -> bool:
        return bool(self.host["spec"]["from"].startswith("KubeadmControlPlane/"))

    @property
    def status(self) -> Json:
        return dict(self.machine.get("status", {}))

    @property
    def has_joined(self) -> bool:
        return "nodeRef" in self.status

    @cached_property
    def conditions(self) -> dict[str, Json]:
        """The Machine's by type, or else the Host's."""
        listed = (self.machine or self.host).get("status", {}).get("conditions", ())
        return {each["type"]: each for each in listed}

    def reason(self, type_: str = "Ready") -> str:
        return str(self.conditions.get(type_, {}).get("reason", ""))


@dataclass(frozen=True)
class Inventory:
    cluster: Json  # empty if there is no such Cluster
    hosts: dict[str, Member]
    machines: dict[str, Json] = field(default_factory=dict)  # all of the cluster's, by name

    @classmethod
    def read(cls, service: Service, cluster: str, fleets: Collection[str] = ()) -> Self:
        """A Host without a Machine counts if it is from one of `fleets`."""
        hosts = service.call("GET", service.locate("hosts", root=OWN_API)).json()["items"]
        hosts, machines = [host for host in hosts if "ssh" in host["spec"]], {}
        if hosts or fleets:
            query = {"labelSelector": f"{names.CLUSTER_NAME_LABEL}={cluster}"}
            listed = service.call("GET", service.locate("machines", root=CLUSTER_API), query).json()["items"]
            machines = {machine["metadata"]["name"]: machine for machine in listed}
        held = ((host, host.get("status", {}).get("machineName")) for host in hosts)
        own = {
            host["metadata"]["name"]: Member(host, machines.get(name, {}))
            for host, name in held
            if (name in machines if name else host["spec"]["from"] in fleets)
        }
        return cls(find_object(service, CLUSTER_API, "clusters", cluster), own, machines)

    @property
    def endpoint(self) -> str:
        """The host of the Cluster's endpoint."""
        return str(self.cluster.get("spec", {}).get("controlPlaneEndpoint", {}).get("host", ""))

    @property
    def is_initialized(self) -> bool:
        return bool(self.cluster.get("status", {}).get("initialization", {}).get("controlPlaneInitialized"))


def find_object(service: Service, root: str, plural: str, name: str) -> Json:
    """Returns nothing if there is no such object."""
    try:
        return dict(service.call("GET", service.locate(plural, name, root=root)).json())
    except Refused as refusal:
        if refusal.code != 404:
            raise
        return {}
