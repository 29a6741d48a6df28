import json
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.db.models import F

from bootstrap_api.actions.operations.work import Blocked, Failed
from bootstrap_api.client import operations, waiting
from bootstrap_api.models import Operation
from tests.clients import work
from tests.operations import hold_with_a_pod, phases, start

pytestmark = [pytest.mark.usefixtures("server", "worker"), pytest.mark.slow]


@pytest.fixture
def worker(api, running):
    api.register("w")
    running.add_node("w")
    running.report_node("w")
    work()


@pytest.fixture
def between_polls(monkeypatch):
    """Each pause runs the next of these steps and then the due work, and counts as a second."""
    steps, done = [], []
    clock = SimpleNamespace(
        monotonic=lambda: len(done), sleep=lambda _: done.append((steps.pop(0)(), work()))
    )
    for module in (operations, waiting):
        monkeypatch.setattr(module, "time", clock)
    return steps


def test_a_retirement_is_listed_shown_cancelled_and_retried(api, running, server, run, between_polls):
    assert "has no operation" in run("operation list demo").stderr
    assert "no Cluster" in run("operation list dmeo", 1).stderr
    hold_with_a_pod(running)
    between_polls.append(work)
    assert "Timed out" in run("machine retire w --wait --timeout 1", 1).stderr
    [name] = api.names("Operation")
    assert run("operation list").stdout.splitlines()[1].split()[:5] == [
        name,
        "demo",
        "Retire",
        "Running",
        "1/4",
    ]
    assert "Drain of w: Waiting for 1 pods" in run(f"operation show {name}").stdout
    assert json.loads(run(f"operation show {name} -o json").stdout)["spec"]["machines"] == ["w"]
    assert f"Operation/{name}: Running, 1/4 steps" in run("status").stdout
    assert "not waiting" in run(f"operation continue {name}", 1).stderr

    between_polls.append(work)
    assert "Cancelled" in run(f"operation cancel {name} --wait").stderr

    def away(environ, respond):
        respond("502 Bad Gateway", [])
        return []

    service = server.application
    between_polls += [
        lambda: setattr(server, "application", away),
        lambda: setattr(server, "application", service),
        running.pods.clear,
    ]
    said = run(f"operation retry {name} --wait").stderr
    assert "HTTP 502" in said and said.endswith("Succeeded, 4/4 steps\n")


def test_retire_ends_with_1_if_it_is_cancelled(api, running, run, between_polls):
    between_polls.append(lambda: api.reset("w"))
    assert "ended as Cancelled" in run("machine retire w --wait", 1).stderr
    between_polls.append(work)
    assert 'Machine "w" is retired' in run("machine retire w --wait").stderr


def test_wait_outlasts_an_operation_and_ends_with_1_if_it_fails(api, running, run, between_polls, serviced):
    start(api, "Service", "w")
    serviced.answers["w"] = Blocked("Look at it.")
    work()
    assert "1 blocked operation" in run("status --check", 1).stderr
    between_polls += [work, lambda: serviced.answers.update(w=Failed("It said:\n\x1b[2Jno space"))]
    said = run("wait demo", 1).stderr
    assert (
        "no space" in said
        and "operation retry op" in said
        and "\x1b" not in said + run("operation show op").stdout
    )

    Operation.objects.update(finished_at=F("finished_at") - timedelta(hours=1))
    run("wait demo")
    assert "1 failed operation" in run("status --check", 1).stderr
    start(api, "Service", "w", name="again")
    between_polls.append(lambda: serviced.answers.update(w=None))
    run("wait demo")
    assert phases() == ["Failed", "Succeeded"] and "Operation/" not in run("status").stdout


@pytest.mark.parametrize(("command", "participle"), [("renew", "renewed"), ("reboot", "rebooted")])
def test_a_host_without_an_agent_is_neither_renewed_nor_rebooted(run, command, participle):
    assert f'"w" cannot be {participle}' in run(f"cluster {command} demo --machine w", 1).stderr


def test_waiting_ends_where_the_operation_waits_for_a_person(api, run, serviced, between_polls):
    serviced.answers.update({"w": None})
    start(api, "Rotate", "w")
    between_polls += [work] * 3

    said = run("operation retry op --wait").stderr

    assert said.endswith("Hand out the new kubeconfigs. Then run `bootstrap-api operation continue op`.\n")
    between_polls += [work] * 3
    assert "Succeeded" in run("operation continue op --wait").stderr
