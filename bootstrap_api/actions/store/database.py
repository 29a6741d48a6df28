"""The connection to the database: releasing it, and explaining why it failed."""

import logging
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any

from django.db import InterfaceError, OperationalError, connection
from django.utils import timezone

if TYPE_CHECKING:  # `render` has no use for psycopg, which is slow to import
    from psycopg import Connection

logger = logging.getLogger(__name__)

_SQLITE_FULL = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)
_DISK_FULL, _READ_ONLY = "53100", "25006"  # PostgreSQL's SQLSTATEs
_WORK_SECONDS, _PAUSE_SECONDS, _MOST_PAUSES = 0.15, 0.15, 5

_batches = threading.local()


def is_disk_full(error: Exception) -> bool:
    cause = error.__cause__
    if isinstance(cause, sqlite3.Error):
        return getattr(cause, "sqlite_errorcode", None) in _SQLITE_FULL
    # PostgreSQL stops when it cannot write its log, and that error has no SQLSTATE.
    return getattr(cause, "sqlstate", None) == _DISK_FULL or "No space left on device" in str(error)


def is_refused_write(error: Exception) -> bool:
    """Returns whether the error came from writing to a read-only PostgreSQL."""
    return getattr(error.__cause__, "sqlstate", None) == _READ_ONLY


def is_read_only() -> bool:
    """Asks whether PostgreSQL refuses writes, as a standby does."""
    if connection.vendor != "postgresql":
        return False
    with connection.cursor() as cursor:
        cursor.execute("SHOW transaction_read_only")
        return bool(cursor.fetchone()[0] == "on")


def is_behind_pooler(session: "Connection[Any]") -> bool:
    """Asks whether a pooler such as PgBouncer may run each transaction in another session.

    It is recognized by the process ID that it makes up for its client.
    """
    [(server_pid,)] = session.execute("SELECT pg_backend_pid()", prepare=False)
    return bool(server_pid != session.info.backend_pid)


def explain_failure(error: Exception) -> str:
    """Returns one line for the log. PostgreSQL quotes stored values from the second line on."""
    return ("the disk is full: " if is_disk_full(error) else "") + str(error).partition("\n")[0]


@contextmanager
def logging_failure(job: str) -> Iterator[None]:
    """Logs what a background job raises, and goes on.

    A failure of the database gets one line. An outage would otherwise log a traceback every second.
    """
    try:
        yield
    except (OperationalError, InterfaceError) as error:
        logger.error("The database failed: %s", explain_failure(error))
    except Exception:
        logger.exception("%s failed", job)


def release_connection() -> None:
    """Returns the connection to the pool. Call it before any wait, as threads outnumber connections."""
    if connection.vendor == "postgresql" and not connection.in_atomic_block:
        connection.close()


def let_others_write(since: datetime) -> None:
    """Follows a batch that began at `since`. On SQLite it pauses for a writer that waits, once a thread's
    batches add up.

    Its writers do not queue but try again every 0.1 s, so a shorter pause would often go unnoticed. Another
    run of batches may take the turn, so it pauses again while a writer still waits.
    """
    _batches.seconds = getattr(_batches, "seconds", 0) + (timezone.now() - since).total_seconds()
    is_held_up = getattr(connection, "has_waiting_writer", None)  # see `server/sqlite`
    if is_held_up and _batches.seconds >= _WORK_SECONDS:
        for _ in range(_MOST_PAUSES):
            if not is_held_up():
                break
            _batches.seconds = 0
            time.sleep(_PAUSE_SECONDS)
