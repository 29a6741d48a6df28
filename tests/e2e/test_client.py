"""The commands for new machines, with the client from a wheel and on a network of its own."""

import json
import os
import pty
import re
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread

import pytest
import yaml

from tests.control_plane import PROGRAMS, Client, ControlPlane
from tests.e2e.conftest import require_programs, run
from tests.e2e.service import MANAGE, clean_environment, until
from tests.guests.network import BRIDGE, HOST, closed_network
from tests.manual import read_blocks, with_addresses, with_tested_version

pytestmark = pytest.mark.outside

LAPTOP = "192.0.2.2"
ADDON = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: from-the-addon}\n"


@contextmanager
def second_network():
    """Yields the words that run a program in another namespace, which has one link to the bridge."""
    with subprocess.Popen(
        ["unshare", "--net", "sh", "-c", "echo; cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        inside = ["nsenter", "--net", "--target", str(holder.pid)]
        run(*f"ip link add laptop master {BRIDGE} up type veth peer name eth0 netns {holder.pid}".split())
        run(*inside, "sh", "-ec", f"ip address add {LAPTOP}/24 dev eth0; ip link set eth0 up")
        yield inside


@contextmanager
def on_terminal(command, **options):
    """Yields the running process, and a bytearray that fills with what it draws on stderr."""
    master, slave = pty.openpty()
    drawn = bytearray()

    def read():
        with suppress(OSError):  # which is how a terminal says that its last user is gone
            while chunk := os.read(master, 65536):
                drawn.extend(chunk)

    process, reader = subprocess.Popen(command, stderr=slave, **options), Thread(target=read)
    os.close(slave)
    reader.start()
    try:
        yield process, drawn
    finally:
        process.kill()
        process.wait()
        reader.join()
        os.close(master)


def boot(stub, ca_file):
    """Calls the service as the stub's host would, and returns the files for kubeadm as cloud-config."""
    [url] = set(re.findall(r"https://[\d.:]+/boot/[\w-]+/", stub))
    with Client(url, ca_file) as host:
        until(lambda: host.get("data").ok, "the preparation")
        script = until(lambda: host.get("kubeadm"), "the machine's turn").text
    encoded = re.findall(r"^printf %s '(.*)' \| base64 -d >(.*)$", script, re.MULTILINE)
    plain = re.findall(r"^cat >(\S+) <<'=END='\n(.*?)^=END=$", script, re.MULTILINE | re.DOTALL)
    files = [{"path": path, "content": content, "encoding": "base64"} for content, path in encoded]
    return yaml.safe_dump({"write_files": files + [{"path": path, "content": text} for path, text in plain]})


def test_user_data_leads_to_a_ready_cluster_that_outlasts_a_restore(installed, make_service, tmp_path):
    require_programs(*PROGRAMS, "kubectl", "ip", "nsenter", "unshare")
    if os.geteuid():
        pytest.skip("needs root, for network namespaces and for kubeadm's chroot")
    (laptop := tmp_path / "laptop").mkdir()
    (laptop / "kube-flannel.yml").write_text(ADDON)
    path, hosts = f"{installed.parent}:{os.environ['PATH']}", ["cp-0", "worker-0", "worker-1"]
    settings = {"BOOTSTRAP_API_KUBECONFIG": "kubeconfig", "TERM": "xterm", "COLUMNS": "200"}
    on_laptop = {"cwd": laptop, "env": clean_environment(HOME=str(laptop), PATH=path, **settings)}

    def read(heading, page="user-data.md"):
        """Returns the section's last block as a command, and the output that the page shows for it."""
        commands, shown = read_blocks(f"docs/{page}", heading)[-1]
        commands = with_tested_version(commands)
        return ["bash", "-euc", with_addresses(commands, f"{HOST}:8443", "127.0.0.1:6443")], shown

    def follow(heading, *prefix):
        command, shown = read(heading)
        assert run(*prefix, *command, **on_laptop) == shown

    def make_host(name):
        """Returns a service that is started by the guide's command, in a home of its own."""
        [*_, line], _ = read("2. Start the service")
        service = make_service(program=["sh", "-c", f"exec {line}"], HOME=str(tmp_path / name), PATH=path)
        del service.environment["BOOTSTRAP_API_DATA_DIR"]
        service.data, service.url = tmp_path / name / ".local/share/bootstrap-api", f"https://{HOST}:8443"
        return service

    with closed_network(), second_network() as inside:
        service = make_host("first").start()
        shutil.copy(service.data / "kubeconfig", laptop)
        for heading in ("3. Describe the cluster", "4. Apply it", "5. Get each machine's user-data"):
            follow(heading, *inside)
        stubs = {host: (laptop / f"{host}.user-data").read_text() for host in hosts}

        with on_terminal([*inside, *read("6. Boot the machines")[0]], **on_laptop) as (wait, drawn):
            until(lambda: b"0 of 3 machines have joined" in drawn, "the first table")
            ca_file = service.data / "ca.crt"
            with ControlPlane(boot(stubs.pop("cp-0"), ca_file)) as plane:
                for host, stub in stubs.items():
                    assert wait.poll() is None
                    plane.join(boot(stub, ca_file), host)

                assert wait.wait(120) == 0
                until(lambda: b"3 of 3 machines have joined" in drawn, "the last table")
                assert b"\x1b[2K" in drawn  # it redraws its lines
                addon = "/api/v1/namespaces/default/configmaps/from-the-addon"
                until(lambda: plane.api.get(addon).ok, "the add-on")
                for host in hosts:
                    plane.report_node(host)
                follow("7. Use the cluster")  # the endpoint is on this network's loopback

                run(*read("Backing up", "production.md")[0], cwd=tmp_path, env=service.environment)
                service.stop()
                restored = make_host("second")
                run(*read("Restoring a backup", "production.md")[0], cwd=tmp_path, env=restored.environment)
                restored.start()
                follow("7. Use the cluster")
                status = run(*inside, installed, "status", "--check", "-o", "json", **on_laptop)
                restored.stop()

    [report] = json.loads(status)["clusters"]
    assert {each["host"]: each["state"] for each in report["machines"]} == dict.fromkeys(hosts, "joined")
    log = service.log.read_text()
    assert f'"address": "{LAPTOP}"' in log
    assert "Traceback" not in log + restored.log.read_text()


def test_bash_completes_with_the_printed_script(tmp_path):
    require_programs("bash")
    (program := Path(tmp_path, "bootstrap-api")).write_text(f'#!/bin/sh\nexec {" ".join(MANAGE)} "$@"\n')
    program.chmod(0o755)
    script = """
        eval "$(bootstrap-api completion bash)"
        COMP_WORDS=(bootstrap-api machine d) COMP_CWORD=2
        _bootstrap_api_completion bootstrap-api
        echo "${COMPREPLY[@]}"
    """

    assert (
        run("bash", "-c", script, env=clean_environment(PATH=f"{tmp_path}:{os.environ['PATH']}"))
        == "data delete\n"
    )
