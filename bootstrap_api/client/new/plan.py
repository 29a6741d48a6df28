"""What the manifests of a new or imported cluster are to say."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import NamedTuple

from bootstrap_api.schema.nodes import Object


class PlannedHost(NamedTuple):
    name: str
    fleet: str  # as KIND/NAME
    ssh: str
    values: Mapping[str, str] = MappingProxyType({})


class PlannedFleet(NamedTuple):
    name: str
    replicas: int
    version: str
    config: Object  # a KubeadmConfig's spec
    profile: Object | None = None  # if it is not the Cluster's


@dataclass
class Plan:
    name: str
    namespace: str | None
    control_planes: int
    workers: int
    virtual_ip: bool
    is_ignition: bool = False
    is_running: bool = False  # it is being imported
    version: str = ""
    endpoint: Object = field(default_factory=dict)
    network: Object = field(default_factory=dict)  # the Cluster's `clusterNetwork`
    profile: Object = field(default_factory=dict)  # a HostProfile's spec
    control_plane: Object = field(default_factory=dict)  # a KubeadmConfig's spec, and so is the next
    worker: Object = field(default_factory=dict)
    fleets: list[PlannedFleet] = field(default_factory=list)  # in place of the one for `workers`
    control_plane_annotations: dict[str, str] = field(default_factory=dict)
    hosts: list[PlannedHost] = field(default_factory=list)
    addons: list[tuple[str, str]] = field(default_factory=list)  # each file's name and text
    losses: list[str] = field(default_factory=list)  # what a kubeadm file says and the manifests do not
    advice: list[str] = field(default_factory=list)
