"""The `bootstrap-api` command, which is also `manage.py`."""

import os
import secrets
import sys
from importlib import import_module

from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line


def main() -> None:
    # Not `setdefault`: a variable left over from another Django project must not pick our database.
    os.environ["DJANGO_SETTINGS_MODULE"] = "bootstrap_api.settings"
    if sys.argv[1:2] == ["render"]:
        _drop_settings()
    try:
        # Django would swallow a bad setting here, and answer "Unknown command".
        import_module("bootstrap_api.settings")
    except ImproperlyConfigured as error:
        sys.exit(f"bootstrap-api: {error}")
    execute_from_command_line()


def _drop_settings() -> None:
    """`render` has a store of its own, so neither a bad setting nor an unreadable key file may stop it."""
    for name in list(os.environ):
        if name.startswith(("BOOTSTRAP_API_", "DATABASE_URL", "CELERY_")):
            del os.environ[name]
    os.environ["BOOTSTRAP_API_ENCRYPTION_KEYS"] = secrets.token_hex()


if __name__ == "__main__":
    main()
