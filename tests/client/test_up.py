"""What `up` decides by itself. tests/light/test_up.py has it with real hosts."""

import math
import resource
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from bootstrap_api.client.applying import read_manifests
from bootstrap_api.client.inventory import Inventory, Member
from bootstrap_api.client.kubeconfig import read_kubeconfig
from bootstrap_api.client.service import Service
from bootstrap_api.client.up.manifests import keep_replicas, read_wanted
from bootstrap_api.client.up.verdicts import FAILED, SLOW, STUCK, judge_cluster
from bootstrap_api.models import Cluster
from tests.clients import VERSION

NEW = f"new demo --version {VERSION} --endpoint 127.0.0.1:1 --control-plane-host root@c"


@pytest.fixture
def documents(run, server, tmp_path, monkeypatch):
    """The manifests of a control plane and two workers, none of which `ssh` knows."""
    (ssh := tmp_path / "ssh").write_text("#!/bin/sh\necho 'Host key verification failed.' >&2; exit 255\n")
    ssh.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin")
    monkeypatch.setenv("BOOTSTRAP_API_KUBECONFIG", str(server.kubeconfig))
    return list(yaml.safe_load_all(run(f"{NEW} --worker-host root@a --worker-host root@b").stdout))


def save(documents):
    Path("demo.yaml").write_text(yaml.safe_dump_all(documents))


def find(documents, kind):
    return [each for each in documents if each["kind"] == kind][-1]


def without(documents, kind):
    return [each for each in documents if each["kind"] != kind]


def test_what_cannot_work_is_refused_with_nothing_stored(run, documents):
    def refusal(documents):
        save(documents)
        return run("up demo.yaml", 1).stderr

    unknown = refusal(documents)
    assert "Nothing was changed" in unknown and unknown.count("host key is not known") == 3
    assert "hold 0 Clusters" in refusal(without(documents, "Cluster"))
    assert "No Host" in refusal(without(documents, "Host"))
    fleet = find(documents, "MachineDeployment")["spec"]
    fleet["clusterName"] = fleet["template"]["spec"]["clusterName"] = "dmeo"
    assert 'is in Cluster "dmeo"' in refusal(documents)
    fleet["clusterName"] = fleet["template"]["spec"]["clusterName"] = "demo"
    assert "do not hold" in refusal(without(documents, "MachineDeployment"))
    find(documents, "MachineDeployment")["spec"]["replicas"] = 1
    assert "has 2 Hosts" in refusal(documents)
    assert not Cluster.objects.exists()


def test_status_says_to_run_up_for_a_host_with_a_destination(run, documents):
    save(documents)
    run("apply demo.yaml")
    assert "Run `bootstrap-api up`." in run("status demo -o json").stdout


def test_a_login_is_awaited_also_with_over_a_thousand_open_files(run, documents):
    save(documents)
    with ExitStack() as stack:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(4096, hard)), hard))
        for _ in range(1024):
            stack.enter_context(Path("demo.yaml").open())
        assert "host key is not known" in run("up demo.yaml", 1).stderr


def test_a_fleet_keeps_its_size_while_a_host_has_only_left_the_file(run, documents, server):
    save(documents)
    run("apply demo.yaml")
    documents.remove(find(documents, "Host"))
    find(documents, "MachineDeployment")["spec"]["replicas"] = 1
    save(documents)

    service, read = Service(read_kubeconfig(str(server.kubeconfig))), read_manifests(["demo.yaml"])
    left = (wanted := read_wanted(service, read)).list_left(Inventory.read(service, "demo"))
    assert [member.destination for member in left] == ["root@b"]
    assert keep_replicas(service, read, wanted, left)
    assert read_wanted(service, read).replicas["MachineDeployment/demo-workers"] == 2


def member(fleet="MachineDeployment/md", *, joined=True, **unmet):
    types = ("NodeReady", "UpToDate", "AgentConnected")
    conditions = [{"type": t, "status": str(t not in unmet), "message": unmet.get(t, "")} for t in types]
    status = {"conditions": conditions, **({"nodeRef": {}} if joined else {})}
    return Member({"metadata": {"name": "a"}, "spec": {"from": fleet, "ssh": "root@a"}}, {"status": status})


def judge(hosts, states=None, failures=None, busy=(), phase=None, *, is_up=True):
    state = {
        "machines": [{"host": name, "state": (states or {}).get(name, "joined")} for name in hosts],
        "notes": [],
        "complete": True,
        "operations": [{"name": "o", "phase": phase, "message": "", "awaitsOperator": False}]
        if phase
        else [],
    }
    cluster = {"status": {"initialization": {"controlPlaneInitialized": is_up}}}
    return judge_cluster(state, Inventory(cluster, hosts), failures or {}, busy, has_addons=False)


def test_it_is_done_only_when_nothing_is_lacking_or_at_work():
    assert judge({"a": member()}).is_done
    for type_ in ("NodeReady", "UpToDate", "AgentConnected"):
        assert judge({"a": member(**{type_: "why"})}).lacking == ["  a: why"]
    assert not judge({"a": member()}, busy={"a"}).is_done
    assert not judge({"a": member()}, failures={"a": "no SSH"}).is_done
    assert not judge({"a": member()}, phase="Pending").is_done


def test_it_waits_for_what_can_still_come():
    new, plane = member(joined=False), member("KubeadmControlPlane/kcp", joined=False)
    both, states = {"a": plane, "b": new}, {"a": "booting", "b": "waiting"}
    assert judge(both, states, {"b": "x"}, {"a"}, is_up=False).patience == SLOW
    assert judge(both, {**states, "a": "failed"}, {"a": "x"}, {"b"}, is_up=False).patience == FAILED
    assert judge(both, {**states, "a": "failed"}, {"a": "x"}, {"b"}).patience == SLOW

    behind = {"a": member(UpToDate="old")}
    assert judge(behind, phase="Running").patience == math.inf
    assert judge(behind, phase="Blocked").patience == SLOW
    assert judge(behind, failures={"a": "no SSH"}, phase="Blocked").patience == STUCK
    assert judge(behind, phase="Failed").patience == FAILED
    assert "no network plugin" in judge({"a": member(NodeReady="reason:NetworkPluginNotReady")}).lacking[0]
