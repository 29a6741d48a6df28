"""Whose turn it is. tests/e2e/test_removals.py has the part that needs a real etcd."""

import pytest

from bootstrap_api.actions.jobs import runner
from bootstrap_api.actions.operations.work import Blocked, Failed
from bootstrap_api.models import Event, Job, Operation
from bootstrap_api.workload import etcd
from tests.clients import STUB, Host, at_once, observe, token_in, work, worker_fleet, workers_template
from tests.operations import cordoned, hold_with_a_pod, phases, start, steer, stored

pytestmark = pytest.mark.slow


@pytest.fixture
def healthy_etcd(monkeypatch):
    members = [etcd.Member(n, f"cp-{n}", False, "https://127.0.0.1:1") for n in range(3)]
    monkeypatch.setattr(etcd.Etcd, "list_members", lambda *_: members)
    return members


def join_fleet(api, join, names, most=0):
    strategy = {"rollingUpdate": {"maxUnavailable": most}}
    api.apply(workers_template(), worker_fleet(replicas=len(names), rollout={"strategy": strategy}))
    for name in names:
        join(api.claim(name))


def run_what_was_woken():
    while runner.run_next_job():
        pass


@pytest.mark.parametrize(("most", "at_a_time"), [(0, 1), (2, 2), ("74%", 2), ("10%", 1)])
def test_a_fleet_spares_as_many_workers_as_it_says(api, running, join, serviced, most, at_a_time):
    join_fleet(api, join, "abcd", most)
    join(api.register("other"))
    start(api, "Service", "a", "b", "c", "other")
    work()
    start(api, "Service", "d", name="second")
    work()
    assert cordoned(running) == [*"ab"[:at_a_time], "other"]
    assert stored("second").phase == "Pending" and 'Operation "op"' in stored("second").message
    serviced.answers.update(dict.fromkeys([*"abcd", "other"]))
    steer(api, "retry")
    run_what_was_woken()
    assert (phases(), cordoned(running)) == (["Succeeded"] * 2, [])


def test_a_scale_down_drains_in_turn_and_each_end_wakes_the_next(api, running, join):
    join_fleet(api, join, "abcdefgh")
    hold_with_a_pod(running)
    api.patch("MachineDeployment", "md", {"spec": {"replicas": 0}})
    work()
    assert (len(cordoned(running)), sorted(phases())) == (1, [*["Pending"] * 7, "Running"])
    running.pods = []
    steer(api, "retry", Operation.objects.get(phase="Running").name)
    run_what_was_woken()
    assert api.names("Machine") == list(running.nodes) == ["cp-0"]


def test_operations_that_run_at_once_get_one_turn(api, running, join, serviced):
    for name in "abcd":
        join(api.register(name))
    for name in "abcd":
        start(api, "Service", name, name=name)
    at_once(lambda _: run_what_was_woken(), range(4))
    assert (len(cordoned(running)), sorted(phases())) == (1, [*["Pending"] * 3, "Running"])


def test_a_failure_lets_the_hosts_that_are_under_way_reach_a_safe_point(api, running, join, serviced):
    join_fleet(api, join, "abc", 2)
    serviced.commits = True
    start(api, "Service", *"abc")
    work()
    serviced.answers["a"] = Failed("It broke.")
    work()
    assert (phases(), cordoned(running)) == (["Running"], ["b"])
    serviced.answers["b"] = None
    work()
    assert (phases(), serviced.asked, cordoned(running)) == (["Failed"], ["a", "b"], [])


def test_a_broken_host_is_let_through_unless_another_operation_is_busy_with_it(api, running, join, serviced):
    for name in "abc":
        join(api.register(name))
    start(api, "Service", "a")
    work()
    running.report_node("a", "Unknown"), running.report_node("b", "False")
    observe()
    api.retire("a"), api.retire("b"), api.retire("c", "force=true")
    work()
    assert api.names("Machine") == ["a", "cp-0"]
    serviced.answers["a"] = Blocked("The host is silent.")
    work(), work(), work()
    assert (api.names("Machine"), phases()) == (["cp-0"], ["Cancelled", *["Succeeded"] * 3])


