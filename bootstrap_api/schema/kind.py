"""A kind: its names, its tree, and the way of an object into the stored form and back out."""

import copy
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

from bootstrap_api import limits
from bootstrap_api.errors import Invalid, TooLarge, list_faults
from bootstrap_api.names import CONVERSION_DATA
from bootstrap_api.schema import formats
from bootstrap_api.schema.metadata import object_metadata
from bootstrap_api.schema.nodes import V1BETA1, V1BETA2, Format, Ignored, Node, Object, Record, always
from bootstrap_api.schema.paths import printable
from bootstrap_api.schema.redaction import redact
from bootstrap_api.schema.report import Report
from bootstrap_api.schema.versions import STORED, locate_in_v1beta1, shape, to_stored, to_version

OWN_GROUP = "bootstrap-api"

Stored = Object

# Applies a kind's defaults to the new object, in place, and reports its faults. It is also given an
# object with faults, from which the faulty values, required ones included, are missing.
Rules = Callable[[Stored, Stored | None, Report], None]

# An object that was read here comes back with its status and conversion data, which do not count.
_SENT_PER_STORED_BYTE = 3

_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), skipkeys=True, default=str).encode
_shape = cache(shape)


@dataclass(frozen=True)
class Admitted:
    object: Object = field(repr=False)
    warnings: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)


class Schema:
    def __init__(
        self,
        *,
        group: str,
        kind: str,
        plural: str,
        fields: Mapping[str, Node],
        status: Record | None = None,
        rules: Rules | None = None,
        namespaced: bool = True,
        name_format: Format = formats.subdomain,
        has_scale: bool = False,
    ) -> None:
        self.group, self.kind, self.plural, self.namespaced = group, kind, plural, namespaced
        self.versions: tuple[str, ...] = ("v1",) if group in ("", OWN_GROUP) else (V1BETA2, V1BETA1)
        self.has_status = status is not None
        self.has_scale = has_scale
        self._rules = rules
        self._parts = tuple(fields)
        metadata = object_metadata(name_format, namespaced=namespaced, on_cluster=kind == "Cluster")
        ignored = dict.fromkeys(("apiVersion", "kind", "status"), Ignored())
        self._object = Record({**ignored, "metadata": metadata, **fields}, keep_empty=True)
        self._status = Record({"status": always(status or Record({}))}, keep_empty=True)
        self.tree = replace(self._object, fields={**self._object.fields, **self._status.fields})

    def with_rules(self, rules: Rules) -> "Schema":
        """Returns the same kind under other rules, for those that need a package above this one."""
        schema = copy.copy(self)
        schema._rules = rules
        return schema

    def report_for(self, version: str) -> Report:
        """Returns a Report for an admitted object, whose faults have the paths of the version sent."""
        report = Report()
        if version == V1BETA1:
            report.locate = partial(locate_in_v1beta1, self._object)
        return report

    def api_version(self, version: str) -> str:
        return f"{self.group}/{version}" if self.group else version

    def shape(self, version: str) -> Node:
        """Returns the whole object as that version writes it."""
        return _shape(self.tree, version)

    def admit(self, doc: Mapping[str, Any], version: str, old: Stored | None = None) -> Admitted:
        """Returns the stored form of what a client sent, without its status.

        Raises `Invalid` or `TooLarge`.
        """
        name = name_of(doc)
        check_sent_size(doc, self.kind)
        report = Report()
        doc, annotation = _split_conversion_data(doc)
        stored = _read(self._object, doc, version, _namespace_of(doc), annotation, self._parts, report)
        if self._rules:
            self._rules(stored, old, report)
        return conclude(stored, report, self.kind, name)

    def admit_status(self, doc: Mapping[str, Any], version: str) -> Admitted:
        name, sent = name_of(doc), {"status": doc.get("status")}
        check_size(sent, self.kind, name, _SENT_PER_STORED_BYTE)
        report = Report()
        _, annotation = _split_conversion_data(doc)
        stored = _read(self._status, sent, version, _namespace_of(doc), annotation, ("status",), report)
        return conclude(stored["status"], report, self.kind, name)

    def present(self, stored: Stored, version: str) -> Object:
        """Returns the object as that version writes it.

        Inner values are shared with `stored`: do not edit them.
        """
        shown = stored
        if self.tree.varies:
            from bootstrap_api.schema.conversion_data import describe_losses  # `new` is spared its imports

            namespace = _namespace_of(stored)
            shown = to_version(self.tree, stored, version, namespace)
            if losses := describe_losses(stored, to_stored(self.tree, shown, version, namespace)):
                metadata = shown.get("metadata", {})
                annotations = {**(metadata.get("annotations") or {}), CONVERSION_DATA: losses}
                shown["metadata"] = {**metadata, "annotations": annotations}
        return {"apiVersion": self.api_version(version), "kind": self.kind, **shown}

    def redact(self, stored: Stored) -> Stored:
        """Returns a copy for those who may see no secret.

        Present this, so that no conversion data holds one.
        """
        redacted: Stored = redact(self.tree, stored)
        if "name" in stored.get("metadata", ()):  # it is in every URL, whatever it looks like
            redacted["metadata"]["name"] = stored["metadata"]["name"]
        return redacted


