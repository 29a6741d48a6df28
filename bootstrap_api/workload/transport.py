"""HTTPS to a workload cluster's API server: only to allowed addresses, only under its CA."""

import ipaddress
import json
import re
import socket
import ssl
import threading
import time
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from cachetools import TTLCache, cached
from cryptography.exceptions import UnsupportedAlgorithm
from django.conf import settings

from bootstrap_api.workload.access import Access
from bootstrap_api.workload.deadlines import (
    next_timeout,
    resolve_host,
    seconds_left,
    time_limit,
)
from bootstrap_api.workload.forwards import connect_to, find_forwards
from bootstrap_api.workload.tls import CERTIFICATE_LIFE, make_tls_context, read_peer_expiry

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

ANOTHER_CLUSTER = "EndpointServesAnotherCluster"
REFUSED = "WorkloadRefused"

_CONNECT_SECONDS = 2
_CALL_SECONDS = 10  # from the DNS lookup to the reply's last byte, with a retry if there is one
_SHORT_PAUSE = timedelta(seconds=1)  # a longer Retry-After is left to the job's next run
_SLOTS = 32
_NO_CHECK_TIME = 0x200000  # OpenSSL's X509_V_FLAG_NO_CHECK_TIME, which `ssl` has no name for
# OpenSSL's codes for a chain that does not lead to the trusted CA.
_UNTRUSTED = {2, 7, 18, 19, 20, 21}


class WorkloadError(Exception):
    """Work with the cluster has failed. `reason` and the message go into a condition.

    A partial failure concerns single objects in a cluster that answers, so requests may go on dialling it.
    """

    def __init__(
        self, reason: str, message: str, retry_after: timedelta | None = None, *, is_partial: bool = False
    ) -> None:
        super().__init__(message)
        self.reason, self.retry_after, self.is_partial = reason, retry_after, is_partial


