"""How the processes that share a data folder know of each other. The client reads this too.

Each holds a POSIX lock on a file, which the kernel takes back however the process ends. No child inherits
it. A process does not see its own locks, and loses them if it asks about the same file.
"""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SERVING = "serving"  # each `serve` holds it. It lists the variables that the latest was started with.
# The files of the service that commands run for themselves.
USERS = "local/users"  # each command holds it
RUNNING, READY = "local/running", "local/ready"  # the service holds these
KUBECONFIG, LOG = "local/kubeconfig", "local/log"
# These have a file NAMESPACE.NAME for each cluster.
TURNS = "local/turns"  # held by the one command that reaches the cluster's hosts
WORK = "local/work"  # held while the service is to run the cluster's jobs

# With or without these, a service works on the same store in the same way.
_INCIDENTAL = ("BOOTSTRAP_API_DATA_DIR", "BOOTSTRAP_API_PUBLIC_", "BOOTSTRAP_API_KUBECONFIG")
_SETTINGS = ("BOOTSTRAP_API_", "DATABASE_URL")


@contextmanager
def hold(file: Path, *, alone: bool = False, waits: bool = True) -> Iterator[int]:
    """Holds the file beside others, or alone. Raises BlockingIOError if it may not wait for that."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(file, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        # A byte of its own stands in for a shared lock, which `is_held` could not see.
        length, start = (0, 0) if alone else (1, secrets.randbits(30))
        fcntl.lockf(descriptor, fcntl.LOCK_EX | (0 if waits else fcntl.LOCK_NB), length, start)
        yield descriptor
    finally:
        os.close(descriptor)


def is_held(file: Path) -> bool:
    try:
        descriptor = os.open(file, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        os.lockf(descriptor, os.F_TEST, 0)
    except (BlockingIOError, PermissionError):
        return True
    finally:
        os.close(descriptor)
    return False


def list_settings() -> set[str]:
    """Returns the variables of this process that another service on the same folder must have too."""
    given = (name.removesuffix("_FILE") for name, value in os.environ.items() if value.strip())
    return {name for name in given if name.startswith(_SETTINGS) and not name.startswith(_INCIDENTAL)}
