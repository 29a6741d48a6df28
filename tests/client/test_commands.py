import json
import pkgutil
import sys
from base64 import b64decode
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

import pytest
import yaml
from cryptography import x509
from django.core.management import CommandError, call_command

from bootstrap_api.actions.service import api_tokens
from bootstrap_api.client import machines, main, output
from bootstrap_api.client.applying import join_documents
from bootstrap_api.management import commands
from bootstrap_api.models import Machine
from bootstrap_api.schema.reading.documents import read_documents
from tests.clients import (
    QUICK_KEYS,
    STUB,
    Host,
    control_plane,
    machine,
    manifest,
    token_in,
    work,
    worker_fleet,
    workers_template,
)

pytestmark = pytest.mark.usefixtures("server")

CONFIG = """\
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfig
metadata: {name: c}
spec:
  files:
  - path: /etc/a
    permissions: 0644
    content: |
      no end"""


@pytest.fixture
def fleets(api, running):
    api.apply(workers_template(), worker_fleet())


def complete(line):
    words = f"bootstrap-api {line}"
    return {
        "env": {
            "_BOOTSTRAP_API_COMPLETE": "bash_complete",
            "COMP_WORDS": words,
            "COMP_CWORD": str(words.count(" ")),
        }
    }


def test_help_lists_every_command_of_the_product(run):
    listed = {line.split()[0] for line in run("--help").stdout.splitlines() if line.startswith("  ")}

    assert {module.name for module in pkgutil.iter_modules(commands.__path__)} | {*main.COMMANDS} <= listed


def test_completes_commands_options_and_names(api, fleets, server, run):
    def offered(line):
        return [each.partition(",")[2] for each in run("", **complete(line)).stdout.split()]

    api.claim("host-17")

    assert offered("s") == ["serve", "snapshot", "status"]
    assert offered("machine add x --ro") == ["--role"]
    assert offered("wait d") == ["demo"]
    assert offered("machine data h") == ["host-17"]
    assert offered("wait -n other d") == []
    server.write_kubeconfig("wrong")
    assert offered("wait d") == []


def test_apply_takes_files_as_they_were_saved(api, run):
    Path("a.yaml").write_bytes(CONFIG.replace("\n", "\r\n").encode("utf-16"))
    Path("b.json").write_text(json.dumps(manifest("Cluster", "demo"), indent="\t"))

    assert run("apply a.yaml b.json --dry-run").stdout.endswith("Cluster/demo would be applied\n")
    assert api.names("Cluster") == []
    result = run("apply a.yaml b.json --endpoint 127.0.0.1:9 --provisioned")

    assert (result.stdout, result.stderr) == ("KubeadmConfig/c applied\nCluster/demo applied\n", "")
    [file] = api.get("KubeadmConfig", "c")["spec"]["files"]
    assert (file["permissions"], file["content"]) == ("0644", "no end")
    cluster = api.get("Cluster", "demo")
    assert cluster["spec"]["controlPlaneEndpoint"] == {"host": "127.0.0.1", "port": 9}
    assert cluster["status"]["initialization"]["infrastructureProvisioned"]
    assert json.loads(run("apply b.json -o json").stdout)["objects"][0]["kind"] == "Cluster"


def test_apply_names_a_fault_by_its_own_file_and_line(api, run):
    Path("a.yaml").write_text(yaml.safe_dump(manifest("Cluster", "demo")))
    Path("b.yaml").write_text(CONFIG.replace("0644", "rwx"))
    Path("c.yaml").write_text("a: [")

    assert "b.yaml, document 1, line 7)" in run("apply a.yaml b.yaml", 1).stderr
    assert "a.yaml, document 1, line 1: " in run("apply a.yaml a.yaml", 1).stderr
    assert "Error: c.yaml, " in run("apply a.yaml c.yaml", 1).stderr
    assert "Error: d.yaml: No such file" in run("apply a.yaml d.yaml", 1).stderr
    assert "--endpoint must be HOST:PORT" in run("apply a.yaml --endpoint x", 2).stderr
    assert api.names("Cluster") == []


def test_apply_points_a_kubeadm_file_to_new(run):
    result = run("apply -", 1, input="{apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration}")

    assert "`bootstrap-api new NAME --from-kubeadm FILE`" in result.stderr


