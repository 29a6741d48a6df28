"""Writes a file whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def replacing(target: Path, prefix: str = ".draft-", *, keeps_owner: bool = True) -> Iterator[IO[bytes]]:
    """Yields a temporary file with mode 0600, then syncs it to disk and renames it to the target."""
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=prefix)
    try:
        with os.fdopen(descriptor, "wb") as draft:
            if keeps_owner and os.geteuid() == 0 and target.exists():  # or the service could not read it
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
