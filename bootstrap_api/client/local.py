"""The service on the data folder, where none runs: commands start one, and it ends with the last of them.

server/local.py is the other side, and server/presence.py has the files through which the two speak.
"""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from urllib3.exceptions import HTTPError

from bootstrap_api.client.kubeconfig import Kubeconfig, find_data_folder, read_kubeconfig
from bootstrap_api.client.output import tell, warn
from bootstrap_api.client.service import Service
from bootstrap_api.errors import Refusal
from bootstrap_api.names import KUBECONFIG_VARIABLE, PROGRAM
from bootstrap_api.server import presence

_POLL_SECONDS = 0.02
_END_SECONDS = 8
_LOG_BYTES = 8 << 20  # a longer log is set aside at the next start


@contextmanager
def open_service(
    kubeconfig: str | None,
    namespace: str | None,
    *,
    makes_store: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
) -> Iterator[Service]:
    """Yields the service that is named, or the one that runs on the data folder, or else a local one."""
    if kubeconfig:
        yield Service(read_kubeconfig(kubeconfig), namespace)
        return
    folder = find_data_folder()
    served, obstacle = folder / "kubeconfig", _find_obstacle(folder)
    if obstacle and not os.access(served, os.R_OK):
        raise Refusal(f"{obstacle} For a service elsewhere, name its kubeconfig in {KUBECONFIG_VARIABLE}.")
    if obstacle or presence.is_held(folder / presence.SERVING):
        yield Service(read_kubeconfig(str(served)), namespace, why_not_local=obstacle)
        return
    with ExitStack() as stack:
        if served.exists() and not quiet:
            warn(f"`{PROGRAM} serve` is not running, so no host can call it. This works on {folder} alone.")
        if not _has_store(folder):
            if not makes_store:
                raise Refusal(
                    f"There is no store in {folder}. `{PROGRAM} up` or `apply` makes one. Or name another "
                    f"folder in BOOTSTRAP_API_DATA_DIR, or a service's kubeconfig in {KUBECONFIG_VARIABLE}."
                )
            if dry_run:
                folder = Path(stack.enter_context(TemporaryDirectory(prefix=f"{PROGRAM}-")))
        yield LocalService(folder, namespace, stack, announces=not dry_run)


def _has_store(folder: Path) -> bool:
    return (folder / "db.sqlite3").exists() or (folder / presence.SERVING).exists()


def _find_obstacle(folder: Path) -> str:
    """Returns why a service that this command started would not be the one that belongs to the folder."""
    try:
        if folder.exists() and folder.stat().st_uid != os.geteuid():
            return f"{folder} is another user's, so this command does not work on it alone."
        record, ours = folder / presence.SERVING, presence.list_settings()
        if not record.exists() and (folder / "kubeconfig").exists():
            return f"To work on {folder} with no standing service, remove its file `kubeconfig`."
        theirs = set(record.read_text().split()) if record.exists() else set()
    except OSError as error:
        return f"{folder} cannot be used: {error.strerror}."
    if lacking := ", ".join(sorted(theirs - ours)):
        return f"To work on {folder} with no standing service, set what `serve` was started with: {lacking}."
    if "DATABASE_URL" in ours - theirs:  # many programs read this one
        return f"DATABASE_URL is set, and {folder} was never served with it. Unset it, or start `serve` once."
    return ""


class LocalService(Service):
    """It starts at the first call, so that a command which is refused before that leaves nothing behind."""

    is_local = True

    def __init__(self, folder: Path, namespace: str | None, stack: ExitStack, *, announces: bool) -> None:
        super().__init__(None, namespace)
        self.folder, self._stack, self._announces = folder, stack, announces
        self._starting = threading.Lock()

    @property
    def _kubeconfig(self) -> Kubeconfig:
        with self._starting:
            self._known = self._known or self._stack.enter_context(self._use())
            return self._known

    @contextmanager
    def taking_turn(self, cluster: str, *, waits: bool = True) -> Iterator[None]:
        turn = self._locate_lock(presence.TURNS, cluster)
        if waits and presence.is_held(turn):
            tell(f'Waiting for another command that works on Cluster "{cluster}".')
        with presence.hold(turn, alone=True, waits=waits):
            yield

    @contextmanager
    def working_on(self, cluster: str) -> Iterator[None]:
        with presence.hold(self._locate_lock(presence.WORK, cluster)):
            yield

    def _locate_lock(self, kind: str, cluster: str) -> Path:
        assert self._kubeconfig  # which makes the folder
        return self.folder / kind / f"{self.namespace}.{cluster}"

    @contextmanager
    def _use(self) -> Iterator[Kubeconfig]:
        is_new, is_last = not _has_store(self.folder), False
        try:
            with ExitStack() as held:
                try:
                    self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                    held.enter_context(presence.hold(self.folder / presence.USERS))
                    self._await_start()
                except OSError as error:
                    raise Refusal(f"{self.folder} cannot be used: {error.strerror}.") from None
                if is_new and self._announces:
                    tell(f"Made a new store in {self.folder}.")
                try:
                    yield read_kubeconfig(str(self.folder / presence.KUBECONFIG))
                finally:
                    if self._known:
                        self._pool.clear()  # the service would wait for these connections to close
                    is_last = not presence.is_held(self.folder / presence.USERS)
        finally:
            # So that the folder can be copied or removed as soon as the command has ended.
            deadline = time.monotonic() + _END_SECONDS
            while (
                is_last and presence.is_held(self.folder / presence.RUNNING) and time.monotonic() < deadline
            ):
                time.sleep(_POLL_SECONDS)

    def _await_start(self) -> None:
        log, child = self.folder / presence.LOG, None
        while not presence.is_held(self.folder / presence.READY):
            if child and child.poll():
                said = log.read_text(errors="replace").strip().rpartition("\n")[2]
                reason = said.removeprefix("CommandError: ").removeprefix(f"{PROGRAM}: ")
                raise Refusal(f"The service did not start on {self.folder}. {reason}", f"Its log is {log}.")
            # One that ends with 0 has given way to another command's, which may have failed since.
            if not (child and child.returncode is None) and not presence.is_held(
                self.folder / presence.RUNNING
            ):
                child = self._spawn(log)
                threading.Thread(target=child.wait, daemon=True).start()
            time.sleep(_POLL_SECONDS)

    def _spawn(self, log: Path) -> subprocess.Popen[bytes]:
        with suppress(FileNotFoundError):
            if log.stat().st_size > _LOG_BYTES:
                log.replace(log.with_suffix(".old"))
        environment = {name: os.environ[name] for name in os.environ if name != "BOOTSTRAP_API_DATA_DIR_FILE"}
        environment |= {"BOOTSTRAP_API_DATA_DIR": str(self.folder), "PYTHONPATH": os.pathsep.join(sys.path)}
        with open(log, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as output:
            return subprocess.Popen(
                [sys.executable, "-P", "-m", "bootstrap_api", "serve", "--for-commands"],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,  # Ctrl-C is for this command, and others may be using the service
            )

    def _explain_silence(self, error: HTTPError, *, is_write: bool) -> Refusal:
        if presence.is_held(self.folder / presence.READY):
            return super()._explain_silence(error, is_write=is_write)
        # Not Unreachable, for which a command would go on waiting.
        return Refusal(f"This command's service has ended. Read {self.folder / presence.LOG}, and try again.")