def test_the_service_reads_what_the_files_held():
    random = Random(1)
    pieces = [
        *"\x85\u2028\ufeff\x7f\0\t\n #:,[{'\"\\\xe9\U0001f600",
        "0644",
        "true",
        "1e3",
        "null",
        "<<",
        "---",
    ]

    def text():
        return "".join(random.choices(pieces, k=random.randrange(4)))

    def value(depth):
        if depth and random.random() < 0.6:
            items = [value(depth - 1) for _ in range(random.randrange(4))]
            return random.choice([items, {text(): item for item in items}])
        return random.choice([None, False, -7, 1.5, text(), text()])

    def read(data):
        return typed([document.value for document in read_documents(data)])

    def typed(value):
        if isinstance(value, dict | list):
            return [
                type(value),
                *map(typed, [*map(list, value.items())] if isinstance(value, dict) else value),
            ]
        return type(value), value

    data = yaml.dump_all(
        [{"kind": "A", "spec": value(3)} for _ in range(150)], Dumper=yaml.CSafeDumper
    ).encode()

    assert read(join_documents(read_documents(data))) == read(data)


def test_a_claim_prints_the_data_and_nothing_else(api, fleets, run):
    result = run("machine add host-17 --cluster demo --from md")

    assert result.stdout == api.bootstrap("host-17")["data"] == run("machine data host-17").stdout
    assert "now has Machine" in result.stderr
    assert "already has" in run("machine add host-17 --cluster demo --from machinedeployment/md").stderr
    assert json.loads(run("machine data host-17 -o json").stdout) == {
        "name": "host-17",
        "format": "cloud-config",
        "data": result.stdout,
    }


def test_a_fleets_name_must_be_known_and_unique(api, fleets, run):
    api.apply(worker_fleet("MachineSet"))

    assert "It has MachineDeployment/md" in run("machine add h --cluster demo --from x", 1).stderr
    assert "Give one of" in run("machine add h --cluster demo --from md", 1).stderr


def test_a_registrar_adds_and_deletes_only_its_own(api, fleets, server, run):
    server.write_kubeconfig(api_tokens.create_api_token("rack", "registrar", "default", "demo"))

    assert "Give the kind too" in run("machine add h --cluster demo --from md", 1).stderr
    assert (
        "kubeadm join"
        in run("machine add w --cluster demo --role worker --version 1.34.3 --template workers").stdout
    )
    assert "only the workers that it registered" in run("machine delete cp-0", 1).stderr
    assert "may not GET" in run("status", 1).stderr
    run("machine delete w")
    api.get("Machine", "w", expect=404)


@pytest.mark.parametrize(
    "line",
    [
        "machine add h --cluster demo",
        "machine add h --cluster demo --role worker",
        "machine add h --cluster demo --from md --role worker",
        "machine reset h --force",
        "machine data ../x",
        "machine data ..",
        "wait demo --timeout -1",
    ],
)
def test_a_wrong_use_ends_with_2(run, line):
    assert run(line, 2).stdout == ""


def test_data_that_waits_is_a_failure_that_says_how_to_wait(api, cluster, run):
    result = run("machine add w --cluster demo --role worker --version v1.34.3", 1)

    assert result.stdout == ""
    assert "WaitingForControlPlane" in result.stderr
    assert result.stderr.endswith("bootstrap-api machine data w --cluster demo --wait 600\n")


def test_data_is_waited_for(api, cluster, run, monkeypatch):
    api.create(machine("cp-0", control_plane=True))
    monkeypatch.setattr(machines, "tell", lambda _: api.create(manifest("KubeadmConfig", "cp-0", QUICK_KEYS)))

    assert "kubeadm init" in run("machine data cp-0 --wait 9999").stdout


@pytest.mark.slow
def test_a_terminal_is_asked_before_a_reset_or_a_deletion(api, fleets, run, monkeypatch):
    before = run("machine add h --cluster demo --from md").stdout
    monkeypatch.setattr(output, "sys", type(sys)("sys"))
    output.sys.stdin = type("Terminal", (), {"isatty": lambda: True})

    assert "Reset machine" in run("machine reset h", 1, input="\n").stderr
    run("machine delete h", 1, input="n\n")
    assert run("machine data h").stdout == before
    assert run("machine reset h", input="y\n").stdout.endswith(after := api.bootstrap("h")["data"])
    assert after != before
    run("machine delete h --yes")
    assert "not found" in run("machine data h", 1).stderr


