"""One shared SSH connection to a host, through which scripts run as root."""

import os
import re
import select
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from bootstrap_api.errors import Refusal
from bootstrap_api.schema.hosts.destinations import ssh_destination

CONNECT_SECONDS = 30
RUN_SECONDS = 60

_MARK = "bootstrap-api-output"  # a login's own files may print before it
_ECHO = re.compile("^kex_exchange_identification|UNKNOWN port 65535")  # these only follow another failure
_SSH_FAILED = 255
_QUOTED_LINES = 10
# These override what a user's configuration may hold for their interactive logins.
_MASTER_OPTIONS = (
    *("-T", "-a", "-x", "-oControlMaster=yes", "-oControlPersist=no", "-oRemoteCommand=none"),
    *("-oClearAllForwardings=yes", "-oServerAliveInterval=5", "-oServerAliveCountMax=6"),
    f"-oConnectTimeout={CONNECT_SECONDS - 5}",
)
# A config may give the login NOPASSWD, and sudo then leaves the password unread. An empty line follows it.
_SHELL_AFTER_PASSWORD = """sh -c 'while IFS= read -r line && [ -n "$line" ]; do :; done; exec sh'"""
# Without its master, `ssh` would dial the host by itself.
_SHARING_OPTIONS = ("-F", "none", "-T", "-oProxyCommand=false")


class SshError(Refusal):
    """The host was not reached, or a script failed there. The message does not name the host."""


class ConnectionLost(SshError):
    """The connection failed, or the host did not answer in time."""


class LoginRefused(SshError):
    """The host's key is not known, or the login was refused. On a terminal, `ssh` may ask about either."""


class PasswordNeeded(SshError):
    """The connection is open, and sudo wants a password that `use_password` has not been given."""


