"""`metadata.managedFields`: who owns which fields, and how a write changes that."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

from bootstrap_api import limits
from bootstrap_api.schema import formats
from bootstrap_api.schema.kind import Schema, Stored
from bootstrap_api.schema.nodes import TEXT, Anything, ListOf, Object, Record, Text, one_of, required
from bootstrap_api.schema.ownership.fields import HOLDER, Field, Fields, is_item, read_fields, write_fields
from bootstrap_api.schema.ownership.views import fold_string_data, list_values, show
from bootstrap_api.schema.paths import look_up
from bootstrap_api.schema.redaction import redact_text
from bootstrap_api.schema.report import Report

APPLY, UPDATE = "Apply", "Update"
# Owns what the service, its admin UI or `/v1/apply` changes in an object that has managers.
SERVICE = "bootstrap-api"

_OLD_UPDATES = "ancient-changes"
_MISSING: Any = object()


def check_manager_name(name: str) -> str | None:
    if len(name) > limits.FIELD_MANAGER_CHARACTERS or not name.isprintable():
        return f"must be at most {limits.FIELD_MANAGER_CHARACTERS} printable characters"
    return None


ENTRIES = ListOf(
    Record(
        {
            "manager": Text(check_manager_name),
            "operation": required(one_of(APPLY, UPDATE)),
            "apiVersion": required(TEXT),
            "time": Text(formats.timestamp),
            "fieldsType": required(one_of("FieldsV1")),
            "fieldsV1": Anything(),
            "subresource": one_of("status", "scale"),
        }
    )
)


@dataclass(frozen=True)
class Manager:
    """One entry of `managedFields`. Its fields are named as its own version names them."""

    name: str
    operation: str
    version: str
    subresource: str = ""
    fields: frozenset[Field] = frozenset()
    time: str = ""

    @property
    def identity(self) -> tuple[str, ...]:
        """An applier stays the same manager when it moves to the other version. An updater does not."""
        return self.name, self.operation, self.subresource, self.version if self.operation == UPDATE else ""


class Difference(NamedTuple):
    """What a write did to the fields of one version."""

    added_holders: set[Field]
    changed: set[Field]  # values that are new or different, which no earlier manager keeps
    removed: set[Field]

    def find_conflicts(self, owned: Fields, emptied: Fields) -> set[Field]:
        """Returns the owned fields that an apply has changed, or has removed by giving an empty value.

        An item that has left a list which is still there was replaced, as a flag is by its new value.
        """
        removed = self.removed & owned
        replaced = {at for at in removed if is_item(at) and at[:-1] not in self.removed}
        return (self.changed & owned) | (removed & emptied) | replaced


class Comparison:
    """An object before and after a write. It is compared only in the versions that a manager uses."""

    def __init__(self, schema: Schema, before: Stored, after: Stored, subresource: str) -> None:
        self._schema, self._states, self._subresource = schema, (before, after), subresource
        self.in_version = cache(self._compare)

    def _compare(self, version: str) -> Difference:
        old, new = (
            list_values(self._schema, show(self._schema, state, version), version, self._subresource)
            for state in self._states
        )
        different = {at for at, value in new.items() if old.get(at, _MISSING) != value}
        added_holders = {at for at in different if new[at] is HOLDER and at not in old}
        return Difference(added_holders, different - added_holders, old.keys() - new.keys())

    def take_from(self, manager: Manager) -> Manager:
        difference = self.in_version(manager.version)
        return replace(manager, fields=manager.fields - difference.changed - difference.removed)


@dataclass(frozen=True)
class Update:
    """A write that is not an apply. It takes the fields that it changes, and never conflicts."""

    schema: Schema
    manager: Manager
    # What the client sent, if one did. A default that is not in it is left to nobody.
    sent: Object | None = field(default=None, repr=False)

    def record(
        self, entries: list[Object] | None, before: Stored, after: Stored, now: str
    ) -> list[Object] | None:
        """Returns the object's next `managedFields`. One that has none gets none, unless it is new."""
        schema, managers = self.schema, self._read_sent_managers(entries)
        if before and not managers:
            return None
        comparison = Comparison(schema, before, after, self.manager.subresource)
        difference = comparison.in_version(self.manager.version)
        taken = difference.changed | difference.added_holders
        if self.sent is not None:
            sent = fold_string_data(schema, without_entries(self.sent))
            taken &= list_values(schema, sent, self.manager.version, self.manager.subresource).keys()
        managers = list(map(comparison.take_from, managers))
        if taken:
            managers.append(replace(self.manager, fields=frozenset(taken), time=now))
        written = write_managers(schema, _merge_old_updates(_unite(managers)))
        # As in Kubernetes, an update is never refused for the size of this record.
        return None if is_too_large(written) else written

    def _read_sent_managers(self, entries: list[Object] | None) -> list[Manager]:
        """A client may replace the entries, or clear them with `[{}]`. Faulty ones are ignored."""
        sent = None if self.manager.subresource else look_up(self.sent, "metadata.managedFields")
        if sent in ([], [{}]):
            return []
        if sent and sent != entries and not is_too_large(sent):
            report = Report()
            checked = ENTRIES.check(sent, (), report)
            try:
                # What a viewer was shown has no fields, and must not replace the real entries.
                if checked and not report.faults and all("fieldsV1" in entry for entry in checked):
                    return read_managers(self.schema, checked)
            except (ValueError, RecursionError):
                pass
        return read_managers(self.schema, entries)


