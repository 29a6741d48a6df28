"""What `up` finds before its first change. tests/light/test_checks.py has real hosts give the facts."""

import socket
import subprocess
import time
from dataclasses import replace

import pytest

from bootstrap_api.client.checks.facts import Facts, write_facts_script
from bootstrap_api.client.checks.findings import check_hosts
from bootstrap_api.client.checks.needs import Candidate, Needs, read_needs
from bootstrap_api.client.up.hosts import read_functions
from tests.e2e.conftest import require_programs

GIB = 1 << 20  # in KiB
NAMED = {"joinConfiguration": {"nodeRegistration": {"name": "{{ .host.name }}"}}}


def make(number, config=None, profile=None, **changes):
    """A sound host at 192.0.2.NUMBER. Those below 20 are control planes, and the first has the endpoint."""
    address = f"192.0.2.{number}/24"
    facts = {
        "clock": int(time.time()),
        "name": f"node-{number}",
        "boot": number,
        "address": address,
        "main_address": address,
        "has": ["systemd", "curl"],
        "architecture": "x86_64",
        "packages": "apt",
        "cpus": 2,
        "memory": 2 * GIB,
        "room": f"{10 * GIB} {20 * GIB} /",
        "port": ["0016"],
        "endpoint": "192.0.2.11",
        "probe": "refused",
        **changes,
    }
    lines = (
        f"{key} {x}" for key, value in facts.items() for x in (value if type(value) is list else [value])
    )
    needs = Needs(number < 20, config or {}, profile or {})
    facts = Facts("\n".join(lines), time.time())
    return Candidate(f"h{number}", needs, facts, f"id{number}", False, False, {})


def joined(host):
    status = {"nodeRef": {"name": host.node_name}, "nodeInfo": {"machineID": host.machine_id}}
    return replace(host, is_node=True, machine=status)


def check(*hosts, host="192.0.2.11", port=6443, is_up=False, is_virtual=False, machines=()):
    cluster = {
        "metadata": {"annotations": {"bootstrap-api/virtual-ip": str(is_virtual).lower()}},
        "spec": {"controlPlaneEndpoint": {"host": host, "port": port}},
        "status": {"initialization": {"controlPlaneInitialized": is_up}},
    }
    stored = [{"metadata": {"name": each.name}, "status": each.machine} for each in (*hosts, *machines)]
    found = check_hosts(hosts, cluster, stored)
    own = [f"{name}: {problem}" for name, problems in found.by_host.items() for problem in problems]
    return [*own, *(f"all: {x}" for x in found.of_all), *(f"doubt: {x}" for x in found.doubts)]


def assert_starts(found, *starts):
    assert [line[: len(start)] for line, start in zip(found, starts, strict=False)] == list(starts)
    assert len(found) == len(starts), found


def test_every_problem_of_a_host_is_listed():
    broken = make(
        11,
        has=["etcd-data"],
        architecture="armv7l",
        packages='install: packages does not know the operating system "Void".',
        name="localhost.localdomain",
        cpus=1,
        memory=GIB,
        room=f"{4 * GIB} {40 * GIB} /var",
        port=["192B", "280A"],
        main_address="10.96.3.4/24",
        clock=int(time.time()) - 4000,
    )

    assert_starts(
        check(broken, make(21)),
        "h11: It does not run systemd",
        "h11: It has no curl",
        "h11: Its architecture is armv7l",
        "h11: The HostProfile's install: packages does not know",
        'h11: Its name "localhost.localdomain" cannot',
        "h11: It has 1 CPU, and a control plane needs 2",
        "h11: It has 1024 MiB of memory, and a control plane needs 1700",
        "h11: It has 4,096.0 MiB free on /var, and needs 7,680.0 MiB",
        "h11: Another program listens on port 10250 and 6443",
        "h11: /var/lib/etcd holds",
        "h11: Its address 10.96.3.4 is inside 10.96.0.0/12",
        "h11: Its clock is",
    )


def test_what_the_manifests_allow_is_no_problem():
    ignored = ["NumCPU", "mem", "Port-10250"]
    config = {"initConfiguration": {"nodeRegistration": {"ignorePreflightErrors": ignored}}}
    small = make(11, config, {"install": "binaries"}, cpus=1, memory=GIB, port=["280A"], packages="no")
    mounting = make(21, {"mounts": [["LABEL=a", "/var/lib/containerd"]]}, cpus=1, room="1 2 /", port=["192B"])
    own_hosts_file = make(22, {"preKubeadmCommands": ["echo 192.0.2.11 api >>/etc/hosts"]}, endpoint=[])

    assert check(make(11, has=["systemd", "apt-get"], probe=[])) == []  # `up` installs curl
    assert check(small, mounting, own_hosts_file, host="api") == []


def test_a_name_or_a_machine_id_is_compared_with_all_that_have_joined_or_will():
    absent = joined(make(29))
    hosts = [
        joined(make(11)),
        make(21, name="Node-11", probe="answered"),
        replace(make(22, probe="answered"), machine_id=absent.machine_id),
        *(make(number, name="twin", probe="answered") for number in (23, 24)),
        *(replace(make(number, boot=1, probe="answered"), machine_id="one") for number in (25, 26)),
    ]

    assert_starts(
        check(*hosts, is_up=True, machines=[absent]),
        'h21: Its name "node-11" is also that of Node "node-11"',
        'h22: It has the machine id of Node "node-29"',
        'h23: Its name "twin" is also that of Host "h24"',
        'h24: Its name "twin" is also that of Host "h23"',
        'h25: It is the same host as "h26"',
        'h26: It is the same host as "h25"',
    )


