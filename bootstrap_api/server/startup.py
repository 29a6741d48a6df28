"""Bringing the store up to date before anything is served. Every step is safe to repeat."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.management import call_command
from django.db import connection

from bootstrap_api import sealing
from bootstrap_api.actions import store
from bootstrap_api.errors import Refusal
from bootstrap_api.server import environment, folder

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
    call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
    if not settings.ENCRYPTION_KEYS:
        # Another start may have made the key since the settings were read.
        keys = environment.read_key_file(settings.ENCRYPTION_KEY_FILE) or [_make_key(may_make_key)]
        settings.ENCRYPTION_KEYS, settings.SECRET_KEY = keys, environment.derive_secret_key(keys)
    store.check_encryption_key()


def _make_key(allowed: bool) -> str:
    remedy = f"Put it in {settings.ENCRYPTION_KEY_FILE}, or set BOOTSTRAP_API_ENCRYPTION_KEYS."
    if store.has_sealed_data():
        raise Refusal(f"The database holds encrypted data, and its key is missing. {remedy}")
    if not allowed:
        raise Refusal(f"This process needs the web server's encryption key. {remedy}")
    key = sealing.new_key()
    folder.write(settings.ENCRYPTION_KEY_FILE, f"{key}\n")
    return key
