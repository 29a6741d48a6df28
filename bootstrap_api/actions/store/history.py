"""Resource versions. Drawing one is the statement that records the change for watches.

On PostgreSQL versions are not drawn in commit order. So the function that draws them (see the
migrations) first takes a shared advisory lock, whose key is the last version drawn before. It blocks
nobody, lasts until the commit, and shows readers in `pg_locks` where versions may still be missing.
"""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.core.exceptions import EmptyResultSet
from django.db import Error, connection, transaction
from django.db.models import BinaryField, Case, F, Max, QuerySet, Value, When
from django.utils import timezone

from bootstrap_api.actions.store.pruning import delete_in_batches
from bootstrap_api.actions.store.statements import Write, write_rows
from bootstrap_api.exchange import Subject
from bootstrap_api.models import ApiObject, Revision, Row, Secret, Store
from bootstrap_api.models.history import STATE_COLUMNS

KEPT = timedelta(minutes=10)

CHANNEL = "bootstrap_api_changes"
NOTIFY_SECONDS = 0.05  # a process sends one NOTIFY in this time, and listeners look again when it is over

_notified_at = -math.inf

_VISIBLE_COLUMNS = {"sealed", "status", "label_text"}

_OLDEST_WRITER = """
    SELECT min(classid::bigint << 31 | objid::bigint) FROM pg_locks
    WHERE locktype = 'advisory' AND objsubid = 2
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


def write_recorded(writes: Sequence[Write]) -> None:
    """Writes the rows, and gives the next version to each object that a client would see changed."""
    _write_and_notify(
        [
            Write(row, changed, _describe_write(row))
            if isinstance(row, ApiObject) and (row.id is None or not _VISIBLE_COLUMNS.isdisjoint(changed))
            else Write(row, changed)
            for row, changed, _ in writes
        ]
    )


def draw_version(obj: ApiObject) -> None:
    """Gives an object its next version, for a caller that stores it itself in the same transaction."""
    _write_and_notify([Write(revision := _describe_write(obj))])
    obj.resource_version = revision.id


def delete_row(row: Row) -> None:
    """Deletes a row that was loaded, and records that for watches, in the caller's transaction."""
    if isinstance(row, ApiObject):
        revision = _describe_write(row)
        revision.is_deletion = True
        _write_and_notify([Write(revision)])
    type(row)._default_manager.filter(id=row.id).delete()


def delete_recorded(rows: QuerySet[Any]) -> None:
    """Deletes rows without loading them, and records that for watches, in the caller's transaction."""
    if issubclass(rows.model, ApiObject):
        values: dict[str, Any] = {
            "made_at": Value(timezone.now()),
            "kind": Value(rows.model.__name__),
            "is_deletion": Value(True),
            "replaced_version": F("resource_version"),
            **{column: F(column) for column in ("namespace", "name", *STATE_COLUMNS)},
        }
        if rows.model is Secret:  # bootstrap data that was withdrawn must reach nobody
            values["sealed"] = Case(When(data_of="", then="sealed"), default=Value(b"", BinaryField()))
        with suppress(EmptyResultSet), connection.cursor() as cursor:
            select, parameters = rows.values_list(*values.values()).query.sql_with_params()
            cursor.execute(f"INSERT INTO bootstrap_api_revision ({', '.join(values)}) {select}", parameters)
        transaction.on_commit(_notify)
    rows.delete()


def subject_of_credential(digest: str) -> Subject:
    return Subject("Credential", "", digest)


def record_revocation(digest: str) -> None:
    """Wakes the requests that wait with this API token or boot credential, once the caller has committed."""
    _write_and_notify([Write(Revision(**subject_of_credential(digest)._asdict(), is_deletion=True))])


def latest_version() -> int:
    if connection.vendor == "postgresql":
        return _read_number("SELECT last_value FROM bootstrap_api_version") or 0
    return _read_number("SELECT seq FROM sqlite_sequence WHERE name = 'bootstrap_api_revision'") or 0


def continue_from(version: int) -> None:
    """Has a restored store draw its next version after this one."""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("SELECT setval('bootstrap_api_version', %s)", [version])
        else:
            cursor.execute(
                "UPDATE sqlite_sequence SET seq = %s WHERE name = 'bootstrap_api_revision'", [version]
            )


def settled_version() -> int:
    """Returns the version up to which every write has committed or failed. It waits for none."""
    latest = latest_version()  # first, so that whoever drew up to here is seen below or has ended
    writer = _read_number(_OLDEST_WRITER) if connection.vendor == "postgresql" else None
    return latest if writer is None else min(latest, writer)


def pruned_version() -> int:
    """Returns the oldest version at which a watch can start."""
    return Store.objects.values_list("pruned_version", flat=True).first() or 0


def prune_history() -> None:
    """Deletes old revisions, oldest first, so that none outlives the one that holds its state.

    A repeat is safe.
    """
    old = Revision.objects.filter(made_at__lt=timezone.now() - KEPT, id__lte=settled_version())
    if last := old.aggregate(last=Max("id"))["last"]:
        Store.objects.get_or_create()
        Store.objects.filter(pruned_version__lt=last).update(pruned_version=last)
        delete_in_batches(Revision.objects.filter(id__lte=last).order_by("id"))


def _write_and_notify(writes: Sequence[Write]) -> None:
    write_rows(writes)
    if any(revision or isinstance(row, Revision) for row, _, revision in writes):
        transaction.on_commit(_notify)


def _notify() -> None:
    """Tells `changes.Follower` to look. A NOTIFY inside the transaction would serialize all commits."""
    global _notified_at
    if connection.vendor == "postgresql" and (now := time.monotonic()) >= _notified_at + NOTIFY_SECONDS:
        _notified_at = now
        with suppress(Error), connection.wrap_database_errors:  # the write has succeeded, and listeners poll
            connection.connection.direct_cursor.execute(f"NOTIFY {CHANNEL}")


def _describe_write(obj: ApiObject) -> Revision:
    revision = Revision(kind=type(obj).__name__, namespace=obj.namespace, name=obj.name)
    if obj.id is not None:
        revision.replaced_version = obj.stored_value("resource_version")
        for column in STATE_COLUMNS:
            setattr(revision, column, obj.stored_value(column))
        if isinstance(obj, Secret) and obj.data_of:
            revision.sealed = b""
    return revision


def _read_number(query: str) -> int | None:
    with connection.cursor() as cursor:
        cursor.execute(query)
        row = cursor.fetchone()
    return row[0] if row else None
