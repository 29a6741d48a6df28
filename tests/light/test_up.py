"""`up` from a laptop behind NAT, with no standing service, on stock hosts with real sshd."""

import json
import os
import signal
import subprocess
import time

import pytest
import yaml

from tests.e2e.conftest import installed  # noqa: F401
from tests.e2e.service import until
from tests.guests.conftest import find_programs
from tests.guests.site import CLUSTER, VERSION
from tests.light.host import PATIENCE
from tests.light.laptop import LaptopSite
from tests.light.upgrades import FILE, OLD_VERSION, UpgradeSite, raise_version

pytestmark = [pytest.mark.outside, pytest.mark.light]

UP = f"bootstrap-api up {FILE}"
RUNNING = (
    "pidof kubelet containerd kube-apiserver etcd kube-proxy; systemctl show -p MainPID bootstrap-api-agent"
)


class Site(UpgradeSite, LaptopSite):
    pass


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path, find_programs()) as site:
        yield site


def up(laptop, options="", expect=0):
    """Returns all that it printed."""
    began, done = time.monotonic(), laptop.try_run(f"{UP} {options} 2>&1")
    print(f"$ up {options}\n{done.stdout}({time.monotonic() - began:.1f} s)")
    assert done.returncode == expect and "Traceback" not in done.stdout
    return done.stdout


def list_nodes(laptop):
    """Returns each Ready Node's version."""
    return {
        node["metadata"]["name"]: node["status"]["nodeInfo"]["kubeletVersion"]
        for node in json.loads(laptop.kubectl("get nodes -o json"))["items"]
        if ("Ready", "True") in [(each["type"], each["status"]) for each in node["status"]["conditions"]]
    }


def test_new_and_up_make_a_cluster_and_a_second_up_upgrades_it(installed, site, laptop):  # noqa: F811
    laptop.install([installed])
    worker, plane = laptop.boot("worker"), laptop.boot("plane")
    workers = [laptop.admit(worker)]
    laptop.describe_cluster([laptop.admit(plane, bastion=worker)], workers, OLD_VERSION)

    said = up(laptop)
    assert (
        f"bootstrap-api kubeconfig {CLUSTER}" in said and str(laptop.data) in said and "Warning" not in said
    )
    assert list_nodes(laptop) == {"plane": OLD_VERSION, "worker": OLD_VERSION}
    assert site.run_pod(worker, "echo hello") == "hello\n"

    with laptop.edit(FILE) as objects:
        raise_version(objects, VERSION)
    assert "UpdateControlPlane" in up(laptop)
    assert list_nodes(laptop) == {"plane": VERSION, "worker": VERSION}
    assert json.loads(laptop.kubectl("get --raw /version"))["gitVersion"] == VERSION


@pytest.mark.life
def test_up_goes_on_after_accidents_prunes_and_hands_over_to_a_standing_service(site, laptop):
    worker, plane = laptop.boot("worker"), laptop.boot("plane")
    workers = [laptop.admit(worker, "debian")]
    laptop.describe_cluster([laptop.admit(plane, "debian", bastion=worker)], workers)
    assert "becomes a control plane" in up(laptop, "--dry-run") and not laptop.data.exists()
    assert not plane.path("/var/lib/bootstrap-api").exists()

    interrupt_and_lose_the_connection(laptop, worker, plane)
    assert list_nodes(laptop).keys() == {"plane", "worker"}
    check_that_an_idle_up_restarts_nothing(laptop, worker, plane)

    assert "Succeeded" in laptop.run(f"bootstrap-api snapshot create {CLUSTER} 2>&1")  # from etcd itself

    prune_and_join_again(laptop, worker)
    serve_the_folder(site, laptop)


def interrupt_and_lose_the_connection(laptop, worker, plane):
    with laptop.edit(FILE) as objects:
        commands = ["echo >>/root/tries", "test -e /root/mended"]
        objects["KubeadmConfigTemplate"]["spec"]["template"]["spec"]["preKubeadmCommands"] = commands

    def has_printed(host, text):
        output = host.path("/var/lib/bootstrap-api/up/output")
        return output.exists() and text in output.read_text()

    with laptop.start(f"exec {UP}", start_new_session=True, stderr=subprocess.PIPE, text=True) as first:
        until(lambda: has_printed(worker, "profile/install"), "the worker to install", PATIENCE)
        assert "denied" in worker.run("runuser -u debian ls /run/bootstrap-api-forwards", check=False)
        assert "/boot/" not in worker.run("ps axww | grep -v 'grep'")
        laptop.cut_connections()
        until(lambda: has_printed(plane, "[init] Using"), "kubeadm init", PATIENCE)
        assert has_printed(worker, "profile/containerd"), "hosts are prepared side by side"
        os.killpg(first.pid, signal.SIGINT)
        assert "Run this again" in first.communicate()[1] and first.returncode == 1
    until(lambda: has_printed(plane, "initialized successfully"), "kubeadm init to go on alone", PATIENCE)

    assert "preKubeadmCommands[1]" in up(laptop, expect=1)
    assert list_nodes(laptop).keys() == {"plane"}
    worker.run("touch /root/mended")
    assert "tried again" in up(laptop)
    assert worker.read("/root/tries") == "\n\n"
    assert plane.read("/var/lib/bootstrap-api/up/output").count("[init] Using") == 1


def check_that_an_idle_up_restarts_nothing(laptop, *hosts):
    before = [host.run(RUNNING, check=False) for host in hosts]
    assert "is Ready: 2 Nodes" in up(laptop)
    assert [host.run(RUNNING, check=False) for host in hosts] == before
    assert "no operation" in laptop.try_run(f"bootstrap-api operation list {CLUSTER}").stderr


def prune_and_join_again(laptop, worker):
    whole = (laptop.folder / FILE).read_text()
    documents = [
        each
        for each in yaml.safe_load_all(whole)
        if worker.address not in each.get("spec", {}).get("ssh", "")
    ]
    (laptop.folder / FILE).write_text(yaml.safe_dump_all(documents))
    with laptop.edit(FILE) as objects:
        objects["MachineDeployment"]["spec"]["replicas"] = 0
    assert "has left the files" in up(laptop) and "worker" in list_nodes(laptop)

    assert "is reset" in up(laptop, "--prune") and list_nodes(laptop).keys() == {"plane"}
    assert not any(
        worker.path(each).exists() for each in ("/etc/kubernetes/kubelet.conf", "/etc/bootstrap-api/agent")
    )
    assert worker.run("pidof kubelet kube-proxy; pgrep -f 'agent[.]sh'", check=False) == ""

    (laptop.folder / FILE).write_text(whole)
    up(laptop)
    assert "worker" in list_nodes(laptop)


def serve_the_folder(site, laptop):
    """No SSH connection is open, and nobody visits a host."""
    assert site.workload  # whose kubeconfig the laptop can get only while nothing serves
    site.serve(BOOTSTRAP_API_DATA_DIR=str(laptop.data))
    with laptop.edit(FILE) as objects:
        objects["HostProfile"]["spec"]["kubelet"] = {"maxPods": 77}
    site.apply((laptop.folder / FILE).read_text())
    for name in ("plane", "worker"):
        path = f"/api/v1/nodes/{name}"
        site.wait_for_object(path, lambda node: node["status"]["capacity"]["pods"] == "77")
