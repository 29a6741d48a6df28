"""Hosts that have an SSH destination, as `new` writes them and the service takes them."""

import os
import random
import shutil
import subprocess

import pytest
import yaml

from bootstrap_api.schema.hosts.destinations import parse_destination, ssh_destination
from tests.clients import work

NEW = "new demo --version v1.34.3"
SSH = shutil.which("ssh")
needs_ssh = pytest.mark.skipif(not SSH, reason="needs OpenSSH's client")


def of_kind(result, kind):
    return [each for each in yaml.safe_load_all(result.stdout) if each["kind"] == kind]


@pytest.fixture
def ssh_config(tmp_path, monkeypatch):
    """The file that the real ssh reads. It takes the home folder from the password database."""
    (tmp_path / "ssh").write_text(f'#!/bin/sh\nexec {SSH} -F {tmp_path}/config "$@"\n')
    (tmp_path / "ssh").chmod(0o755)
    (tmp_path / "config").touch()
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return tmp_path / "config"


def test_two_clusters_hosts_apply_side_by_side_and_each_gets_its_script(api, server, run, workload):
    for name, first in (("demo", 1), ("other", 3)):
        hosts = f"--control-plane-host root@192.0.2.{first} --worker-host ssh://pi@node.test:222{first}"
        made = run(f"new {name} --version v1.34.3 --endpoint 127.0.0.1:{workload.port} {hosts}")
        assert run("apply -", input=made.stdout).stderr == ""
    work()

    assert sorted(api.names("Host")) == [
        "demo-192-0-2-1",
        "demo-node-test-2221",
        "other-192-0-2-3",
        "other-node-test-2223",
    ]
    assert len(api.names("Machine")) == 4
    for name in api.names("Host"):
        assert "/boot/" in run(f"machine data {name} --script").stdout


@pytest.mark.parametrize(
    ("rename", "destination", "message"),
    [
        ("other-a", "ssh://pi@A:22", 'has the destination "ssh://pi@A:22", which belongs to Host "demo-a"'),
        ("demo-a", "root@b", 'Host "demo-a" is in Cluster "demo", and has other ids or another destination'),
    ],
)
def test_a_second_cluster_takes_neither_a_destination_nor_a_name(
    api, server, run, rename, destination, message
):
    options = "--version v1.34.3 --endpoint 127.0.0.1:1 --control-plane-host"
    run("apply -", input=run(f"new demo {options} root@a").stdout)
    second = run(f"new other {options} {destination}").stdout.replace("other-b", rename)

    assert message in run("apply -", expect=1, input=second).stderr
    assert api.names("Cluster") == ["demo"]


@needs_ssh
@pytest.mark.parametrize(
    ("destination", "host"),
    [("alias", "192.0.2.7"), ("ssh://root@Cp.test:2222", "cp.test"), ("root@2001:db8::1", "2001:db8::1")],
)
def test_one_control_planes_address_is_the_endpoint(run, ssh_config, destination, host):
    ssh_config.write_text("Host alias\n  HostName 192.0.2.7\n  ProxyJump bastion\n")

    made = run(f"{NEW} --control-plane-host {destination}")

    assert of_kind(made, "Cluster")[0]["spec"]["controlPlaneEndpoint"] == {"host": host, "port": 6443}
    assert of_kind(made, "MachineDeployment")[0]["spec"]["replicas"] == 0


@needs_ssh
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--control-plane-host forwarded", "at 127.0.0.1, which no other host can use. Give --endpoint"),
        ("--control-plane-host a --control-plane-host b --control-plane-host c", "and --virtual-ip"),
        ("--control-plane-host a --control-plane-host b --endpoint c:1", "control planes must be odd"),
        ("--control-plane-host a --virtual-ip", "Give --endpoint"),
        ("--control-plane-host root@a --worker-host pi@A", "root@a and pi@A are one host"),
        ("--control-plane-host a --worker-host b --workers 2", "Leave out --workers"),
        ("--control-plane-host a --format ignition", "only at a host's first boot"),
        ("--control-plane-host=-oProxyCommand=id", "must be an SSH destination"),
    ],
)
def test_hosts_that_make_no_cluster_are_refused(run, ssh_config, options, message):
    ssh_config.write_text("Host forwarded\n  HostName 127.0.0.1\n  Port 2222\n")

    refused = run(f"{NEW} {options}", expect=2)

    assert message in " ".join(refused.stderr.split())
    assert refused.stdout == ""


def test_destinations_that_differ_only_in_marks_or_late_get_names_of_their_own(run):
    destinations = ["a.b", "a-b", "a_b", "x" * 80 + "1", "x" * 80 + "2"]

    made = run(f"{NEW} --endpoint lb:6443" + "".join(f" --worker-host {each}" for each in destinations))

    names = {host["metadata"]["name"] for host in of_kind(made, "Host")}
    assert len(names) == len(destinations)
    assert max(map(len, names)) == 63


@pytest.mark.parametrize(
    "text",
    [
        "",
        "-v",
        "root@-v",
        "-l@a",
        "a b",
        "a\n",
        "a;b",
        "$(a)",
        "a`b`",
        "%h",
        "a:22",
        "ssh://a:0",
        "ssh://a/b",
    ],
)
def test_an_option_or_a_command_is_no_destination(text):
    assert ssh_destination(text)


@needs_ssh
def test_ssh_reads_each_destination_that_is_taken_as_we_do():
    choose, taken = random.Random(25).choice, 0
    pieces = ["ssh://", "root@", "a", "B-1", ".", "_", "+", "@", ":", "fd00::", "22", ":2222", "[", "]", "-"]
    while taken < 40:
        text = "".join(choose(pieces) for _ in range(choose(range(1, 6))))
        if ssh_destination(text) or (ours := parse_destination(text)).host.replace(".", "").isdecimal():
            continue  # ssh reads a number as an IPv4 address
        taken += 1
        printed = subprocess.check_output([SSH, "-F", "none", "-GT", "--", text], text=True)
        theirs = dict(line.partition(" ")[::2] for line in printed.splitlines())
        assert (theirs["hostname"].lower(), int(theirs["port"])) == (ours.host, ours.port), text
        assert ours.user in ("", theirs["user"]), text


@pytest.mark.parametrize("options", ["", "--dry-run"])
def test_what_no_script_can_do_is_refused_at_once_and_once_for_a_fleet(api, server, run, options):
    made = run(f"{NEW} --endpoint 127.0.0.1:1 --control-plane-host a --worker-host b --worker-host c").stdout
    profile = "  name: demo\nspec: {}\n"
    assert profile in made
    edited = made.replace(profile, "  name: demo\nspec: {cloudConfig: {timezone: UTC, packages: [jq]}}\n")

    said = run(f"apply - {options}", expect=1, input=edited).stderr

    assert said.count('HostProfile "demo" spec.cloudConfig.timezone: needs cloud-init') == 2
    assert "packages" not in said
    assert api.names("Cluster") == []
    run("apply -", input=edited.replace("timezone: UTC, ", ""))
