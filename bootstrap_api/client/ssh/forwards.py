"""The two forwards in each SSH connection: from the host to the service, and from there to the cluster."""

import ipaddress
import secrets
import shlex
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from bootstrap_api.client.inventory import Inventory
from bootstrap_api.client.output import warn
from bootstrap_api.client.service import Service
from bootstrap_api.client.ssh.connection import Connection, ConnectionLost, SshError
from bootstrap_api.client.ssh.hosts import SshHosts
from bootstrap_api.workload.forwards import publish_forward

_PAUSE_SECONDS, _PAUSE_AFTER_REFUSAL = 1, 15
# sshd makes the socket as the login's user. It then moves to where templates/stubs/service.sh looks, and
# only root can follow it there.
_MAKE_ROOM = """
mkdir -m 700 {room}
chown {user_id} {room}
ip -o address show scope global | awk '{{ sub("/.*", "", $4); print "own", $4 }}'
timeout 5 getent ahosts -- {endpoint} | awk '{{ print "endpoint", $1 }}'
"""
_MOVE_SOCKET = """
mkdir -p -m 700 /run/bootstrap-api-forwards
mv {room}/socket /run/bootstrap-api-forwards/"$(date +%s)"-{id_}
rmdir {room}
"""


class Forwards:
    """Inside `with`, each open host has its forwards, and gets them back after a lost connection.

    A host that refuses them moves to `hosts.failed`. Each command has sockets of its own.
    """

    def __init__(self, service: Service, hosts: SshHosts, endpoint: str) -> None:
        """`endpoint` is the host of the cluster's."""
        self._service, self._hosts, self._endpoint = service, hosts, endpoint.lower()
        self._has_ended, self._files = threading.Event(), list[Path]()
        self.at_endpoint = set[str]()  # the destinations that have the endpoint's address

    def __enter__(self) -> Self:
        for destination, error in self._hosts.for_each(self._open).items():
            if error:
                self._hosts.failed[destination] = error
                del self._hosts.open[destination]
            else:
                threading.Thread(target=self._keep, args=[self._hosts.open[destination]], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._has_ended.set()
        for file in self._files:
            file.unlink(missing_ok=True)

    def _open(self, connection: Connection) -> None:
        id_, server = secrets.token_hex(6), urlsplit(self._service.server)
        room, endpoint = f"/run/bootstrap-api-{id_}", shlex.quote(self._endpoint)
        found = connection.run(_MAKE_ROOM.format(room=room, user_id=connection.user_id, endpoint=endpoint))
        proxy = connection.folder / id_
        options = ["-R", f"{room}/socket:[{server.hostname}]:{server.port or 443}"]
        try:
            connection.forward(*options, *["-D", str(proxy)] * self._service.is_local)
        except ConnectionLost:
            raise
        except SshError:
            connection.run(f"rmdir {room}")
            raise SshError(
                "Its sshd refuses to forward a socket. Allow this login AllowStreamLocalForwarding and "
                "AllowTcpForwarding."
            ) from None
        connection.run(_MOVE_SOCKET.format(room=room, id_=id_))
        own, at_endpoint = _read_addresses(found, "own"), _read_addresses(found, "endpoint")
        if any(each in own or ipaddress.ip_address(each).is_loopback for each in at_endpoint):
            self.at_endpoint.add(connection.destination)
        if self._service.is_local:
            addresses = {self._endpoint: at_endpoint, **{each: [each] for each in own}}
            self._files.append(publish_forward(self._service.folder, proxy, addresses))

    def _keep(self, connection: Connection) -> None:
        pause = _PAUSE_SECONDS
        while not self._has_ended.wait(pause):
            pause = _PAUSE_SECONDS
            if not connection.is_open:
                try:
                    connection.open()
                    self._open(connection)
                except SshError as error:
                    connection.disconnect()
                    pause = pause if isinstance(error, ConnectionLost) else _PAUSE_AFTER_REFUSAL


def _read_addresses(output: str, label: str) -> list[str]:
    found = []
    for line in output.splitlines():
        with suppress(ValueError):
            found.append(str(ipaddress.ip_address(line.removeprefix(f"{label} "))))
    return list(dict.fromkeys(found))


@contextmanager
def reach_cluster(service: Service, cluster: str) -> Iterator[None]:
    """Keeps the forwards of the cluster's Hosts open. A host that cannot be reached is only warned of."""
    inventory = Inventory.read(service, cluster)
    with SshHosts() as hosts:
        hosts.connect(host.destination for host in inventory.hosts.values())
        with Forwards(service, hosts, inventory.endpoint):
            warn(*(f"{destination}: {error}" for destination, error in hosts.failed.items()))
            yield
