"""`up` from a laptop behind NAT, with no standing service, on stock hosts with real sshd."""

import os
import signal
import subprocess
from contextlib import suppress

import pytest
import yaml

from tests.e2e.service import until
from tests.guests.site import CLUSTER
from tests.light.host import PATIENCE
from tests.light.upgrades import FILE

pytestmark = [pytest.mark.outside, pytest.mark.light, pytest.mark.life]

UP = f"bootstrap-api up {FILE}"
RUNNING = """
pidof kube-apiserver etcd kube-proxy
systemctl show --property MainPID kubelet containerd bootstrap-api-agent  # the agent, too, runs `kubelet`
"""
# The site's mirror lacks what the image has, so the host gets a repository with its own curl.
UNINSTALL_CURL = r"""
mkdir -p /srv/curl/DEBIAN /srv/curl/usr/bin && cd /srv && cp /usr/bin/curl curl/usr/bin/
dpkg --status curl | grep -E '^(Package|Version|Architecture|Maintainer|Description):' >Packages
cp Packages curl/DEBIAN/control
dpkg-deb --build curl
printf 'Filename: ./curl.deb\nSize: %s\nSHA256: %.64s\n' $(wc -c <curl.deb) "$(sha256sum *.deb)" >>Packages
echo 'deb [trusted=yes] file:/srv ./' >/etc/apt/sources.list.d/curl.list
dpkg --purge --force-depends curl
"""


def test_up_goes_on_after_accidents_prunes_and_hands_over_to_a_standing_service(site, laptop):
    worker, plane = laptop.boot("worker"), laptop.boot("plane")
    workers = [laptop.admit(worker, "debian")]
    laptop.describe_cluster([laptop.admit(plane, "debian", bastion=worker)], workers)
    worker.run(UNINSTALL_CURL)
    assert "becomes a control plane" in laptop.up("--dry-run") and not laptop.data.exists()
    assert not plane.path("/var/lib/bootstrap-api").exists()

    lose_the_connection_and_fail_at_init(laptop, worker, plane)
    interrupt_and_fail_at_a_command(laptop, worker, plane)
    assert laptop.list_nodes().keys() == {"plane", "worker"}
    check_that_an_idle_up_restarts_nothing(laptop, worker, plane)

    assert "Succeeded" in laptop.run(f"bootstrap-api snapshot create {CLUSTER} 2>&1")  # from etcd itself

    reboot_the_bastion(laptop, worker)
    prune_and_join_again(laptop, worker)
    serve_the_folder(site, laptop)


def has_printed(host, text):
    with suppress(FileNotFoundError):
        return text in host.path("/var/lib/bootstrap-api/up/output").read_text()


def lose_the_connection_and_fail_at_init(laptop, worker, plane):
    with laptop.edit(FILE) as objects:
        commands = ["echo >>/root/tries", "test -e /root/mended || exit 1"]
        objects["KubeadmConfigTemplate"]["spec"]["template"]["spec"]["preKubeadmCommands"] = commands
        too_short = {"timeouts": {"controlPlaneComponentHealthCheckSeconds": 1}}
        objects["KubeadmControlPlane"]["spec"]["kubeadmConfigSpec"]["initConfiguration"] = too_short

    with laptop.start(UP, stderr=subprocess.PIPE, text=True) as first:
        until(lambda: has_printed(worker, "profile/install") or first.poll(), "the worker", PATIENCE)
        assert "denied" in worker.run("runuser -u debian ls /run/bootstrap-api-forwards", check=False)
        assert "/boot/" not in worker.run("ps axww | grep -v 'grep'")
        laptop.cut_connections()
        print(said := first.communicate()[1])
        assert "The boot failed at kubeadm" in said and first.returncode == 1
    until(lambda: has_printed(worker, "profile/wait"), "the worker to be prepared with no cluster", 300)
    with laptop.edit(FILE) as objects:
        del objects["KubeadmControlPlane"]["spec"]["kubeadmConfigSpec"]["initConfiguration"]


def interrupt_and_fail_at_a_command(laptop, worker, plane):
    with laptop.start(f"exec {UP}", start_new_session=True, stderr=subprocess.PIPE, text=True) as second:
        until(lambda: not has_printed(plane, "[init] Using") or second.poll(), "a new start", PATIENCE)
        until(lambda: has_printed(plane, "[init] Using") or second.poll(), "kubeadm init", PATIENCE)
        os.killpg(second.pid, signal.SIGINT)
        assert "Run this again" in second.communicate()[1] and second.returncode == 1
    until(lambda: has_printed(plane, "initialized successfully"), "kubeadm init to go on alone", PATIENCE)
    before = plane.read("/etc/kubernetes/admin.conf")

    assert "preKubeadmCommands[1]" in laptop.up(expect=1)
    assert laptop.list_nodes().keys() == {"plane"}
    worker.run("touch /root/mended")
    assert "tried again" in laptop.up()
    assert worker.read("/root/tries") == "\n\n"
    assert plane.read("/etc/kubernetes/admin.conf") == before, "kubeadm init has not run again"


def check_that_an_idle_up_restarts_nothing(laptop, *hosts):
    before = [host.run(RUNNING, check=False) for host in hosts]
    assert "is Ready: 2 Nodes" in laptop.up()
    assert [host.run(RUNNING, check=False) for host in hosts] == before
    assert "Update" not in laptop.run(f"bootstrap-api operation list {CLUSTER}")


def reboot_the_bastion(laptop, worker):
    """Both connections go and come back, while an `up` waits for its turn."""
    name = f"{CLUSTER}-{worker.address.replace('.', '-')}"
    with laptop.start(
        f"bootstrap-api cluster reboot {CLUSTER} --machine {name} --timeout {PATIENCE}"
    ) as reboot:
        until(lambda: worker.has_shut_down, "the reboot", PATIENCE)
        with laptop.start(UP, stderr=subprocess.PIPE, text=True) as second:
            assert "Waiting for another command" in second.stderr.readline()
            worker.reboot()
            second.communicate()
    assert (reboot.returncode, second.returncode) == (0, 0)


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
    assert "has left the files" in laptop.up() and "worker" in laptop.list_nodes()

    assert "is reset" in laptop.up("--prune") and laptop.list_nodes().keys() == {"plane"}
    assert not any(
        worker.path(each).exists() for each in ("/etc/kubernetes/kubelet.conf", "/etc/bootstrap-api/agent")
    )
    assert worker.run("pidof kubelet kube-proxy; pgrep -f 'agent[.]sh'", check=False) == ""

    (laptop.folder / FILE).write_text(whole)
    laptop.up()
    assert "worker" in laptop.list_nodes()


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
