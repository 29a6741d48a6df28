"""The routes that give a Machine's data as a script."""

import pytest

from bootstrap_api.actions.service import api_tokens
from bootstrap_api.models import Machine
from tests.clients import QUICK_KEYS, SHORTCUTS, STUB, Api, Host, files, manifest, token_in, work
from tests.hosts.racks import MAC, calling, claimed, host, rack
from tests.render.installed_host import InstalledHost


def script(api, name, expect=200):
    reply = api.call("GET", f"{SHORTCUTS}/machines/{name}/script", expect=expect)
    return reply.text if expect == 200 else reply.json()


@pytest.mark.slow
@pytest.mark.parametrize("role", ["first", "control-plane", "worker"])
def test_a_script_writes_the_files_of_the_machines_data(api, cluster, request, tmp_path, role):
    if role != "first":
        request.getfixturevalue("running")
    options = {"bootstrap-api/discovery": "file"} if role == "worker" else {}
    api.register("m", role.replace("first", "control-plane"), config=QUICK_KEYS, annotations=options)
    installed = InstalledHost(tmp_path)
    assert installed.run(script(api, "m")).returncode == 0
    expected = files(api.bootstrap("m")["data"])
    assert {path: installed.read(path).decode() for path in expected} == expected


@pytest.mark.slow
def test_a_script_waits_counts_as_a_delivery_and_ends_with_the_join(api, cluster, request):
    rack(api, host(values={"ip": "10.0.0.11"}), preKubeadmCommands=["echo {{ .host.values.ip }}"])
    assert script(api, "a", 503)["reason"] == "WaitingForControlPlane"
    running = request.getfixturevalue("running")
    assert "\necho 10.0.0.11\n" in script(api, "a") and script(api, "a") == script(api, "a")
    Api(api_tokens.create_api_token("v", "viewer")).call("GET", f"{SHORTCUTS}/machines/a/script", expect=403)

    api.apply(host(values={"ip": "10.0.0.12"}))
    assert "Reset" in script(api, "a", 409)["message"]
    running.join(token := token_in(api.bootstrap("a")["data"]), "a")
    work()
    assert "has joined" in script(api, "a") and token not in script(api, "a")


def test_under_stub_delivery_only_the_host_gets_the_secrets(api, running, tmp_path):
    api.apply(manifest("HostProfile", "stock", {}))
    options = {**STUB, "bootstrap-api/profile": "stock"}
    config = {"joinConfiguration": {"nodeRegistration": {"name": "{{ local_hostname }}-node"}}}
    stub = api.register("m", "control-plane", config=config, annotations=options)["bootstrap"]
    assert stub["bootURL"] in script(api, "m") and "PRIVATE KEY" not in script(api, "m")
    assert not Machine.objects.get(name="m").turn_at
    caller = Host(stub)
    first = caller.get("script")
    assert first.startswith("#!/bin/sh") and "prepare.sh" in first and "PRIVATE KEY-" not in first
    assert not Machine.objects.get(name="m").turn_at, "a host is prepared before its turn"
    assert caller.get("script") == first and stub["bootURL"] in script(api, "m")
    assert "Reset" in caller.get("data", 409)

    installed = InstalledHost(tmp_path)
    assert installed.run(caller.get("kubeadm")).returncode == 0
    assert b"PRIVATE KEY" in installed.read("/etc/kubernetes/pki/ca.key")
    assert b"node-1-node" in installed.read("/run/kubeadm/kubeadm-join-config.yaml")
    caller.report({"result": "success"})
    assert "has joined" in caller.get("script")


def test_a_config_that_needs_cloud_init_is_refused_before_anything_is_delivered(api, running):
    rack(api, host(ids=[MAC]), ntp={"enabled": True})
    assert [cause["field"] for cause in script(api, "a", 422)["details"]["causes"]] == ["spec.ntp"]
    assert "spec.ntp" in calling(api).get("script", 422)
    fleet = Host(api.call("GET", f"{SHORTCUTS}/machinedeployments/md").json()["bootstrap"])
    assert "spec.ntp" in fleet.get("hosts/another/script", 422)
    machine = claimed().get()
    assert not (machine.served_at or machine.stub or machine.stub_served_at)


def test_a_script_waits_for_a_reset_that_removes_the_node(api, running, monkeypatch):
    running.join(token_in(api.register("w")["bootstrap"]["data"]), "w")
    work()
    api.call("POST", f"{SHORTCUTS}/machines/w/reset?removeNode=true", expect=202)
    assert api.call("GET", f"{SHORTCUTS}/machines/w/script", expect=503).json()["reason"] == "Retiring"

    monkeypatch.setattr("tests.clients.while_held", lambda _: work())
    script = api.call("GET", f"{SHORTCUTS}/machines/w/script?wait=30").content.decode()
    assert "w" not in running.nodes and any(token in script for token in running.tokens())