def test_a_control_plane_joins_only_when_no_operation_has_one(api, running, join, serviced, healthy_etcd):
    join(api.register("cp-1", "control-plane"))
    running.report_node("cp-1", "False")  # which does not make it broken, since its member is healthy
    observe()
    start(api, "Service", "cp-0", "cp-1")
    work()
    host = Host(api.register("cp-2", "control-plane", annotations=STUB)["bootstrap"])
    assert (cordoned(running), host.waits_for()) == (["cp-0"], "WaitingForTurn")
    assert 'Operation "op"' in api.register("cp-3", "control-plane")["bootstrap"]["message"]
    assert api.register("w")["bootstrap"]["ready"]
    serviced.answers["cp-0"] = None
    work()
    assert (cordoned(running), host.waits_for()) == (["cp-1"], "WaitingForTurn")
    assert api.reason("Machine", "cp-3") == "WaitingForTurn"
    serviced.answers["cp-1"] = None
    work()
    assert host.get("data")


def test_an_operation_waits_for_a_control_plane_that_is_joining(api, running, join, serviced, healthy_etcd):
    host = Host(api.register("cp-1", "control-plane", annotations=STUB)["bootstrap"])
    token = token_in(host.get("data"))
    start(api, "Service", "cp-0")
    work()
    assert phases() == ["Pending"] and 'Machine "cp-1" is joining' in stored().message
    host.report({"result": "failure", "step": "kubeadm", "exitCode": 1})
    run_what_was_woken()
    assert (phases(), host.waits_for()) == (["Running"], "WaitingForTurn")
    steer(api, "cancel")
    work()
    assert token_in(host.get("data")) == token


def test_an_exclusive_operation_closes_the_gate_except_while_it_waits_for_a_person(
    api, running, join, serviced
):
    join(api.register("a")), join(api.register("b"))
    start(api, "Service", "b", name="earlier")
    work()
    start(api, "Rotate", "a")
    work()
    assert 'Operation "earlier" is under way' in stored().message
    serviced.answers["b"] = None
    work()
    api.retire("b")
    work()
    assert phases() == ["Succeeded", "Running", "Pending"]
    assert api.register("new")["bootstrap"]["reason"] == "WaitingForTurn"

    serviced.answers["a"] = None
    work(), work()
    assert phases() == ["Succeeded", "Blocked", "Succeeded"] and "operation continue op" in stored().message
    assert api.bootstrap("new")["ready"]
    del serviced.answers["a"]
    steer(api, "continue")
    steer(api, "continue", expect=409)
    work()
    assert api.register("later")["bootstrap"]["reason"] == "WaitingForTurn"
    steer(api, "cancel")
    work()
    assert api.bootstrap("later")["ready"] and not Job.objects.filter(subject__startswith="operation")


def test_a_member_that_is_down_for_its_turn_blocks_no_other_control_plane(
    api, running, join, serviced, healthy_etcd
):
    join(api.register("cp-1", "control-plane")), join(api.register("cp-2", "control-plane"))
    start(api, "Service", "cp-0", "cp-1")
    work()
    healthy_etcd[0] = etcd.Member(0, "cp-0", False, "")
    start(api, "Service", "cp-2", name="second")
    work()
    assert phases() == ["Running", "Pending"] and 'Operation "op" is working' in stored("second").message
    assert not Event.objects.filter(reason="OperationBlocked").exists()

    serviced.answers["cp-0"] = None  # but its member stays down
    work()
    assert phases() == ["Blocked"] * 2 and 'Repair or retire "cp-0"' in stored().message


def test_an_exclusive_operation_waits_for_a_control_plane_that_is_joining(api, running, join, serviced):
    join(api.register("a"))
    host = Host(api.register("cp-1", "control-plane", annotations=STUB)["bootstrap"])
    host.get("data")
    start(api, "Rotate", "a")
    work()
    assert phases() == ["Pending"] and 'Machine "cp-1" is joining' in stored().message
    host.report({"result": "failure", "step": "kubeadm", "exitCode": 1})
    run_what_was_woken()
    assert phases() == ["Running"]