def test_hosts_of_one_name_pass_if_the_config_names_their_nodes():
    template = {"spec": {"template": {"spec": NAMED}}}
    fleet = {"spec": {"template": {"spec": {"bootstrap": {"configRef": {"name": "t"}}}}}}
    objects = {("MachineDeployment", "md"): fleet, ("KubeadmConfigTemplate", "t"): template}

    def read(name):
        host = {"metadata": {"name": name}, "spec": {"from": "MachineDeployment/md"}}
        return read_needs(host, {}, lambda *key: objects[key])

    assert check(make(11), *(replace(make(n, name="debian"), needs=read(f"h{n}")) for n in (21, 22))) == []


def test_a_node_passes_only_if_it_is_this_clusters_own():
    broken = {"cpus": 1, "clock": 0, "has": [], "port": ["280A"]}
    half = replace(make(22, **broken), is_node=True, is_begun=True)

    assert_starts(
        check(joined(make(11, **broken)), replace(make(21), is_node=True), half, is_up=True),
        "h21: It is a node of another cluster. To keep that cluster, run `bootstrap-api import",
    )
    assert_starts(check(replace(make(21, has="mark"), is_node=True)), "h21: `up` has made it a node of")
    renamed = replace(make(21), name="renamed", is_node=True)
    found = check(renamed, is_up=True, machines=[joined(make(21))])
    assert_starts(found, 'renamed: It is in this cluster already, as Machine "h21"')


@pytest.mark.parametrize(
    ("cluster", "address", "probes", "expected"),
    [
        ({}, "192.0.2.11", "refused refused", []),
        ({}, "192.0.2.11", "refused unreachable", ["h21: It cannot reach the endpoint"]),
        ({}, "192.0.2.11", "refused silent", ["doubt: h21: It cannot reach"]),
        ({"port": 443}, "192.0.2.11", "refused refused", ["all: Nothing listens at 192.0.2.11:443"]),
        ({"port": 443}, "192.0.2.11", "connected connected", []),
        ({}, "192.0.2.21", "refused refused", ['all: 192.0.2.21:6443 is the worker "h21"']),
        ({}, "127.0.0.1", "refused refused", ["all: At 127.0.0.1:6443 each host would call itself"]),
        ({}, "192.0.2.50", "connected connected", []),
        ({}, "192.0.2.50", "answered answered", ["all: A server answers at 192.0.2.50:6443 already"]),
        ({}, "192.0.2.50", "unreachable unreachable", ["all: No host can reach the endpoint"]),
        ({}, "192.0.2.50", "connected unreachable", ["h21: It cannot reach the endpoint"]),
        ({"is_virtual": True}, "192.0.2.50", "unreachable unreachable", []),
        ({"is_virtual": True}, "192.0.2.50", "refused refused", ["all: Another host has 192.0.2.50"]),
        ({"is_virtual": True}, "192.0.2.11", "refused refused", ['all: Host "h11" has 192.0.2.11']),
        ({"is_virtual": True}, "198.51.100.1", "silent silent", ["h11: The virtual IP 198.51.100.1 is in"]),
        ({"is_up": True}, "192.0.2.50", "answered answered", []),
        ({"is_up": True}, "192.0.2.50", "silent silent", ["h21: It cannot reach", "doubt: h11: It cannot"]),
    ],
)
def test_whether_the_endpoint_can_work(cluster, address, probes, expected):
    hosts = (make(n, endpoint=address, probe=p) for n, p in zip((11, 21), probes.split(), strict=True))

    assert_starts(check(*hosts, host=address, **cluster), *expected)


def test_a_name_must_resolve_on_every_host():
    hosts = make(11, endpoint="127.0.1.1"), make(21), make(22, endpoint=[], probe="silent")

    assert_starts(check(*hosts, host="cp"), 'h22: It cannot resolve "cp"')


def test_a_control_plane_that_was_begun_may_answer_already():
    assert check(replace(make(11), is_node=True, is_begun=True), make(21, probe="answered")) == []


@pytest.mark.parametrize(
    ("is_virtual", "is_up", "seconds"), [("false", False, "4"), ("true", False, "1.2"), ("true", True, "4")]
)
def test_only_a_new_virtual_ip_is_tried_briefly(is_virtual, is_up, seconds):
    cluster = {
        "metadata": {"annotations": {"bootstrap-api/virtual-ip": is_virtual}},
        "spec": {"controlPlaneEndpoint": {"host": "127.0.0.1", "port": 1}},
        "status": {"initialization": {"controlPlaneInitialized": is_up}},
    }

    assert write_facts_script(cluster).split()[-1] == seconds


@pytest.mark.outside
@pytest.mark.parametrize("metadata", [{}, {"annotations": {"bootstrap-api/virtual-ip": "true"}}])
def test_the_script_tells_a_port_that_listens_from_one_that_refuses(metadata):
    require_programs("curl")
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        endpoint = {"host": "127.0.0.1", "port": server.getsockname()[1]}
        script = write_facts_script({"metadata": metadata, "spec": {"controlPlaneEndpoint": endpoint}})

        def ask():
            whole = read_functions() + script.replace("--max-time 6", "--max-time 0.5")
            return Facts(subprocess.check_output(["sh", "-e"], input=whole, text=True), time.time() - 60)

        closed, port = ask(), f"{server.getsockname()[1]:04X}"
        server.listen()
        listening = ask()

    assert (closed.text("probe"), port in closed.all("port")) == ("refused", False)
    assert (listening.text("probe"), port in listening.all("port")) == ("connected", True)
    assert (closed.clock_lead, closed.text("name")) == (0, socket.gethostname())
    assert "not found" not in closed.text("packages")
