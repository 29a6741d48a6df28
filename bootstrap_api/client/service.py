"""Calls the service. Whatever goes wrong becomes one line that says what to do."""

import re
import ssl
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import urllib3
from urllib3.exceptions import HTTPError, NameResolutionError, NewConnectionError, ReadTimeoutError

from bootstrap_api.client.kubeconfig import Kubeconfig
from bootstrap_api.errors import Refusal
from bootstrap_api.names import PROGRAM

Json = dict[str, Any]

_CONNECT_SECONDS = 10
_REPLY_SECONDS = 120  # besides any `?wait=`
_WRONG_NAME = (62, 64)  # OpenSSL's codes for a certificate that lacks the host's name, or its address
_WARNING = re.compile(r'299 - "((?:[^"\\]|\\.)*)"')


class Unreachable(Refusal):
    """No answer came from the service. A later try may get one."""


class Refused(Refusal):
    """The service answered with a Kubernetes `Status`."""

    def __init__(self, code: int, status: Json) -> None:
        super().__init__(status["message"])
        self.code, self.reason = code, status.get("reason", "")
        self.causes: list[Json] = status.get("details", {}).get("causes", [])


class Service:
    is_local = False  # whether it ends with the last command that uses it
    folder: Path  # the data folder of one that does

    def __init__(
        self, kubeconfig: Kubeconfig | None, namespace: str | None = None, *, why_not_local: str = ""
    ) -> None:
        self.named_namespace = namespace
        self.options = f" -n {namespace}" if namespace else ""  # for a command that a message suggests
        self.chosen_namespace = namespace or (kubeconfig.namespace if kubeconfig else None)
        self.namespace = self.chosen_namespace or "default"
        self.before_call: Callable[[], None] | None = None
        self._known, self._why_not_local = kubeconfig, why_not_local

    @property
    def server(self) -> str:
        return self._kubeconfig.server

    @property
    def _kubeconfig(self) -> Kubeconfig:
        assert self._known
        return self._known

    @cached_property
    def _pool(self) -> urllib3.PoolManager:
        kubeconfig = self._kubeconfig
        return urllib3.PoolManager(
            headers={"Authorization": f"Bearer {kubeconfig.token}", "User-Agent": PROGRAM},
            ssl_context=kubeconfig.tls,
            server_hostname=kubeconfig.tls_server_name,
            retries=False,  # which also follows no redirect
        )

    def taking_turn(self, cluster: str, *, waits: bool = True) -> AbstractContextManager[None]:
        """Makes this the one command that reaches the cluster's hosts. It may raise BlockingIOError."""
        return nullcontext()

    def working_on(self, cluster: str) -> AbstractContextManager[None]:
        """Has the service run the cluster's jobs meanwhile. A standing service always does."""
        return nullcontext()

    def locate(self, *steps: str, root: str = "/v1") -> str:
        """Returns a path in the namespace."""
        return "/".join([root, "namespaces", *(quote(step, safe="") for step in (self.namespace, *steps))])

    def call(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        body: bytes | None = None,
        *,
        timeout: float | None = None,
        streams: bool = False,
    ) -> urllib3.BaseHTTPResponse:
        """Returns a reply that succeeded. A parameter that is None, false or empty is left out."""
        if self.before_call:
            self.before_call()
        given = {name: "true" if value is True else value for name, value in (query or {}).items() if value}
        url = f"{self._kubeconfig.server}{path}?{urlencode(given, doseq=True, errors='replace')}".rstrip("?")
        patience = urllib3.Timeout(
            connect=min(timeout or _CONNECT_SECONDS, _CONNECT_SECONDS),
            read=timeout or _REPLY_SECONDS + int(given.get("wait", 0)),
        )
        try:
            reply = self._pool.request(method, url, body=body, timeout=patience, preload_content=not streams)
        except HTTPError as error:
            raise self._explain_silence(error, is_write=method != "GET") from None
        # A login page in front of the service also answers with a 200.
        if reply.status >= 300 or reply.headers.get("Content-Type", "").startswith("text/html"):
            raise self._explain_reply(reply)
        return reply

    def read_status(
        self, cluster: str | None, *, list_all: bool = False, timeout: float | None = None
    ) -> Json:
        """Returns the status report of one cluster, or of the namespace. A wrong name is refused."""
        query = {"cluster": cluster, "all": list_all}
        return dict(self.call("GET", self.locate("status"), query, timeout=timeout).json())

    def _explain_silence(self, error: HTTPError, *, is_write: bool) -> Refusal:
        server, path = self._kubeconfig.server, self._kubeconfig.path
        cause = next((each for each in error.args if isinstance(each, Exception)), error.__cause__)
        if isinstance(cause, ssl.SSLCertVerificationError):
            if cause.verify_code in _WRONG_NAME:
                return Refusal(
                    f"The certificate of {server} is for another name. Set BOOTSTRAP_API_PUBLIC_URL to this "
                    f"address on the service and restart it, or correct the server in {path}."
                )
            return Refusal(
                f"The certificate of {server} is not trusted ({cause.verify_message}). Copy the service's "
                f"current kubeconfig to {path}, or give its CA there as certificate-authority."
            )
        if isinstance(error, NameResolutionError):
            return Unreachable(f"The name in {server} cannot be resolved. Correct the server in {path}.")
        if isinstance(error, NewConnectionError | urllib3.exceptions.ConnectTimeoutError):
            why = cause.strerror if isinstance(cause, OSError) and cause.strerror else "timed out"
            advice = f"Check that `{PROGRAM} serve` runs there, or correct the server in {path}."
            if urlsplit(server).hostname in ("127.0.0.1", "::1", "localhost"):
                advice += " For a service on another host, give it --bind and BOOTSTRAP_API_PUBLIC_URL."
            return Unreachable(f"Cannot reach {server}: {why}. {advice} {self._why_not_local}".strip())
        if isinstance(cause, ssl.SSLError) and cause.reason in (
            "WRONG_VERSION_NUMBER",
            "RECORD_LAYER_FAILURE",
        ):
            return Refusal(f"{server} does not speak TLS. Correct the server in {path}.")
        what = "did not answer in time" if isinstance(error, ReadTimeoutError) else "broke the connection"
        doubt = f" The change may have been made, so check with `{PROGRAM} status`." if is_write else ""
        return Unreachable(f"{server} {what}. Read the service's log, and try again.{doubt}")

    def _explain_reply(self, reply: urllib3.BaseHTTPResponse) -> Refusal:
        server, path = self._kubeconfig.server, self._kubeconfig.path
        if reply.status == 401:
            return Refusal(
                f"{server} does not accept the token in {path}: it has expired or was revoked. "
                f"Make another with `{PROGRAM} token create` on the service's host, and put it there."
            )
        try:
            status = reply.json()
        except ValueError:
            status = None
        if isinstance(status, dict) and status.get("kind") == "Status" and "message" in status:
            return Refused(reply.status, status)
        return (Unreachable if reply.status >= 500 else Refusal)(
            f"Something other than the service answered at {server}, with HTTP {reply.status}. "
            f"Check the proxy in front of it, or correct the server in {path}."
        )


def read_warnings(reply: urllib3.BaseHTTPResponse) -> list[str]:
    """Returns what the `Warning` header holds. It is a quoted string with Python's escapes inside."""
    quoted = _WARNING.findall(reply.headers.get("Warning", ""))
    return [re.sub(r"\\(.)", r"\1", text).encode().decode("unicode_escape", "replace") for text in quoted]
