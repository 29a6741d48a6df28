"""The encryption key changes under a service that is taking writes."""

import base64
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.clients import path, secret
from tests.e2e.scenes import register, start_cluster

pytestmark = pytest.mark.outside

OLD, NEW = "the-old-key-that-only-this-test-uses", "the-new-key-that-only-this-test-uses"


@contextmanager
def writing(service):
    """Gives each Secret's last acknowledged value and version. No write may fail."""
    acknowledged, stop = {}, threading.Event()

    def write(writer):
        for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            reply = service.request(
                "POST", "/v1/apply", json=secret(f"s{writer}-{number % 20}", k=str(number))
            )
            [stored] = reply.json()["objects"]
            assert base64.b64decode(stored["data"]["k"]).decode() == str(number)
            acknowledged[stored["metadata"]["name"]] = stored

    with ThreadPoolExecutor() as threads:
        writers = [threads.submit(write, writer) for writer in range(2)]
        try:
            yield acknowledged
        finally:
            stop.set()
    for writer in writers:
        writer.result()


def secrets_of(service):
    return {item["metadata"]["name"]: item for item in service.request("GET", path("Secret")).json()["items"]}


def test_the_key_file_is_rotated_with_no_restart(make_service, workload):
    service = make_service().start()
    start_cluster(service, workload)
    data, before = register(service, "w"), secrets_of(service)
    key_file = service.data / "encryption-key"

    with writing(service) as acknowledged:
        result = service.command("keys", "rotate")
        assert result.stdout.endswith("can go; older backups need it\n"), result.stderr
        new, old = key_file.read_text().split()
        key_file.write_text(new)

    assert old not in result.stdout and new not in result.stdout
    assert "MISSING" not in service.command("keys", "list").stdout
    service.stop()
    assert secrets_of(service.start("--only", "web")) == before | acknowledged != before
    assert register(service, "w") == data


def test_hosts_roll_to_a_new_key_one_at_a_time(postgres_url, make_service):
    def host(*keys):
        service = make_service(DATABASE_URL=postgres_url, BOOTSTRAP_API_ENCRYPTION_KEYS=",".join(keys))
        return service.start("--only", "web")

    behind, ahead = host(OLD, NEW), host(NEW, OLD)
    behind.request("POST", path("Secret"), json=secret("by-old", k="1")).raise_for_status()
    ahead.request("POST", path("Secret"), json=secret("by-new", k="2")).raise_for_status()
    before = secrets_of(behind)
    assert secrets_of(ahead) == before
    assert "still encrypt with another key" in ahead.command("keys", "reseal").stderr

    by_file = make_service(DATABASE_URL=postgres_url)
    (by_file.data / "encryption-key").write_text(f"{NEW}\n{OLD}")
    assert "do not read this key file" in by_file.command("keys", "rotate").stderr

    behind.stop()
    with writing(ahead) as acknowledged:
        assert "can go" in ahead.command("keys", "reseal").stdout

    assert secrets_of(host(NEW)) == before | acknowledged
