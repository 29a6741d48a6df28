"""Bringing the store up to date before anything is served. Every step is safe to repeat."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.conf import settings
from django.core.management import call_command
from django.db import OperationalError, connection
from django.db.migrations.loader import MigrationLoader

from bootstrap_api import sealing
from bootstrap_api.actions import keys
from bootstrap_api.errors import Refusal
from bootstrap_api.server import environment, folder

_DATABASE_SECONDS = 15
_ADVISORY_LOCK = int.from_bytes(b"bootstr")


@contextmanager
def exclusive() -> Iterator[None]:
    """Keep out other starts that share the data folder, or, on other hosts, the database."""
    with folder.locked():
        try:
            if connection.vendor == "postgresql":
                with connection.cursor() as cursor:
                    cursor.execute("SELECT pg_advisory_lock(%s)", [_ADVISORY_LOCK])
            yield
        finally:
            # This frees the advisory lock, and leaves no connection or pool thread for a fork to inherit.
            connection.close()
            if hasattr(connection, "close_pool"):
                connection.close_pool()


def open_store(*, may_make_key: bool) -> None:
    """Migrate, and make sure that the encryption keys are this store's."""
    loader = MigrationLoader(connection)
    if loader.applied_migrations.keys() - loader.graph.nodes.keys():
        raise Refusal("This store was upgraded by a newer release. Run that one, or restore an older backup.")
    call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
    if not settings.ENCRYPTION_KEYS:
        # Another start may have made the key since the settings were read.
        found = environment.read_key_file(settings.ENCRYPTION_KEY_FILE) or [_make_key(may_make_key)]
        settings.ENCRYPTION_KEYS = found
        settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS = environment.derive_secret_keys(found)
    keys.adopt_keys()


def require_migrated() -> None:
    loader = MigrationLoader(connection)
    if loader.applied_migrations.keys() != loader.graph.nodes.keys():
        raise Refusal("This store is from another release. Use that one, or start `serve` to upgrade it.")


def wait_for_database() -> None:
    """After a power cut, PostgreSQL may be starting too."""
    deadline = time.monotonic() + _DATABASE_SECONDS
    while connection.vendor == "postgresql" and time.monotonic() < deadline:
        with suppress(OperationalError):
            connection.ensure_connection()
            return
        time.sleep(0.5)


def _make_key(allowed: bool) -> str:
    remedy = f"Put it in {settings.ENCRYPTION_KEY_FILE}, or set BOOTSTRAP_API_ENCRYPTION_KEYS."
    if keys.read_checks():
        raise Refusal(f"The database holds encrypted data, and its key is missing. {remedy}")
    if not allowed:
        raise Refusal(f"This process needs the web server's encryption key. {remedy}")
    key = sealing.new_key()
    folder.write(settings.ENCRYPTION_KEY_FILE, f"{key}\n")
    return key
