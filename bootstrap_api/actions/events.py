"""Events: the history that `kubectl describe` shows."""

import secrets
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from bootstrap_api.actions.history import delete_recorded
from bootstrap_api.actions.transaction import Transaction
from bootstrap_api.models import ApiObject, Event, Json
from bootstrap_api.models.base import format_time
from bootstrap_api.schema import cluster

_KEPT = timedelta(days=7)
_COLUMN_CHARACTERS = 253


def record_event(
    tx: Transaction, subject: ApiObject, reason: str, message: str, *, warning: bool = False
) -> None:
    stem = subject.name[:230].rstrip(".-")
    event = Event(namespace=subject.namespace, name=f"{stem}.{secrets.token_hex(8)}")
    involved = {
        "apiVersion": cluster.SCHEMA.api_version(cluster.SCHEMA.versions[0]),
        "kind": type(subject).__name__,
        "namespace": subject.namespace,
        "name": subject.name,
        "uid": str(subject.uid),
    }
    stored = {
        "involvedObject": involved,
        "reason": reason,
        "message": message,
        "type": "Warning" if warning else "Normal",
        "count": 1,
        "firstTimestamp": format_time(tx.now),
        "lastTimestamp": format_time(tx.now),
        "source": {"component": "bootstrap-api"},
    }
    write_event(tx, event, stored)
    tx.save(event)


def write_event(tx: Transaction, event: Event, stored: Json) -> None:
    event.assign(stored)
    involved = {f"involved_{key}": value for key, value in stored.get("involvedObject", {}).items()}
    for column in ("involved_kind", "involved_namespace", "involved_name", "involved_uid", "reason", "type"):
        text = involved.get(column) or stored.get(column) or ""
        setattr(event, column, text[:_COLUMN_CHARACTERS].replace("\0", ""))


def prune_events() -> None:
    with transaction.atomic():
        delete_recorded(Event.objects.filter(created_at__lt=timezone.now() - _KEPT))
