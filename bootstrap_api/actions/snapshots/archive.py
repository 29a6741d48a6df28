"""Snapshots in the storage, and the rows that list them.

A snapshot is two files in `NAMESPACE/CLUSTER/`. `NAME.data` is encrypted with a key of its own. `NAME.record`
is written after it, and is sealed with the service's key. It holds the data's key and all else that is known
of the snapshot, so rows can be made again from the storage, and a rotation rewrites only that small file.
"""

import io
import json
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import Any, NamedTuple, NotRequired, TypedDict
from uuid import UUID

from django.core.files import File
from django.core.files.base import ContentFile
from django.core.files.storage import Storage, storages
from django.db.models import QuerySet
from django.utils import timezone

from bootstrap_api import limits, sealing
from bootstrap_api.actions.snapshots import frames
from bootstrap_api.actions.store import database
from bootstrap_api.errors import Conflict, NotFound, Unavailable
from bootstrap_api.models import Json, Snapshot
from bootstrap_api.models.notes import ClusterContent
from bootstrap_api.schema import formats

STORAGE_FAILED = "SnapshotStorageFailed"

_DATA, _RECORD = "data", "record"
# With a third part, it is being written.
_FILE = re.compile(r"([0-9]{8}-[0-9]{6}-[0-9a-f]{4})\.(data|record)(\.\w+)?")
_UID_BYTES = 16
_LONGEST_RECORD = 16 * limits.MIB
_ABANDONED = timedelta(minutes=10)  # an incomplete snapshot's files have not been written to for so long
_COLUMNS = (
    *("namespace", "cluster_name", "cluster_uid", "name", "taken_at", "operation"),
    *("kubernetes_version", "etcd_version", "revision", "size", "stored_size"),
)


class Keys(TypedDict):
    """What a restore needs besides the data, as it was when the snapshot was taken."""

    pairs: dict[str, list[str]]  # a certificate and a key, by purpose
    ca: str
    pkiLayout: Json | None
    encryptionConfig: str  # the API servers' file, without which they cannot read what they encrypted
    given: NotRequired[ClusterContent]
    rotating: NotRequired[dict[str, list[str]]]  # for each key that was being replaced, those dropped so far


class Record(TypedDict):
    columns: dict[str, Any]
    dataKey: str
    keys: Keys


class Listing(NamedTuple):
    snapshots: list[Snapshot]  # oldest first
    missing: list[Snapshot]  # rows whose data is not in the storage
    unreadable: dict[str, str]  # why, by name
    incomplete: list[str]  # the paths of files that belong to no whole snapshot


def select_snapshots(namespace: str, cluster: str) -> QuerySet[Snapshot]:
    return Snapshot.objects.filter(namespace=namespace, cluster_name=cluster).order_by("taken_at", "id")


