"""The top of the command line: `--help`, `--version`, and how a failure ends."""

from collections.abc import Sequence
from typing import Any

import click

from bootstrap_api.client import commands
from bootstrap_api.errors import Refusal
from bootstrap_api.names import PROGRAM
from bootstrap_api.terminal import escape_controls

COMMANDS = {
    str(command.name): command
    for command in (
        commands.new,
        commands.up,
        commands.import_cluster,
        commands.apply,
        commands.machine,
        commands.cluster_commands,
        commands.operation,
        commands.snapshot,
        commands.wait,
        commands.status,
        commands.kubeconfig,
        commands.completion,
    )
}
# Django runs these. They are here to be listed and completed without it.
SERVER_COMMANDS = {
    "render": "Check manifests, or print a machine's data, with no server.",
    "serve": "Run the service.",
    "token": "Create, list and revoke API tokens.",
    "login": "Create, list and revoke logins for the admin UI.",
    "changepassword": "Set a login's password.",
    "audit": "Print the audit record.",
    "backup": "Write the whole store to one encrypted file.",
    "restore": "Fill an empty database from a backup.",
    "keys": "List and rotate the encryption keys.",
}
_SECTIONS = {
    "Write manifests, with no server": ("new", "render"),
    "Build clusters, from anywhere": (
        "up",
        "import",
        "apply",
        "machine",
        "cluster",
        "operation",
        "snapshot",
        "wait",
        "status",
        "kubeconfig",
    ),
    "Run the service, on its host": tuple(name for name in SERVER_COMMANDS if name != "render"),
    "Set up your shell": ("completion",),
}


class _Program(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, names in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(n.ljust(width), self.commands[n].get_short_help_str(80)) for n in names])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Refusal as refusal:
            # Each argument is a line of its own.
            raise click.ClickException(
                "\n".join(escape_controls(str(line)) for line in refusal.args)
            ) from None


@click.group(
    PROGRAM,
    cls=_Program,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=f"Run `{PROGRAM} COMMAND --help` for a command's options.",
)
@click.version_option(package_name=PROGRAM, message="%(prog)s %(version)s")
def program() -> None:
    """Makes kubeadm clusters from Cluster API manifests, and keeps them."""


for _command in COMMANDS.values():
    program.add_command(_command)
for _name, _summary in SERVER_COMMANDS.items():
    _files = click.Argument(["files"], nargs=-1, type=click.Path())
    program.add_command(click.Command(_name, help=_summary, params=[_files], add_help_option=False))


def run(arguments: Sequence[str]) -> None:
    """Runs a command, and ends the process with its exit status."""
    program.main(arguments, prog_name=PROGRAM)
