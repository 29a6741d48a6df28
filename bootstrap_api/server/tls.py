"""The service's own CA, and the certificate that the web server presents."""

import ipaddress
import ssl
from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature

from bootstrap_api import pki
from bootstrap_api.errors import Refusal
from bootstrap_api.render.inputs import KeyPair
from bootstrap_api.server import folder

CA_FILE = "ca.crt"
SERVER_FILE = "server.pem"  # the key and the certificate together, so that they change together
_CA_KEY_FILE = "ca.key"

_CA_DAYS = 20 * 365
_SERVER_DAYS = 365
_RENEW_BEFORE = timedelta(days=90)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def load_context(hosts: Collection[str]) -> ssl.SSLContext:
    """A context whose certificate names these hosts and loopback, and has months left. Locks the folder."""
    names, server = {*map(_canonical, hosts), *_LOOPBACK}, folder.path(SERVER_FILE)
    with folder.locked():
        ca = _ensure_ca()
        if not server.exists() or not _is_current(server.read_bytes(), ca, names):
            pair = pki.issue_server_certificate(ca, sorted(names), _SERVER_DAYS)
            folder.write(server, pair.key + pair.certificate)
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(server)
    return context


def _canonical(host: str) -> str:
    """The host as it reads back from a certificate."""
    try:
        return str(ipaddress.ip_address(host))
    except ValueError:
        return host


def _ensure_ca() -> KeyPair:
    certificate, key = folder.path(CA_FILE), folder.path(_CA_KEY_FILE)
    if not certificate.exists():
        ca = pki.generate_ca("bootstrap-api", _CA_DAYS, "ECDSA-P256")
        # The certificate goes last: a start that was cut short before it has handed nothing out.
        folder.write(key, ca.key)
        folder.write(certificate, ca.certificate)
    try:
        ca = KeyPair(certificate.read_text(), key.read_text())
        pki.check_key_pair(ca, is_ca=True)
    except (FileNotFoundError, ValueError):
        raise Refusal(
            f"{certificate} and {key} are not a usable CA. Restore them, or remove both to get a new CA, "
            "which every client must then be given."
        ) from None
    return ca


def _is_current(pem: bytes, ca: KeyPair, names: set[str]) -> bool:
    try:
        certificate = x509.load_pem_x509_certificate(pem)
        certificate.verify_directly_issued_by(x509.load_pem_x509_certificate(ca.certificate.encode()))
    except (ValueError, InvalidSignature):
        return False
    named = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    lasts = certificate.not_valid_after_utc > datetime.now(UTC) + _RENEW_BEFORE
    return lasts and {str(name.value) for name in named} == names
