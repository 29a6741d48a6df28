"""What goes into a machine's bootstrap data, and what comes out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from bootstrap_api.errors import Fault, list_faults
from bootstrap_api.names import Purpose

_FAULTS_IN_MESSAGE = 10


class Path(StrEnum):
    """The three ways into a cluster."""

    INIT = "init"
    CONTROL_PLANE_JOIN = "control-plane-join"
    WORKER_JOIN = "worker-join"


@dataclass(frozen=True)
class KeyPair:
    """PEM text. `certificate` is the public key for service accounts; `key` is empty where none is held."""

    certificate: str
    key: str = field(default="", repr=False)


@dataclass(frozen=True, repr=False)
class Profile:
    name: str
    spec: Mapping[str, Any]  # a HostProfile's, as stored


@dataclass(frozen=True, repr=False)
class SnapshotSource:
    """Where the first control plane of a lost cluster gets etcd's data."""

    url: str  # its boot URL
    ca: str
    size: int
    etcd_version: str
    bump: int


@dataclass(frozen=True, repr=False)
class Inputs:
    path: Path
    spec: Mapping[str, Any]  # a KubeadmConfig's, as stored
    version: str  # the Machine's, such as v1.34.3
    cluster_name: str
    endpoint: str = ""  # the Cluster's, as HOST:PORT with an IPv6 host in brackets
    cluster_network: Mapping[str, Any] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)  # the `bootstrap-api/` ones in force
    key_pairs: Mapping[Purpose, KeyPair] = field(default_factory=dict)  # a worker's: the CA, with no key
    ca_hashes: tuple[str, ...] = ()
    token: str = ""  # the generated one; unused where the spec has a token or a discovery file
    secrets: Mapping[tuple[str, str], bytes] = field(default_factory=dict)  # by Secret name and key
    profile: Profile | None = None
    image_repository: str = ""  # the control plane's; needed only with a profile
    control_plane_version: str = ""  # the KubeadmControlPlane's; needed only for file templates
    snapshot: SnapshotSource | None = None

    @property
    def profile_spec(self) -> Mapping[str, Any]:
        return self.profile.spec if self.profile else {}


@dataclass(frozen=True)
class Rendered:
    format: str
    data: str = field(repr=False)
    warnings: tuple[str, ...] = ()


class RenderError(Exception):
    """The inputs cannot become bootstrap data. The message names the field and quotes no secret."""


def refuse_faults(faults: Sequence[Fault]) -> None:
    if faults:
        raise RenderError(list_faults(faults, _FAULTS_IN_MESSAGE))


def without_empty(mapping: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the mapping without its empty values. `false` and `0` say something, so they stay."""
    return {key: value for key, value in mapping.items() if value or isinstance(value, int)}
