"""The life of `serve`, with real processes."""

import re
import socket
import sqlite3
import ssl
import sys
from contextlib import closing

import psutil
import pytest
import yaml

from bootstrap_api import limits
from tests.e2e.service import EXAMPLE, ROOT, Service, until

pytestmark = pytest.mark.outside

NAMESPACES = "/api/v1/namespaces"


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def query(service, sql):
    with closing(sqlite3.connect(service.data / "db.sqlite3", timeout=60)) as database, database:
        return database.execute(sql).fetchall()


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("serve")) as service:
        service.start().apply(EXAMPLE).raise_for_status()
        yield service


def test_only_the_owner_can_read_the_data_folder(running):
    modes = {path.name: path.stat().st_mode & 0o777 for path in running.data.iterdir() if path.is_file()}

    assert running.data.stat().st_mode & 0o777 == 0o700
    assert modes.keys() >= {"kubeconfig", "encryption-key", "db.sqlite3", "db.sqlite3-wal", "ca.key"}
    assert set(modes.values()) == {0o600}


def test_output_says_what_to_try_and_holds_no_secret(running):
    output = running.log.read_text()

    assert f"curl -K {running.data}/curlrc {running.url}" in output
    assert "Traceback" not in output
    for name in ("admin-token", "admin-password", "encryption-key"):
        assert (running.data / name).read_text().strip() not in output


def test_chunked_body_is_read(running):
    answer = running.apply(iter(EXAMPLE.splitlines(keepends=True)), namespace="chunked")

    assert answer.json()["machines"][0]["name"] == "cp-0"


@pytest.mark.parametrize("send", [bytes, lambda body: iter([body])], ids=["sized", "chunked"])
def test_body_over_the_limit_is_refused(running, send):
    answer = running.apply(send(b"#" * (limits.REQUEST_BYTES + 1)))

    assert (answer.status_code, answer.json()["kind"]) == (413, "Status")


def test_admin_login_works_with_the_first_password(running):
    form = running.request("GET", "/admin/login/")
    fields = {
        "username": "admin",
        "password": (running.data / "admin-password").read_text().strip(),
        "csrfmiddlewaretoken": form.cookies["csrftoken"],
    }

    page = running.request(
        "POST", "/admin/login/", data=fields, cookies=form.cookies, headers={"Origin": running.url}
    )

    assert "Machines" in page.text
    assert running.request("GET", "/admin/static/admin/css/base.css").ok


def test_token_made_on_the_command_line_works_until_revoked(running):
    token = running.command("token", "create", "dashboard", "--role", "viewer").stdout.strip()
    assert running.request("GET", NAMESPACES, token=token).status_code == 200

    running.command("token", "revoke", "dashboard")

    assert running.request("GET", NAMESPACES, token=token).status_code == 401


def test_port_in_use_is_one_line(running):
    result = running.command("serve", "--bind", f"127.0.0.1:{running.port}")

    [line] = result.stderr.splitlines()
    assert result.returncode == 1
    assert f"Cannot listen on 127.0.0.1:{running.port}: Address already in use" in line


def test_killed_children_are_started_again_and_sigterm_stops_all(make_service):
    service = make_service().start()
    first = service.descendants()

    for child in psutil.Process(service.process.pid).children():
        child.kill()
    until(lambda: not any(map(is_running, first)), "the web server's own children to end")
    service.wait_until_ready().apply(EXAMPLE).raise_for_status()
    assert query(service, "UPDATE bootstrap_api_machine SET due_at = '2000-01-01 00:00:00' RETURNING name")
    overdue = "SELECT name FROM bootstrap_api_machine WHERE due_at < '2001-01-01'"
    until(lambda: not query(service, overdue), "the new beat and worker to sweep")

    second = service.descendants()
    assert service.stop() == 0
    assert not any(map(is_running, second))


def test_a_part_that_keeps_dying_shows_in_readyz_status_and_the_metrics(make_service):
    """As in an install that lacks a package: only the worker imports Celery's thread pool."""
    broken = f"import sys; sys.path.insert(0, {str(ROOT)!r}); sys.modules['celery.concurrency.thread'] = None"
    service = make_service(
        program=(sys.executable, "-c", f"{broken}; from bootstrap_api.__main__ import main; main()")
    )
    service.launch()
    until(lambda: "worker process ended" in service.log.read_text(), "the worker to die")

    until(lambda: service.request("GET", "/readyz").status_code == 503, "/readyz to fail")

    assert "The worker process keeps dying" in service.request("GET", "/readyz").json()["message"]
    assert "The worker process keeps dying" in service.command("status").stdout
    restarts = dict(
        re.findall(r'recent_restarts{part="(\w+)"} (\S+)', service.request("GET", "/metrics").text)
    )
    assert float(restarts["worker"]) >= 3 and restarts["beat"] == restarts["web"] == "0.0"
    service.stop()
    assert "keeps dying" not in service.command("status").stdout


def test_children_end_with_a_killed_supervisor(make_service):
    service = make_service().start()
    children = service.descendants()

    service.process.kill()

    assert len(children) >= 4
    until(lambda: not any(map(is_running, children)), "the children to end")


def test_new_public_url_gets_a_certificate_from_the_same_ca(make_service):
    first = make_service().start()
    ca, token = ((first.data / name).read_text() for name in ("ca.crt", "admin-token"))
    first.stop()

    second = make_service(BOOTSTRAP_API_PUBLIC_URL="https://boot.example:444").start()

    context, loopback = ssl.create_default_context(cadata=ca), ("127.0.0.1", second.port)
    with context.wrap_socket(socket.create_connection(loopback), server_hostname="boot.example") as tls:
        assert ("DNS", "boot.example") in tls.getpeercert()["subjectAltName"]
    kubeconfig = yaml.safe_load((second.data / "kubeconfig").read_text())
    assert kubeconfig["clusters"][0]["cluster"]["server"] == "https://boot.example:444"
    assert kubeconfig["users"][0]["user"]["token"] == token.strip()


def test_two_first_starts_at_once_agree(make_service):
    one, other = make_service(), make_service()
    one.launch()
    other.launch()

    written = one.wait_until_ready().apply(EXAMPLE).json()["machines"][0]["bootstrap"]["data"]
    read = other.wait_until_ready().request("GET", "/v1/namespaces/default/machines/cp-0/bootstrap-data")

    assert read.text == written


def test_wrong_or_missing_key_stops_the_start(make_service):
    service = make_service().start()
    service.stop()
    key, serve = service.data / "encryption-key", ("serve", "--bind", f"127.0.0.1:{service.port}")

    key.write_text("x" * 43)
    wrong = service.command(*serve)
    key.unlink()
    missing = service.command(*serve)

    for result in (wrong, missing):
        [line] = result.stderr.splitlines()
        assert result.returncode == 1
        assert "key" in line
    assert not key.exists()


def test_commands_before_the_first_start_create_nothing(make_service):
    service = make_service()

    result = service.command("token", "list")

    assert "start `serve` once" in result.stderr
    assert not service.data.exists()


def test_bad_setting_is_one_line(make_service):
    result = make_service(BOOTSTRAP_API_TOKEN_TTL="15m").command("serve")

    assert (
        result.stderr
        == "bootstrap-api: BOOTSTRAP_API_TOKEN_TTL: expected seconds from 5 to 86400, not '15m'\n"
    )
