"""The `bootstrap-api` command, which is also `manage.py`.

The client's commands are click's, and the server's are Django's. Django is imported only for the latter.
"""

import atexit
import gc
import os
import sys
from collections.abc import Container, Sequence
from importlib import import_module
from typing import Any

from bootstrap_api.names import KUBECONFIG_VARIABLE

_OBJECTS_BETWEEN_COLLECTIONS = 500_000
_SPELLINGS = {"help": "--help", "version": "--version"}


def main() -> None:
    arguments = sys.argv[1:] or ["--help"]
    if arguments[0] in ("new", "render"):  # most of their time is imports, which leave no garbage
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    if arguments[0] == "render":  # it is spared the import of click and of the client's commands
        _run_django(arguments)
    else:
        _dispatch(arguments)


def _dispatch(arguments: Sequence[str]) -> None:
    from bootstrap_api.client import main as client

    if arguments[0] == "help" and arguments[1:2] and arguments[1] in client.COMMANDS:
        arguments = [*arguments[1:], "--help"]
    elif len(arguments) == 1:
        arguments = [_SPELLINGS.get(arguments[0], arguments[0])]
    if _is_for_client(arguments, client.COMMANDS):
        client.run(arguments)
    else:
        _run_django(arguments)


def _is_for_client(arguments: Sequence[str], commands: Container[str]) -> bool:
    if arguments[0] == "status":  # it reads the database unless a kubeconfig is named
        options = {word.partition("=")[0] for word in arguments}
        return bool(os.environ.get(KUBECONFIG_VARIABLE) or options & {"--kubeconfig", "--help", "-h"})
    return arguments[0] in commands or arguments[0].startswith("-")


def _run_django(arguments: Sequence[str]) -> None:
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import ManagementUtility, get_commands

    class Utility(ManagementUtility):
        def fetch_command(self, subcommand: str) -> Any:
            if subcommand not in get_commands():
                from bootstrap_api.client import main as client

                client.run([subcommand])  # which refuses it, and suggests a command from those that it lists
            return super().fetch_command(subcommand)

    module = _choose_settings(arguments)
    # Not `setdefault`: a variable left over from another Django project must not pick our database.
    os.environ["DJANGO_SETTINGS_MODULE"] = module
    try:
        # Django would swallow a bad setting here, and answer "Unknown command".
        import_module(module)
    except ImproperlyConfigured as error:
        sys.exit(f"bootstrap-api: {error}")
    Utility().execute()


def _choose_settings(arguments: Sequence[str]) -> str:
    """Returns the server's settings module only for a command that needs it. `help X` counts as `X`."""
    command = next((word for word in arguments if word != "help"), None)
    if command in (None, "render"):
        return "bootstrap_api.management.offline_settings"
    return "bootstrap_api.settings"


if __name__ == "__main__":
    main()
