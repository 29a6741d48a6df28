"""Unix sockets that stand for those of an SSH connection."""

import socket
import threading
from contextlib import contextmanager, suppress


def relay(near, far):
    """Copies both ways until either end hangs up."""

    def copy(source, target):
        with suppress(OSError), source:
            while data := source.recv(1 << 16):
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    for ends in ((near, far), (far, near)):
        threading.Thread(target=copy, args=ends, daemon=True).start()


@contextmanager
def forwarding(path, port):
    """Relays each connection at `path` to that port of loopback. The file stays, as sshd's does."""

    def accept():
        with suppress(OSError):
            while near := listener.accept()[0]:
                relay(near, socket.create_connection(("127.0.0.1", port)))

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        threading.Thread(target=accept, daemon=True).start()
        yield
        listener.shutdown(socket.SHUT_RDWR)