def check_size(value: Any, kind: str, name: str, allowance: int = 1) -> None:
    if len(_compact(value).encode(errors="replace")) > limits.OBJECT_BYTES * allowance:
        raise TooLarge(f'{kind} "{name}" is larger than {limits.OBJECT_LIMIT}')


def check_sent_size(doc: Mapping[str, Any], kind: str) -> None:
    check_size(doc, kind, name_of(doc), _SENT_PER_STORED_BYTE)


def conclude(stored: Object, report: Report, kind: str, name: str) -> Admitted:
    if report.faults:
        raise Invalid(kind, name, list(report.faults.values()))
    check_size(stored, kind, name)
    return Admitted(stored, report.warnings, report.unknown)


def _read(
    tree: Record,
    doc: Mapping[str, Any],
    version: str,
    namespace: str | None,
    annotation: Any,
    parts: tuple[str, ...],
    report: Report,
) -> Stored:
    stored: Stored = to_stored(tree, _shape(tree, version).check(doc, (), report), version, namespace)
    if version == V1BETA1:
        report.locate = partial(locate_in_v1beta1, tree)
    if annotation is None or not tree.varies:
        return stored
    from bootstrap_api.schema.conversion_data import ANNOTATION_PATH, restore_losses

    sound = not report.faults
    if restore_losses(annotation, stored, parts, report):
        again = Report()
        stored = _shape(tree, STORED).check(stored, (), again)
        # Where the object had faults of its own, these may only be their echo.
        if sound and again.faults:
            faults = list_faults(again.faults.values(), most=3)
            report.fault(ANNOTATION_PATH, f"restores a faulty value, so correct or remove it ({faults})")
    return stored


def _metadata_of(doc: Mapping[str, Any]) -> Object:
    metadata = doc.get("metadata")
    return metadata if isinstance(metadata, dict) else {}


def name_of(doc: Mapping[str, Any]) -> str:
    name = _metadata_of(doc).get("name")
    return printable(name) if isinstance(name, str) else ""


def _namespace_of(doc: Mapping[str, Any]) -> str | None:
    namespace = _metadata_of(doc).get("namespace")
    return str(namespace) if namespace and isinstance(namespace, str) else None


def _split_conversion_data(doc: Mapping[str, Any]) -> tuple[Object, Any]:
    metadata = _metadata_of(doc)
    annotations = metadata.get("annotations")
    if not isinstance(annotations, dict) or CONVERSION_DATA not in annotations:
        return dict(doc), None
    others = dict(annotations)
    annotation = others.pop(CONVERSION_DATA)
    return {**doc, "metadata": {**metadata, "annotations": others}}, annotation
