"""What holds for every type of operation. tests/e2e/test_day_2.py kills a real service in each step."""

from datetime import timedelta
from importlib import import_module
from itertools import count

import pytest
from django.apps import apps
from django.db import connection
from django.utils import timezone

from bootstrap_api.actions.jobs.run import JobRun
from bootstrap_api.actions.operations import lifecycle
from bootstrap_api.actions.operations.work import Blocked, Failed
from bootstrap_api.actions.service import api_tokens
from bootstrap_api.models import AuditRecord, Event, Job, Machine, Operation, Revision
from tests.clients import TABLE, Api, condition, manifest, observe, path, run_job, work
from tests.e2e.service import ROOT
from tests.operations import cordoned, hold_with_a_pod, phases, start, steer, stored

pytestmark = pytest.mark.slow


def steps(name="op"):
    return [(step["name"], step.get("machine"), "finishedAt" in step) for step in stored(name).steps]


def test_the_plan_is_stored_first_and_is_what_runs(api, running, join, serviced):
    join(api.register("a")), join(api.register("b"))
    plan = start(api, "Service", "b", "a", "b")["status"]
    assert (plan["phase"], cordoned(running)) == ("Pending", [])
    serviced.answers["b"] = None
    work()
    assert steps() == [(step["name"], step["machine"], n < 4) for n, step in enumerate(plan["steps"])]
    assert (stored().message, cordoned(running)) == ("Service of a: The host is at work.", ["a"])
    cells = api.call("GET", path("Operation"), accept=TABLE).json()["rows"][0]["cells"]
    assert cells[:5] == ["op", "demo", "Service", "Running", "4/6"]

    revisions = Revision.objects.count()
    work()
    assert Revision.objects.count() == revisions

    serviced.answers["a"] = None
    work()
    assert (serviced.asked, cordoned(running)) == (["b", "a"], [])
    assert condition(api.get("Operation", "op"), "Succeeded")["status"] == "True"
    assert not Job.objects.filter(subject__startswith="operation")
    assert [each.verb for each in AuditRecord.objects.filter(kind="Operation").order_by("id")] == [
        "start",
        "create",
        "finish",
    ]
    reasons = Event.objects.filter(involved_name="demo", reason__startswith="Operation").order_by("id")
    assert [each.reason for each in reasons] == ["OperationStarted", "OperationSucceeded"]


def test_bad_operations_are_refused_and_store_nothing(api, running, join, serviced):
    join(api.register("w"))
    api.register("unjoined")
    for type_, machines, more, code, words in [
        ("Paint", [], {}, 422, "must be one of Reboot, "),
        ("Service", ["w"], {"force": True}, 422, "no meaning"),
        ("Retire", ["w\0"], {}, 422, "spec.machines[0]"),
        ("Service", [""], {}, 422, "spec.machines[0]"),
        ("Service", [None], {}, 422, "spec.machines[0]"),
        ("Retire", [], {}, 409, "must name its Machines"),
        ("Retire", ["w", "nobody"], {}, 409, 'no Machine "nobody"'),
        ("Retire", ["w", "cp-0"], {}, 409, "last control plane"),
        ("Retire", ["w"], {"clusterName": "other"}, 409, "does not exist"),
        ("Service", ["unjoined"], {}, 409, "has not joined"),
    ]:
        assert words in start(api, type_, *machines, expect=code, **more)["message"]
    document = manifest("Operation", "op", {"clusterName": "demo", "type": "Retire", "machines": ["w"]})
    planned = api.call("POST", path("Operation") + "?dryRun=All", document).json()["status"]["steps"]
    assert [step["name"] for step in planned] == ["Cordon", "Drain", "DetachVolumes", "DeleteNode"]
    assert not (
        phases()
        or Machine.objects.exclude(retiring_since=None)
        or AuditRecord.objects.filter(kind="Operation")
    )

    api.apply(document)
    api.apply(document)
    assert "already" in start(api, "Retire", "w", name="twin", expect=409)["message"]
    api.patch("Operation", "op", {"spec": {"machines": ["cp-0"]}}, 422)
    api.patch("Operation", "op/status", {"status": {"steps": None}}, 403)
    api.delete("Operation", "op", 409)
    steer(api, "continue", expect=409)
    steer(api, "cancel", "nothing", 404)
    steer(Api(api_tokens.create_api_token("guest", "viewer")), "cancel", expect=403)
    work()
    for verb in ("cancel", "retry", "continue"):
        steer(api, verb, expect=409)
    api.patch("Operation", "op", {"spec": {"force": True}}, 422)
    api.delete("Operation", "op")


