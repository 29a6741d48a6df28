"""A cluster that was made by hand is imported, and then kept."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import yaml

from tests.guests.site import CLUSTER, VERSION
from tests.light.by_hand import ByHand, write_file
from tests.light.test_tutorial import site  # noqa: F401
from tests.light.upgrades import FILE, OLD_VERSION

pytestmark = [pytest.mark.outside, pytest.mark.light, pytest.mark.life]

POLICY, ENCRYPTION = "/etc/kubernetes/audit/policy.yaml", "/etc/kubernetes/encryption/config.yaml"
ENCRYPTION_KEY = base64.b64encode(b"the key of this cluster's Secret").decode()
CONTROL_PLANE_FILES = {
    POLICY: "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: None}]\n",
    ENCRYPTION: (
        "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources:\n"
        "- resources: [secrets]\n"
        f"  providers: [{{secretbox: {{keys: [{{name: one, secret: {ENCRYPTION_KEY}}}]}}}}]\n"
    ),
}
API_SERVER = {
    "extraArgs": [
        {"name": "audit-policy-file", "value": POLICY},
        {"name": "audit-log-path", "value": "-"},
        {"name": "encryption-provider-config", "value": ENCRYPTION},
    ],
    "extraVolumes": [
        {
            "name": name,
            "readOnly": True,
            **dict.fromkeys(("hostPath", "mountPath"), f"/etc/kubernetes/{name}"),
        }
        for name in ("audit", "encryption")
    ],
}
EDIT_SCHEDULER = r"""
    sed 's/- --leader-elect=true/&\n    - --profiling=false/; s/cpu: 100m/cpu: 50m/' \
        /etc/kubernetes/manifests/kube-scheduler.yaml >/root/edited
    mv /root/edited /etc/kubernetes/manifests/kube-scheduler.yaml
"""
EDIT_WORKER = r"""
    sed -i 's/^maxPods: .*/maxPods: 55/' /var/lib/kubelet/config.yaml
    echo "KUBELET_EXTRA_ARGS=--node-ip=$address --image-gc-high-threshold=91" >/etc/default/kubelet
    sed -i '/max_container_log_line_size/s/= .*/= 32768/' /etc/containerd/config.toml
    systemctl restart containerd kubelet
"""

IMPORT = f"bootstrap-api import {CLUSTER} --ssh debian@192.0.2.11"
# A login leaves its traces in /var/log and /run, and a kubelet is always at work in its own folders.
FILES = """
    find /etc /home /opt /root /tmp /usr/local /var/cache /var/lib/kubelet/*.* -printf '%p %T@\\n'
    ls /run /var/lib
"""
PROCESSES = """
    pidof kubelet containerd
    cat /proc/[0-9]*/cgroup 2>/dev/null | grep -oE 'cri-containerd-[0-9a-f]{64}' | sort -u
