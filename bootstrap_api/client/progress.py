"""What `wait` shows on stderr: a live table on a terminal, and a line for each change elsewhere."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Protocol

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from bootstrap_api.client.output import tell
from bootstrap_api.client.report import (
    describe_joins,
    has_failed,
    is_settled,
    list_notes,
    name_machine,
    shorten,
)
from bootstrap_api.client.service import Json
from bootstrap_api.terminal import escape_controls

# In the order of the live table, where a short terminal cuts off the end.
_COLOURS = {
    "failed": "red",
    "stuck": "yellow",
    "updating": "cyan",
    "booting": "cyan",
    "ready": "blue",
    "waiting": "",
    "joined": "green",
}


class Display(Protocol):
    def show(self, cluster: Json, warnings: Sequence[str]) -> None: ...


@contextmanager
def show_progress() -> Iterator[Display]:
    console = Console(stderr=True)
    if not sys.stderr.isatty() or console.is_dumb_terminal:
        yield _Lines()
        return
    with Live(console=console, redirect_stdout=False, redirect_stderr=False) as live:
        yield _LiveTable(live)


def _list_rows(cluster: Json) -> list[tuple[str, Json]]:
    """Returns each machine with its label. A large cluster has one row for each reason."""
    groups = [(f"{g['count']} such as {g['example']['name']}", g["example"]) for g in cluster["reasons"]]
    return groups or [(name_machine(machine), machine) for machine in cluster["machines"]]


class _Lines:
    def __init__(self) -> None:
        self._shown: set[str] = set()

    def show(self, cluster: Json, warnings: Sequence[str]) -> None:
        machines = [
            f"{label}: {m['state']}: {m['reason']}: {shorten(m['message'])}".removesuffix(": ")
            for label, m in _list_rows(cluster)
        ]
        notes = (line for line, _ in list_notes(cluster))
        lines = [*(f"Warning: {each}" for each in warnings), *notes, *machines, describe_joins(cluster)]
        for line in lines:
            if line not in self._shown:
                tell(line)
        self._shown = set(lines)


class _LiveTable:
    def __init__(self, live: Live) -> None:
        self._live, self._spinner, self._start = live, Spinner("line"), time.monotonic()

    def show(self, cluster: Json, warnings: Sequence[str]) -> None:
        elapsed = timedelta(seconds=int(time.monotonic() - self._start))
        heading = _plain(f"{describe_joins(cluster)} ({elapsed})", "bold")
        self._spinner.update(text=heading)
        table = Table("MACHINE", "STATE", "REASON", "MESSAGE", box=None, pad_edge=False)
        for column in table.columns[:3]:
            column.no_wrap = True
        for label, machine in sorted(_list_rows(cluster), key=lambda row: [*_COLOURS].index(row[1]["state"])):
            state = _plain(machine["state"], _COLOURS[machine["state"]])
            table.add_row(
                _plain(label), state, _plain(machine["reason"]), _plain(shorten(machine["message"]))
            )
        notes = [_plain(line, "yellow" if is_stuck else "dim") for line, is_stuck in list_notes(cluster)]
        top = heading if has_failed(cluster) or is_settled(cluster) else self._spinner
        self._live.update(
            Group(top, *(_plain(each, "yellow") for each in warnings), *notes, table), refresh=True
        )


def _plain(text: str, style: str = "") -> Text:
    """A `Text` is not read as markup, so a host's `[red]` stays as it is."""
    return Text(escape_controls(text), style)