def test_a_failure_touches_no_other_host_and_a_retry_goes_on_from_there(api, running, join, serviced):
    for name in "abc":
        join(api.register(name))
    serviced.answers.update(a=None, b=Failed("no space left\0"), c=None)
    start(api, "Service", *"abc")
    work()
    assert (stored().phase, stored().message) == ("Failed", "Service of b: no space left\\0")
    assert (serviced.asked, cordoned(running)) == (["a", "b"], [])

    serviced.asked.clear()
    serviced.answers["b"] = Blocked("Again.")
    steer(api, "retry")
    work()
    assert (phases(), cordoned(running)) == (["Blocked"], ["b"])
    serviced.answers["b"] = None
    work()
    assert (phases(), serviced.asked, cordoned(running)) == (["Succeeded"], ["b", "c"], [])


def test_a_retry_leaves_a_later_machine_of_the_same_name_alone(api, running, join, serviced):
    join(api.register("a")), join(api.register("b"))
    serviced.answers.update(a=Failed("no space left"), b=None)
    start(api, "Service", "a", "b")
    work()
    api.delete("Machine", "b")
    del running.nodes["b"]
    join(api.register("b"))

    serviced.answers["a"] = None
    steer(api, "retry")
    work()
    assert (phases(), serviced.asked) == (["Succeeded"], ["a"])
    assert "deleted or reset" in stored().steps[-1]["message"]


def test_a_fault_of_the_service_blocks_the_step(api, running, join, serviced, caplog):
    join(api.register("w"))
    serviced.answers["w"] = KeyError("secret")
    start(api, "Service", "w")
    work()
    assert phases() == ["Blocked"] and "secret" not in stored().message and "KeyError" in caplog.text
    assert api.reason("Cluster", "demo", "WorkloadReachable") == "Reachable"


@pytest.mark.parametrize(
    ("before", "ready", "stays"), [(False, "True", False), (True, "True", True), (False, "False", True)]
)
def test_a_cancel_lifts_only_its_own_cordon_on_a_sound_host(api, running, join, before, ready, stays):
    join(api.register("w"))
    running.nodes["w"]["spec"]["unschedulable"] = before
    hold_with_a_pod(running)
    name = api.retire("w")["operation"]
    work()
    running.report_node("w", ready)
    steer(api, "cancel", name)
    work()
    assert (phases(), cordoned(running)) == (["Cancelled"], ["w"] * stays)
    assert Event.objects.filter(reason="NodeLeftCordoned").exists() == (ready == "False")
    assert api.reason("Machine", "w") == "NodeJoined" and not api.reason("Machine", "w", "Retiring")

    running.pods = []
    steer(api, "retry", name)
    work()
    assert (phases(), api.names("Machine"), list(running.nodes)) == (["Succeeded"], ["cp-0"], ["cp-0"])


def test_a_cancel_waits_for_a_safe_point_and_for_the_cluster(api, running, join, serviced):
    join(api.register("a")), join(api.register("b"))
    serviced.commits = True
    start(api, "Service", "a", "b")
    work()
    assert steer(api, "cancel")["operation"]["status"]["phase"] == "Running"
    work()
    steer(api, "retry", expect=409)
    assert (phases(), cordoned(running)) == (["Running"], ["a"])

    serviced.answers["a"], running.before = None, lambda *_: 500
    work()
    assert phases() == ["Blocked"] and 'Node "a" is still to be uncordoned' in stored().message
    running.before = lambda *_: None
    work()
    assert (phases(), serviced.asked, cordoned(running)) == (["Cancelled"], ["a"], [])


def test_a_cancel_that_arrives_within_a_step_keeps_the_node(api, running, join):
    join(api.register("w"))
    name = api.retire("w")["operation"]

    def cancel_in_the_last_step(method, url):
        if (method, url) == ("GET", "/api/v1/nodes/w") and "startedAt" in stored(name).steps[-1]:
            steer(api, "cancel", name)
        connection.close()  # of the stand-in's thread

    running.before = cancel_in_the_last_step
    work()
    assert (phases(), cordoned(running), list(running.nodes)) == (["Cancelled"], [], ["cp-0", "w"])


@pytest.mark.parametrize("ending", ["delete", "reset"])
def test_a_machine_that_goes_is_skipped_or_ends_its_operation(api, running, join, serviced, ending):
    for name in "abc":
        join(api.register(name))
    hold_with_a_pod(running)
    api.retire("c")
    work()
    start(api, "Service", "a", "b")
    serviced.answers["b"] = None
    for name in "ca":
        api.reset(name) if ending == "reset" else api.delete("Machine", name)
        work()
    assert (phases(), serviced.asked, cordoned(running)) == (["Cancelled", "Succeeded"], ["a", "b"], [])
    assert stored().steps[2].keys() == {"name", "stage", "machine", "finishedAt", "message"}


def test_a_cancelled_retirement_of_a_stray_node_leaves_no_machine(api, running, join):
    running.add_node("stray")
    steer(api, "cancel", api.retire("stray")["operation"])
    assert (phases(), api.names("Machine")) == (["Cancelled"], ["cp-0"])


