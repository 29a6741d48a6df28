"""Updates and reboots, with the agents played by the test. tests/light/test_updates.py has real ones."""

from datetime import timedelta

import pytest
from django.utils import timezone

from bootstrap_api.actions.store.transaction import INLINE_MACHINES
from bootstrap_api.models import Machine
from tests.agents import Site
from tests.clients import (
    QUICK_KEYS,
    SHORTCUTS,
    condition,
    manifest,
    observe,
    secret,
    work,
    worker_fleet,
    workers_template,
)
from tests.stand_in import KUBEADM_CONFIG

pytestmark = pytest.mark.slow

OLD, NEW = "v1.33.4", "v1.34.3"
MOTD = {"path": "/etc/motd", "content": "hello\n"}


def with_flag(name="v", value="2", **more):
    server = {"extraArgs": [{"name": name, "value": value}], **more}
    return {"clusterConfiguration": {**QUICK_KEYS["clusterConfiguration"], "apiServer": server}}


@pytest.fixture
def site(api, cluster, workload):
    return Site(api, workload, OLD)


def read_status(api):
    [report] = api.call("GET", f"{SHORTCUTS}/status").json()["clusters"]
    return report


def test_an_upgrade_goes_from_the_control_planes_to_the_workers_and_ends_up_to_date(api, site):
    volumes = [{"name": "a", "hostPath": "/etc/a", "mountPath": "/etc/a"}]
    plane = with_flag("audit-policy-file", "/etc/a/p", extraVolumes=volumes)
    plane["files"] = [{"path": "/etc/a/p", "content": "rules"}]
    planned = site.apply(NEW, plane=plane, query="dryRun=All")["operations"]
    assert site.operations() == []
    [started] = site.apply(NEW, plane=plane)["operations"]
    assert planned[0]["status"]["steps"] == started["status"]["steps"]
    planes, hosts = ["cp-0", "cp-1"], ["cp-0", "cp-1", "w-0", "w-1"]
    assert site.plan() == [
        ("CheckEtcd", None),
        ("Snapshot", None),
        *[("Prepare", host) for host in hosts],
        *[(step, host) for step in ("RaiseEtcd", "AddFiles") for host in planes],
        ("WriteKubeadmConfig", None),
        *[("UpdateControlPlane", host) for host in planes],
        *[(step, host) for host in hosts for step in ("Cordon", "Drain", "UpdateKubelet", "Uncordon")],
        ("ConfirmVersions", None),
    ]
    assert len(api.names("Machine")) == 5, "there is no surge"
    assert not any(note["stuck"] for note in read_status(api)["notes"] if note["reason"] == "NotUpToDate")
    assert list(site.list_work()) == hosts
    assert "audit-policy-file" not in str(site.workload.objects[KUBEADM_CONFIG])

    assert site.finish()["phase"] == "Succeeded"
    first, second = (values for _, values in site.done if values.get("control-plane"))
    assert first["kubeadm-first"].startswith(f"apply\n{NEW}\n") and "kubeadm-first" not in second
    assert [name for name, values in site.done if values.get("new-pods")] == planes
    assert set(site.etcd.values()) == {"registry.example/etcd:3.5.26-0"}
    assert "audit-policy-file" in str(site.workload.objects[KUBEADM_CONFIG])
    assert {(site.up_to_date(host)["status"], site.machine(host)["spec"]["version"]) for host in hosts} == {
        ("True", NEW)
    }
    assert not any(node["spec"].get("unschedulable") for node in site.workload.nodes.values())
    observe()
    assert len(site.operations()) == 1 and not any(note["stuck"] for note in read_status(api)["notes"])


@pytest.mark.parametrize(
    ("edit", "plan"),
    [
        ({"profile": {"kubelet": {"maxPods": 9}}}, ["UpdateKubelet"] * 4),
        ({"profile": {"proxy": {"http": "http://p.example"}}}, ["ApplyProfile"] * 4),
        ({"profile": {"kubeProxy": {"mode": "nftables"}}}, ["UpdateKubeProxy"]),
        (
            {"plane": with_flag()},
            ["Snapshot", "WriteKubeadmConfig", "UpdateControlPlane", "UpdateControlPlane"],
        ),
        ({"plane": {"files": [MOTD]}}, ["WriteFiles"] * 2),
        (
            {"workers": {"files": [{**MOTD, "path": "/etc/kubernetes/kubelet.conf.d/a.conf"}]}},
            ["UpdateKubelet"] * 2,
        ),
    ],
)
def test_a_plan_has_only_the_steps_that_are_needed(site, edit, plan):
    site.apply(**edit)
    assert [name for name, _ in site.plan()] == plan
    assert len(site.list_work()) <= 2, "one control plane and one worker at a time"
    assert site.finish()["phase"] == "Succeeded"
    assert {site.up_to_date(host)["status"] for host in site.agents} == {"True"}


