"""The data folder. Only its owner can read it or anything in it."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings

from bootstrap_api.atomic import replacing


def path(name: str) -> Path:
    return Path(settings.DATA_DIR, name)


@contextmanager
def locked(lock: str = "lock") -> Iterator[None]:
    """Makes the folder, and holds the named file lock against other processes. It is not reentrant."""
    settings.DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
    with path(lock).open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def write(target: Path, text: str) -> None:
    with replacing(target) as draft:
        draft.write(text.encode())
