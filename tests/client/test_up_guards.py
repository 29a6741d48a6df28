"""What `up` refuses to do to a running cluster. Its hosts answer `look`, and note any other call."""

import subprocess
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import click
import pytest
import yaml

from bootstrap_api import pki
from bootstrap_api.actions.service import api_tokens
from bootstrap_api.client.importing import command as importing
from bootstrap_api.client.inventory import Inventory
from bootstrap_api.client.kubeconfig import read_kubeconfig
from bootstrap_api.client.service import Service
from bootstrap_api.client.ssh import hosts
from bootstrap_api.client.ssh.connection import SshError
from bootstrap_api.client.up import command
from bootstrap_api.client.up.hosts import HostWork, read_functions
from bootstrap_api.models import Operation
from bootstrap_api.schema.formats import encode_base64
from tests.client.hand_made import IMPORT, PLANE, HandMade, read
from tests.clients import manifest

UP = "up demo.yaml --timeout 0"


@pytest.fixture
def made(run, server, workload, monkeypatch):
    """An imported cluster of `cp-0`, `cp-1`, `cp-2`, `plain` and `other`. Its hosts are clones."""
    made = HandMade(workload).undo_edits()
    for source, name in ((made.plane, "cp-1"), (made.plane, "cp-2"), (made.worker, "other")):
        made.clone(source, name)
    made.calls, made.endpoint_address = [], "127.0.0.1"
    for host in made.hosts.values():
        host.ca, host.kubelet = made.ca, host.name

    class Connection:
        def __init__(self, destination):
            self.destination = destination
            self.host = next(
                each for each in made.hosts.values() if each.address == destination.split("@")[1]
            )

        open = close = disconnect = lambda _: None

        def run(self, script, timeout):
            host, call = self.host, script.removeprefix(read_functions()).splitlines()[1]
            if not host.ca:
                raise SshError("SSH failed.")
            if call != "look":
                made.calls.append((host.name, call))
                return ""
            lines = [
                f"none node {host.info['machineID']}",
                f"boot {host.info['bootID']}",
                f"name {host.name}",
            ]
            kubelet = pki.issue_client_certificate(host.ca, f"system:node:{host.kubelet}", [], timedelta(1))
            lines += [f"kubelet {line}" for line in kubelet.certificate.splitlines()]
            lines += [f"ca {encode_base64(host.ca.certificate)}", f"endpoint {made.endpoint_address}"]
            return "\n".join(lines)

    monkeypatch.setattr(importing, "SshHosts", lambda: made)
    monkeypatch.setattr(hosts, "Connection", Connection)
    monkeypatch.setattr(command, "Forwards", lambda *_: nullcontext(SimpleNamespace(at_endpoint=set())))
    monkeypatch.setattr(HostWork, "install_agent", lambda _: None)
    made.objects = read(run(IMPORT))

    def up(options="", expect=1):
        Path("demo.yaml").write_text(yaml.safe_dump_all(made.objects.values()))
        return run(f"{UP} {options}", expect).output

    made.up, made.workers = up, made.objects["MachineDeployment/demo-workers"]["spec"]
    return made


def assert_refused(made, words, options="--prune"):
    assert words in (output := made.up(options)) and "Nothing was changed" in output
    assert not made.calls and not Operation.objects.filter(type="Retire").exists()


def test_a_host_that_serves_as_another_node_by_now_is_not_reset(api, made):
    del made.objects["Host/other"]
    made.workers["replicas"], other = 1, made.hosts["other"]
    assert "other (debian@192.0.2.15) is drained" in made.up("--prune --dry-run", 0)

    other.kubelet = "plain"
    assert_refused(made, 'is Node "plain"')
    other.kubelet, other.ca = "other", pki.generate_ca("another", 1, "ECDSA-P256")
    assert_refused(made, "is a node of another cluster")

    api.delete("Machine", api.get("Host", "other")["status"]["machineName"])  # as `retire --force` does
    assert "Nothing was changed on debian@192.0.2.15" in made.up("--prune")
    assert "other" not in dict(made.calls)


def test_a_node_of_another_cluster_does_not_get_the_agent(made):
    made.hosts["other"].ca = pki.generate_ca("another", 1, "ECDSA-P256")
    output = made.up("--dry-run")
    assert "debian@192.0.2.15 is a node of another cluster" in output
    assert output.count("gets the agent") == 4


def test_a_host_that_the_files_still_hold_is_not_pruned(made):
    host = made.objects["Host/other"]
    host["kind"] = "Hots"
    assert_refused(made, 'has the name of Host "other", and is no Host')

    host["kind"], host["metadata"]["name"] = "Host", "renamed"
    host["spec"]["ssh"], made.workers["replicas"] = "debian@192.0.2.16", 3
    made.clone(made.hosts["other"], "alias")
    vars(made.hosts["alias"]).update(ca=made.ca, kubelet="other", name="other")
    made.hosts["alias"].info["bootID"] = made.hosts["other"].info["bootID"]
    assert_refused(made, 'same host as "renamed"')


