"""The service behind PgBouncer in transaction mode, where each transaction may get another session."""

import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import urlsplit

import psycopg
import pytest

from tests.clients import path, secret
from tests.e2e.conftest import require_programs
from tests.e2e.scenes import register_worker, start_cluster, wait_for_refresh
from tests.e2e.service import free_port, fresh_database, until
from tests.e2e.test_rotation import NEW, OLD, secrets_of, writing

pytestmark = pytest.mark.outside


@pytest.fixture
def pooled(postgres_url, tmp_path):
    """Starts a PgBouncer with two server connections for each database. Returns a function of URLs."""
    require_programs("pgbouncer")
    server, port = urlsplit(postgres_url), free_port()
    (tmp_path / "users.txt").write_text(f'"{server.username}" "{server.password}"\n')
    (tmp_path / "pgbouncer.ini").write_text(
        f"""
[databases]
* = host={server.hostname} port={server.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {tmp_path}/users.txt
pool_mode = transaction
default_pool_size = 2
min_pool_size = 2
server_round_robin = 1
log_connections = 0
log_disconnections = 0
"""
    )

    def through_pgbouncer(url):
        return url.replace(f":{server.port}/", f":{port}/")

    def answers():
        try:
            with psycopg.connect(through_pgbouncer(postgres_url)):
                return True
        except psycopg.OperationalError:
            return False

    user = [] if os.geteuid() else ["--user", "nobody"]  # it refuses to run as root
    with subprocess.Popen(["pgbouncer", *user, tmp_path / "pgbouncer.ini"]) as process:
        try:
            until(lambda: process.poll() is not None or answers(), "PgBouncer to start")
            yield through_pgbouncer
        finally:
            process.send_signal(signal.SIGKILL)


def left_in_sessions(url):
    """Returns what the two server connections hold for whoever uses them next."""
    with ExitStack() as stack:
        sessions = [stack.enter_context(psycopg.connect(url, prepare_threshold=None)) for _ in range(2)]
        query = """
            SELECT name FROM pg_prepared_statements UNION SELECT name FROM pg_cursors WHERE name <> ''
            UNION SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
            UNION SELECT name FROM pg_settings WHERE source = 'session'
            AND name NOT IN ('application_name', 'TimeZone', 'client_encoding')
        """
        return [row for session in sessions for row in session.execute(query)]


def output(service, *arguments):
    result = service.command(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_store_is_migrated_served_backed_up_and_restored(
    postgres_url, pooled, make_service, workload, tmp_path
):
    settings = {"DATABASE_URL": pooled(postgres_url), "BOOTSTRAP_API_ENCRYPTION_KEYS": OLD}
    service = make_service(**settings, BOOTSTRAP_API_TOKEN_TTL="10")
    other = make_service(**settings, BOOTSTRAP_API_DATA_DIR=str(tmp_path / "other"))
    other.launch("--only", "web")  # both try to migrate, and only the database keeps them apart
    service.start()
    other.wait_until_ready().stop()

    start_cluster(service, workload)
    with ThreadPoolExecutor(8) as threads:
        tokens = list(threads.map(lambda number: register_worker(service, f"w{number}"), range(16)))
    assert set(workload.tokens()) == set(tokens)
    wait_for_refresh(workload, tokens[0])

    assert "w15" in output(service, "status")
    reads = [json.loads(line)["name"] for line in output(service, "audit").splitlines()]
    assert set(reads) >= {f"w{number}" for number in range(16)}
    before = secrets_of(service)
    output(service, "backup", "store.backup")
    service.stop()
    assert '"level": "error"' not in service.log.read_text()
    assert left_in_sessions(pooled(postgres_url)) == []

    with fresh_database(postgres_url) as empty:
        restored = make_service(**settings | {"DATABASE_URL": pooled(empty)})
        output(restored, "restore", "store.backup")
        assert secrets_of(restored.start("--only", "web")) == before
        restored.stop()


def test_a_rotation_sees_every_running_host(postgres_url, pooled, make_service, tmp_path):
    """PostgreSQL sees only PgBouncer's connections, which tell nothing of the hosts behind it."""

    def host(name, **settings):
        folder = str(tmp_path / name)
        return make_service(DATABASE_URL=pooled(postgres_url), BOOTSTRAP_API_DATA_DIR=folder, **settings)

    behind = host("behind", BOOTSTRAP_API_ENCRYPTION_KEYS=f"{OLD},{NEW}").start("--only", "web")
    behind.request("POST", path("Secret"), json=secret("by-old", k="1")).raise_for_status()
    ahead = host("ahead", BOOTSTRAP_API_ENCRYPTION_KEYS=f"{NEW},{OLD}").start("--only", "web")
    before = secrets_of(ahead)
    by_file = host("by-file")
    by_file.data.mkdir()
    (by_file.data / "encryption-key").write_text(f"{NEW}\n{OLD}")

    assert "still encrypt with another key" in ahead.command("keys", "reseal").stderr
    assert "do not read this key file" in by_file.command("keys", "rotate").stderr

    behind.stop()
    with writing(ahead) as acknowledged:
        assert "can go" in output(ahead, "keys", "reseal")
    ahead.stop()
    assert "can go" in output(by_file, "keys", "rotate")

    assert secrets_of(by_file.start("--only", "web")) == before | acknowledged
