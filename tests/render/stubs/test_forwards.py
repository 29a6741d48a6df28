"""How a host's shell programs find the service, with the real curl."""

import subprocess
from contextlib import ExitStack

import pytest

from bootstrap_api.render.stubs.programs import read_program
from tests.relays import forwarding
from tests.render.stubs.boot_server import CREDENTIAL, BootServer

NOWHERE = "https://127.0.0.2:1"  # which the certificate does not name either


@pytest.fixture
def forward(tmp_path_factory):
    def forward(name, server):
        return forwarding(forward.folder / name, server.server_port)

    forward.folder = tmp_path_factory.mktemp("f")  # a socket's path must be short
    return forward


def start(script, forward, server, origin=NOWHERE):
    (ca := forward.folder.with_suffix(".crt")).write_text(server.callback.ca)
    settings = f"set -eu; forwards={forward.folder} SERVICE_CA={ca} BOOT_URL={origin}/boot/{CREDENTIAL}/"
    program = f"{read_program('service.sh')}\n{settings}\n{script}"
    return subprocess.Popen(
        ["sh", "-c", program], stdout=subprocess.PIPE, text=True, env={"PATH": "/usr/bin"}
    )


def call(*arguments, before=":"):
    return start(f"{before}; call_service work", *arguments).communicate(timeout=60)[0]


def test_the_latest_forward_to_its_own_service_is_used_and_a_stale_one_is_removed(forward, server, tmp_path):
    (tmp_path / "other").mkdir()
    with forward("3-stale", server):
        pass
    with BootServer(tmp_path / "other") as other, forward("2-other", other), forward("1-own", server):
        assert call(forward, server) == "204"
    assert other.requests == [] and server.requests[-1] == ("work", b"")
    assert sorted(each.name for each in forward.folder.iterdir()) == ["1-own", "2-other"]

    assert call(forward, server, f"https://127.0.0.1:{server.server_port}") == "204"
    assert not any(forward.folder.iterdir())


def test_an_address_that_was_learned_is_used_only_under_the_pinned_ca(forward, server, tmp_path):
    (tmp_path / "other").mkdir()
    with BootServer(tmp_path / "other") as other:
        for target, status in ((other, "000"), (server, "204")):
            (file := tmp_path / "address").write_text(f"127.0.0.1:{target.server_port}\n")
            assert call(forward, server, before=f"SERVICE_ADDRESS={file}") == status
    assert other.requests == []


def test_a_new_forward_ends_a_rest(forward, server):
    resting = start("sleep() { command sleep 0.05; }; note_forwards; echo; rest 99999", forward, server)
    with resting, ExitStack() as stack:
        stack.callback(resting.kill)
        resting.stdout.readline()
        assert resting.poll() is None
        with forward("1", server):
            assert resting.wait(60) == 0
