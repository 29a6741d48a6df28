"""What TLS trusts of a workload cluster, and shows it. It needs no Django, so the client has it too."""

import secrets
import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives import serialization

from bootstrap_api import pki
from bootstrap_api.render.inputs import KeyPair
from bootstrap_api.workload.access import Access
from bootstrap_api.workload.deadlines import DeadlineSocket

CERTIFICATE_LIFE = timedelta(hours=1)


def make_tls_context(access: Access) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.sslsocket_class = DeadlineSocket
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # a cluster's CA may be an intermediate
    context.load_verify_locations(cadata=access.ca_certificate)
    if access.signer:
        _load_client(context, pki.issue_admin_certificate(access.signer, "bootstrap-api", CERTIFICATE_LIFE))
    elif access.client:
        _load_client(context, access.client)
    return context


def _load_client(context: ssl.SSLContext, client: KeyPair) -> None:
    # `ssl` reads keys from files alone, so this one is written under a password that is then forgotten.
    password = secrets.token_hex().encode()
    key = serialization.load_pem_private_key(client.key.encode(), None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(password),
    )
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "client.pem")
        file.write_bytes(key + client.certificate.encode())
        context.load_cert_chain(file, password=password)


def read_peer_expiry(connection: Any) -> datetime:
    return datetime.fromtimestamp(ssl.cert_time_to_seconds(connection.getpeercert()["notAfter"]), UTC)
