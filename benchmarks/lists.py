"""How long a `limit=500` list takes among 100,000 Machines.

`python -m benchmarks.lists [MACHINES]`, on SQLite unless DATABASE_URL names a PostgreSQL server.
"""

import base64
import os
import sqlite3
import statistics
import sys
import tempfile
from contextlib import ExitStack, closing

import psycopg

from tests.e2e.service import EXAMPLE, Service, fresh_database

ALL = "/apis/cluster.x-k8s.io/v1beta2/machines"
MACHINES = "/apis/cluster.x-k8s.io/v1beta2/namespaces/default/machines"
TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io"
PAGE, TRIES = 500, 7


def copy_machine(service: Service, database_url: str, count: int) -> None:
    """Registering so many would take longer than all the rest, so one row is copied in SQL."""
    database = psycopg.connect(database_url) if database_url else sqlite3.connect(service.data / "db.sqlite3")
    with closing(database):
        described = database.execute("SELECT * FROM bootstrap_api_machine LIMIT 0").description or ()
        values = {column[0]: f'"{column[0]}"' for column in described if column[0] != "id"}
        columns = ", ".join(values.values())
        values |= dict.fromkeys(("name", "config_name"), "'m-' || (1000000 + n)")
        values |= dict.fromkeys(("host", "boot_digest", "due_at"), "NULL")
        database.execute(
            f"INSERT INTO bootstrap_api_machine ({columns}) "
            f"WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count}) "
            f"SELECT {', '.join(values.values())} FROM bootstrap_api_machine, numbers WHERE name = 'cp-0'"
        )
        database.execute("ANALYZE")
        database.commit()


def print_time(service: Service, what: str, path: str, accept: str = "*/*", token: str = "") -> None:
    url = f"{path}{'&' if '?' in path else '?'}limit={PAGE}"
    replies = [service.request("GET", url, token=token, headers={"Accept": accept}) for _ in range(TRIES)]
    replies[-1].raise_for_status()
    page, times = replies[-1].json(), [reply.elapsed.total_seconds() * 1000 for reply in replies]
    found = len(page.get("items") or page.get("rows", ()))
    print(f"{what}: {found} objects, median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms")


def main(count: int = 100_000) -> None:
    with ExitStack() as stack:
        server = os.environ.get("DATABASE_URL", "")
        url = server and stack.enter_context(fresh_database(server))
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        service = stack.enter_context(Service(folder, DATABASE_URL=url)).start()
        service.apply(EXAMPLE).raise_for_status()
        service.stop()
        copy_machine(service, url, count)
        service.start()
        viewer = service.command("token", "create", "viewer", "--role", "viewer").stdout.strip()
        last_page = base64.urlsafe_b64encode(f"1/default/m-{1000000 + count - PAGE}".encode()).decode()

        print_time(service, "First page", MACHINES)
        print_time(service, "Last page", f"{MACHINES}?continue={last_page}")
        print_time(service, "Last page of all namespaces", f"{ALL}?continue={last_page}")
        print_time(service, "In v1beta1", MACHINES.replace("v1beta2", "v1beta1"))
        print_time(service, "As a Table", MACHINES, TABLE)
        print_time(service, "For a viewer", MACHINES, token=viewer)
        print_time(service, "As a Table for a viewer", MACHINES, TABLE, viewer)
        print_time(service, "By a label that none has", f"{MACHINES}?labelSelector=absent")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
