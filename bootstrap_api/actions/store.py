"""The connection to the database: giving it back, and saying why it failed."""

import sqlite3

from django.db import connection
from psycopg.errors import DiskFull

_SQLITE_FULL = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)


def is_disk_full(error: Exception) -> bool:
    cause = error.__cause__
    if isinstance(cause, sqlite3.Error):
        return getattr(cause, "sqlite_errorcode", None) in _SQLITE_FULL
    # PostgreSQL stops when it cannot write its log, and then has only words for it.
    return isinstance(cause, DiskFull) or "No space left on device" in str(error)


def explain_failure(error: Exception) -> str:
    """For the log. PostgreSQL quotes values from the second line on."""
    return ("the disk is full: " if is_disk_full(error) else "") + str(error).partition("\n")[0]


def release_connection() -> None:
    """Hand the connection back to the pool before sleeping or dialling: threads outnumber connections."""
    if connection.vendor == "postgresql" and not connection.in_atomic_block:
        connection.close()
