import pytest
from django.core.management import CommandError, call_command

from bootstrap_api.actions.service.status_report import build_report
from bootstrap_api.actions.store import history
from bootstrap_api.models import InitLock, Machine
from tests.clients import QUICK_KEYS, Host, machine, manifest, work, worker_fleet, workers_template


@pytest.fixture
def status(capsys):
    def run(*arguments):
        call_command("status", *arguments)
        return capsys.readouterr().out

    return run


def cells(output, first):
    return next(line.split() for line in output.splitlines() if line.split()[:1] == [first])


def test_lists_machines_with_their_reasons(api, cluster, status):
    api.register("cp-0", "control-plane", config=QUICK_KEYS)
    api.register("worker-0")

    output = status()

    assert output.startswith("Cluster default/demo: 0 of 2 machines have joined\n  WaitingForKubeadmInit: ")
    assert cells(output, "cp-0")[1:4] == ["control-plane", "Provisioning", "WaitingForNode"]
    assert cells(output, "worker-0")[1:4] == ["worker", "Pending", "WaitingForControlPlane"]
    assert "worker-0" not in status("--reason", "WaitingForNode")


def test_counts_those_that_joined(api, running, status):
    work()

    assert status().splitlines()[0] == "Cluster default/demo: 1 of 1 machines have joined"


def test_reading_is_no_fetch_and_needs_no_key(api, cluster, status, settings):
    api.create(manifest("KubeadmConfig", "cp-0", QUICK_KEYS))
    api.create(machine("cp-0", control_plane=True))
    version, settings.ENCRYPTION_KEYS = history.latest_version(), []

    assert "WaitingForNode" in status()
    assert history.latest_version() == version
    assert (Machine.objects.get().served_at, InitLock.objects.get().fetched_at) == (None, None)


def test_filters_by_namespace_and_cluster(api, status):
    assert status() == "There is no Cluster.\n"
    api.apply(
        *(manifest("Cluster", name, metadata={"namespace": space}) for space, name in ("ax", "ay", "bx"))
    )

    def shown(*arguments):
        return [line.split()[1] for line in status(*arguments).splitlines() if line.startswith("Cluster ")]

    assert shown() == ["a/x:", "a/y:", "b/x:"]
    assert shown("-n", "a") == ["a/x:", "a/y:"]
    assert shown("x") == ["a/x:", "b/x:"]
    with pytest.raises(CommandError, match='There is no Cluster "y" in namespace "b"'):
        status("y", "-n", "b")


def test_shows_what_has_no_cluster_or_no_machines(api, status):
    api.apply(
        machine("lost", cluster="typo"),
        manifest("Cluster", "demo"),
        worker_fleet(),
        worker_fleet("MachinePool"),
    )

    output = status()

    assert "Cluster default/typo: 0 of 1 machines have joined\n  This Cluster does not exist.\n" in output
    assert 'MachineDeployment/md: WaitingForConfig: KubeadmConfigTemplate "workers" does not exist' in output
    assert "MachinePool/md: WaitingForConfig: " in output


def test_large_cluster_is_counted_by_reason(api, status, django_assert_max_num_queries):
    api.apply(manifest("Cluster", "demo"), workers_template(), worker_fleet(replicas=60), machine("odd"))
    work()
    api.claim("host-17")

    with django_assert_max_num_queries(15):
        summary = status()
    with django_assert_max_num_queries(14):
        listed = status("--all")

    assert cells(summary, "60")[1] == "WaitingForControlPlane"
    assert cells(summary, "1")[1:3] == ["WaitingForConfig", "odd"]
    assert listed.count(" worker ") == 61
    assert " (host-17) " in listed


def test_many_clusters_are_listed_in_one_query(api, django_assert_max_num_queries):
    sizes = {("a", "demo"): 51, ("a", "other"): 1, ("b", "demo"): 2, **{(f"n{n}", "c"): 1 for n in range(9)}}
    for (namespace, name), size in sizes.items():
        fleet = worker_fleet("MachineSet", name, replicas=size, clusterName=name)
        fleet["spec"]["template"]["spec"]["clusterName"] = name
        api.apply(manifest("Cluster", name), workers_template(), fleet, query=f"namespace={namespace}")
    work()

    with django_assert_max_num_queries(15):
        clusters = build_report()["clusters"]

    listed = {(each["namespace"], each["name"]): len(each["machines"]) for each in clusters}
    assert listed == sizes | {("a", "demo"): 0}
    assert [group["count"] for each in clusters for group in each["reasons"]] == [51]


def test_users_text_cannot_steer_the_terminal(api, cluster, status):
    hostile = "\x1b]0;owned\x07\x9b2J\u202e\rCluster fake"
    stub = {"bootstrap-api/delivery": "stub"}
    host = Host(api.register("cp-0", "control-plane", config=QUICK_KEYS, annotations=stub)["bootstrap"])
    host.get("data")
    host.report({"result": "failure", "step": hostile, "output": f"{hostile}\n" + "line\n" * 500 + "the end"})
    api.create(machine("w"))
    condition = {"type": "Ready", "status": "False", "reason": hostile, "message": hostile}
    Machine.objects.filter(name="w").update(status={"phase": hostile, "conditions": [condition]})

    output = status()

    assert output.replace("\n", "").isprintable()
    assert len(output.splitlines()) == 5
    assert r"\x1b]0;owned\x07\x9b2J\u202e" in output
    assert cells(output, "cp-0")[3] == "BootFailed"
    assert cells(output, "cp-0")[-2:] == ["the", "end"]
