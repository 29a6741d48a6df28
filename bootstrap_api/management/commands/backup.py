import signal
import sys
from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser
from django.db import DatabaseError

from bootstrap_api.actions.store import audit
from bootstrap_api.atomic import replacing
from bootstrap_api.backup import frames
from bootstrap_api.backup.snapshot import write_backup
from bootstrap_api.management.base import OperatorCommand, require_store
from bootstrap_api.server import tls


class Command(OperatorCommand):
    help = "Write the whole store to one encrypted file, while the service runs."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", help="`-` for standard output")

    def handle(self, *, file: str, **options: Any) -> None:
        require_store()
        if file != "-":
            _check_target(target := Path(file).resolve())
            self._record()
            signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the draft is removed
            with replacing(target) as draft:
                write_backup(draft)
            self.stdout.write(f"Wrote {file}. It cannot be restored without the encryption key.")
        elif sys.stdout.isatty():
            raise CommandError("A backup is binary. Redirect it, or name a file.")
        else:
            self._record()
            write_backup(sys.stdout.buffer)
            sys.stdout.flush()  # so that a full disk is our error, and our exit status
        if not tls.export_ca():
            self.stderr.write("This data folder has no TLS CA, so the backup has none. A web host's has it.")

    def _record(self) -> None:
        """A backup is most needed from a store that takes no writes, or that is yet to be migrated."""
        try:
            audit.record("backup", "Store")
        except DatabaseError:
            self.stderr.write("The database took no audit record of this backup.")


def _check_target(target: Path) -> None:
    if not target.parent.is_dir():
        raise CommandError(f"There is no folder {target.parent}.")
    if target.is_file():
        with target.open("rb") as existing:
            if existing.read(len(frames.MAGIC)) in (b"", frames.MAGIC):
                return
    if target.exists():
        raise CommandError(f"{target} exists and is not a backup. Name another file.")
