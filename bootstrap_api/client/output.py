"""Data goes to stdout, and everything else to stderr."""

import json
import os
import stat
import sys
from contextlib import suppress
from typing import Any

import click

from bootstrap_api.terminal import escape_controls


def print_exactly(text: str) -> None:
    """Writes UTF-8, whatever the locale, and adds nothing."""
    click.echo(text.encode(), nl=False)


def keep_output_private() -> None:
    """The shell makes a file for `> FILE` that everybody can read."""
    with suppress(OSError):  # there is no such file, or it is another user's
        if stat.S_ISREG(mode := os.fstat(sys.stdout.fileno()).st_mode):
            os.fchmod(sys.stdout.fileno(), mode & 0o700)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def tell(message: str) -> None:
    click.echo(escape_controls(message), err=True)


def warn(*messages: str) -> None:
    for message in messages:
        click.echo(f"{click.style('Warning:', fg='yellow')} {escape_controls(message)}", err=True)


def confirm(question: str, yes: bool) -> None:
    if not yes and sys.stdin.isatty():
        click.confirm(escape_controls(question), abort=True, err=True)
