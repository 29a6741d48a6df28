"""urllib3's pool of connections, with the caller's own way to dial and with Python's own exceptions."""

import socket
from collections.abc import Callable
from datetime import datetime
from typing import Any

from urllib3 import BaseHTTPResponse, HTTPSConnectionPool, exceptions
from urllib3.connection import HTTPSConnection

from bootstrap_api import limits
from bootstrap_api.workload.tls import read_peer_expiry

_REPLY_BYTES = 64 * limits.MIB


class _GuardedConnection(HTTPSConnection):
    """urllib3 has no public hook between the DNS lookup and the connection, so this overrides a private
    method. pyproject.toml bounds its version, and tests/workload/test_transport.py fails if it is not called.
    """

    def __init__(self, *, dial: Callable[[str, int, Any], socket.socket], **options: Any) -> None:
        super().__init__(**options)
        self._dial = dial

    def _new_conn(self) -> socket.socket:
        return self._dial(self.host, self.port, self.socket_options)


class GuardedPool(HTTPSConnectionPool):
    """Takes `dial`, which makes the socket for a host, a port and socket options."""

    ConnectionCls = _GuardedConnection
    certificate_expiry: datetime | None = None

    def fetch(
        self, method: str, url: str, payload: bytes | None, headers: dict[str, str]
    ) -> tuple[BaseHTTPResponse, bytes]:
        """Raises OSError, whose argument is the socket's own error if there was one.

        It is a ConnectionAbortedError if the connection or its TLS broke.
        """
        try:
            with self.urlopen(method, url, payload, headers, preload_content=False) as reply:
                return reply, reply.read(_REPLY_BYTES, decode_content=False)
        except exceptions.HTTPError as error:
            cause = [arg for arg in error.args if isinstance(arg, OSError)][:1]
            if isinstance(error, exceptions.ProtocolError | exceptions.SSLError):
                raise ConnectionAbortedError(*cause) from None
            raise (TimeoutError if isinstance(error, exceptions.TimeoutError) else OSError)(*cause) from None

    def _validate_conn(self, conn: Any) -> None:
        is_new = conn.is_closed
        super()._validate_conn(conn)  # which connects
        if is_new:
            self.certificate_expiry = read_peer_expiry(conn.sock)
