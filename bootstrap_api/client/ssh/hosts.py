"""Connections to many hosts at once. One that fails or hangs holds up no other."""

import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Self, TypeVar

import click

from bootstrap_api.client.output import tell
from bootstrap_api.client.ssh.connection import (
    RUN_SECONDS,
    Connection,
    LoginRefused,
    PasswordNeeded,
    SshError,
)

_LOGINS_AT_ONCE = 8  # a bastion's sshd begins to drop logins at ten
_SCRIPTS_AT_ONCE = 64
_PASSWORD_TRIES = 3

_Result = TypeVar("_Result")


class SshHosts:
    """Inside `with SshHosts() as hosts`, each destination given to `connect` is in `open` or in `failed`."""

    def __init__(self) -> None:
        self.open: dict[str, Connection] = {}
        self.failed: dict[str, SshError] = {}
        self._all: dict[str, Connection] = {}
        self._password = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for connection in self._all.values():
            connection.close()

    def connect(self, destinations: Iterable[str]) -> None:
        """Logs in to all at once. On a terminal, those that have a question then ask it, one by one."""
        new = {each: Connection(each) for each in dict.fromkeys(destinations) if each not in self._all}
        self._all |= new
        for destination, error in _for_each(new, Connection.open, _LOGINS_AT_ONCE).items():
            if error and sys.stdin.isatty():
                error = self._ask(new[destination], error)
            if error:
                self.failed[destination] = error
            else:
                self.open[destination] = new[destination]

    def run(self, script: str, *, timeout: float = RUN_SECONDS) -> dict[str, str | SshError]:
        """Runs a script as root on every open host. Returns its output or its failure, by destination."""
        return self.for_each(lambda connection: connection.run(script, timeout=timeout))

    def for_each(self, work: Callable[[Connection], _Result]) -> dict[str, _Result | SshError]:
        return _for_each(self.open, work, _SCRIPTS_AT_ONCE)

    def _ask(self, connection: Connection, error: SshError) -> SshError | None:
        try:
            if isinstance(error, LoginRefused):
                tell(f"Logging in to {connection.destination}.")
                try:
                    connection.open(may_ask=True)
                    return None
                except PasswordNeeded as needed:
                    error = needed
            if not isinstance(error, PasswordNeeded):
                return error
            self._give_password(connection)
        except SshError as failure:
            return failure
        return None

    def _give_password(self, connection: Connection) -> None:
        """An empty answer stands for the previous host's password. No host gets that one unasked."""
        hint = " (Enter for the same as before)" * bool(self._password)
        question = f"Password for sudo on {connection.destination}{hint}"
        for tries_left in reversed(range(_PASSWORD_TRIES)):
            default = self._password or None
            password = click.prompt(question, default, hide_input=True, show_default=False, err=True)
            with suppress(*[PasswordNeeded] * bool(tries_left)):
                connection.use_password(password)
                self._password = password
                return


def _for_each(
    connections: dict[str, Connection], work: Callable[[Connection], _Result], at_once: int
) -> dict[str, _Result | SshError]:
    def attempt(connection: Connection) -> _Result | SshError:
        try:
            return work(connection)
        except SshError as error:
            return error

    pool = ThreadPoolExecutor(at_once)
    try:
        return dict(zip(connections, pool.map(attempt, connections.values()), strict=True))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for a host that hangs
