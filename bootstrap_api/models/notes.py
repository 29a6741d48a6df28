"""Notes: the service's own records about an object, which are sealed with it and which no client sees.

A model declares each note as an attribute. The key is what is stored, so it cannot change between releases.
"""

from typing import Any, Generic, NotRequired, Protocol, TypedDict, TypeVar

T = TypeVar("T")


class _HasNotes(Protocol):
    def read_note(self, key: str) -> Any: ...

    def write_note(self, key: str, value: Any) -> None: ...


class Note(Generic[T]):
    """A JSON value, or None when it is absent. Assign a new value instead of changing the old one."""

    def __init__(self, key: str) -> None:
        self._key = key

    def __get__(self, obj: _HasNotes | None, owner: type) -> T | None:
        return obj.read_note(self._key) if obj else None

    def __set__(self, obj: _HasNotes, value: T | None) -> None:
        obj.write_note(self._key, value)


class Flag:
    """A note that is stored only while it is true."""

    def __init__(self, key: str) -> None:
        self._key = key

    def __get__(self, obj: _HasNotes | None, owner: type) -> bool:
        return bool(obj and obj.read_note(self._key))

    def __set__(self, obj: _HasNotes, value: bool) -> None:
        obj.write_note(self._key, value or None)


class StubShape(TypedDict):
    """What a stub was written for. Data of another shape is never given to its credential."""

    format: str
    ignitionVersion: str
    holdsKeys: bool


class StubRecord(TypedDict):
    shape: StubShape
    url: str
    ca: str
    warnings: list[str]


class DataRecord(TypedDict):
    inputs: str  # the digest of what the data was made from
    holdsKeys: bool
    size: int
    warnings: list[str]
    text: NotRequired[str]  # the data itself, when the Secret shows a stub


class PreparationRecord(TypedDict):
    """The first part of a stub's data under a HostProfile. The DataRecord then describes the second."""

    inputs: str
    text: str
    isScript: NotRequired[bool]  # both parts are for a host that is already installed


class Preparation(TypedDict):
    since: str  # when the host fetched its preparation
    steps: list[str]  # those that it has begun


class PoolTokenRecord(TypedDict):
    id: str
    expires: str | None  # None for a token that the config supplies


class TopologyOwner(TypedDict):
    cluster: str
    outline: Any  # the fields that the topology last wrote


class AddonAttempt(TypedDict):
    """How far the resources that a ClusterResourceSet has yet to apply to a cluster have got."""

    digest: str  # of those resources
    done: dict[str, list[int]]  # by a resource's digest, the numbers of the objects that the cluster has
    position: int  # of the next object in this pass
    failedPasses: int
    passHasFailed: bool
    problem: list[str] | None  # a reason and a message
    dueAt: str | None  # None if only an edit can help


class AddonRecord(TypedDict):
    applied: dict[str, str]  # by `KIND/NAME`, the digest of each resource that is wholly applied
    attempt: NotRequired[AddonAttempt]


class PlaneSettings(TypedDict):
    """The part of a KubeadmControlPlane that belongs in the cluster's kubeadm-config."""

    version: str
    configuration: dict[str, Any]
    # What `configuration` goes back to after a join, since some control plane lacks a file that it names.
    betweenJoins: NotRequired[dict[str, Any]]


class ClusterContent(TypedDict):
    """What the service had written into a cluster when a snapshot was taken."""

    configuration: dict[str, Any]  # in kubeadm-config
    addons: dict[str, dict[str, str]]  # `applied` of each AddonRecord
    kubeProxy: dict[str, str]  # these parts of a control plane's Applied
    nodes: list[str]  # those that had a Machine


class AgentRecord(TypedDict):
    """What an agent has last said."""

    program: str  # its own digest
    versions: dict[str, str]


class AgentTicket(TypedDict):
    credential: str
    until: str


class AgentTask(TypedDict):
    """The step that an agent has been given."""

    id: str
    operation: str
    state: str  # `assigned`, or what the agent has reported
    since: str  # when it last had news
    message: str
    work: str  # what the agent is sent, until it has begun
    wanted: "Applied | None"  # a success records `fields` of this as applied
    fields: list[str]
    before: str  # for the step's own check


class Applied(TypedDict):
    """What a host was given."""

    version: str
    parts: dict[str, str]  # a digest for each field; empty if they are unknown


class Retirement(TypedDict):
    operation: str  # its name
    isBlocked: bool  # it may need a person
