"""The `bootstrap-api` command, which is also `manage.py`."""

import os
import sys
from importlib import import_module

from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line


def main() -> None:
    # Not `setdefault`: a variable left over from another Django project must not pick our database.
    os.environ["DJANGO_SETTINGS_MODULE"] = "bootstrap_api.settings"
    try:
        # Django would swallow a bad setting here, and answer "Unknown command".
        import_module("bootstrap_api.settings")
    except ImproperlyConfigured as error:
        sys.exit(f"bootstrap-api: {error}")
    execute_from_command_line()


if __name__ == "__main__":
    main()
