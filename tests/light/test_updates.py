"""Running clusters that follow edits of their manifests."""

import sys
import threading
from contextlib import contextmanager, suppress

import pytest
import requests

from tests.e2e.service import MANAGE, until
from tests.guests.conftest import find_programs
from tests.guests.images import SHELL_IMAGE
from tests.guests.site import VERSION, find_condition
from tests.light.operator import ApiClient
from tests.light.upgrades import (
    FILE,
    LONGEST_OUTAGE,
    OLD_VERSION,
    RELEASE_0_2_0,
    Keeper,
    UpgradeSite,
    build_release,
    find_api_server,
    raise_version,
)

pytestmark = [pytest.mark.outside, pytest.mark.light, pytest.mark.life]

POLICY = "/etc/kubernetes/audit/policy.yaml"
RULES = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: %s}]\n"


@pytest.fixture
def site(request, tmp_path):
    site = UpgradeSite(tmp_path, find_programs())
    if commit := getattr(request, "param", None):
        site.program = (sys.executable, str(build_release(commit) / "manage.py"))
    with site:
        yield site


def add_audit_policy(objects, level="None"):
    """A new flag that names a new file."""
    folder = POLICY.rpartition("/")[0]
    server = find_api_server(objects)
    server["extraVolumes"] = [{"name": "audit", "hostPath": folder, "mountPath": folder, "readOnly": True}]
    server["extraArgs"] = [
        {"name": "audit-policy-file", "value": POLICY},
        {"name": "audit-log-path", "value": "-"},
    ]
    files = [{"path": POLICY, "content": RULES % level}]
    objects["KubeadmControlPlane"]["spec"]["kubeadmConfigSpec"]["files"] = files


def read_flags(host):
    return host.run("xargs -0 </proc/$(pidof -s kube-apiserver)/cmdline")


def list_containers(keeper):
    return {
        status.get("containerID")
        for pod in keeper.get("pods --all-namespaces")
        for status in pod["status"].get("containerStatuses", ())
    }


@contextmanager
def counting_ready_pods(site):
    """Yields a list that gets the number of the Deployment's ready pods twice a second."""
    counts, stopped, workload = [], threading.Event(), site.workload

    def count():
        while not stopped.wait(0.5):
            with suppress(requests.RequestException, KeyError):
                pods = workload.get("/api/v1/namespaces/default/pods", timeout=2).json()["items"]
                staying = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
                counts.append(sum(find_condition(pod, "Ready").get("status") == "True" for pod in staying))

    thread = threading.Thread(target=count)
    thread.start()
    try:
        yield counts
    finally:
        stopped.set()
        thread.join()


def is_running(status, name, machine=None):
    return any(
        step["name"] == name and "finishedAt" not in step and "kubeadm" in step.get("message", "")
        for step in status["steps"]
        if machine in (None, step.get("machine"))
    )


