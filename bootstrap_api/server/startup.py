"""Brings the store up to date before anything is served. Every step is safe to repeat."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress

from django.conf import settings
from django.core.management import call_command
from django.db import DEFAULT_DB_ALIAS, OperationalError, connection, connections
from django.db.migrations.loader import MigrationLoader

from bootstrap_api import sealing
from bootstrap_api.actions.machines.stub_sources import store_current_source
from bootstrap_api.actions.service import keys
from bootstrap_api.actions.store import database
from bootstrap_api.errors import Refusal
from bootstrap_api.models import Store
from bootstrap_api.server import environment, folder

_DATABASE_SECONDS = 15
_ADVISORY_LOCK = int.from_bytes(b"startup")


@contextmanager
def exclusive() -> Iterator[None]:
    """Keeps out other starts that share the data folder or, on other hosts, the database."""
    with folder.locked():
        try:
            with _lock_database() if connection.vendor == "postgresql" else nullcontext():
                yield
        finally:
            # A fork must inherit no connection, and no thread of the pool.
            connection.close()
            if hasattr(connection, "close_pool"):
                connection.close_pool()


@contextmanager
def _lock_database() -> Iterator[None]:
    """Holds an advisory lock in a transaction on a second connection, while migrations commit on the first.

    Behind PgBouncer, a session lock would outlive this process. A start that waits holds no transaction
    open, so that it cannot take the server connection that the lock's holder needs.
    """
    with closing(connections.create_connection(DEFAULT_DB_ALIAS)) as holder, holder.cursor() as cursor:
        while True:
            cursor.execute("BEGIN")
            try:
                cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
                cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [_ADVISORY_LOCK])
                if cursor.fetchone()[0]:
                    yield
                    return
            finally:
                cursor.execute("ROLLBACK")
            time.sleep(0.2)


def open_store(*, may_make_key: bool) -> None:
    """Checks that the encryption keys can open the store, and migrates it."""
    loader = MigrationLoader(connection)
    if loader.applied_migrations.keys() - loader.graph.nodes.keys():
        raise Refusal("This store was upgraded by a newer release. Run that one, or restore an older backup.")
    is_new = Store._meta.db_table not in connection.introspection.table_names()
    checks = b"" if is_new else keys.read_checks()
    if not settings.ENCRYPTION_KEYS:
        # Another start may have made the key since the settings were read.
        found = environment.read_key_file(settings.ENCRYPTION_KEY_FILE) or [_make_key(may_make_key, checks)]
        settings.ENCRYPTION_KEYS = found
        settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS = environment.derive_secret_keys(found)
    keys.require_keys(checks)  # first, since a migration may unseal rows
    call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
    keys.adopt_keys()
    store_current_source()


def require_migrated() -> None:
    loader = MigrationLoader(connection)
    if loader.applied_migrations.keys() != loader.graph.nodes.keys():
        raise Refusal("This store is from another release. Use that one, or have `serve` or `up` upgrade it.")


def wait_for_database() -> None:
    """Waits a while for PostgreSQL to take writes. After a power cut, it may be starting too."""
    deadline = time.monotonic() + _DATABASE_SECONDS
    while connection.vendor == "postgresql" and time.monotonic() < deadline:
        with suppress(OperationalError):
            if not database.is_read_only():
                return
        connection.close()
        time.sleep(0.5)


def _make_key(allowed: bool, checks: bytes) -> str:
    remedy = f"Put it in {settings.ENCRYPTION_KEY_FILE}, or set BOOTSTRAP_API_ENCRYPTION_KEYS."
    if checks:
        raise Refusal(f"The database holds encrypted data, and its key is missing. {remedy}")
    if not allowed:
        raise Refusal(f"This process needs the web server's encryption key. {remedy}")
    key = sealing.new_key()
    folder.write(settings.ENCRYPTION_KEY_FILE, f"{key}\n")
    return key
