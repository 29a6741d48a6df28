"""The data folder. Only its owner can read it or anything in it."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from django.conf import settings


def path(name: str) -> Path:
    return Path(settings.DATA_DIR, name)


@contextmanager
def locked(lock: str = "lock") -> Iterator[None]:
    """Make the folder, and keep out other processes that want this lock. Not reentrant."""
    settings.DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
    with path(lock).open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def write(target: Path, text: str) -> None:
    with replacing(target) as draft:
        draft.write(text.encode())


@contextmanager
def replacing(target: Path) -> Iterator[IO[bytes]]:
    """Replace a file in one step, with mode 0600. It is on disk before anything comes to rely on it."""
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=".draft-")
    try:
        with os.fdopen(descriptor, "wb") as draft:
            if os.geteuid() == 0 and target.exists():  # a service must still read what root replaced for it
                os.fchown(descriptor, target.stat().st_uid, target.stat().st_gid)
            yield draft
            draft.flush()
            os.fsync(draft)
        Path(name).replace(target)
    finally:
        Path(name).unlink(missing_ok=True)
    parent = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(parent)
    finally:
        os.close(parent)
