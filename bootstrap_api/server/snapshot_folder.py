"""The storage for snapshots in the data folder."""

import errno
import shutil
from pathlib import Path
from typing import Any

from django.core.files import File
from django.core.files.storage import FileSystemStorage

from bootstrap_api import limits
from bootstrap_api.atomic import replacing

_LEFT_FREE = 256 * limits.MIB  # for the database, which may be on the same disk


class Folder(FileSystemStorage):
    """A file appears whole and synced, or not at all."""

    def __init__(self, location: Path) -> None:
        super().__init__(location, allow_overwrite=True)

    def __str__(self) -> str:
        return f"the folder {self.location}"

    def _save(self, name: str, content: "File[Any]") -> str:
        target = Path(self.path(name))
        for each in reversed(Path(name).parents):
            Path(self.location, each).mkdir(mode=0o700, exist_ok=True)
        with replacing(target, prefix=f"{target.name}.") as draft:
            for chunk in content.chunks(limits.MIB):
                if shutil.disk_usage(target.parent).free < _LEFT_FREE:
                    raise OSError(errno.ENOSPC, f"its disk has less than {_LEFT_FREE // limits.MIB} MiB free")
                draft.write(chunk)
        return name