@pytest.mark.parametrize(("kind", "name"), [("Cluster", "demo"), ("Machine", "w")])
def test_no_step_and_no_timeout_runs_in_a_pause(api, running, join, monkeypatch, kind, name):
    def pause(value):
        api.patch(kind, name, {"metadata": {"annotations": {"cluster.x-k8s.io/paused": value}}})

    def let_pass(minutes, now=timezone.now):
        passed.append(timedelta(minutes=minutes))
        monkeypatch.setattr(timezone, "now", lambda: now() + sum(passed, timedelta()))

    passed = []
    join(api.register("w"))
    api.patch("Machine", "w", {"spec": {"deletion": {"nodeDrainTimeoutSeconds": 600}}})
    hold_with_a_pod(running)
    api.retire("w")
    run_job("operation")
    let_pass(6)
    pause("")
    let_pass(60)
    running.requests.clear()
    run_job("operation")
    assert (phases(), running.requests) == (["Blocked"], [])
    let_pass(60)
    pause(None)
    run_job("operation")
    assert phases() == ["Running"]
    let_pass(5)
    run_job("operation")
    assert phases() == ["Succeeded"]


class Killed(BaseException):
    pass


@pytest.mark.parametrize("then", ["goes on", "is cancelled"])
def test_a_kill_before_any_commit_loses_nothing(api, running, join, monkeypatch, then):
    write = JobRun.write
    for fatal in count():
        join(api.register(name := f"w{fatal}"))
        operation, commits = api.retire(name)["operation"], count()

        def write_or_die(run, fatal=fatal, commits=commits):
            if next(commits) == fatal:
                raise Killed
            return write(run)

        with monkeypatch.context() as patch:
            patch.setattr(JobRun, "write", write_or_die)
            try:
                run_job("operation")
                break
            except Killed:
                Job.objects.update(lease=None, leased_until=None)
        if then == "is cancelled":
            steer(api, "cancel", operation)
        work()
        has_gone = stored(operation).phase == "Succeeded"
        assert has_gone or stored(operation).phase == "Cancelled" == then.removeprefix("is ").capitalize()
        assert (name in running.nodes, name in api.names("Machine"), cordoned(running)) == (
            not has_gone,
            not has_gone,
            [],
        )
    assert fatal >= 8  # each of the four steps has a start and an end


def test_the_latest_are_kept_and_all_go_with_the_cluster(api, running, join, monkeypatch):
    monkeypatch.setattr(lifecycle, "KEPT", 2)
    join(api.register("w"))
    start(api, "Retire", "w", name="under-way")
    for name in "abc":
        api.register(name, annotations={"bootstrap-api/delivery": "inline"}, version="v1.36.0")
        assert start(api, "Retire", name, name=name)["status"]["phase"] == "Succeeded"
    assert api.names("Operation") == ["b", "c", "under-way"]
    api.delete("Cluster", "demo")
    work()
    assert not phases() and AuditRecord.objects.filter(kind="Operation", name="a", verb="finish")


def test_force_is_added_to_the_operation_that_is_under_way(api, running, join):
    for name in "abc":
        join(api.register(name))
    hold_with_a_pod(running)
    first = api.retire("a")["operation"]
    start(api, "Retire", "b", "c")
    work()
    assert "along with others" in api.retire("b", "force=true", expect=409)["message"]
    assert api.retire("a", "force=true")["operation"] == first
    api.patch("Operation", "op", {"spec": {"force": True, "reset": True}})
    work()
    assert (phases(), api.names("Machine"), list(running.nodes)) == (
        ["Succeeded"] * 2,
        ["b", "c", "cp-0"],
        ["cp-0"],
    )


@pytest.mark.parametrize(
    "step", ["Cordoning", "Draining", "DetachingVolumes", "RemovingEtcdMember", "DeletingNode"]
)
@pytest.mark.parametrize("resets", [False, True])
def test_a_retirement_that_an_earlier_release_left_half_done_goes_on(api, running, join, step, resets):
    join(api.register("w"))
    old = Machine.objects.get(name="w")
    old.retiring_since = timezone.now()
    old.retirement = {"resets": resets, "force": resets, "step": step, "since": "", "isBlocked": False}
    old.status["conditions"].append(
        {
            "type": "Retiring",
            "status": "True",
            "reason": step,
            "message": "",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        }
    )
    old.save()
    if resets:
        hold_with_a_pod(running)
    [migration] = (ROOT / "bootstrap_api/migrations").glob("*_operations.py")
    import_module(f"bootstrap_api.migrations.{migration.stem}").add_operations(apps, None)
    observe()
    assert (phases(), list(running.nodes)) == (["Succeeded"], ["cp-0"])
    assert api.names("Machine") == ["cp-0", "w"][: 1 + resets]
    assert api.get("Operation", Operation.objects.get().name)["spec"]["machines"] == ["w"]