def name_snapshot(time: datetime) -> str:
    return f"{time:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def store_snapshot(snapshot: Snapshot, pieces: Iterator[bytes], keys: Keys) -> None:
    """Writes both files or neither, and completes the row, which the caller saves."""

    def count(pieces: Iterator[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            snapshot.size += len(piece)
            yield piece

    key, snapshot.size = frames.new_key(), 0
    stream = _Stream(frames.write_frames(count(pieces), key))
    with _using_storage() as storage:
        storage.save(_locate(snapshot, _DATA), File(io.BufferedReader(stream)))
        snapshot.stored_size = stream.count
        columns = {column: getattr(snapshot, column) for column in _COLUMNS}
        record = json.dumps(Record(columns=columns, dataKey=key.hex(), keys=keys), default=str)
        snapshot.sealed = sealing.seal(record.encode(), snapshot.uid.bytes)
        try:
            storage.save(_locate(snapshot, _RECORD), ContentFile(snapshot.uid.bytes + snapshot.sealed))
        except OSError:
            with suppress(OSError):
                storage.delete(_locate(snapshot, _DATA))
            raise


def add_row(snapshot: Snapshot) -> Snapshot:
    """Saves the row, unless somebody who has found its files did so first."""
    Snapshot.objects.bulk_create([snapshot], ignore_conflicts=True)
    return Snapshot.objects.get(uid=snapshot.uid)


def read_record(snapshot: Snapshot) -> Record:
    record: Record = json.loads(sealing.unseal(snapshot.sealed, snapshot.uid.bytes))
    return record


def read_data(snapshot: Snapshot) -> Iterator[bytes]:
    """Yields etcd's file. Raises a Refusal, maybe after some of it, if the stored data is not whole."""
    key = bytes.fromhex(read_record(snapshot)["dataKey"])
    with _using_storage() as storage:
        try:
            with storage.open(_locate(snapshot, _DATA)) as file:
                yield from frames.read_frames(file, key)
        except FileNotFoundError:
            raise NotFound(f'The data of snapshot "{snapshot.name}" is not in {storage}.') from None
        except frames.Damaged as damage:
            raise Conflict(f'Snapshot "{snapshot.name}" cannot be used: {damage}. Use another.') from None


def verify_snapshot(snapshot: Snapshot) -> None:
    """Reads all of the data, and raises a Refusal unless it is whole."""
    for _ in read_data(snapshot):
        pass


def find_snapshot(namespace: str, cluster: str, name: str) -> Snapshot:
    """Looks in the storage for one that has no row, as after the loss of the service."""
    named = select_snapshots(namespace, cluster).filter(name=name)
    if not named.exists() and (problem := list_snapshots(namespace, cluster).unreadable.get(name)):
        raise Conflict(f'Snapshot "{name}" cannot be used: {problem}.')
    if not (snapshot := named.last()):
        raise NotFound(f'Cluster "{cluster}" has no snapshot "{name}".')
    return snapshot


def list_snapshots(namespace: str, cluster: str) -> Listing:
    """Compares the storage with the rows, and adds the rows that are missing. A repeat is safe."""
    if formats.dns_label(namespace) or formats.cluster_name(cluster):
        raise NotFound("No namespace or Cluster can have this name.")
    rows = {row.name: row for row in select_snapshots(namespace, cluster).defer("sealed")}
    folder, unreadable, found = f"{namespace}/{cluster}", dict[str, str](), list[Snapshot]()
    with _using_storage() as storage:
        files = {file: match for file in _list(storage, folder)[1] if (match := _FILE.fullmatch(file))}
        with_data = {match[1] for match in files.values() if f"{match[1]}.{_DATA}" in files}
        whole = {name for name in with_data if name in rows or f"{name}.{_RECORD}" in files}
        for name in sorted(whole - rows.keys()):
            try:
                found.append(_read_row(storage, f"{folder}/{name}.{_RECORD}"))
            except frames.Damaged as damage:
                unreadable[name] = str(damage)
            except FileNotFoundError:  # it has just been pruned
                pass
    present = [*(row for name, row in rows.items() if name in whole), *map(add_row, found)]
    return Listing(
        sorted(present, key=lambda row: (row.taken_at, row.id)),
        [row for name, row in rows.items() if name not in whole],
        unreadable,
        [f"{folder}/{file}" for file, match in files.items() if match[3] or match[1] not in whole],
    )


def delete_snapshot(snapshot: Snapshot) -> None:
    """A repeat is safe."""
    with _using_storage() as storage:
        for part in (_DATA, _RECORD):
            storage.delete(_locate(snapshot, part))
    Snapshot.objects.filter(uid=snapshot.uid).delete()


def delete_abandoned(listing: Listing) -> None:
    """Deletes what a killed worker has left, and the rows whose data somebody has removed."""
    with _using_storage() as storage:
        for path in listing.incomplete:
            with suppress(FileNotFoundError):
                if storage.get_modified_time(path) < timezone.now() - _ABANDONED:
                    storage.delete(path)
    Snapshot.objects.filter(id__in=[row.id for row in listing.missing]).delete()


def reseal_records() -> int:
    """Seals every record in the storage with the first key, and returns how many had another.

    One that no configured key opens is left as it is. A repeat is safe.
    """
    count, first = 0, sealing.header_of(sealing.current_keys()[0])
    with _using_storage() as storage:
        for path in _list_records(storage):
            with suppress(FileNotFoundError, sealing.CannotUnseal):
                uid, sealed = _read_sealed(storage, path)
                if not sealed.startswith(first):
                    storage.save(path, ContentFile(uid + sealing.seal(sealing.unseal(sealed, uid), uid)))
                    count += 1
    return count


def _list_records(storage: Storage) -> Iterator[str]:
    for namespace in _list(storage, "")[0]:
        for cluster in _list(storage, namespace)[0]:
            for file in _list(storage, folder := f"{namespace}/{cluster}")[1]:
                if _FILE.fullmatch(file) and file.endswith(f".{_RECORD}"):
                    yield f"{folder}/{file}"


def _read_row(storage: Storage, path: str) -> Snapshot:
    uid, sealed = _read_sealed(storage, path)
    try:
        columns = json.loads(sealing.unseal(sealed, uid))["columns"]
    except sealing.UnknownKey:
        raise frames.Damaged(f"it needs the encryption key whose id is {sealing.key_id(sealed)}") from None
    except (sealing.CannotUnseal, ValueError, LookupError):
        raise frames.Damaged("its record was altered") from None
    snapshot = Snapshot(uid=UUID(bytes=uid), sealed=sealed, **{name: columns[name] for name in _COLUMNS})
    if _locate(snapshot, _RECORD) != path:
        owner = f"{snapshot.namespace}/{snapshot.cluster_name}"
        raise frames.Damaged(f'it is a copy of snapshot "{snapshot.name}" of Cluster {owner}')
    return snapshot


def _read_sealed(storage: Storage, path: str) -> tuple[bytes, bytes]:
    with storage.open(path) as file:
        stored = file.read(_LONGEST_RECORD)
    return stored[:_UID_BYTES], stored[_UID_BYTES:]


def _locate(snapshot: Snapshot, part: str) -> str:
    return f"{snapshot.namespace}/{snapshot.cluster_name}/{snapshot.name}.{part}"


def _list(storage: Storage, folder: str) -> tuple[list[str], list[str]]:
    try:
        return storage.listdir(folder)
    except FileNotFoundError:
        return [], []


@contextmanager
def _using_storage() -> Iterator[Storage]:
    """Raises Unavailable for any failure of the storage. Its library is imported at the first use."""
    database.release_connection()
    storage = storages["snapshots"]
    try:
        yield storage
    except OSError as error:
        message = f"The snapshots' storage, {storage}, has failed: {error.strerror or error}."
        raise Unavailable(message, STORAGE_FAILED) from None


class _Stream(io.RawIOBase):
    """The file that a storage reads from."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._unread, self.count = pieces, memoryview(b""), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._unread = self._unread or memoryview(next(self._pieces, b""))
        length = min(len(buffer), len(self._unread))
        buffer[:length], self._unread = self._unread[:length], self._unread[length:]
        self.count += length
        return length