def test_the_control_plane_that_has_the_endpoint_is_not_pruned(made):
    del made.objects["Host/cp-0"], made.objects["Host/cp-1"]
    made.objects["KubeadmControlPlane/demo-control-plane"]["spec"]["replicas"] = 1
    made.up("--prune --dry-run", 0)
    made.endpoint_address = made.hosts["cp-1"].address
    assert_refused(made, "endpoint")


def test_a_host_that_moves_to_another_fleet_has_no_machine_retired(made):
    second = yaml.safe_load(yaml.safe_dump(made.objects["MachineDeployment/demo-workers"]))
    second["metadata"]["name"], second["spec"]["replicas"], made.workers["replicas"] = "second", 1, 1
    made.objects["second"], made.objects["Host/other"]["spec"]["from"] = second, "MachineDeployment/second"
    assert_refused(made, "cannot move", "")


def test_pruning_has_no_other_machine_retired_unseen(api, made):
    del made.objects["Host/other"], made.objects["Host/plain"]
    api.delete("Host", "plain")
    made.workers["replicas"] = 0
    assert_refused(made, "would lose more Machines")


def test_pruning_spares_the_last_control_plane_and_forgets_no_node_that_it_cannot_reset(made):
    for name in ("cp-0", "cp-1", "cp-2"):
        del made.objects[f"Host/{name}"]
    assert_refused(made, "none of the control planes")
    made.hosts["cp-2"].ca = None
    assert_refused(made, '"cp-2" cannot be reset. SSH failed.')


def test_pruning_a_host_leaves_the_machine_that_only_has_its_name(api, made):
    host = made.objects.pop("Host/other")
    api.delete("Host", "other")
    api.create({**host, "spec": {**host["spec"], "from": PLANE}})
    before = api.names("Machine")
    assert api.reason("Host", "other") == "HostNameTaken"
    assert 'Host "other" is deleted' in made.up("--prune")
    assert api.names("Machine") == before and "other" not in dict(made.calls)


def test_a_copy_of_the_files_under_another_name_takes_nothing_from_the_cluster(made, server):
    del made.objects["Host/cp-0"]
    made.objects["Cluster/demo"]["metadata"] = {"name": "copy"}
    assert_refused(made, 'KubeadmControlPlane/demo-control-plane is in Cluster "demo"')
    service = Service(read_kubeconfig(str(server.kubeconfig)))
    assert not Inventory.read(service, "copy", [PLANE]).hosts


@pytest.mark.parametrize(
    ("is_local", "type_", "asks"),
    [(True, "Retire", True), (True, "Snapshot", False), (False, "Retire", False)],
)
def test_it_asks_before_it_lets_a_waiting_operation_disturb(api, made, monkeypatch, is_local, type_, asks):
    def decline(*_):
        raise click.Abort

    machines = ["other"] * (type_ == "Retire")
    api.create(manifest("Operation", "left", {"clusterName": "demo", "type": type_, "machines": machines}))
    monkeypatch.setattr(Service, "is_local", is_local)
    monkeypatch.setattr(command, "needs_agent", lambda _: False)
    monkeypatch.setattr(command, "confirm", decline)
    output = made.up()
    assert (f"Operation left ({type_}) has yet to finish" in output, "Aborted" in output) == (asks, asks)


def test_a_token_for_one_namespace_is_enough_and_a_viewers_is_refused(made, server):
    server.write_kubeconfig(api_tokens.create_api_token("team", "admin", namespace="default"))
    assert "Timed out" in made.up()
    server.write_kubeconfig(api_tokens.create_api_token("reader", "viewer"))
    assert "viewer" in made.up()


@pytest.fixture
def ask(tmp_path):
    """Calls a function of host.sh that only reads, on a host that is a folder with these files."""

    def ask(function, *files):
        for name in ("host", *files):
            (tmp_path / name).write_text("1\n")
        paths = "state=. node=kubelet.conf etcd_pod=etcd.yaml uid=1\nis_running() { false; }\n"
        script = read_functions() + paths + function
        return subprocess.check_output(["sh", "-ec", script], text=True, cwd=tmp_path).strip()

    return ask


def test_a_run_that_has_failed_after_kubeadm_is_not_taken_back(ask):
    assert ask("describe_run", "output", "status", "joined") == "failed"  # somebody has reset it
    assert ask("describe_run", "kubelet.conf") == "failed-late"


def test_a_reset_deletes_only_the_data_of_an_etcd_that_kubeadm_has_started(ask):
    assert ask("list_skipped_phases") == "remove-etcd-member"
    assert ask("list_skipped_phases", "etcd.yaml") == ""
    assert ask("list_skipped_phases", "had-etcd-data") == "remove-etcd-member"