def test_a_files_secret_is_followed_and_a_file_that_is_gone_is_removed(api, site):
    api.apply(secret("site", key="first"))
    site.apply(
        workers={"files": [{"path": "/etc/key", "contentFrom": {"secret": {"name": "site", "key": "key"}}}]}
    )
    site.finish()
    api.apply(secret("site", key="the-second-secret"))
    values = site.list_work()["w-0"]
    assert values["file.00000.content"] == "the-second-secret"
    site.agents["w-0"].report(values, "failure", "cannot parse the-second-secret")
    assert site.finish()["message"] == "WriteFiles of w-0: cannot parse REDACTED"
    site.apply()
    assert site.list_work()["w-0"]["gone.00000.path"] == "/etc/key"
    assert site.finish()["phase"] == "Succeeded"


@pytest.mark.parametrize(
    ("edit", "field"),
    [
        ({"preKubeadmCommands": ["true"]}, "config.preKubeadmCommands"),
        ({"files": [{"path": "/etc/hosts", "content": "a", "append": True}]}, "config.files[/etc/hosts]"),
        (with_flag("external-hostname", "{{ local_hostname }}"), "extraArgs[external-hostname]"),
    ],
)
def test_what_needs_a_reinstall_is_named_and_the_rest_is_applied(api, site, edit, field):
    site.apply(plane=edit, profile={"kubelet": {"maxPods": 9}})
    assert site.finish()["phase"] == "Succeeded"
    assert {values.get("gone.00000.path") or values["file.00000.path"] for _, values in site.done} == {
        "/etc/kubernetes/patches/kubeletconfiguration-profile+merge.json"
    }
    state = site.up_to_date("cp-0")
    assert (
        state["reason"] == "NeedsReinstall"
        and field in state["message"]
        and "maxPods" not in state["message"]
    )
    assert len(api.names("Machine")) == 6, "a new host can take the surge's Machine"


@pytest.mark.parametrize("query", ["dryRun=All", ""])
def test_an_edit_that_needs_a_reinstall_warns_once_for_each_fleet(site, query):
    edit = {"preKubeadmCommands": ["true"]}
    warnings = site.apply(plane=edit, workers=edit, query=query)["warnings"]
    named = [each.partition(": ")[0] for each in warnings if "change config.preKubeadmCommands on" in each]
    assert sorted(each.partition("/")[0] for each in named) == ["KubeadmControlPlane", "MachineDeployment"]


@pytest.mark.parametrize(
    ("profile", "warns"), [({"cloudConfig": {"timezone": "UTC"}}, True), ({"kubelet": {"maxPods": 9}}, False)]
)
def test_an_edit_of_the_profile_warns_only_if_it_needs_a_reinstall(site, profile, warns):
    warnings = site.apply(profile=profile, query="dryRun=All")["warnings"]
    assert any("No Update can change" in each for each in warnings) == warns


def test_a_second_edit_of_a_field_that_needs_a_reinstall_warns_too(site):
    def warns(*commands):
        warnings = site.apply(workers={"preKubeadmCommands": list(commands)})["warnings"]
        work()
        return any("No Update can change" in each for each in warnings)

    assert [warns("a"), warns("a"), warns("b"), warns()] == [True, False, True, False]


@pytest.mark.parametrize("query", ["dryRun=All", ""])
def test_a_fleet_is_warned_of_also_behind_many_other_readers_of_the_profile(api, cluster, workload, query):
    api.apply(workers_template(), worker_fleet(name="older", replicas=INLINE_MACHINES))
    work()
    warnings = Site(api, workload).apply(profile={"cloudConfig": {"timezone": "UTC"}}, query=query)[
        "warnings"
    ]
    named = {each.partition(": ")[0] for each in warnings if "No Update can change" in each}
    assert named == {"KubeadmControlPlane/kcp", "MachineDeployment/md"}


def test_a_file_that_was_appended_to_is_never_removed(api, site):
    site.apply(workers={"files": [{"path": "/etc/hosts", "content": "a", "append": True}]})
    api.call("POST", f"{SHORTCUTS}/machines/w-0/accept")
    site.apply()
    assert site.list_work() == {} and site.up_to_date("w-0")["reason"] == "NeedsReinstall"


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        ({"version": NEW, "workers_version": "v1.35.0"}, "one minor version at a time"),
        ({"workers_version": "v1.32.9"}, "cannot go back"),
        ({"workers_version": NEW}, f"an API server would stay at {OLD}"),
        ({"version": NEW, "plane": with_flag("insecure-port", "0")}, "insecure-port"),
    ],
)
def test_a_refusal_comes_once_and_before_any_host_is_touched(api, site, edit, words):
    [refused] = site.apply(**edit)["operations"]
    assert refused["status"]["phase"] == "Failed" and words in refused["status"]["message"]
    observe()
    assert site.list_work() == {} and len(site.operations()) == 1
    site.apply()
    work()
    assert read_status(api)["operations"] == [], "taking the edit back ends the failure"


def test_a_host_that_is_ahead_of_unchanged_manifests_is_not_downgraded(site):
    """That is how it looks after an upgrade by hand, or to a service that was restored from an old backup."""
    site.workload.report_node("w-0", version="v1.33.9")
    observe()
    assert site.list_work() == {}
    assert site.status()["phase"] == "Failed" and "Raise their version to v1.33.9" in site.status()["message"]


