"""A real `bootstrap-api serve` on loopback, for tests and benchmarks."""

import itertools
import os
import random
import secrets
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg
import requests

from tests.manual import read_example

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT.parent / "shared" / "tools"
EXAMPLE = read_example("cluster.yaml").encode()
MANAGE = (sys.executable, str(ROOT / "manage.py"))

# Each process goes through the ports in an order of its own, so that two seldom want the same one.
_PORTS = itertools.cycle(random.Random(os.getpid()).sample(range(12_000, 32_000), 20_000))


def free_port():
    """Returns an unused port below the kernel's own range, where no outgoing connection can take it."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port := next(_PORTS)))
            return port


def until(probe, what, seconds=60):
    """The first true result of `probe`. The limit only ends a test that has hung."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting for {what}")
        time.sleep(0.05)
    return result


def clean_environment(**settings):
    """This process's environment with none of the caller's settings, and only loopback to dial."""
    ours = ("BOOTSTRAP_API_", "DATABASE_URL", "CELERY_", "DJANGO_", "PYTHONPATH", "XDG_DATA_HOME")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    kept.pop("PYTHONDONTWRITEBYTECODE", None)  # or every command that is timed would compile the source
    loopback = {"BOOTSTRAP_API_WORKLOAD_NETWORKS": "127.0.0.0/8,::1/128", "no_proxy": "127.0.0.1,localhost"}
    return {**kept, **loopback, **settings}


@contextmanager
def fresh_database(server_url):
    """The URL of a new, empty database on the PostgreSQL server that `server_url` names."""
    name = f"e2e_{secrets.token_hex(6)}"
    with psycopg.connect(server_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield urlsplit(server_url)._replace(path=f"/{name}").geturl()
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def cut_listeners(database_url):
    """Ends the connections on which the service waits to be told of changes. Returns how many there were."""
    with psycopg.connect(database_url, autocommit=True) as admin:
        return admin.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE datname = current_database() AND query LIKE 'LISTEN %'"
        ).rowcount


class Service:
    """`with Service(folder, DATABASE_URL=...) as service: service.start()`. Keywords are its environment."""

    def __init__(self, folder, program=MANAGE, **settings):
        self.folder, self.program, self.port = Path(folder), program, free_port()
        self.environment = clean_environment(**{"BOOTSTRAP_API_DATA_DIR": f"{folder}/data", **settings})
        self.data = Path(self.environment["BOOTSTRAP_API_DATA_DIR"])
        self.url, self.log = f"https://127.0.0.1:{self.port}", self.folder / f"serve-{self.port}.log"
        self.process = None

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if self.process:
            self.stop()
            if failure or "PYTEST_CURRENT_TEST" in os.environ:  # pytest shows it for a failed test
                print(self.log.read_text(), end="", file=sys.stderr)

    def launch(self, *arguments):
        command = [*self.program, "serve", "--bind", f"127.0.0.1:{self.port}", *arguments]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                command, env=self.environment, cwd=self.folder, stdout=log, stderr=log
            )

    def start(self, *arguments):
        self.launch(*arguments)
        return self.wait_until_ready()

    def wait_until_ready(self):
        until(self._is_ready, "/readyz")
        return self

    def _is_ready(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"serve ended:\n{self.log.read_text()}")
        try:
            return self.request("GET", "/readyz", timeout=5).ok
        except OSError:  # no credentials or no listener yet
            return False

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(30)
        finally:
            self.process.kill()

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def request(self, method, path, *, token=None, headers=None, timeout=60, **options):
        token = token or (self.data / "admin-token").read_text().strip()
        with requests.Session() as session:
            session.trust_env = False
            session.verify = str(self.data / "ca.crt")
            headers = {"Authorization": f"Bearer {token}", **(headers or {})}
            return session.request(method, self.url + path, headers=headers, timeout=timeout, **options)

    def apply(self, manifest, **query):
        """The Cluster's endpoint becomes a loopback port that nothing listens on."""
        headers, query = (
            {"Content-Type": "application/yaml"},
            {"endpoint": f"127.0.0.1:{free_port()}", **query},
        )
        return self.request("POST", "/v1/apply", data=manifest, params=query, headers=headers)

    def command(self, *arguments):
        """Run another `bootstrap-api` command with the same settings, to its end."""
        return self._run(*self.program, *arguments)

    def tool(self, script, *arguments):
        """Run one of the black-box checks against the service."""
        return self._run(
            sys.executable, "-B", TOOLS / script, *arguments, "--kubeconfig", self.data / "kubeconfig"
        )

    def _run(self, *command):
        return subprocess.run(
            command, env=self.environment, cwd=self.folder, capture_output=True, text=True, timeout=600
        )
