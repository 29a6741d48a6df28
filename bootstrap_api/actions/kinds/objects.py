"""Creates, updates and deletes an object of any kind, in a transaction that the caller has opened."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from bootstrap_api import names
from bootstrap_api.actions.clusters.status import is_paused
from bootstrap_api.actions.fleets import classes
from bootstrap_api.actions.fleets.topology_admission import Arriving
from bootstrap_api.actions.kinds import registry
from bootstrap_api.actions.kinds.registry import Kind
from bootstrap_api.actions.store import audit, history
from bootstrap_api.actions.store.conditions import OBSERVED
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import AlreadyExists, Conflict, Invalid, Refusal
from bootstrap_api.models import ApiObject, Json, Namespace
from bootstrap_api.render.fragments import check_fragment
from bootstrap_api.schema.fleets.machine_naming import random_suffix
from bootstrap_api.schema.formats import format_time
from bootstrap_api.schema.kind import Admitted, conclude
from bootstrap_api.schema.ownership.applying import Apply
from bootstrap_api.schema.ownership.managers import SERVICE, UPDATE, Manager, Update
from bootstrap_api.schema.paths import section

# A client's write, as `managedFields` records it.
Writer = Apply | Update


def with_generated_name(document: Json) -> Json:
    metadata = document.get("metadata")
    if (
        not isinstance(metadata, dict)
        or metadata.get("name")
        or not isinstance(metadata.get("generateName"), str)
    ):
        return document
    return {**document, "metadata": {**metadata, "name": metadata["generateName"][:58] + random_suffix()}}


def text_of(value: object) -> str:
    """Returns the value of a field that admission has not checked yet if it is text, and otherwise ""."""
    return str(value) if isinstance(value, str) else ""


def placed(document: Json, namespace: str) -> Json:
    """Returns the document with its namespace written in, so that admission checks that too."""
    metadata = document.get("metadata") or {}
    if not namespace or not isinstance(metadata, dict) or metadata.get("namespace"):
        return document
    return {**document, "metadata": {**metadata, "namespace": namespace}}


def report_admission(admitted: Admitted, field_validation: str, subject: str = "") -> list[str]:
    """Returns the warnings for a client. Under `Strict` it refuses an unknown field instead."""
    unknown = [] if field_validation == "Ignore" else [f'unknown field "{path}"' for path in admitted.unknown]
    if unknown and field_validation == "Strict":
        raise Refusal(f"{subject}strict decoding error: {', '.join(unknown[:100])}")
    return [subject + warning for warning in (*unknown, *admitted.warnings)]


def check_object(
    tx: Transaction, kind: Kind, old: ApiObject | None, stored: Json, version: str, arriving: Arriving
) -> None:
    """Runs the part of admission that needs other objects. Call it before the object is written."""
    if kind.check is None:
        return
    name, report = stored["metadata"]["name"], kind.schema.report_for(version)
    kind.check(tx, stored, old, arriving, report)
    tx.context.warnings += conclude(stored, report, kind.schema.kind, name).warnings


def create_object(
    tx: Transaction, kind: Kind, namespace: str, stored: Json, writer: Writer | None = None
) -> ApiObject:
    """Stores a new object from its admitted form, and its Namespace if that is missing."""
    name = stored["metadata"]["name"]
    tx.load(*kind.list_reads(namespace, stored, None))
    if tx.get(kind.model, namespace, name):
        raise AlreadyExists(f'{kind.schema.kind} "{name}" already exists')
    if namespace:
        _ensure_namespace(tx, namespace)
    obj = kind.model(namespace=namespace, name=name)
    update_object(tx, kind, obj, stored, writer)
    return obj


def update_object(
    tx: Transaction, kind: Kind, obj: ApiObject, stored: Json, writer: Writer | None = None
) -> None:
    """Gives an object new admitted content, and enqueues what depends on it."""
    if kind.config_at:
        check_ignition(tx, kind, obj.name, stored)
    before, was_paused = (obj.sealed, obj.label_text), is_paused(None, obj)
    with _recording_managers(tx, kind, obj, writer):
        kind.write(tx, obj, stored)
    tx.save(obj)
    if (obj.sealed, obj.label_text) != before:
        classes.enqueue_topologies(tx, obj)
        is_pause_changed = is_paused(None, obj) != was_paused
        change = ("resume" if was_paused else "pause") if is_pause_changed else "update"
        audit.note_write(tx, change if before[0] else "create", obj)


def update_status(tx: Transaction, kind: Kind, obj: ApiObject, status: Json, writer: Writer) -> None:
    """Stores a client's status. What the service itself knows is then written over it again."""
    kept = [c for c in obj.status.get("conditions", []) if c["type"] in OBSERVED]
    given = [c for c in status.get("conditions", []) if c["type"] not in OBSERVED]
    with _recording_managers(tx, kind, obj, writer):
        obj.status = {**status, "conditions": [*given, *kept]} if kept or "conditions" in status else status
    tx.save(obj)
    kind.status_written(tx, obj)
    audit.note_write(tx, "update", obj, "status")


def delete_object(tx: Transaction, kind: Kind, obj: ApiObject) -> None:
    """Deletes an object with all that its kind deletes along with it."""
    kind.delete(tx, obj)
    classes.enqueue_topologies(tx, obj)
    tx.delete(obj)
    audit.note_write(tx, "delete", obj)


def check_preconditions(obj: ApiObject, expected: Json) -> None:
    """Refuses a write that was meant for another version of the object, or for an earlier one of its name."""
    for key, actual in (("uid", obj.uid), ("resourceVersion", obj.resource_version)):
        if expected.get(key) and str(expected[key]) != str(actual):
            raise Conflict(
                f'{type(obj).__name__} "{obj.name}" has been modified: its {key} is now {actual}. '
                "Apply your changes to the latest version and try again."
            )


def check_ignition(tx: Transaction, kind: Kind, name: str, stored: Json) -> None:
    """Translates a config's Ignition fragment now, so that no fault in it waits for a boot."""
    version = stored["metadata"].get("annotations", {}).get(names.IGNITION_VERSION)
    faults, warnings = check_fragment(section(stored, *kind.config_at), version)
    path = ".".join(kind.config_at)
    if faults:
        raise Invalid(
            kind.schema.kind, name, [replace(fault, field=f"{path}.{fault.field}") for fault in faults]
        )
    tx.context.warnings += [f'{kind.schema.kind} "{name}": {path}.{warning}' for warning in warnings]


@contextmanager
def _recording_managers(tx: Transaction, kind: Kind, obj: ApiObject, writer: Writer | None) -> Iterator[None]:
    """Records who owns the fields that the block changes, and refuses an apply that conflicts.

    With no writer the change is the service's own, which starts no record, so a registration pays nothing.
    """
    if writer is None and obj.managed_fields:
        writer = Update(kind.schema, Manager(SERVICE, UPDATE, kind.schema.versions[0]))
    before = obj.document() if writer and obj.sealed else {}
    yield
    if writer:
        obj.managed_fields = writer.record(obj.managed_fields, before, obj.document(), format_time(tx.now))


def _ensure_namespace(tx: Transaction, name: str) -> None:
    if tx.get(Namespace, "", name):
        return
    namespace = Namespace(namespace="", name=name)
    registry.NAMESPACE.write(tx, namespace, {"metadata": {}, "spec": {}})
    if tx.holds_namespace:
        tx.save(namespace)
    else:  # two workers of a new namespace may arrive at once
        history.draw_version(namespace)
        Namespace.objects.bulk_create([namespace], ignore_conflicts=True)