"""


def make_by_hand(laptop):
    """Returns a control plane, a plain worker and one with settings of its own."""
    hosts, cluster = list(map(laptop.boot, ("cp-0", "plain", "tuned"))), ByHand(laptop.site, OLD_VERSION)
    for host in hosts:
        laptop.run(f"ssh {laptop.admit(host, 'debian')} sudo true")  # whose first use leaves a file
    list(ThreadPoolExecutor().map(cluster.install, hosts))
    plane, plain, tuned = hosts
    for path, text in CONTROL_PLANE_FILES.items():
        write_file(plane, path, text, "600")
    flags = [{"name": "node-ip", "value": plane.address}]
    cluster.init(
        plane,
        cluster={"apiServer": API_SERVER},
        init={"nodeRegistration": {"kubeletExtraArgs": flags}},
        kubelet={"maxPods": 77},
        proxy={"iptables": {"syncPeriod": "77s"}},
    )
    plane.run(f"echo 'podPidsLimit: 4321' >>/var/lib/kubelet/config.yaml; {EDIT_SCHEDULER}")
    plane.run("systemctl restart kubelet")
    cluster.join(plain)
    cluster.join(tuned)
    tuned.run(f"address={tuned.address}\n{EDIT_WORKER}")
    cluster.kubectl("create secret generic kept --from-literal word=still-readable")
    cluster.wait_until_ready()
    cluster.kubectl("wait pods --all --all-namespaces --for condition=Ready --timeout 9m")
    return cluster, hosts


def up(laptop, options=""):
    print(said := laptop.run(f"bootstrap-api up {FILE} {options} 2>&1"))
    return said


def read_settings(laptop, node):
    return json.loads(laptop.kubectl(f"get --raw /api/v1/nodes/{node}/proxy/configz"))["kubeletconfig"]


def read_flags(host, program):
    return host.run(f"xargs -0 </proc/$(pidof -s {program})/cmdline").split()


@contextmanager
def editing(laptop):
    documents = list(yaml.safe_load_all((laptop.folder / FILE).read_text()))
    objects = {f"{each['kind']}/{each['metadata']['name']}": each for each in documents if each}
    yield objects
    (laptop.folder / FILE).write_text(yaml.safe_dump_all(objects.values()))


def test_a_cluster_made_by_hand_is_imported_and_then_upgraded_with_its_settings(laptop):
    _, hosts = make_by_hand(laptop)
    import_and_change_nothing(laptop, hosts)
    upgrade_and_keep_the_settings(laptop, hosts)
    keep_it_like_any_other(laptop, hosts)


def import_and_change_nothing(laptop, hosts):
    files, processes = ([host.run(script) for host in hosts] for script in (FILES, PROCESSES))
    assert all("cri-containerd" in listed for listed in processes)
    done = laptop.try_run(f"{IMPORT} >{FILE}")
    print(done.stderr)
    assert done.returncode == 0 and [host.run(FILES) for host in hosts] == files
    manifests = (laptop.folder / FILE).read_text()
    assert "PRIVATE KEY" not in manifests + done.stderr and ENCRYPTION_KEY not in manifests + done.stderr
    [loss] = (line for line in done.stderr.splitlines() if "Not carried over" in line)
    assert "resources.requests.cpu in /etc/kubernetes/manifests/kube-scheduler.yaml" in loss

    assert "3 Nodes" in up(laptop)
    assert laptop.run(IMPORT) == manifests
    assert "agent" not in up(laptop).partition("is Ready")[0]
    laptop.run(f"bootstrap-api status {CLUSTER} --check")
    assert "Update" not in laptop.run("bootstrap-api operation list")
    assert [host.run(PROCESSES) for host in hosts] == processes


def upgrade_and_keep_the_settings(laptop, hosts):
    plane, plain, tuned = hosts
    before = {host.name: read_settings(laptop, host.name) for host in hosts}
    manifests = laptop.folder / FILE
    manifests.write_text(manifests.read_text().replace(OLD_VERSION, VERSION))
    assert f"3 Nodes on {VERSION}" in up(laptop)

    assert {host.run("kubelet --version").split()[1] for host in hosts} == {VERSION}
    for host, own in ((plane, (77, 4321, 85)), (plain, (77, -1, 85)), (tuned, (55, -1, 91))):
        for settings in (before[host.name], read_settings(laptop, host.name)):
            assert (
                settings["maxPods"],
                settings["podPidsLimit"],
                settings["imageGCHighThresholdPercent"],
            ) == own
    assert all(f"--node-ip={host.address}" in read_flags(host, "kubelet") for host in (plane, tuned))
    flags = {f"--{flag['name']}={flag['value']}" for flag in API_SERVER["extraArgs"]}
    assert flags <= {*read_flags(plane, "kube-apiserver")}
    assert "--profiling=false" in read_flags(plane, "kube-scheduler")
    assert {path: plane.read(path) for path in CONTROL_PLANE_FILES} == CONTROL_PLANE_FILES
    assert base64.b64decode(laptop.kubectl("get secret kept -o jsonpath={.data.word}")) == b"still-readable"
    assert "syncPeriod: 1m17s" in laptop.kubectl(
        "get configmap kube-proxy -n kube-system -o jsonpath={.data}"
    )
    assert "= 32768" in tuned.read("/etc/containerd/config.toml")
    assert "/pause:3.10.1" in plain.read("/etc/containerd/config.toml")
    assert laptop.site.run_pod(tuned, "echo hello") == "hello\n"


def keep_it_like_any_other(laptop, hosts):
    """A snapshot, a renewal, and a new worker in place of an old one."""
    plane, plain, _ = hosts
    assert "Succeeded" in laptop.run(f"bootstrap-api snapshot create {CLUSTER} 2>&1")
    old = plane.read("/etc/kubernetes/pki/apiserver.crt")
    assert "Succeeded" in laptop.run(f"bootstrap-api cluster renew {CLUSTER} 2>&1")
    assert plane.read("/etc/kubernetes/pki/apiserver.crt") != old

    with editing(laptop) as objects:
        template = objects.pop("Host/plain")
        objects[f"MachineDeployment/{CLUSTER}-workers"]["spec"]["replicas"] = 0
    assert "2 Nodes" in up(laptop, "--prune")
    plain.stop()
    new, fleet = laptop.boot("new"), f"MachineDeployment/{CLUSTER}-workers-2"
    with editing(laptop) as objects:
        spec = {"from": fleet, "ssh": laptop.admit(new, "debian"), "values": {"node-ip": new.address}}
        objects["Host/new"] = {**template, "metadata": {"name": "new"}, "spec": spec}
        objects[fleet]["spec"]["replicas"] = 2
    assert "3 Nodes" in up(laptop)
    settings = read_settings(laptop, "new")
    assert (settings["maxPods"], settings["imageGCHighThresholdPercent"]) == (55, 91)
    assert "= 32768" in new.read("/etc/containerd/config.toml")
    assert laptop.site.run_pod(new, "echo hello") == "hello\n"
    assert "Not carried over" not in laptop.run(f"{IMPORT} 2>&1")