def test_kubeconfig_is_the_workload_clusters(running, run):
    as_yaml, as_json = (
        yaml.safe_load(run("kubeconfig demo").stdout),
        json.loads(run("kubeconfig demo -o json").stdout),
    )

    assert as_yaml["clusters"] == as_json["clusters"]
    assert as_yaml["clusters"][0]["cluster"]["server"] == f"https://127.0.0.1:{running.port}"


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", ["", "demo -n default", "--reason NodeJoined", "--all -o json", "-n none"]
)
def test_status_is_the_same_over_http_for_a_viewer(api, fleets, server, run, capsys, options):
    api.claim("host-17")
    server.write_kubeconfig(api_tokens.create_api_token("looks", "viewer"))

    call_command("status", *options.split())

    assert run(f"status {options}").stdout == capsys.readouterr().out != ""


def test_check_passes_while_machines_only_wait(api, cluster, run):
    api.apply(workers_template(), worker_fleet(), control_plane())

    run("status --check")
    assert Machine.objects.exclude(served_at=None).count() == 0
    assert 'There is no Cluster "typo"' in run("status typo", 1).stderr
    api.call("GET", "/v1/status?cluster=%00", expect=404)


def test_check_names_what_is_failed_or_stuck(api, cluster, run):
    host = Host(api.register("cp-0", "control-plane", config=QUICK_KEYS, annotations=STUB)["bootstrap"])
    host.get("data")
    host.report({"result": "failure", "step": "kubeadm"})
    api.apply(machine("lost"), worker_fleet())
    work()

    said = "default/demo has 1 failed machine, 1 stuck machine, WaitingForConfig"
    result = run("status --check", 1)

    assert said in result.stderr
    assert result.stdout == run("status").stdout
    with pytest.raises(CommandError, match=said):
        call_command("status", "--check")


def test_a_token_for_one_namespace_sees_no_other(api, cluster, server, run):
    server.write_kubeconfig(api_tokens.create_api_token("team", "admin", "team"))

    run("apply -", input=yaml.safe_dump(manifest("Cluster", "own")))

    assert [each["name"] for each in json.loads(run("status -o json").stdout)["clusters"]] == ["own"]
    assert 'There is no Cluster "demo" in namespace "team"' in run("status demo", 1).stderr
    assert run("status -n default", 1).stdout == ""


def test_a_kubeconfig_for_a_user(running, run):
    config = yaml.safe_load(run("kubeconfig demo --user 'ada l' --group dev --group a&b --ttl 600").stdout)

    certificate = x509.load_pem_x509_certificate(
        b64decode(config["users"][0]["user"]["client-certificate-data"])
    )
    assert {each.value for each in certificate.subject} == {"ada l", "dev", "a&b"}
    assert certificate.not_valid_after_utc <= datetime.now(UTC) + timedelta(seconds=600)


def test_data_as_a_script(api, fleets, run):
    run("machine add h --cluster demo --from md")
    api.register("with-ntp", config={"ntp": {"enabled": True}})

    script = run("machine data h --script").stdout

    assert script == api.call("GET", "/v1/namespaces/default/machines/h/script").text
    assert script.startswith("#!/bin/sh")
    assert "ntp" in run("machine data with-ntp --script", 1).stderr.replace("with-ntp", "")


@pytest.fixture
def joined(api, running):
    """Machine "w", whose Node has a pod that does not end."""
    running.add_request(token_in(api.register("w")["bootstrap"]["data"]), "w")
    running.add_node("w")
    work()
    metadata = {"namespace": "a", "name": "b", "uid": "c", "deletionTimestamp": "2026-01-01T00:00:00Z"}
    running.pods = [{"metadata": metadata, "spec": {}}]


def test_the_check_fails_for_a_changed_config_until_the_host_is_accepted(api, running, joined, run):
    run("status --check")
    api.patch("KubeadmConfig", "w", {"spec": {"files": [{"path": "/etc/motd", "content": "new"}]}})
    assert "config.files[/etc/motd]" in run("status --check", 1).stdout

    run("machine accept w")

    run("status --check")


def test_retire_waits_for_pods_unless_it_is_forced(api, running, joined, run):
    assert "last control plane" in run("machine retire cp-0", 1).stderr
    run("machine retire w")
    work()
    assert "Retiring" in run("status").stdout

    run("machine retire w --force")
    work()

    assert (api.names("Machine"), list(running.nodes)) == (["cp-0"], ["cp-0"])


def test_a_reset_that_removes_the_node_waits_for_the_new_data(api, running, joined, run, monkeypatch):
    result = run("machine reset w --remove-node --wait 0", 1)
    assert (result.stdout, "once its Node is removed" in result.stderr) == ("", True)
    monkeypatch.setattr(machines, "tell", lambda message: message.startswith("Waiting") and work())

    assert "kubeadm join" in run("machine reset w --remove-node --force").stdout
    assert "w" not in running.nodes
