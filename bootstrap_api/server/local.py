"""The service that commands run for themselves: one process on loopback, which ends with the last of them.

It needs no broker, and runs a cluster's jobs only while a command asks for that, since only then is there
a way to its hosts. client/local.py is the other side.
"""

import os
import signal
import threading
from collections.abc import Callable
from concurrent import futures
from contextlib import ExitStack
from importlib import import_module
from typing import NoReturn
from urllib.parse import urlsplit

from cachetools import TTLCache, cached
from django.conf import settings

from bootstrap_api import pki, tasks
from bootstrap_api.actions.jobs import clock, runner
from bootstrap_api.actions.jobs.run import stopping
from bootstrap_api.actions.service import servers
from bootstrap_api.actions.store import database
from bootstrap_api.actions.store.public_url import PublicURL, find_public_url, record_public_url
from bootstrap_api.server import credentials, folder, heartbeat, logs, presence, startup, tls, web
from bootstrap_api.server.address import Address

_SWEEP_SECONDS = 0.2
_STOP_SECONDS = 2  # a job that takes longer is taken over when its lease has ended


def run() -> None:
    with ExitStack() as held:
        try:
            held.enter_context(presence.hold(folder.path(presence.RUNNING), alone=True, waits=False))
        except (BlockingIOError, PermissionError):  # another command has started one at the same time
            return
        _serve()


def _serve() -> NoReturn:
    listener = Address("127.0.0.1", 0).listen()
    hosts = _prepare(f"https://127.0.0.1:{listener.getsockname()[1]}")
    import_module(settings.ROOT_URLCONF)  # before there are threads
    logs.hide_own_reports()
    runner.list_wanted_clusters = _list_wanted_clusters
    work = _Work()
    for part in (work.run, _end_after_last_user):
        threading.Thread(target=part, daemon=True).start()
    with presence.hold(folder.path(presence.READY)):
        web.run(listener, hosts)
    work.finish()
    with database.logging_failure("The last heartbeat"):
        servers.record_stop()
    os._exit(0)


def _prepare(server: str) -> frozenset[str]:
    """Opens the store, and writes the commands' kubeconfig. Returns the names for the certificate."""
    tls.check_settings()
    startup.wait_for_database()
    with startup.exclusive():
        startup.open_store(may_make_key=True)
        credentials.ensure_admin()
        known = find_public_url()
    was_served = folder.path(presence.SERVING).exists()  # hosts then keep the address that `serve` has
    settings.PUBLIC_URL = known.url if was_served else settings.GIVEN_PUBLIC_URL or known.url
    hosts = frozenset([str(urlsplit(settings.PUBLIC_URL).hostname)])
    tls.load_context(hosts)
    if not was_served:
        record_public_url(PublicURL(settings.PUBLIC_URL, tls.public_ca()))
    settings.BEHIND_PROXY, settings.TLS_CERTIFICATE = False, ""  # those are for the public URL
    token, ca = (folder.path(name).read_text() for name in (credentials.TOKEN_FILE, tls.CA_FILE))
    kubeconfig = pki.build_kubeconfig("bootstrap-api", server, ca, {"token": token.strip()})
    folder.write(folder.path(presence.KUBECONFIG), kubeconfig)
    return hosts


def _end_after_last_user() -> None:
    with presence.hold(folder.path(presence.USERS), alone=True):  # a new command waits, and starts another
        stopping.set()
        os.kill(os.getpid(), signal.SIGTERM)
        threading.Event().wait()


def _list_wanted_clusters() -> list[tuple[str, str]]:
    held = filter(presence.is_held, folder.path(presence.WORK).glob("*"))
    return [(namespace, name) for namespace, _, name in (file.name.partition(".") for file in held)]


@cached(TTLCache(1, ttl=heartbeat.INTERVAL_SECONDS), lock=threading.Lock())
def _record_heartbeat() -> None:
    servers.record_heartbeat({}, is_crash_looping=False)


class _Work:
    """Does what beat and the Celery worker do for `serve`."""

    def __init__(self) -> None:
        self._threads = futures.ThreadPoolExecutor(settings.CELERY_WORKER_CONCURRENCY)
        self._running: set[futures.Future[None]] = set()

    def run(self) -> None:
        while not stopping.is_set():
            self._start(self._sweep)
            stopping.wait(_SWEEP_SECONDS)

    def finish(self) -> None:
        stopping.set()
        futures.wait(self._running.copy(), _STOP_SECONDS)

    @database.logging_failure("The sweep")
    def _sweep(self) -> None:
        _record_heartbeat()
        if _list_wanted_clusters():
            clock.note_sweep()
        tasks.start_due_work(lambda: self._start(tasks.run_jobs.run))

    def _start(self, work: Callable[[], None]) -> None:
        self._running.add(future := self._threads.submit(work))
        future.add_done_callback(self._running.discard)