def test_five_hosts_are_upgraded_in_turn_and_a_bad_flag_reaches_only_one(site):
    keeper = Keeper(site)
    hosts = keeper.create_cluster(3, 2)
    planes = [hosts[f"cp-{n}"] for n in range(3)]
    script = "trap exit TERM; sleep 9999 & wait"
    keeper.kubectl(
        f"create deployment shop --replicas 2 --image {site.registry}/{SHELL_IMAGE} -- sh -c '{script}'"
    )
    keeper.kubectl("create poddisruptionbudget shop --selector app=shop --min-available 1")
    keeper.kubectl("rollout status deployment/shop")
    assert keeper.list_versions() == {OLD_VERSION}

    with ApiClient(site) as client, counting_ready_pods(site) as counts:
        with keeper.applying() as objects:
            raise_version(objects, VERSION)
            add_audit_policy(objects)
            objects["HostProfile"]["spec"]["kubelet"] = {"maxPods": 77}
        keeper.wait_until(lambda status: is_running(status, "UpdateControlPlane") or "finishedAt" in status)
        site.service.process.kill()
        site.restart_service()
        keeper.look_everywhere()
        keeper.assert_done()
    print(f"The API was away for at most {client.longest_outage:.1f} s.")
    assert client.longest_outage < LONGEST_OUTAGE and min(counts) >= 1
    assert keeper.list_versions() == {VERSION}
    assert {keeper.read_kubelet_settings(name)["maxPods"] for name in hosts} == {77}
    assert all(f"--audit-policy-file={POLICY}" in read_flags(host) for host in planes)
    assert all("/pause:3.10.1" in host.read("/etc/containerd/config.toml") for host in hosts.values())
    images = {
        pod["spec"]["containers"][0]["image"].rpartition("/")[2] for pod in keeper.get("pods -n kube-system")
    }
    assert {image for image in images if image.startswith(("etcd", "coredns"))} == {
        "etcd:3.6.5-0",
        "coredns:v1.12.1",
    }
    assert "update-demo" in keeper.run("bootstrap-api snapshot list demo")
    assert any("etcd/manifests/3.5.26-0" in path for path in site.mirror.requests)
    keeper.run("bootstrap-api wait demo && bootstrap-api status demo --check")
    assert len(keeper.list_machines()) == len(hosts)

    servers = [host.run("pidof kube-apiserver") for host in planes]
    with ApiClient(site) as client:
        with keeper.applying() as objects:
            find_api_server(objects)["extraArgs"].append({"name": "audit-log-format", "value": "xml"})
        failed = keeper.wait_for_end()
    assert failed["phase"] == "Failed" and "invalid audit log format xml" in failed["message"]
    assert client.longest_outage < LONGEST_OUTAGE
    assert (
        sum(host.run("pidof kube-apiserver") != old for host, old in zip(planes, servers, strict=True)) == 1
    )
    assert not any("xml" in read_flags(host) for host in planes)
    assert "invalid audit log format" in keeper.try_run("bootstrap-api wait demo").stderr
    keeper.look_everywhere()

    with keeper.applying() as objects:
        find_api_server(objects)["extraArgs"][-1]["value"] = "json"
    lost = keeper.find_machine("cp-1")["metadata"]["name"]
    keeper.wait_until(lambda status: is_running(status, "UpdateControlPlane", lost) or "finishedAt" in status)
    hosts["cp-1"].reboot()
    keeper.assert_done()
    assert all("--audit-log-format=json" in read_flags(host) for host in planes)
    assert "Traceback" not in site.service.log.read_text()


def test_one_host_follows_each_kind_of_edit(site):
    keeper = Keeper(site)
    [host] = keeper.create_cluster(1, 0).values()
    assert find_condition(keeper.find_machine("cp-0"), "AgentConnected")["status"] == "True"

    with keeper.edit(FILE) as objects:
        raise_version(objects, VERSION)
        add_audit_policy(objects)
    assert "UpdateControlPlane" in keeper.run(f"bootstrap-api apply --dry-run {FILE}")
    host.run("fallocate --length $(($(df -Pk / | awk 'NR == 2 { print $4 }') - 650000))K /filler")
    keeper.run(f"bootstrap-api apply {FILE}")
    assert "MB free" in keeper.wait_for_end()["message"]
    assert host.run("rm /filler; kubeadm version -o short") == f"{OLD_VERSION}\n"
    keeper.run(f"bootstrap-api operation retry {keeper.find_latest()['metadata']['name']}")
    keeper.assert_done()
    assert keeper.list_versions() == {VERSION} and POLICY in read_flags(host)

    keeper.kubectl("wait --for condition=Ready pods --all --all-namespaces --timeout 5m")
    keeper.kubectl("rollout status deployment/coredns -n kube-system")
    containers = list_containers(keeper)
    with keeper.applying() as objects:
        objects["HostProfile"]["spec"]["kubelet"] = {"maxPods": 77}
    assert [step["name"] for step in keeper.assert_done()["steps"]] == ["UpdateKubelet"]
    assert keeper.read_kubelet_settings("cp-0")["maxPods"] == 77
    assert list_containers(keeper) <= containers

    with keeper.applying() as objects:
        add_audit_policy(objects, "Everything")
    failed = keeper.wait_for_end()
    assert failed["phase"] == "Failed" and "Unsupported value" in failed["message"]
    assert host.read(POLICY) == RULES % "None"

    with keeper.applying() as objects:
        add_audit_policy(objects, "Metadata")
        find_api_server(objects)["certSANs"] = ["api.example"]
        spec, profile = (
            objects["KubeadmControlPlane"]["spec"]["kubeadmConfigSpec"],
            objects["HostProfile"]["spec"],
        )
        spec["files"] += [
            {"path": "/etc/it's $(a) name", "content": "{{ local_hostname }} $HOME", "permissions": "0600"},
            {"path": "/etc/instance", "content": "{{ v1.instance_id }} {{ not_a_tag }}\n"},
        ]
        spec["postKubeadmCommands"] = ["touch /ran"]
        flags = [{"name": "image-gc-high-threshold", "value": "91"}]
        spec["initConfiguration"] = spec["joinConfiguration"] = {
            "nodeRegistration": {"kubeletExtraArgs": flags}
        }
        del profile["kubelet"]
        profile["kubeProxy"]["iptables"] = {"syncPeriod": "77s"}
        profile["mirrors"]["registries"]["more.example"] = ["http://192.0.2.1"]
    keeper.assert_done()
    assert host.run("cat /etc/it*name; stat -c ' %a' /etc/it*name") == "cp-0 $HOME 600\n"
    assert host.read("/etc/instance") == "cp-0 {{ not_a_tag }}\n"
    assert '"level":"Metadata"' in keeper.kubectl("logs -n kube-system kube-apiserver-cp-0 --tail 50")
    resolve = f"--resolve api.example:6443:{host.address} https://api.example:6443/readyz"
    assert host.run(f"curl --silent --cacert /etc/kubernetes/pki/ca.crt {resolve}") == "ok"
    settings = keeper.read_kubelet_settings("cp-0")
    assert (settings["maxPods"], settings["imageGCHighThresholdPercent"]) == (110, 91)
    assert "syncPeriod: 77s" in keeper.kubectl("get configmap kube-proxy -n kube-system -o jsonpath={.data}")
    host.run("test -e /etc/containerd/certs.d/more.example/hosts.toml && test ! -e /ran")
    differs = find_condition(keeper.find_machine("cp-0"), "UpToDate")
    assert differs["reason"] == "NeedsReinstall" and "postKubeadmCommands" in differs["message"]

    with keeper.applying() as objects:
        del objects["KubeadmControlPlane"]["spec"]["kubeadmConfigSpec"]["files"][1:]
    keeper.assert_done()
    host.run("test ! -e /etc/instance; touch /run/reboot-required; systemctl restart bootstrap-api-agent")
    until(lambda: "RebootRequired" in keeper.run("bootstrap-api status demo"), "the host's request")
    keeper.run("bootstrap-api cluster reboot demo")
    until(lambda: host.has_shut_down, "the host to shut down", 300)
    host.reboot()
    keeper.assert_done("Reboot")
    assert "RebootRequired" not in keeper.look_everywhere().partition("NAME")[0]
    print("The agent at rest:", host.run(AGENTS_MEMORY))