def read_managers(schema: Schema, entries: Sequence[Object] | None) -> list[Manager]:
    versions = {schema.api_version(version): version for version in schema.versions}
    return [
        Manager(
            entry.get("manager", ""),
            entry["operation"],
            versions[entry["apiVersion"]],
            entry.get("subresource", ""),
            frozenset(read_fields(entry["fieldsV1"])),
            entry.get("time", ""),
        )
        for entry in entries or ()
        if entry["apiVersion"] in versions
    ]


def write_managers(schema: Schema, managers: Iterable[Manager]) -> list[Object] | None:
    """Returns the entries in Kubernetes' order, without the managers that own nothing."""
    entries = [
        {
            "manager": manager.name,
            "operation": manager.operation,
            "apiVersion": schema.api_version(manager.version),
            **({"time": manager.time} if manager.time else {}),
            "fieldsType": "FieldsV1",
            "fieldsV1": write_fields(manager.fields),
            **({"subresource": manager.subresource} if manager.subresource else {}),
        }
        for manager in sorted(managers, key=lambda each: (each.operation, each.time, each.identity))
        if manager.fields
    ]
    return entries or None


def is_too_large(entries: Any) -> bool:
    return len(json.dumps(entries, separators=(",", ":"))) > limits.OBJECT_BYTES


def without_entries(document: Object) -> Object:
    metadata = document.get("metadata")
    if not (isinstance(metadata, dict) and "managedFields" in metadata):
        return document
    return {**document, "metadata": {key: value for key, value in metadata.items() if key != "managedFields"}}


def redact_entries(entries: Sequence[Object]) -> list[Object]:
    """A viewer sees who wrote and when, but no field: the key of a flag in a list holds the flag's value."""
    return [
        {key: redact_text(value) for key, value in entry.items() if key != "fieldsV1"} for entry in entries
    ]


def _unite(managers: Iterable[Manager]) -> list[Manager]:
    """Joins the entries of one manager under the last of them."""
    groups: dict[tuple[str, ...], list[Manager]] = {}
    for manager in managers:
        if manager.fields:
            groups.setdefault(manager.identity, []).append(manager)
    return [
        replace(group[-1], fields=frozenset().union(*(each.fields for each in group)))
        for group in groups.values()
    ]


def _merge_old_updates(managers: list[Manager]) -> list[Manager]:
    """Clients that each use a name of their own must not make the record grow for ever."""
    updates = sorted((each for each in managers if each.operation == UPDATE), key=lambda each: each.time)
    if len(updates) <= limits.UPDATE_MANAGERS:
        return managers
    newest = limits.UPDATE_MANAGERS - len({each.version for each in updates})
    old = [replace(each, name=_OLD_UPDATES, subresource="") for each in updates[:-newest]]
    return _unite([*(each for each in managers if each.operation == APPLY), *old, *updates[-newest:]])
