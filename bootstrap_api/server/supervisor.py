"""Keeps child processes running. They are forks, so they share the memory of the imported modules."""

import contextlib
import gc
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue
from typing import NoReturn

from bootstrap_api.server import logs

logger = logging.getLogger(__name__)

STOP_SECONDS = 5
_RESTART_SECONDS = 1
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_SIGNALS = (*_STOP_SIGNALS, signal.SIGCHLD)

Part = tuple[str, Callable[[], None]]  # one process: its name, which others may share, and what it runs


class Supervisor:
    def __init__(self, parts: Sequence[Part], on_exit: Callable[[str], None]) -> None:
        self._parts, self._on_exit = parts, on_exit
        self._children: dict[int, int] = {}  # the index of each one's part
        self._signals: SimpleQueue[int] = SimpleQueue()  # the one queue that a signal handler may use
        # Nothing is written to this pipe. It closes when the supervisor ends, even by SIGKILL.
        self._parent_reader, self._parent_writer = os.pipe()

    def run(self) -> None:
        """Runs every part, and restarts any that ends, until SIGTERM or SIGINT."""
        for number in _SIGNALS:
            signal.signal(number, lambda received, _: self._signals.put(received))
        logs.hide_own_reports()
        gc.freeze()  # or each child's collector would write to the shared pages, and so copy them
        while True:
            for index, (_, part) in enumerate(self._parts):
                if index not in self._children.values():
                    self._children[self._fork(part)] = index
            if self._signals.get() in _STOP_SIGNALS:
                break
            for name, status in self._reap():
                logger.error("The %s process ended with status %d; starting it again", name, status)
                self._on_exit(name)
            time.sleep(_RESTART_SECONDS)
        self._stop()

    def _fork(self, part: Callable[[], None]) -> int:
        sys.stdout.flush()
        # Signals are blocked until the child has reset our handlers, which would swallow its SIGTERM.
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        if not (pid := os.fork()):
            self._run_in_child(part)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
        return pid

    def _run_in_child(self, part: Callable[[], None]) -> NoReturn:
        status = 1
        try:
            os.setsid()  # a process group of its own, so that its children can be ended with it
            os.close(self._parent_writer)
            threading.Thread(target=self._end_with_supervisor, daemon=True).start()
            for number in _SIGNALS:
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
            part()
            status = 0
        except SystemExit as request:
            status = request.code if isinstance(request.code, int) else int(bool(request.code))
        except Exception:
            logger.exception("Process %d failed", os.getpid())
        finally:
            os._exit(status)

    def _end_with_supervisor(self) -> None:
        os.read(self._parent_reader, 1)
        os.killpg(0, signal.SIGKILL)

    def _reap(self) -> list[tuple[str, int]]:
        ended = []
        # Wait for any child: as process 1 of a container, the supervisor also inherits orphans.
        with contextlib.suppress(ChildProcessError):
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = reaped
                if pid in self._children:
                    _kill_group(pid)
                    name, _ = self._parts[self._children.pop(pid)]
                    ended.append((name, os.waitstatus_to_exitcode(status)))
        return ended

    def _stop(self) -> None:
        for pid in self._children:
            os.kill(pid, signal.SIGTERM)
        deadline = time.monotonic() + STOP_SECONDS
        with contextlib.suppress(Empty):
            while self._children:
                self._signals.get(timeout=max(0, deadline - time.monotonic()))
                self._reap()
        for pid in self._children:
            _kill_group(pid)
            os.waitpid(pid, 0)


def _kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS raises the latter for zombies
        os.killpg(leader, signal.SIGKILL)
