"""Operation: work that takes steps and disturbs a cluster."""

from bootstrap_api.names import CLUSTER_NAME_LABEL
from bootstrap_api.schema import formats
from bootstrap_api.schema.conditions import CONDITIONS, OBSERVED_GENERATION, TIMESTAMP
from bootstrap_api.schema.kind import OWN_GROUP, Schema, Stored
from bootstrap_api.schema.nodes import BOOLEAN, COUNT, TEXT, ListOf, Record, Text, always, one_of, required
from bootstrap_api.schema.report import Report

# Every type has these. The others are options, which a type must list.
COMMON_FIELDS = ("clusterName", "type", "machines")

_SPEC = Record(
    {
        "clusterName": required(Text(formats.cluster_name)),
        "type": required(TEXT),
        "machines": ListOf(Text(formats.subdomain, keep_empty=True)),
        "force": BOOLEAN,
        "reset": BOOLEAN,
        "snapshot": Text(formats.subdomain),
    }
)
_TIMES = {"startedAt": TIMESTAMP, "finishedAt": TIMESTAMP}
_STEP = Record(
    {
        "name": TEXT,
        "machine": TEXT,
        "host": TEXT,
        "stage": COUNT,
        **_TIMES,
        "message": TEXT,
        "blocked": BOOLEAN,
        "committed": BOOLEAN,
    }
)
_STATUS = Record(
    {
        "phase": one_of("Pending", "Running", "Blocked", "Succeeded", "Failed", "Cancelled"),
        "message": TEXT,
        "awaitsOperator": BOOLEAN,
        "steps": ListOf(_STEP),
        **_TIMES,
        "conditions": CONDITIONS,
        "observedGeneration": OBSERVED_GENERATION,
    }
)


def _rules(operation: Stored, old: Stored | None, report: Report) -> None:
    spec = operation.get("spec", {})
    if cluster := spec.get("clusterName"):
        operation["metadata"].setdefault("labels", {})[CLUSTER_NAME_LABEL] = cluster
    for index, name in enumerate(spec.get("machines", ())):
        if not name:  # as from an unset variable. Dropping it could leave none, which means every host.
            report.fault(("spec", "machines", index), "must not be empty")
    for field in (*COMMON_FIELDS, "snapshot"):
        if old and old["spec"].get(field) != spec.get(field):
            report.forbid(("spec", field), "is immutable")


SCHEMA = Schema(
    group=OWN_GROUP,
    kind="Operation",
    plural="operations",
    fields={"spec": always(_SPEC)},
    status=_STATUS,
    rules=_rules,
)