def may_dial(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    ip = getattr(ip, "ipv4_mapped", None) or ip
    if settings.WORKLOAD_NETWORKS:
        return any(ip in network for network in settings.WORKLOAD_NETWORKS)
    return not ip.is_link_local


def _dial(host: str, port: int, options: Any = None) -> socket.socket:
    # The address that was checked is the one dialled, so a second DNS answer cannot differ.
    forwards = find_forwards(settings.DATA_DIR, host, port, next_timeout(_CONNECT_SECONDS))
    found = list(forwards) or resolve_host(host, port)
    failure: Exception = WorkloadError(
        "AddressNotAllowed",
        f"{host} is at {', '.join(found)}, which the service may not dial. "
        "Change the endpoint, or add its network to BOOTSTRAP_API_WORKLOAD_NETWORKS.",
    )
    for address in filter(may_dial, found):
        try:
            if forwards:
                return connect_to(forwards[address], next_timeout(_CONNECT_SECONDS))
            plain = socket.create_connection((address, port), next_timeout(_CONNECT_SECONDS))
            for option in options or ():
                plain.setsockopt(*option)
            return plain
        except OSError as error:
            failure = error
    raise failure


class Transport:
    def __init__(self, access: Access) -> None:
        from bootstrap_api.workload.pool import GuardedPool  # a command that never dials is spared urllib3

        url = urlsplit(access.server)
        self.server, self._prefix, self._access = access.server, url.path, access
        self.clock_lead = timedelta()  # how far the cluster's clock is ahead of ours
        self._headers = {"User-Agent": "bootstrap-api"}
        if access.token:
            self._headers["Authorization"] = f"Bearer {access.token}"
        self._pool = GuardedPool(
            url.hostname or "",
            url.port or 443,
            ssl_context=make_tls_context(access),
            server_hostname=access.server_name or None,
            maxsize=_SLOTS,
            retries=False,
            dial=_dial,
        )
        self._slots = threading.Semaphore(_SLOTS)

    @property
    def certificate_expiry(self) -> datetime | None:
        """When the server's certificate in the last handshake ends. None until one has succeeded."""
        return self._pool.certificate_expiry

    @contextmanager
    def spare_slot(self) -> Iterator[bool]:
        """Yields whether a request may dial, so that a cluster which has begun to hang holds few threads."""
        is_free = self._slots.acquire(blocking=False)
        try:
            yield is_free
        finally:
            if is_free:
                self._slots.release()

    def call(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        expect: Container[int] = (),
        content_type: str = "application/json",
        accept: str = "application/json",
    ) -> tuple[int, dict[str, Any]]:
        """Returns the status and the JSON reply. A failure that is not in `expect` raises WorkloadError.

        The call ends within ten seconds, or sooner inside a shorter `deadlines.time_limit`.
        """
        headers = {**self._headers, "Accept": accept, "Content-Type": content_type}
        payload = None if body is None else json.dumps(body).encode()
        try:
            with time_limit(_CALL_SECONDS):
                reply, data = self._send(method, self._prefix + path, payload, headers)
        except (OSError, ValueError, OverflowError) as error:
            raise self._explain(error) from None
        self._compare_clocks(reply.headers.get("Date", ""))
        if reply.status in expect:
            return reply.status, _read_object(data) or {}
        # The body is never quoted: an API server may echo a token's Secret in it.
        request = f"{method} {path.partition('?')[0].partition('/bootstrap-token-')[0]}"
        if reply.status in (401, 403):
            raise WorkloadError(
                REFUSED,
                f"{self.server} answered {reply.status} to {request}. Check the Cluster's CA "
                "or kubeconfig Secret.",
            )
        if reply.status >= 300:
            message = f"{self.server} answered {reply.status} to {request}."
            raise WorkloadError("WorkloadUnreachable", message, _asked_pause(reply))
        if (document := _read_object(data)) is not None:
            return reply.status, document
        message = f"{self.server} did not answer {request} as an API server does."
        raise WorkloadError("WorkloadUnreachable", message)

    @contextmanager
    def connect(self, protocol: str, *, ignores_dates: bool = False) -> Iterator[ssl.SSLSocket]:
        """Yields a TLS connection of its own. Only the deadline, or silence, cuts it off."""
        context, host = make_tls_context(self._access), self._pool.host
        context.set_alpn_protocols([protocol])
        context.verify_flags |= _NO_CHECK_TIME * ignores_dates
        try:
            with (
                _dial(host, self._pool.port or 443) as plain,
                context.wrap_socket(plain, server_hostname=self._access.server_name or host) as connection,
            ):
                yield connection
        except OSError as error:
            raise self._explain(error) from None

    def read_certificate_expiry(self) -> datetime:
        """Returns when the server's certificate ends, also if it has. Nothing is sent after the handshake."""
        with self.connect("http/1.1", ignores_dates=True) as connection:
            return read_peer_expiry(connection)

    def _send(
        self, method: str, url: str, payload: bytes | None, headers: dict[str, str]
    ) -> tuple["BaseHTTPResponse", bytes]:
        """Tries twice where a healthy cluster can fail once. Every call is safe to repeat."""
        attempt = partial(self._pool.fetch, method, url, payload, headers)
        try:
            reply, data = attempt()
        except ConnectionAbortedError as error:
            if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in error.args):
                raise
            return attempt()  # an idle connection was dropped, or a failover cut this one
        pause = _asked_pause(reply)
        if pause is None or pause > _SHORT_PAUSE or pause.total_seconds() >= seconds_left():
            return reply, data
        time.sleep(pause.total_seconds())
        return attempt()

    def _compare_clocks(self, date: str) -> None:
        """Updates `clock_lead` from a reply's Date header, which is exact only to the second."""
        with suppress(ValueError, TypeError, OverflowError):  # the header is missing or malformed
            lead = parsedate_to_datetime(date) - datetime.now(UTC)
            lead = min(max(lead, timedelta()), timedelta(days=1))
            if abs(lead - self.clock_lead) > timedelta(seconds=2):
                self.clock_lead = timedelta(seconds=round(lead.total_seconds()))

    def _explain(self, error: Exception) -> WorkloadError:
        cause = next((arg for arg in error.args if isinstance(arg, OSError)), error)
        if isinstance(cause, ssl.SSLCertVerificationError):
            if cause.verify_code in _UNTRUSTED:
                return WorkloadError(
                    ANOTHER_CLUSTER,
                    f"{self.server} shows a certificate from another CA. "
                    "Stop the cluster that answers there, or change the endpoint.",
                )
            message = f"The certificate of {self.server} is refused: {cause.verify_message}"
            return WorkloadError("WorkloadCertificateRefused", message)
        timed_out = isinstance(cause, TimeoutError)
        detail = "timed out" if timed_out else getattr(cause, "strerror", None) or "connection failed"
        return WorkloadError(
            "WorkloadUnreachable",
            f"{self.server} cannot be reached ({detail}). Check that its API server is up and "
            "routed from here.",
        )


def _read_object(data: bytes) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(document := json.loads(data), dict):
            return document
    return None


def _asked_pause(reply: "BaseHTTPResponse") -> timedelta | None:
    """Returns the Retry-After of an API server that sheds load, starts or stops."""
    seconds = reply.headers.get("Retry-After", "")
    is_asked = (reply.status == 429 or reply.status >= 500) and re.fullmatch(r"[0-9]{1,6}", seconds)
    return timedelta(seconds=int(seconds)) if is_asked else None


@cached(TTLCache(maxsize=1024, ttl=CERTIFICATE_LIFE.total_seconds() / 2), lock=threading.Lock())
def open_transport(access: Access) -> Transport:
    """Returns a shared client, so that signing and TLS handshakes stay off a machine's path."""
    try:
        return Transport(access)
    except (ssl.SSLError, ValueError, TypeError, UnsupportedAlgorithm):
        message = (
            "The Cluster's CA or kubeconfig Secret holds a certificate, key or address that cannot be used."
        )
        raise WorkloadError("CredentialsUnusable", message) from None


def answers_under_ca(access: Access) -> bool:
    """Returns whether the server shows a certificate from this CA, however it answers after that."""
    api = Transport(Access(access.server, access.ca_certificate, access.server_name))
    try:
        api.call("GET", "/livez")
    except WorkloadError as error:
        if error.reason == "WorkloadCertificateRefused":  # it has expired, or is for another name
            return True
    return api.certificate_expiry is not None
