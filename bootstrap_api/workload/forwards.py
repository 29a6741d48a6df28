"""Ways to a cluster through the SSH connections of a command that runs on the service's own data folder.

The command links a socket of its own into that folder. Asked there for a host and a port, it answers with
each address that the host has behind its connections, and with a socket that leads to that address.
"""

import json
import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer
from tempfile import TemporaryDirectory

_FOLDER = "forwards"

Sockets = dict[str, str]  # each socket's path, by the address that it leads to


@contextmanager
def offer_forwards(data_folder: Path, provide: Callable[[str, int], Sockets]) -> Iterator[None]:
    """The command's side. `provide` is called with a host and a port, in a thread of its own."""

    class Handler(StreamRequestHandler):
        def handle(self) -> None:
            with suppress(OSError, ValueError):  # the service has given up
                self.wfile.write(json.dumps(provide(*json.loads(self.rfile.readline()))).encode())

    (data_folder / _FOLDER).mkdir(0o700, exist_ok=True)
    link = data_folder / _FOLDER / secrets.token_hex(8)
    # The data folder's path may be too long for a socket's.
    with TemporaryDirectory() as folder, ThreadingUnixStreamServer(f"{folder}/socket", Handler) as server:
        server.daemon_threads = True
        server.socket.listen(socket.SOMAXCONN)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        link.symlink_to(f"{folder}/socket")
        try:
            yield
        finally:
            link.unlink(missing_ok=True)
            server.shutdown()


def find_forwards(data_folder: Path, host: str, port: int, timeout: float) -> Sockets:
    """The service's side. Returns nothing if no command reaches that host."""
    for link in (data_folder / _FOLDER).glob("*"):
        try:
            with connect_to(str(link.readlink()), timeout) as command, command.makefile("rb") as answer:
                command.sendall(f"{json.dumps([host, port])}\n".encode())
                if sockets := json.loads(answer.read() or "{}"):
                    return dict(sockets)
        except (FileNotFoundError, ConnectionRefusedError):  # it was killed
            link.unlink(missing_ok=True)
        except OSError:  # it is suspended, or has just ended
            continue
    return {}


def connect_to(path: str, timeout: float) -> socket.socket:
    """`ssh` accepts before the host has dialled. If that fails, it hangs up."""
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(timeout)
    try:
        connection.connect(path)
    except OSError:
        connection.close()
        raise
    return connection