AGENTS_MEMORY = """
    grep -l bootstrap-api-agent /proc/[0-9]*/cgroup | sed 's/cgroup$/smaps_rollup/' | xargs cat |
        awk '/^Pss:/ { sum += $2 } END { print sum " kB" }'
"""


@pytest.mark.parametrize("site", [RELEASE_0_2_0], indirect=True, ids=["0.2.0"])
def test_hosts_that_an_earlier_release_made_get_the_agent_and_are_upgraded(site):
    mirrors = site.describe_mirrors()
    containerd = mirrors.pop("containerd")
    hosts = Keeper(site).create_cluster(1, 1, mirrors)
    site.service.stop()
    site.service.program = MANAGE
    site.restart_service()

    keeper = Keeper(site)
    with keeper.applying() as objects:
        objects["Cluster"]["metadata"]["annotations"]["bootstrap-api/agent"] = "true"
    assert "AgentMissing" in keeper.run("bootstrap-api status demo")
    scripts = {name: keeper.run(f"bootstrap-api machine data {name} --script") for name in hosts}
    for name, host in hosts.items():
        for owner, script in scripts.items():
            host.path(f"/root/{owner}.sh").write_text(script)
        [other] = {*hosts} - {name}
        assert "not the host of that Machine" in host.run(f"sh /root/{other}.sh", check=False)
        host.run(f"sh /root/{name}.sh")
    until(lambda: "Agent" not in keeper.run("bootstrap-api status demo --check"), "the agents to connect")
    assert keeper.list_operations() == []

    with keeper.applying() as objects:
        raise_version(objects, VERSION)
        objects["HostProfile"]["spec"]["mirrors"]["containerd"] = containerd
    keeper.assert_done()
    assert keeper.list_versions() == {VERSION}
    runtimes = {node["status"]["nodeInfo"]["containerRuntimeVersion"][:15] for node in keeper.get("nodes")}
    assert runtimes == {"containerd://2."}
    assert site.run_pod(hosts["worker-0"], "echo hello") == "hello\n"
    keeper.run("bootstrap-api status demo --check")
