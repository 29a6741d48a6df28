import os
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from django.core.management import CommandParser

from bootstrap_api.backup.restore import restore_backup
from bootstrap_api.management.base import OperatorCommand


class Command(OperatorCommand):
    help = "Fill an empty database, SQLite or PostgreSQL, from a backup."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", help="`-` for standard input")

    def handle(self, *, file: str, **options: Any) -> None:
        os.umask(0o077)  # for the files that SQLite makes
        with nullcontext(sys.stdin.buffer) if file == "-" else Path(file).open("rb") as source:
            counts = restore_backup(source)
        self.stdout.write(
            f"Restored {counts.total()} rows (Clusters: {counts['Cluster']}, Machines: {counts['Machine']}). "
            "Start `serve` with the public URL that it had."
        )
