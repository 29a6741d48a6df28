import os
import signal
import sys
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import DatabaseError, connection

from bootstrap_api.errors import Refusal
from bootstrap_api.models import ApiToken
from bootstrap_api.terminal import escape_controls


class OperatorCommand(BaseCommand):
    """A command that answers a foreseeable fault with a line of text, not a traceback."""

    requires_system_checks = []
    suppressed_base_arguments = {"--settings", "--pythonpath", "--version", "--verbosity", "--force-color"}

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            return super().execute(*args, **options)
        except BrokenPipeError:  # `| head` has seen enough; Python would complain when it flushes at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(128 + signal.SIGPIPE)
        except (Refusal, OSError) as error:
            raise CommandError(escape_controls(str(error))) from error
        except DatabaseError as error:
            raise CommandError(f"The database is not ready: {error}") from error


def require_store() -> None:
    # Connecting would make an empty SQLite file, and with the caller's umask.
    is_absent = connection.vendor == "sqlite" and not Path(connection.settings_dict["NAME"]).exists()
    if is_absent or ApiToken._meta.db_table not in connection.introspection.table_names():
        raise CommandError(
            f"There is no store yet in {settings.DATA_DIR}. Run `up`, or start `serve` once, with this "
            "BOOTSTRAP_API_DATA_DIR and DATABASE_URL."
        )
