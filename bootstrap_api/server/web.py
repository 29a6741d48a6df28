"""The web server: gunicorn, on a socket that is already listening."""

import os
import socket
import ssl
import time
from collections.abc import Collection
from functools import lru_cache
from typing import Any

from django.conf import settings
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger
from gunicorn.http import parser

from bootstrap_api import limits
from bootstrap_api.server import folder, supervisor, tls
from bootstrap_api.wsgi import application

_MOST_WORKERS = 4  # each has a pool of database connections, and PostgreSQL allows 100 by default
_DAY = 86400


class _Logger(Logger):  # type: ignore[misc]
    """gunicorn's own handler would print the path of a request that crashed."""

    def setup(self, cfg: Any) -> None:
        super().setup(cfg)
        self.error_log.handlers.clear()
        self.error_log.propagate = True


class WebServer(BaseApplication):  # type: ignore[misc]
    def __init__(self, listener: socket.socket, hosts: Collection[str]) -> None:
        self._listener, self._hosts = listener, frozenset(hosts)
        # gunicorn hangs up on a refused body after 64 KiB, and has no setting for it. A client that is still
        # sending would see a broken pipe in place of the refusal. The time allowed stays five seconds.
        parser._DRAIN_MAX_BYTES = 8 * limits.REQUEST_BYTES
        super().__init__()

    def load_config(self) -> None:
        options: dict[str, Any] = {
            "bind": f"fd://{self._listener.fileno()}",
            "preload_app": True,
            "workers": min(os.cpu_count() or 1, _MOST_WORKERS),
            "worker_class": "gthread",
            "threads": 256,  # a request with `?wait=` sleeps in its thread; they are made as needed
            "keepalive": 75,
            "graceful_timeout": supervisor.STOP_SECONDS - 2,
            "forwarded_allow_ips": "",
            "control_socket_disable": True,
            "logger_class": _Logger,
            "loglevel": "error",  # its warnings quote malformed request lines and headers
        }
        if not settings.BEHIND_PROXY:
            options["certfile"] = str(folder.path(tls.SERVER_FILE))
            options["ssl_context"] = lambda _config, _default: _context(self._hosts, int(time.time() // _DAY))
        for name, value in options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        return application


@lru_cache(maxsize=1)
def _context(hosts: frozenset[str], day: int) -> ssl.SSLContext:
    """gunicorn asks at every connection. Loading it anew each day renews the certificate in time."""
    return tls.load_context(hosts)
