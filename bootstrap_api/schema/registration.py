"""The body of a request that registers one machine."""

from dataclasses import replace

from bootstrap_api.names import CONTROL_PLANE_LABEL
from bootstrap_api.schema import formats
from bootstrap_api.schema.kind import Admitted, check_size, conclude
from bootstrap_api.schema.kubeadm_rules import check_kubeadm_spec
from bootstrap_api.schema.kubeadm_spec import KUBEADM_SPEC
from bootstrap_api.schema.machine_spec import VERSION
from bootstrap_api.schema.metadata import ANNOTATIONS, LABELS, check_our_annotations
from bootstrap_api.schema.nodes import V1BETA2, Object, Record, Text, one_of, required
from bootstrap_api.schema.paths import Key, printable
from bootstrap_api.schema.report import Report
from bootstrap_api.schema.versions import shape

REGISTRATION = Record(
    {
        "name": required(Text(formats.subdomain)),
        "role": required(one_of("worker", "control-plane")),
        "version": required(VERSION),
        "configTemplate": Text(formats.subdomain),
        "config": shape(KUBEADM_SPEC, V1BETA2),
        "labels": replace(LABELS, keep_empty=True, default={}),
        "annotations": replace(ANNOTATIONS, keep_empty=True, default={}),
    },
    keep_empty=True,
    rule=check_our_annotations,
)


def admit_registration(body: Object) -> Admitted:
    """The result always has `labels`, `annotations`, and exactly one of `configTemplate` and `config`."""
    name = printable(body["name"]) if isinstance(body.get("name"), str) else ""
    check_size(body, "Machine", name)
    report = Report()
    registration = REGISTRATION.check(body, (), report) or {}
    if "version" in registration:
        registration["version"] = formats.with_v(registration["version"])

    if "configTemplate" not in registration:
        registration.setdefault("config", {})
    elif "config" in registration:
        report.fault(("configTemplate",), "give configTemplate or config, not both")
    check_kubeadm_spec(registration.get("config", {}), ("config",), report)

    role, label = registration.get("role"), registration["labels"].get(CONTROL_PLANE_LABEL)
    if (role == "worker" and label is not None) or (role == "control-plane" and label == "false"):
        report.fault(("labels", Key(CONTROL_PLANE_LABEL)), f"contradicts the role {role}")
    return conclude(registration, report, "Machine", name)
