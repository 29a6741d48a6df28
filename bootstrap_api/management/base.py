from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db import DatabaseError

from bootstrap_api.errors import Refusal


class OperatorCommand(BaseCommand):
    """A command that answers a foreseeable fault with a line of text, not a traceback."""

    requires_system_checks = []
    suppressed_base_arguments = {"--settings", "--pythonpath", "--version", "--verbosity", "--force-color"}

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            return super().execute(*args, **options)
        except (Refusal, OSError) as error:
            raise CommandError(error) from error
        except DatabaseError as error:
            raise CommandError(f"The database is not ready: {error}") from error
