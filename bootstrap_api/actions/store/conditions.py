"""Conditions: how an object says what it waits for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Fault, Unavailable
from bootstrap_api.models import ApiObject, Json
from bootstrap_api.schema.formats import format_time

# The types of condition that more than one module sets or reads. docs/conditions.md lists all of them.
INITIALIZED = "ControlPlaneInitialized"
REACHABLE = "WorkloadReachable"
CONFIG_READY = "BootstrapConfigReady"
UP_TO_DATE = "DataUpToDate"
WITHIN_SIZE = "DataWithinSizeLimit"
CHECKS_PASSED = "ConfigChecksPassed"
TOKEN_USABLE = "TokenUsable"
BOOT_SUCCEEDED = "BootSucceeded"
NODE_READY = "NodeReady"
NODE_MARKED = "NodeLabelsAndTaintsSet"
RETIRING = "Retiring"
AGENT_CONNECTED = "AgentConnected"
REBOOT_REQUIRED = "RebootRequired"
CERTIFICATES_EXPIRING = "CertificatesExpiring"
KEYS_ROTATING = "KeysRotating"
KUBEADM_CONFIG = "KubeadmConfigUpToDate"
KUBE_PROXY = "KubeProxyUpToDate"
NODES_HAVE_MACHINES = "NodesHaveMachines"
ETCD_HEALTHY = "EtcdMembersHealthy"
SERVING_APPROVED = "ServingCertificatesApproved"
SNAPSHOTS_CURRENT = "SnapshotsCurrent"
MACHINES_CREATED = "MachinesCreated"
SURGING = "Surging"
DATA_READY = "JoinDataReady"

# These record what a host or a cluster said. No reconcile could work them out again, so they are kept when
# a client writes the status.
OBSERVED = (
    BOOT_SUCCEEDED,
    TOKEN_USABLE,
    REACHABLE,
    "EndpointServesAnotherCluster",
    NODE_READY,
    NODE_MARKED,
    RETIRING,
    KUBE_PROXY,
    NODES_HAVE_MACHINES,
    ETCD_HEALTHY,
    SERVING_APPROVED,
    SNAPSHOTS_CURRENT,
)

_MESSAGE_CHARACTERS = 4096


class Waiting(Exception):
    """Something cannot be done yet. The message tells the operator what to do."""

    def __init__(
        self, reason: str, message: str, *, is_fault: bool = False, faults: Sequence[Fault] = ()
    ) -> None:
        super().__init__(message)
        self.reason, self.is_fault = reason, is_fault
        self.faults = faults  # those of a config that the message lists, with paths from its spec


@contextmanager
def unavailable_while_waiting() -> Iterator[None]:
    """Turns a wait into the 503 that tells a caller to ask again."""
    try:
        yield
    except Waiting as wait:
        raise Unavailable(str(wait), wait.reason) from None


def find_condition(obj: ApiObject, type_: str) -> Json:
    for condition in obj.status.get("conditions", ()):
        if condition["type"] == type_:
            return condition  # type: ignore[no-any-return]
    return {}


def fit_message(message: str) -> str:
    return message.replace("\0", "\\0")[:_MESSAGE_CHARACTERS]  # PostgreSQL stores no NUL


def set_condition(
    tx: Transaction, obj: ApiObject, type_: str, holds: bool | None, reason: str, message: str = ""
) -> bool:
    """Sets one condition, and returns whether its status or its reason is new. None is `Unknown`."""
    old, status = find_condition(obj, type_), "Unknown" if holds is None else str(holds)
    new = {
        "type": type_,
        "status": status,
        "reason": reason,
        "message": fit_message(message),
        "lastTransitionTime": old["lastTransitionTime"]
        if old.get("status") == status
        else format_time(tx.now),
        "observedGeneration": obj.generation,
    }
    conditions = obj.status.get("conditions", [])
    set_status(
        tx, obj, conditions=[new if c is old else c for c in conditions] if old else [*conditions, new]
    )
    return (old.get("status"), old.get("reason")) != (status, reason)


def report_wait(
    tx: Transaction, obj: ApiObject, type_: str, wait: Waiting | None, otherwise: str = "Ready"
) -> bool:
    """Sets a condition that holds unless there is a wait. Returns whether its status or reason is new."""
    return set_condition(tx, obj, type_, not wait, wait.reason if wait else otherwise, str(wait or ""))


def mark_observed(tx: Transaction, obj: ApiObject) -> None:
    """Brings every condition up to the object's generation, since kubectl ignores one that trails it."""
    conditions = [{**c, "observedGeneration": obj.generation} for c in obj.status["conditions"]]
    set_status(tx, obj, conditions=conditions, observedGeneration=obj.generation)


def clear_condition(tx: Transaction, obj: ApiObject, type_: str) -> None:
    if old := find_condition(obj, type_):
        set_status(tx, obj, conditions=[c for c in obj.status["conditions"] if c is not old] or None)


def set_status(tx: Transaction, obj: ApiObject, **fields: Any) -> None:
    """Replaces fields of the status. None removes one."""
    obj.status = {key: value for key, value in {**obj.status, **fields}.items() if value is not None}
    tx.save(obj)


def set_initialization(tx: Transaction, obj: ApiObject, **flags: bool) -> None:
    set_status(tx, obj, initialization={**obj.status.get("initialization", {}), **flags})
