"""One release's `serve` on an empty database, and the interfaces that reach it."""

import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import psycopg

from benchmarks.table.meter import Cost, measure
from benchmarks.tokens import CA, adopt_cluster
from tests.clients import VERSION
from tests.control_plane import Client
from tests.e2e.service import Service, clean_environment, fresh_database, until
from tests.stand_in import StandIn

PATIENCE = 3600
_REPEATS, _IDLE_QUERIES = 5, 100
_OTHERS = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"


class Bench:
    """`costs` gets each row whose name fits `rows`. The service starts when a scene first uses it."""

    def __init__(self, stack: ExitStack, tree: Path, postgres: str, rows: str, has_neighbour: bool) -> None:
        self.stack, self.tree, self.postgres = stack, tree, postgres
        self._rows, self._has_neighbour = re.compile(rows), has_neighbour
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.costs: dict[str, Cost] = {}
        self.numbers = count()
        self._tally, self._commands, self._environment = self.folder / "tally", [], clean_environment()
        self._tally.touch()

    @cached_property
    def service(self) -> Service:
        url = self.postgres and self.stack.enter_context(fresh_database(self.postgres))
        program = sys.executable, Path(__file__).with_name("counted.py"), self.tree, self._tally
        service = self.stack.enter_context(Service(self.folder, program, DATABASE_URL=url))
        service.start()
        kubeconfig = str(service.data / "kubeconfig")
        self._environment = {**service.environment, "KUBECONFIG": kubeconfig, "HOME": str(self.folder)}
        return service

    def connect(self, has_token: bool = True) -> Client:
        token = has_token and (self.service.data / "admin-token").read_text().strip()
        return self.stack.enter_context(Client(self.service.url, self.service.data / "ca.crt", token=token))

    @cached_property
    def _api(self) -> Client:
        return self.connect()

    @cached_property
    def _browser(self) -> Client:
        browser, password = self.connect(False), self.run("login", "create", "bench", "--role", "admin")
        browser.get("/admin/login/")
        form = {"username": "bench", "password": password.strip()}
        form["csrfmiddlewaretoken"] = next(each.value for each in browser.cookies if "csrf" in each.name)
        browser.post("/admin/login/", data=form, headers={"Origin": self.service.url}, timeout=PATIENCE)
        return browser

    @cached_property
    def _database(self) -> Any:
        if url := self.service.environment["DATABASE_URL"]:
            return self.stack.enter_context(psycopg.connect(url, autocommit=True))
        file = self.service.data / "db.sqlite3"
        return self.stack.enter_context(closing(sqlite3.connect(file, PATIENCE, isolation_level=None)))

    def call(self, method: str, path: str, json: Any = None, **options: Any) -> Any:
        client = self._browser if path.startswith("/admin/") else self._api
        reply = client.request(method, path, json=json, timeout=PATIENCE, allow_redirects=False, **options)
        assert reply.status_code < 300, (path, reply.status_code, reply.text[:2000])
        return reply

    def run(self, *arguments: object) -> str:
        """Runs `bootstrap-api`, and returns its output."""
        return self.execute(sys.executable, self.tree / "manage.py", *arguments)

    def client(self, *arguments: object) -> str:
        return self.run(*arguments, "--kubeconfig", self.service.data / "kubeconfig")

    def execute(self, *command: object) -> str:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            map(str, command), env=self._environment, cwd=self.folder, text=True, **pipes
        )
        self._commands[:] = [process.pid]
        output, errors = process.communicate()
        self._commands.clear()
        assert process.returncode == 0, (command, errors[-2000:])
        return output

    def sql(self, statement: str) -> Any:
        return self._database.execute(statement)

    def await_rows(self, table: str, wanted: int, where: str = "TRUE") -> None:
        """Waits for the background work in the database, so that asking costs the service nothing."""
        statement = f"SELECT count(*) FROM bootstrap_api_{table} WHERE {where}"
        until(lambda: self.sql(statement).fetchone()[0] == wanted or time.sleep(0.1), statement, PATIENCE)

    def multiply(self, table: str, where: str, copies: int, **changed: str) -> None:
        """Copies rows that would take long to make. `changed` columns are SQL over `n`, the copy's number."""
        described = self.sql(f"SELECT * FROM bootstrap_api_{table} LIMIT 0").description
        values = {each[0]: f'"{each[0]}"' for each in described if each[0] != "id"}
        columns, values = ", ".join(values.values()), values | {"name": "name || '-' || n", **changed}
        self.sql(
            f"INSERT INTO bootstrap_api_{table} ({columns}) "
            f"WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {copies}) "
            f"SELECT {', '.join(values.values())} FROM bootstrap_api_{table}, numbers WHERE {where}"
        )
        if self.postgres:  # as autovacuum would have by now
            self.sql(f"VACUUM ANALYZE bootstrap_api_{table}")

    def adopt(self, name: str, namespace: str = "default") -> StandIn:
        """Returns the stand-in for the API server of a new, running Cluster."""
        workload = StandIn()
        workload.poll_seconds = 0.25
        self.stack.callback(workload.stop)
        workload.start(CA)
        adopt_cluster(self.service, name, workload, namespace=namespace)
        return workload

    def register(
        self, name: str = "", namespace: str = "default", api: Client | None = None, **body: Any
    ) -> Any:
        """Registers a worker of Cluster "demo", and returns its `bootstrap`."""
        body = {"name": name or f"new-{next(self.numbers)}", "role": "worker", "version": VERSION, **body}
        path = f"/v1/namespaces/{namespace}/clusters/demo/machines?wait=600"
        bootstrap = (api or self._api).post(path, json=body, timeout=PATIENCE).json()["bootstrap"]
        assert bootstrap["ready"], bootstrap
        return bootstrap

    def once(self, row: str, action: Callable[[], object], *, is_needed: bool = False) -> None:
        """Measures a write. One that later rows need is made even if its own row is not wanted."""
        if not self._rows.search(row):
            if is_needed:
                action()
            return
        self._await_rest()
        with self._timing_neighbour() as times:
            cost = self._measure(action)
        self.costs[row] = cost._replace(neighbour=max(times, default=0))

    def repeat(self, row: str, action: Callable[..., object], *arguments: object, **options: Any) -> None:
        """Keeps the medians of several calls, after one that warms up."""
        if self._rows.search(row):
            action(*arguments, **options)
            costs = [self._measure(lambda: action(*arguments, **options)) for _ in range(_REPEATS)]
            self.costs[row] = Cost(*map(statistics.median, zip(*costs, strict=True)))

    def _await_rest(self) -> None:
        """Waits until the service has started, and has made hardly a query for longer than a sweep takes."""
        self.call("GET", "/v1/status")
        before = -_IDLE_QUERIES
        while (queries := self._tally.stat().st_size) - before >= _IDLE_QUERIES:
            before = queries
            time.sleep(1.5)

    def _measure(self, action: Callable[[], object]) -> Cost:
        return measure(action, self._list_servers, self._commands, lambda: self._tally.stat().st_size)

    def _list_servers(self) -> list[int]:
        if "service" not in vars(self):
            return []
        backends = [pid for (pid,) in self.sql(_OTHERS)] if self.postgres else []
        return [self.service.process.pid, *(each.pid for each in self.service.descendants()), *backends]

    @cached_property
    def _neighbour(self) -> Client:
        self.adopt("demo", "neighbour")
        self.register(namespace="neighbour", api=(api := self.connect()))
        return api

    @contextmanager
    def _timing_neighbour(self) -> Iterator[list[float]]:
        times, ended, api = [], threading.Event(), self._has_neighbour and self._neighbour

        def register() -> None:
            while api and not ended.wait(0.2):
                began = time.perf_counter()
                self.register(namespace="neighbour", api=api)
                times.append(time.perf_counter() - began)

        with ThreadPoolExecutor(1) as pool:
            registering = pool.submit(register)
            try:
                yield times
            finally:
                ended.set()
            registering.result()
