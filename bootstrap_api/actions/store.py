"""The database as a whole: its encryption key and its connections."""

from django.db import connection, transaction

from bootstrap_api import sealing
from bootstrap_api.errors import Refusal
from bootstrap_api.models import Store

_KEY_CHECK = b"key check"


def has_sealed_data() -> bool:
    return Store.objects.exclude(key_check=b"").exists()


def check_encryption_key() -> None:
    """Refuse keys that cannot open this store. The first call binds a new store to the key in use."""
    with transaction.atomic():
        store, _ = Store.objects.select_for_update().get_or_create()
        if not store.key_check:
            store.key_check = sealing.seal(b"", _KEY_CHECK)
            store.save(update_fields=["key_check"])
    try:
        sealing.unseal(store.key_check, _KEY_CHECK)
    except sealing.CannotUnseal:
        raise Refusal(
            "This database was encrypted with another key. Restore its encryption-key file, "
            "or give that key in BOOTSTRAP_API_ENCRYPTION_KEYS."
        ) from None


def release_connection() -> None:
    """Hand the connection back to the pool before sleeping or dialling: threads outnumber connections."""
    if connection.vendor == "postgresql" and not connection.in_atomic_block:
        connection.close()
