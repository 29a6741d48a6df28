import argparse
import os
import shlex
import socket
from functools import partial
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.management import CommandError, CommandParser

from bootstrap_api.actions.service import servers
from bootstrap_api.actions.store.public_url import PublicURL, record_public_url
from bootstrap_api.management.base import OperatorCommand
from bootstrap_api.server import background, credentials, folder, local, presence, startup, tls, web
from bootstrap_api.server.address import Address
from bootstrap_api.server.heartbeat import Heartbeat
from bootstrap_api.server.supervisor import Part, Supervisor

_IMPORTED_ON_USE = ("bootstrap_api.render.ignition.config", "bootstrap_api.render.jinja.syntax")


class Command(OperatorCommand):
    help = "Migrate, then supervise the web server, a Celery worker and beat."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--bind", default=settings.DEFAULT_BIND, metavar="HOST:PORT", help="default: %(default)s"
        )
        parser.add_argument("--only", choices=servers.PARTS, help="run this part alone")
        parser.add_argument("--for-commands", action="store_true", help=argparse.SUPPRESS)

    def handle(self, *, bind: str, only: str | None, for_commands: bool, **options: Any) -> None:
        os.umask(0o077)  # also for the files that SQLite makes
        if for_commands:
            local.run()
            return
        names = [only] if only else servers.PARTS
        address = _parse(bind)
        listener = _listen(address) if "web" in names else None
        settings.PUBLIC_URL = settings.GIVEN_PUBLIC_URL or f"https://{address}"
        hosts = {address.dialable().host, str(urlsplit(_server_url(address)).hostname)}
        if listener:
            tls.check_settings()
            tls.load_context(hosts)
        startup.wait_for_database()
        with startup.exclusive():
            startup.open_store(may_make_key=listener is not None)
            servers.record_heartbeat({}, is_crash_looping=False)
            if listener:
                credentials.ensure_admin()
                has_first_password = credentials.has_first_password()
                record_public_url(PublicURL(settings.PUBLIC_URL, tls.public_ca()))
        parts: list[Part] = [("worker", background.run_worker), ("beat", background.run_beat)]
        if listener:
            self._announce(_server_url(address), has_first_password)
            parts += [("web", partial(web.run, listener, frozenset(hosts)))] * web.PROCESSES
        for module in (settings.ROOT_URLCONF, *_IMPORTED_ON_USE):  # once, before the forks
            import_module(module)
        heartbeat = Heartbeat()
        children = [("heartbeat", heartbeat.run), *(part for part in parts if part[0] in names)]
        with presence.hold(folder.path(presence.SERVING)) as record:
            os.ftruncate(record, os.write(record, " ".join(sorted(presence.list_settings())).encode()))
            Supervisor(children, on_exit=heartbeat.report_exit).run()

    def _announce(self, server: str, has_first_password: bool) -> None:
        credentials.write_client_files(server)
        curlrc, kubeconfig = folder.path(credentials.CURL_FILE), folder.path(credentials.KUBECONFIG_FILE)
        password = folder.path(credentials.PASSWORD_FILE)
        hint = f" as {credentials.LOGIN}, first password in {password}" if has_first_password else ""
        self.stdout.write(
            f"bootstrap-api is serving at {server}\n"
            f"  try:         curl -K {shlex.quote(str(curlrc))} {server}/api/v1/namespaces\n"
            f"  kubeconfig:  {kubeconfig}\n"
            f"  admin pages: {server}/admin/{hint}\n"
        )


def _server_url(address: Address) -> str:
    return str(settings.GIVEN_PUBLIC_URL or f"https://{address.dialable()}")


def _parse(bind: str) -> Address:
    try:
        return Address.parse(bind)
    except ValueError:
        raise CommandError(f"--bind takes HOST:PORT, as 0.0.0.0:8443 or [::1]:8443, not {bind!r}") from None


def _listen(address: Address) -> socket.socket:
    try:
        return address.listen()
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise CommandError(f"Cannot listen on {address}: {reason}. Choose another with --bind.") from None
