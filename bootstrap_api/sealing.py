"""Encryption at rest: AES-256-GCM under the first of the configured keys.

A sealed value is a format byte, four bytes that identify the key, a nonce and the ciphertext. It is
bound to a context, the UID of its row, so that it cannot be moved to another.
"""

import hmac
import os
import secrets
from functools import cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.conf import settings

_FORMAT = b"\x01"
_HEADER_BYTES = 5
_NONCE_BYTES = 12


class CannotUnseal(Exception):
    """No configured key opens the value."""


def new_key() -> str:
    return secrets.token_urlsafe(32)


@cache
def _cipher(key: str) -> tuple[bytes, AESGCM]:
    header = _FORMAT + hmac.digest(key.encode(), b"key id", "sha256")[: _HEADER_BYTES - 1]
    return header, AESGCM(hmac.digest(key.encode(), b"sealing", "sha256"))


def seal(plain: bytes, context: bytes) -> bytes:
    header, cipher = _cipher(settings.ENCRYPTION_KEYS[0])
    nonce = os.urandom(_NONCE_BYTES)
    return header + nonce + cipher.encrypt(nonce, plain, context)


def unseal(stored: bytes | memoryview, context: bytes) -> bytes:
    sealed, start = bytes(stored), _HEADER_BYTES + _NONCE_BYTES
    for header, cipher in map(_cipher, settings.ENCRYPTION_KEYS):
        if sealed[:_HEADER_BYTES] == header:
            try:
                return cipher.decrypt(sealed[_HEADER_BYTES:start], sealed[start:], context)
            except InvalidTag:
                raise CannotUnseal("a stored value was altered outside the service") from None
    raise CannotUnseal("a stored value was encrypted with a key that is not configured")
