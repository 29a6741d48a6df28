"""The SSH layer against real sshd and sudo."""

import json
import os
import pty
import shlex
import sys

import pytest

from tests.e2e.service import ROOT

pytestmark = [pytest.mark.outside, pytest.mark.light, pytest.mark.life]

RUN_EVERYWHERE = """
import json, sys
from bootstrap_api.client.ssh.hosts import SshHosts
with SshHosts() as hosts:
    hosts.connect(sys.argv[1:])
    print(json.dumps({**hosts.run("cat; id -un; hostname"), **hosts.failed}, default=str))
"""


def test_scripts_run_as_root_and_each_failure_is_named(laptop):
    bastion, inner = laptop.boot("bastion"), laptop.boot("inner")
    direct = laptop.admit(bastion, "debian")
    behind = laptop.admit(inner, "debian", bastion=bastion, password="pa55-word")
    bastion.run("sed -i '1i echo Welcome' ~debian/.bashrc")

    def command(*destinations):
        program = shlex.join([sys.executable, "-c", RUN_EVERYWHERE, *destinations])
        return f"PYTHONPATH={ROOT} {program}"

    def run(*destinations):
        return list(map(json.loads(laptop.run(command(*destinations))).get, destinations))

    option = "-oProxyCommand=touch made"
    said = run(direct, behind, f"nobody@{bastion.address}", inner.address_6, option)
    assert said[0] == "root\nbastion\n"
    for text, expected in zip(
        said[1:], ("needs a password", "denied", "unreachable", "must be an SSH"), strict=True
    ):
        assert expected in text
    assert not (laptop.folder / "made").exists()

    keyboard, terminal = pty.openpty()
    options = {"stdin": terminal, "stderr": terminal, "stdout": -1, "start_new_session": True}
    with laptop.start(command(behind), **options) as process:
        for password in (b"wrong\n", b"pa55-word\n"):
            shown = b""
            while b"Password for sudo" not in shown or not shown.endswith(b" "):
                shown += os.read(keyboard, 1000)
            os.write(keyboard, password)
        assert json.loads(process.stdout.read()) == {behind: "root\ninner\n"}

    other = laptop.known_hosts.read_text().splitlines()[1]
    for known, expected in (
        (other, "is not known"),
        (other.replace(inner.address, bastion.address), "changed"),
    ):
        laptop.known_hosts.write_text(known)
        assert all(expected in text for text in run(direct, behind))
        assert laptop.known_hosts.read_text() == known
