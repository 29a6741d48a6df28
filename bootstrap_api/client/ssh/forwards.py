"""The two forwards in each SSH connection: from the host to the service, and from there to the cluster."""

import ipaddress
import random
import secrets
import shlex
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from bootstrap_api.client.inventory import Inventory
from bootstrap_api.client.output import warn
from bootstrap_api.client.service import Service
from bootstrap_api.client.ssh.connection import Connection, ConnectionLost, SshError
from bootstrap_api.client.ssh.hosts import SshHosts
from bootstrap_api.workload.forwards import Sockets, offer_forwards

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


@dataclass
class _View:
    """What lies behind one connection, since it was last opened."""

    connection: Connection
    addresses: dict[str, list[str]]  # by name or address
    sockets: dict[tuple[str, int], str] = field(default_factory=dict)

    def provide(self, host: str, port: int) -> Sockets:
        for address in self.addresses[host]:
            if (address, port) not in self.sockets:
                path = str(self.connection.folder / secrets.token_hex(6))
                self.connection.forward("-L", f"{path}:[{address}]:{port}")
                self.sockets[address, port] = path
        return {address: self.sockets[address, port] for address in self.addresses[host]}


class Forwards:
    """Inside `with`, each open host has its forwards, and gets them back after a lost connection.

    A host that refuses them moves to `hosts.failed`. Each command has sockets of its own.
    """

    def __init__(self, service: Service, hosts: SshHosts, endpoint: str) -> None:
        """`endpoint` is the host of the cluster's."""
        self._service, self._hosts, self._endpoint = service, hosts, endpoint.lower()
        self._has_ended, self._stack = threading.Event(), ExitStack()
        self._views: dict[str, _View] = {}  # by destination
        self.at_endpoint = set[str]()  # the destinations that have the endpoint's address

    def __enter__(self) -> Self:
        for destination, error in self._hosts.for_each(self._open).items():
            if error:
                self._hosts.failed[destination] = error
                del self._hosts.open[destination]
            else:
                threading.Thread(target=self._keep, args=[self._hosts.open[destination]], daemon=True).start()
        if self._service.is_local:
            self._stack.enter_context(offer_forwards(self._service.folder, self._provide))
        return self

    def __exit__(self, *_: object) -> None:
        self._has_ended.set()
        self._stack.close()

    def _open(self, connection: Connection) -> None:
        id_, server = secrets.token_hex(6), urlsplit(self._service.server)
        room, endpoint = f"/run/bootstrap-api-{id_}", shlex.quote(self._endpoint)
        found = connection.run(_MAKE_ROOM.format(room=room, user_id=connection.user_id, endpoint=endpoint))
        try:
            connection.forward("-R", f"{room}/socket:[{server.hostname}]:{server.port or 443}")
        except ConnectionLost:
            raise
        except SshError:
            connection.run(f"rm -r {room}")
            raise SshError(
                "Its sshd refuses to forward a socket. Allow this login AllowStreamLocalForwarding and "
                "AllowTcpForwarding."
            ) from None
        connection.run(_MOVE_SOCKET.format(room=room, id_=id_))
        own, at_endpoint = _read_addresses(found, "own"), _read_addresses(found, "endpoint")
        if any(each in own or ipaddress.ip_address(each).is_loopback for each in at_endpoint):
            self.at_endpoint.add(connection.destination)
        addresses = {self._endpoint: at_endpoint, **{each: [each] for each in own}}
        self._views[connection.destination] = _View(connection, addresses)

    def _provide(self, host: str, port: int) -> Sockets:
        """The choice changes, so that one host which cannot reach the endpoint does not fail every try."""
        views = [
            each for each in [*self._views.values()] if each.addresses.get(host) and each.connection.is_open
        ]
        with suppress(SshError):
            return random.choice(views).provide(host, port) if views else {}
        return {}

    def _keep(self, connection: Connection) -> None:
        pause = _PAUSE_SECONDS
        while not self._has_ended.wait(pause):
            pause = _PAUSE_SECONDS
            if not connection.is_open:
                try:
                    connection.open()
                    self._open(connection)
                except (SshError, OSError, ValueError) as error:  # the last two if it is closed meanwhile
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
