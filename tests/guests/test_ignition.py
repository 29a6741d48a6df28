"""From the manifests that `new` writes to a worker that Debian 13's Ignition has set up."""

import json

import pytest
import yaml

from tests.guests import mirror
from tests.guests.building import run, write
from tests.guests.conftest import find_programs
from tests.guests.guest import IgnitionGuest, wait_for
from tests.guests.ignition_image import build_ignition_image
from tests.guests.network import HOST
from tests.guests.site import CLUSTER, VERSION

pytestmark = [pytest.mark.outside, pytest.mark.guest, pytest.mark.life]

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA ops"
# A part for each of Ignition's stages to act on.
CONFIG = {
    "users": [{"name": "ops", "sshAuthorizedKeys": [KEY]}],
    "diskSetup": {
        "partitions": [{"device": "/dev/vdb", "layout": True}],
        "filesystems": [{"device": "/dev/vdb1", "filesystem": "ext4", "label": "data"}],
    },
    "mounts": [["data", "/var/lib/containerd"]],
    "files": [{"path": "/var/lib/containerd/note", "content": "beneath a mount\n", "owner": "ops:ops"}],
    "postKubeadmCommands": ["echo ran >>/var/log/runs"],
}
STATE = """
    uname -n
    cat /var/log/runs /var/lib/containerd/note ~ops/.ssh/authorized_keys.d/ignition
    stat -c %U /var/lib/containerd/note
    findmnt -no SOURCE /var/lib/containerd
    sysctl -n net.ipv4.ip_forward net.bridge.bridge-nf-call-iptables
    command -v /opt/bin/kubelet
    systemctl is-system-running --wait
"""
WANTED_STATE = ["worker-0", "ran", "beneath a mount", KEY, "ops", "/dev/vdb1", "1", "1"]
WANTED_STATE += ["/opt/bin/kubelet", "running"]


@pytest.fixture
def image():
    """A test must name it before `site`, which closes the network."""
    find_programs()
    return build_ignition_image()


def publish_binaries(site):
    """Serves the programs and the CNI plugins as their releases do, and returns the mirrors for a profile."""
    folder, unpacked = site.mirror.folder / "release", site.folder / "plugins"
    for name in ("kubeadm", "kubelet", "kubectl"):
        site.mirror.publish(f"release/{name}", site.programs / name)
    run("dpkg", "-x", *site.mirror.folder.glob("debian/pool/containernetworking-plugins_*.deb"), unpacked)
    plugins = ("bridge", "host-local", "loopback", "portmap")
    run("tar", "-I", "gzip -1", "-cf", folder / "cni.tgz", "-C", unpacked / "usr/lib/cni", *plugins)
    for file in list(folder.iterdir()):
        write(folder / f"{file.name}.sha256", run("sha256sum", file))
    return {
        "binaries": {"url": f"{mirror.URL}/release/"},
        "cniPlugins": {"url": f"{mirror.URL}/release/cni.tgz"},
        "registries": {site.registry: [mirror.URL]},
    }


def add_worker(site):
    """Returns the name of its Machine, and its stub."""
    write(site.folder / "plugin.yaml", site.read_network_plugin())
    options = f"--endpoint {HOST}:6443 --version {VERSION} --addon plugin.yaml --format ignition"
    made = site.service.command("new", CLUSTER, *options.split())
    assert made.returncode == 0, made.stderr
    objects = {each["kind"]: each for each in yaml.safe_load_all(made.stdout)}
    objects["HostProfile"]["spec"]["mirrors"] = publish_binaries(site)
    objects["KubeadmConfigTemplate"]["spec"]["template"]["spec"] |= CONFIG
    assert not site.apply(*objects.values())["warnings"]
    body = {"name": "worker-0", "from": f"MachineDeployment/{CLUSTER}-workers"}
    added = site.call("POST", f"/v1/namespaces/default/clusters/{CLUSTER}/machines", json=body).json()
    return added["machine"]["metadata"]["name"], added["bootstrap"]["data"]


def test_a_worker_boots_from_its_ignition_stub_runs_a_pod_and_survives_a_reboot(image, site):
    machine, stub = add_worker(site)
    site.image, site.host_class = image, IgnitionGuest
    guest = site.boot("worker-0", stub, disks=["2G"])
    assert json.loads(guest.read("/etc/.ignition-result.json"))["userConfigProvided"]

    wait_for(lambda: "images" in site.list_steps(machine) or site.find_report(machine), "the preparation")
    site.start_control_plane()
    report = site.wait_for_report(machine)
    assert report["status"] == "True", report["message"]
    assert wait_for(lambda: site.machine(machine)["status"].get("nodeRef"), "the Node")["name"] == "worker-0"
    site.wait_for_node(guest)
    # The Service's address answers only through kube-proxy's rules.
    script = "until nc -w 5 $KUBERNETES_SERVICE_HOST 443 </dev/null 2>/dev/null; do sleep 1; done; echo up"
    assert site.run_pod(guest, script) == "up\n"
    assert guest.run(STATE).splitlines() == WANTED_STATE
    token = guest.run(r"grep -ohE '\b[a-z0-9]{6}\.[a-z0-9]{16}\b' /run/kubeadm/*").split()[0]
    assert guest.run(f"grep -rlF {token} /etc /var/lib/kubelet", check=False) == ""

    site.mirror.requests.clear()
    guest.reboot()
    site.wait_for_node(guest)
    assert guest.run(STATE).splitlines() == WANTED_STATE
    assert guest.run("systemctl show --value --property ConditionResult kubeadm") == "no\n"
    assert site.mirror.requests == []