def test_an_edit_lowers_the_patch_version_also_after_an_update_that_failed(site):
    site.apply(workers_version="v1.33.2")
    assert site.finish()["phase"] == "Succeeded"
    site.apply()
    while "kubelet" not in (values := site.list_work())["w-0"]:
        for name in values:
            site.succeed(name, values[name])
    site.change_cluster("w-0", values["w-0"])
    site.agents["w-0"].report(values["w-0"], "failure", "its own words")
    observe()
    site.apply(workers_version="v1.33.2")
    assert site.finish()["phase"] == "Succeeded"
    assert site.workload.nodes["w-0"]["status"]["nodeInfo"]["kubeletVersion"] == "v1.33.2"


def test_a_change_of_the_clusters_networks_is_refused(api, site):
    api.patch("Cluster", "demo", {"spec": {"clusterNetwork": {"serviceDomain": "other.local"}}})
    assert site.list_work() == {} and "cannot change cluster.clusterNetwork" in site.status()["message"]


def test_a_failure_stops_at_the_first_host_until_the_manifest_is_corrected(site):
    site.apply(plane=with_flag(value="3"))
    site.agents["cp-0"].report(site.list_work()["cp-0"], "failure", "its own words")
    observe()
    assert site.list_work() == {}
    assert (site.status()["phase"], site.status()["message"]) == (
        "Failed",
        "UpdateControlPlane of cp-0: its own words",
    )
    site.apply(plane=with_flag())
    assert site.finish()["phase"] == "Succeeded"
    assert len(site.operations()) == 2


def test_a_step_has_not_succeeded_while_the_cluster_shows_the_old_version(site):
    site.apply("v1.33.5")
    for name, values in site.list_work().items():
        site.succeed(name, values)
    site.agents["cp-0"].report(site.list_work()["cp-0"], "success")
    assert site.list_work() == {} and site.status()["message"].endswith(f"kube-apiserver still runs {OLD}.")


def test_an_edit_in_mid_step_waits_for_that_host_and_then_takes_over(site):
    site.apply(profile={"kubelet": {"maxPods": 9}})
    values = site.list_work()["cp-0"]
    site.agents["cp-0"].report(values, "running")
    site.apply(profile={"kubelet": {"maxPods": 10}})
    work()
    assert len(site.operations()) == 1 and "finishedAt" not in site.status()
    site.succeed("cp-0", values)
    assert site.finish()["phase"] == "Succeeded"
    assert [each["status"]["phase"] for each in site.operations()] == ["Cancelled", "Succeeded"]
    assert all("10" in values["file.00000.content"] for _, values in site.done[1:]) and len(site.done) == 5


def test_a_cancel_withdraws_what_no_host_has_begun_and_nothing_starts_it_again(api, site):
    [operation] = site.apply(profile={"kubelet": {"maxPods": 9}})["operations"]
    values, path = site.list_work()["cp-0"], f"{SHORTCUTS}/operations/{operation['metadata']['name']}"
    api.call("POST", f"{path}/cancel")
    observe()
    assert site.list_work() == {} and site.status()["phase"] == "Cancelled"
    site.agents["cp-0"].report(values, "running", expect=409)
    api.call("POST", f"{path}/retry")
    assert site.finish()["phase"] == "Succeeded"


def test_a_host_that_has_lost_its_step_is_given_it_again(site):
    site.apply(plane={"files": [MOTD]})
    values = site.list_work()["cp-0"]
    site.agents["cp-0"].report(values, "running")
    assert site.agents["cp-0"].fetch() == {}
    assert site.list_work() == {"cp-0": values}


def test_a_host_whose_agent_is_away_is_not_drained(api, site):
    Machine.objects.filter(name=site.names["w-0"]).update(agent_due_at=timezone.now() - timedelta(seconds=1))
    work()
    assert condition(site.machine("w-0"), "AgentConnected")["reason"] == "AgentDisconnected"
    api.create(manifest("Operation", "r", {"clusterName": "demo", "type": "Reboot", "machines": ["w-0"]}))
    work()
    assert site.status()["phase"] == "Blocked" and "not connected" in site.status()["message"]
    assert not site.workload.nodes["w-0"]["spec"].get("unschedulable")

    site.agents["w-0"].fetch()
    assert site.list_work()["w-0"]["step"] == "reboot" and site.workload.nodes["w-0"]["spec"]["unschedulable"]
    assert site.finish()["phase"] == "Succeeded" and not site.workload.nodes["w-0"]["spec"]["unschedulable"]


def test_without_the_annotation_no_host_is_changed(api, site):
    api.patch("Cluster", "demo", {"metadata": {"annotations": {"bootstrap-api/agent": None}}})
    assert site.up_to_date("w-0")["status"] == "True"
    assert site.apply(NEW)["operations"] == [] and site.list_work() == {}
    refusal = api.create(manifest("Operation", "r", {"clusterName": "demo", "type": "Reboot"}), expect=409)
    assert "bootstrap-api/agent" in refusal["message"]