class Connection:
    """Any thread may run scripts. The connection ends with this process, however that ends."""

    def __init__(self, destination: str) -> None:
        self.destination = destination
        self.user_id = 0
        self._folder = tempfile.TemporaryDirectory(prefix="ssh-", ignore_cleanup_errors=True)
        self.folder = Path(self._folder.name)  # for its sockets, which only this user can reach
        self._control, self._log = self.folder / "control", self.folder / "log"
        self._master: subprocess.Popen[bytes] | None = None
        self._password, self._is_ready = "", False

    @property
    def is_open(self) -> bool:
        return self._is_ready and (master := self._master) is not None and master.poll() is None

    def open(self, *, may_ask: bool = False) -> None:
        """Logs in, also again, and checks that scripts can run as root. `may_ask` lets `ssh` prompt."""
        if problem := ssh_destination(self.destination):
            raise SshError(f"This {problem}.")
        self.disconnect()
        options = [*_MASTER_OPTIONS, "-S", str(self._control), *["-oBatchMode=yes"] * (not may_ask)]
        # A bastion's `ssh` is not given BatchMode. With no terminal and no helper it cannot ask either.
        quiet = {} if may_ask else {"SSH_ASKPASS_REQUIRE": "never"}
        try:
            with self._log.open("wb") as log:
                # The master's own session is a shell that waits for input, until this process has gone.
                self._master = subprocess.Popen(
                    ["ssh", *options, "--", self.destination, "sh"],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    env={**os.environ, **quiet},
                    start_new_session=not may_ask,
                )
        except FileNotFoundError:
            raise SshError("There is no `ssh` on this computer. Install OpenSSH's client.") from None
        self.user_id = self._await_login(self._master, None if may_ask else CONNECT_SECONDS)
        self._is_ready = True
        if self.user_id:
            self._check_sudo()

    def use_password(self, password: str) -> None:
        """Keeps sudo's password in memory, if sudo takes it. Otherwise it raises PasswordNeeded."""
        self._password = password
        self._check_sudo()

    def run(self, script: str, *, timeout: float | None = RUN_SECONDS) -> str:
        """Runs a script in root's `sh -e`, and returns its standard output. Raises SshError if it fails.

        The script goes through standard input, so no process list shows it. One that is cut short does not
        run at all, and its commands read nothing.
        """
        whole = f"{{ set -e; echo {_MARK}; export LC_ALL=C PATH=/opt/bin:$PATH:/usr/sbin:/sbin\n{script}\n}}"
        done = self._run_as_root(f"{whole} </dev/null\n", timeout)
        if done.returncode:
            raise SshError(_quote(done.stderr) or f"A script ended with status {done.returncode}.")
        return done.stdout.decode(errors="replace").partition(f"{_MARK}\n")[2]

    def forward(self, *options: str) -> None:
        """Adds a forward, as in `forward("-R", "FROM:TO")`. It lasts as long as the connection."""
        self._share(["-O", "forward", *options, "host"], "", RUN_SECONDS)

    def disconnect(self) -> None:
        if master := self._master:
            self._master, self._is_ready = None, False
            with master:
                master.terminate()
        self._control.unlink(missing_ok=True)

    def close(self) -> None:
        self.disconnect()
        self._folder.cleanup()

    def _await_login(self, master: subprocess.Popen[bytes], seconds: float | None) -> int:
        """Returns the login's user id."""
        assert master.stdin and master.stdout
        with suppress(BrokenPipeError):
            master.stdin.write(f'echo "{_MARK} $(id -u)"\n'.encode())
        heard, start, poller = b"", time.monotonic(), select.poll()  # `select` ends at 1,024 open files
        poller.register(master.stdout, select.POLLIN)
        while not (found := re.search(rf"{_MARK} (\d+)\n".encode(), heard)):
            left = seconds and max(0, start + seconds - time.monotonic())
            if not poller.poll(left and left * 1000):
                self.disconnect()
                raise ConnectionLost(f"SSH got no answer in {seconds} seconds.")
            if not (more := master.stdout.read(4096)):
                self.disconnect()
                raise self._explain_login(self._log.read_bytes() + heard)
            heard += more
        return int(found[1])

    def _explain_login(self, said: bytes) -> SshError:
        check = f"Check that `ssh {self.destination}` logs in."
        if b"IDENTIFICATION HAS CHANGED" in said:
            return SshError(f"An SSH host key has changed. `ssh {self.destination}` says which.")
        if b"Host key verification failed" in said:
            return LoginRefused(f"An SSH host key is not known. Check it with `ssh {self.destination}`.")
        failure = LoginRefused if b"Permission denied" in said else ConnectionLost
        lines = _quote(said).splitlines()
        telling = [line.rstrip(".") for line in lines if not _ECHO.search(line)] or lines
        return failure(f"SSH failed: {'. '.join(telling)}. {check}")

    def _check_sudo(self) -> None:
        # Nothing follows the password, since sudo would take each further line for another try.
        if (done := self._run_as_root("", RUN_SECONDS)).returncode == 0:
            return
        was_given, self._password = bool(self._password), ""
        if b"password" in done.stderr or b"authentication" in done.stderr:
            raise PasswordNeeded(
                "sudo refused the password."
                if was_given
                else "sudo needs a password. Run this on a terminal, log in as root, or allow NOPASSWD."
            )
        raise SshError(f"The login is not root, and sudo fails: {_quote(done.stderr)}")

    def _run_as_root(self, text: str, timeout: float | None) -> subprocess.CompletedProcess[bytes]:
        if not self.user_id:
            return self._share(["host", "sh"], text, timeout)
        if self._password:
            lines = f"{self._password}\n" + (text and f"\n{text}")
            return self._share(
                ["host", f"env LC_ALL=C sudo -k -S -p '' {_SHELL_AFTER_PASSWORD}"], lines, timeout
            )
        return self._share(["host", "env LC_ALL=C sudo -k -n sh"], text, timeout)

    def _share(
        self, arguments: list[str], text: str, timeout: float | None
    ) -> subprocess.CompletedProcess[bytes]:
        command = ["ssh", *_SHARING_OPTIONS, "-S", str(self._control), *arguments]
        try:
            done = subprocess.run(command, input=text.encode(), capture_output=True, timeout=timeout)
        except subprocess.TimeoutExpired:
            raise ConnectionLost(f"The host did not answer in {timeout:g} seconds.") from None
        if done.returncode == _SSH_FAILED:
            if self.is_open and "-O" in arguments:
                raise SshError(_quote(done.stderr))
            raise ConnectionLost("The SSH connection was lost.")
        return done


def _quote(output: bytes) -> str:
    return "\n".join(output.decode(errors="replace").strip().splitlines()[-_QUOTED_LINES:])
