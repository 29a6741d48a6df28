"""A Cluster's `spec.topology`, as far as it can be checked without its ClusterClass."""

from bootstrap_api.schema import formats
from bootstrap_api.schema.conditions import GATES, TIMESTAMP
from bootstrap_api.schema.health_checks import COUNT_OR_PERCENTAGE, health_check
from bootstrap_api.schema.machine_spec import DELETION, DELETION_MOVES, TAINTS, VERSION, check_worker_taints
from bootstrap_api.schema.metadata import TEMPLATE_METADATA
from bootstrap_api.schema.nodes import (
    BOOLEAN,
    COUNT,
    TEXT,
    TEXTS,
    V1BETA1,
    Anything,
    ListOf,
    Move,
    Node,
    Object,
    Record,
    Text,
    one_of,
    only,
    required,
)
from bootstrap_api.schema.paths import Path
from bootstrap_api.schema.report import Report

_VARIABLES = ListOf(
    Record(
        {
            "name": required(TEXT),
            "value": required(Anything(secret=True)),
            "definitionFrom": only(V1BETA1, TEXT),
        }
    ),
    unique=("name",),
)
_STRATEGY = Record(
    {
        "type": one_of("RollingUpdate", "OnDelete"),
        "rollingUpdate": Record({"maxSurge": COUNT_OR_PERCENTAGE, "maxUnavailable": COUNT_OR_PERCENTAGE}),
    }
)
_EVERY_FLEET: dict[str, Node] = {
    "metadata": TEMPLATE_METADATA,
    "replicas": COUNT,
    "deletion": DELETION,
    "taints": TAINTS,
    "variables": Record({"overrides": _VARIABLES}),
}
_WORKER_FLEET: dict[str, Node] = {
    **_EVERY_FLEET,
    "class": required(TEXT),
    "name": required(Text(formats.cluster_name)),
    "minReadySeconds": COUNT,
}


def _health_check(**remediation: Node) -> Record:
    return health_check({"enabled": BOOLEAN}, remediation, Move("enabled", "enable"))


_CONTROL_PLANE = Record(
    {
        **_EVERY_FLEET,
        "healthCheck": _health_check(),
        "readinessGates": GATES,
        "rollout": Record({"after": TIMESTAMP}),
    },
    moves=(*DELETION_MOVES, Move("healthCheck", "machineHealthCheck")),
)
_MACHINE_DEPLOYMENT = Record(
    {
        **_WORKER_FLEET,
        "deletion": Record({**DELETION.fields, "order": one_of("Random", "Newest", "Oldest")}),
        "failureDomain": TEXT,
        "healthCheck": _health_check(maxInFlight=COUNT_OR_PERCENTAGE),
        "readinessGates": GATES,
        "rollout": Record({"after": TIMESTAMP, "strategy": _STRATEGY}),
    },
    moves=(
        *DELETION_MOVES,
        Move("rollout.strategy", "strategy"),
        Move("deletion.order", "strategy.rollingUpdate.deletePolicy"),
        Move("healthCheck.remediation.maxInFlight", "strategy.remediation.maxInFlight"),
        Move("healthCheck", "machineHealthCheck"),
    ),
)
_MACHINE_POOL = Record({**_WORKER_FLEET, "failureDomains": TEXTS}, moves=DELETION_MOVES)

TOPOLOGY = Record(
    {
        "classRef": required(
            Record({"name": required(Text(formats.subdomain)), "namespace": Text(formats.dns_label)})
        ),
        "version": required(VERSION),
        "controlPlane": _CONTROL_PLANE,
        "workers": Record(
            {
                "machineDeployments": ListOf(_MACHINE_DEPLOYMENT, unique=("name",)),
                "machinePools": ListOf(_MACHINE_POOL, unique=("name",)),
            }
        ),
        "variables": _VARIABLES,
        "rolloutAfter": only(V1BETA1, TIMESTAMP),
    },
    moves=(Move("classRef.name", "class"), Move("classRef.namespace", "classNamespace")),
)


def check_topology(topology: Object, path: Path, report: Report) -> None:
    """Also gives the version its `v`."""
    if "version" in topology:
        topology["version"] = formats.with_v(topology["version"])
    for kind, fleets in topology.get("workers", {}).items():
        for index, fleet in enumerate(fleets):
            at = (*path, "workers", kind, index)
            check_worker_taints(fleet, at, report)
            rolling = fleet.get("rollout", {}).get("strategy", {}).get("rollingUpdate", {})
            if all(rolling.get(name) in (0, "0%") for name in ("maxSurge", "maxUnavailable")):
                at = (*at, "rollout", "strategy", "rollingUpdate", "maxUnavailable")
                report.fault(at, "cannot be 0 when maxSurge is 0")
