"""The data folder. Only its owner can read it or anything in it."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings


def path(name: str) -> Path:
    return Path(settings.DATA_DIR, name)


@contextmanager
def locked() -> Iterator[None]:
    """Make the folder, and keep other starting processes out of it. Not reentrant."""
    settings.DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
    with path("lock").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def write(target: Path, text: str) -> None:
    """Replace a file in one step, with mode 0600. It is on disk before anything comes to rely on it."""
    with tempfile.NamedTemporaryFile("w", dir=target.parent, prefix=".draft-", delete=False) as draft:
        draft.write(text)
        draft.flush()
        os.fsync(draft)
    Path(draft.name).replace(target)
    parent = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(parent)
    finally:
        os.close(parent)
