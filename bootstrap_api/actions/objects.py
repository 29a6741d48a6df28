"""Create, update and delete an object of any kind. The caller has opened the change."""

import secrets

from bootstrap_api.actions import history, locks, registry
from bootstrap_api.actions.machines import config_named_by
from bootstrap_api.actions.registry import Kind
from bootstrap_api.actions.transaction import Transaction
from bootstrap_api.errors import AlreadyExists, Conflict, Refusal
from bootstrap_api.models import ApiObject, Json, Namespace
from bootstrap_api.schema.kind import Admitted

_NAME_LETTERS = "bcdfghjklmnpqrstvwxz2456789"  # Kubernetes' own: they spell no words


def with_generated_name(document: Json) -> Json:
    metadata = document.get("metadata")
    if (
        not isinstance(metadata, dict)
        or metadata.get("name")
        or not isinstance(metadata.get("generateName"), str)
    ):
        return document
    suffix = "".join(secrets.choice(_NAME_LETTERS) for _ in range(5))
    return {**document, "metadata": {**metadata, "name": metadata["generateName"][:58] + suffix}}


def text_of(value: object) -> str:
    """A field that admission has not checked yet, if it is text."""
    return str(value) if isinstance(value, str) else ""


def placed(document: Json, namespace: str) -> Json:
    """The document with its namespace written in, so that admission checks that too."""
    metadata = document.get("metadata") or {}
    if not namespace or not isinstance(metadata, dict) or metadata.get("namespace"):
        return document
    return {**document, "metadata": {**metadata, "namespace": namespace}}


def scope_for(kind: Kind, namespace: str, name: str) -> locks.Scope:
    return locks.whole(namespace if kind.schema.namespaced else name)


def scope_for_new(kind: Kind, namespace: str, stored: Json) -> locks.Scope:
    name = stored["metadata"]["name"]
    config = name if kind is registry.CONFIG else None
    if kind is registry.MACHINE:
        config = config_named_by(stored["spec"])
    return locks.one_worker(namespace, config) if config else scope_for(kind, namespace, name)


def report_admission(admitted: Admitted, field_validation: str, subject: str = "") -> list[str]:
    """The warnings for a client. Under `Strict` an unknown field is refused instead."""
    unknown = [] if field_validation == "Ignore" else [f'unknown field "{path}"' for path in admitted.unknown]
    if unknown and field_validation == "Strict":
        raise Refusal(f"{subject}strict decoding error: {', '.join(unknown[:100])}")
    return [subject + warning for warning in (*unknown, *admitted.warnings)]


def create_object(tx: Transaction, kind: Kind, namespace: str, stored: Json) -> ApiObject:
    name = stored["metadata"]["name"]
    if tx.get(kind.model, namespace, name):
        raise AlreadyExists(f'{kind.schema.kind} "{name}" already exists')
    if namespace:
        _ensure_namespace(tx, namespace)
    obj = kind.model(namespace=namespace, name=name)
    update_object(tx, kind, obj, stored)
    return obj


def update_object(tx: Transaction, kind: Kind, obj: ApiObject, stored: Json) -> None:
    kind.write(tx, obj, stored)
    tx.save(obj)


def update_status(tx: Transaction, kind: Kind, obj: ApiObject, status: Json) -> None:
    """What the service itself knows is written over the client's version again."""
    obj.status = status
    tx.save(obj)
    kind.status_written(tx, obj)


def delete_object(tx: Transaction, kind: Kind, obj: ApiObject) -> None:
    kind.delete(tx, obj)
    tx.delete(obj)


def check_preconditions(obj: ApiObject, expected: Json) -> None:
    """Refuse a write that was meant for another version of the object, or for an earlier one of its name."""
    for key, actual in (("uid", obj.uid), ("resourceVersion", obj.resource_version)):
        if expected.get(key) and str(expected[key]) != str(actual):
            raise Conflict(
                f'{type(obj).__name__} "{obj.name}" has been modified: its {key} is now {actual}. '
                "Apply your changes to the latest version and try again."
            )


def _ensure_namespace(tx: Transaction, name: str) -> None:
    if tx.get(Namespace, "", name):
        return
    namespace = Namespace(namespace="", name=name)
    registry.NAMESPACE.write(tx, namespace, {"metadata": {}, "spec": {}})
    if tx.holds_namespace:
        tx.save(namespace)
    else:  # two workers of a new namespace may arrive at once
        history.record_writes([namespace])
        Namespace.objects.bulk_create([namespace], ignore_conflicts=True)
