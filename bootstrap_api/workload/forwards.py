"""Ways to a cluster through the SSH connections of a command that runs on the service's own data folder.

The command leaves a file there for each connection. It names a SOCKS socket, and what lies behind it.
"""

import json
import random
import secrets
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_FOLDER = "forwards"
_ANSWER_BYTES = (2, 10)  # of OpenSSH's two answers in SOCKS 5


def publish_forward(data_folder: Path, path: Path, addresses: Mapping[str, Sequence[str]]) -> Path:
    """Returns the file. `addresses` has those of each name or address that the socket at `path` leads to."""
    (folder := data_folder / _FOLDER).mkdir(0o700, exist_ok=True)
    draft = folder / secrets.token_hex(8)
    draft.write_text(json.dumps({"socket": str(path), "addresses": addresses}))
    return draft.rename(draft.with_suffix(".json"))


def find_forward(data_folder: Path, host: str) -> tuple[socket.socket, list[str]] | None:
    """Returns a connection to a socket that leads to the host, with the addresses that it has there.

    The choice changes, so that one host which cannot reach the endpoint does not fail every try.
    """
    files = list((data_folder / _FOLDER).glob("*.json"))
    for file in random.sample(files, len(files)):
        with suppress(FileNotFoundError):
            forward = json.loads(file.read_text())
            if addresses := forward["addresses"].get(host):
                proxy = socket.socket(socket.AF_UNIX)
                proxy.settimeout(1)
                try:
                    proxy.connect(forward["socket"])
                except (FileNotFoundError, ConnectionRefusedError):  # its connection or its command has ended
                    proxy.close()
                    file.unlink()
                else:
                    return proxy, addresses
    return None


def ask_for_connection(proxy: socket.socket, address: str, port: int) -> None:
    """`ssh` agrees before the host has dialled. If that fails, it hangs up."""
    request = b"\5\1\0\3" + bytes([len(address)]) + address.encode() + port.to_bytes(2)
    for message, size in zip((b"\5\1\0", request), _ANSWER_BYTES, strict=True):
        proxy.sendall(message)
        if proxy.recv(size, socket.MSG_WAITALL)[:2] != b"\5\0":
            raise ConnectionRefusedError(0, "the SSH forward refused it")
