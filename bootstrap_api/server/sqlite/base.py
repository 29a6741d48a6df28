"""Django's SQLite backend, with a sign that a connection waits to write. Django requires this module's name.

SQLite keeps no queue of writers, so a long run of transactions cannot tell whether it holds anybody up. Here
a statement that may have to wait holds a shared lock on the database's folder. The database's own file would
not do, since closing any descriptor of it drops SQLite's locks.
"""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from django.db.backends.sqlite3 import base


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.execute_wrappers.append(self._announce_write)

    def has_waiting_writer(self) -> bool:
        """A writer's lock is shared. One that is not, or a folder that takes no locks, is no such sign."""
        with self._locking_folder(fcntl.LOCK_EX) as is_free:
            if is_free:
                return False
        with self._locking_folder(fcntl.LOCK_SH) as is_shared:
            return is_shared

    def _announce_write(self, execute: Callable[..., Any], statement: str, *arguments: Any) -> Any:
        if self.connection.in_transaction or statement.startswith("SELECT"):
            return execute(statement, *arguments)
        with self._locking_folder(fcntl.LOCK_SH):
            return execute(statement, *arguments)

    @contextmanager
    def _locking_folder(self, mode: int) -> Iterator[bool]:
        """Yields whether it got the lock. That is only a sign, so no write waits for it or fails over it."""
        with ExitStack() as stack:
            is_locked = False
            with suppress(OSError):
                folder = os.open(Path(self.settings_dict["NAME"]).parent, os.O_RDONLY)
                stack.callback(os.close, folder)
                fcntl.flock(folder, mode | fcntl.LOCK_NB)
                is_locked = True
            yield is_locked
