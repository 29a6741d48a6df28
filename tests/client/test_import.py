"""`import`, from a cluster's facts to what the service stores and the manifests that are printed."""

import base64
import json
import random

import pytest
import yaml

from bootstrap_api import pki
from bootstrap_api.client.importing import command
from bootstrap_api.client.importing.facts import NODES
from bootstrap_api.models import Job, Machine
from tests.agents import Agent
from tests.client.hand_made import (
    API_SERVER,
    IMPORT,
    KUBELET_FILE,
    KUBELET_FLAGS,
    SCHEDULER,
    VERSION,
    HandMade,
    add_file,
    edit_pod,
    list_files,
    list_losses,
    make_keys,
    read,
)
from tests.clients import condition, key_secret, manifest, observe, work
from tests.stand_in import KUBEADM_CONFIG


@pytest.fixture
def made(server, workload, monkeypatch):
    cluster = HandMade(workload)
    monkeypatch.setattr(command, "SshHosts", lambda: cluster)
    return cluster


@pytest.fixture
def clean(made):
    """The same without the edit of its scheduler."""
    return made.undo_edits()


def list_machines(api):
    return {each["status"]["nodeRef"]["name"]: each for each in api.get("Machine")["items"]}


def list_stored(api):
    kinds = ("Cluster", "Secret", "Host", "Machine", "HostProfile", "MachineDeployment")
    return [each for kind in kinds for each in api.get(kind)["items"]]


def enrol_agents(run, names):
    agents = {name: Agent() for name in names}
    for name, agent in agents.items():
        run(f"machine data {name} --script")
        machine = Machine.objects.get(node_name=name)
        agent.enrol(f"/boot/{machine.agent_ticket['credential']}/")
        agent.tell_facts()
        assert agent.fetch() == {}
    return agents


def test_the_printed_manifests_change_nothing_and_hold_no_secret(api, run, made):
    result = run(IMPORT)
    secret_files = [
        text for path, text in made.plane.files.items() if path.endswith(".key") or "/encryption/" in path
    ]
    longest_lines = [max(text.splitlines(), key=len) for text in secret_files]
    assert len(longest_lines) == 5 and not any(line in result.output for line in longest_lines)
    assert api.key_pair("demo-ca") == made.ca
    [stored] = api.get("Secret", "demo-control-plane-files")["data"].values()
    assert base64.b64decode(stored).decode() == made.plane.files["/etc/kubernetes/encryption/config.yaml"]
    objects = read(result)
    assert objects["HostProfile/demo"]["spec"] == {
        "kubelet": {"maxPods": 77, "podPidsLimit": 4321},
        "kubeProxy": {"conntrack": {"maxPerCore": 0}, "iptables": {"syncPeriod": "1m17s"}},
    }
    assert objects["Host/cp-0"]["spec"]["values"] == {"node-ip": "192.0.2.11"}

    assert run("apply -", input=result.stdout).stderr == ""
    agents = enrol_agents(run, made.hosts)
    observe()
    assert {each["spec"]["type"] for each in api.get("Operation")["items"]} <= {"Snapshot"}
    assert all(agent.fetch() == {} for agent in agents.values())
    assert {name: condition(each, "UpToDate")["status"] for name, each in list_machines(api).items()} == {
        "cp-0": "True",
        "plain": "True",
    }


def test_a_flag_and_a_name_that_were_added_by_hand_are_carried_and_another_edit_is_named(run, made, workload):
    names = ["cp-0", "kubernetes.default", "10.96.0.1", "192.0.2.11", "127.0.0.1", "api.example"]
    made.plane.files["/etc/kubernetes/pki/apiserver.crt"] = pki.issue_server_certificate(
        made.ca, names, 9
    ).certificate
    result = run(IMPORT)
    [loss] = list_losses(result)
    assert loss.startswith(f"cp-0: An upgrade undoes the edits to resources.requests.cpu in {SCHEDULER}.")
    assert "resources.requests.cpu" in result.stdout.partition("---")[0]
    work()
    live = yaml.safe_load(workload.objects[KUBEADM_CONFIG]["data"]["ClusterConfiguration"])
    wanted = yaml.safe_load(made.find("kubeadm-config")["data"]["ClusterConfiguration"])
    wanted["apiServer"]["certSANs"] = ["api.example"]
    assert live == wanted | {"scheduler": {"extraArgs": [{"name": "profiling", "value": "false"}]}}


def test_a_cluster_with_no_edit_is_not_written_to(run, clean, workload):
    assert list_losses(run(IMPORT)) == []
    observe()
    assert {method for method, _ in workload.requests} == {"GET"}


def test_workers_share_a_fleet_if_they_differ_only_in_their_own_addresses(api, run, clean):
    choose, kinds = random.Random(1), {}
    for number in range(8):
        host, kind = clean.clone(clean.worker, f"w{number}.example"), choose.choice([1, 2])
        kinds[host.name] = kind = (kind, choose.choice(["v1.33.4", "v1.32.3"]))
        host.edit(
            KUBELET_FLAGS, '="', f'="--node-ip={host.address} --hostname-override={host.name} --v={kind[0]} '
        )
        host.info["kubeletVersion"] = kind[1]
    objects = read(run(IMPORT))
    fleets = {name: objects[f"Host/{name}"]["spec"]["from"] for name in kinds}
    assert (
        len({*fleets.values()})
        == len({*kinds.values()})
        == len({*zip(fleets.values(), kinds.values(), strict=True)})
    )
    observe()
    machines = list_machines(api)
    assert machines.keys() == clean.hosts.keys()
    assert {condition(each, "UpToDate")["status"] for each in machines.values()} == {"True"}


def test_external_etcds_certificates_are_stored(api, run, clean):
    external = {
        "endpoints": ["https://127.0.0.1:1"],
        "caFile": "/e/ca",
        "certFile": "/e/crt",
        "keyFile": "/e/key",
    }
    clean.edit("kubeadm-config", "local:\n    dataDir: /var/lib/etcd", f"external: {json.dumps(external)}")
    client = pki.issue_server_certificate(clean.ca, ["etcd"], 90)
    clean.plane.files |= {"/e/ca": clean.ca.certificate, "/e/crt": client.certificate, "/e/key": client.key}
    result = run(IMPORT)
    assert api.key_pair("demo-apiserver-etcd-client") == client and "/e/key" not in list_files(result)
    assert [*api.get("Secret", "demo-etcd")["data"]] == ["tls.crt"]


def test_an_upgrade_gives_an_imported_host_its_kubelets_settings_before_kubeadm_runs(api, run, clean):
    clean.worker.info["kubeletVersion"] = "v1.33.1"
    clean.worker.edit(KUBELET_FILE, "maxPods: 77", "maxPods: 55")
    manifests = run(IMPORT).stdout
    agent = enrol_agents(run, ["plain"])["plain"]
    observe()
    run("apply -", input=manifests.replace("v1.33.1", VERSION))
    work()
    agent.report(prepare := agent.fetch(), "success")
    work()
    values = agent.fetch()
    [patch] = (key for key, path in values.items() if "/patches/kubeletconfiguration" in path)
    assert json.loads(values[patch.replace("path", "content")]) == {"maxPods": 55}
    assert values["patches"] == "/etc/kubernetes/patches" and "kubeletconfiguration" not in str(prepare)


def test_a_version_that_is_raised_before_the_agents_come_is_one_update_for_all(api, run, clean):
    run("apply -", input=run(IMPORT).stdout.replace(VERSION, "v1.34.3"))
    for name in ("plain", "cp-0"):
        enrol_agents(run, [name])
        observe()
    updates = [each for each in api.get("Operation")["items"] if each["spec"]["type"] == "Update"]
    [steps] = (each["status"]["steps"] for each in updates if "finishedAt" not in each["status"])
    assert {step.get("host") for step in steps} == {None, "cp-0", "plain"}
    assert len(api.names("Machine")) == 2


def test_hosts_are_found_by_their_nodes_and_one_that_is_not_stops_everything(api, run, made):
    made.plane.destination, made.worker.destination = "ssh://ann@cp.test:2222", "elsewhere"
    made.clone(made.worker, "found").destination = "ssh://ann@found:2222"
    made.clone(made.worker, "swapped").destination = "ssh://ann@192.0.2.12:2222"
    said = run("import demo --ssh ssh://ann@cp.test:2222", expect=1)
    assert "Node plain: ssh://ann@plain:2222: SSH failed" in said.stderr and "Node found" not in said.stderr
    assert "ssh://ann@192.0.2.12:2222: It is another host" in said.stderr
    assert said.stdout == "" and list_stored(api) == []

    objects = read(run("import demo --ssh elsewhere --ssh ssh://ann@cp.test:2222 --without swapped"))
    assert objects["Host/plain"]["spec"]["ssh"] == "elsewhere" and "Host/swapped" not in objects
    assert read(run("import demo --ssh ssh://ann@cp.test:2222 --without swapped")) == objects


@pytest.mark.parametrize(
    ("line", "change", "status", "message"),
    [
        ("import demo", None, 2, "Give either"),
        ("import Demo --ssh a", None, 2, "NAME must"),
        ("import demo --ssh=-oProxyCommand=x", None, 2, "must be an SSH destination"),
        ("import demo --ssh debian@192.0.2.12", None, 1, "None of these hosts runs"),
        ("import demo --from-kubeconfig /dev/null", None, 1, "cannot be used"),
        (f"{IMPORT} --without nobody", None, 1, 'no Node "nobody"'),
        (IMPORT, edit_pod("kube-apiserver:v1.33.4", "kube-apiserver:v1.34.3"), 1, "Finish that upgrade"),
        (IMPORT, add_file(API_SERVER, "{"), 1, "is no pod that can be read"),
        (IMPORT, add_file(KUBELET_FILE, "maxPods: ["), 1, "config.yaml on cp-0"),
        (IMPORT, add_file("/etc/kubernetes/pki/sa.key", "lost"), 1, "sa.pub cannot be used"),
        (IMPORT, lambda made: made.find("kubeadm-config").pop("data"), 1, "has no kubeadm-config"),
        (IMPORT, lambda made: made.edit("kubeadm-config", VERSION, "v1.24.1"), 1, "from v1.25.0 on"),
        (IMPORT, lambda made: made.worker.node["metadata"].update(uid="?"), 1, "Nothing was imported"),
    ],
)
def test_a_failure_stores_and_prints_nothing(api, run, made, line, change, status, message):
    if change:
        change(made)
    result = run(line, expect=status)
    assert message in result.stderr and result.stdout == "" and list_stored(api) == []


def test_a_repeat_keeps_machines_and_agents_also_when_a_host_changes_its_fleet(api, run, clean):
    other = clean.clone(clean.worker, "other")
    first = run(IMPORT).stdout
    agents = enrol_agents(run, clean.hosts)
    uids = {name: each["metadata"]["uid"] for name, each in list_machines(api).items()}
    for old, new, fleets in (
        ("77", "55", ["demo-workers", "demo-workers-2"]),
        ("55", "77", ["demo-workers"]),
    ):
        other.edit(KUBELET_FILE, f"maxPods: {old}", f"maxPods: {new}")
        manifests = run(IMPORT).stdout
        observe()
        assert api.names("MachineDeployment") == fleets
        assert {name: each["metadata"]["uid"] for name, each in list_machines(api).items()} == uids
        assert {condition(each, "Ready")["status"] for each in api.get("Host")["items"]} == {"True"}
        assert all(agent.fetch() == {} for agent in agents.values())
        assert {each["spec"]["type"] for each in api.get("Operation")["items"]} <= {"Snapshot"}
    assert manifests == first


def test_a_repeat_retires_nothing_and_names_what_earlier_manifests_had(api, run, clean):
    clean.clone(clean.worker, "other")
    manifests = run(IMPORT).stdout
    before = list_stored(api)
    assert "Retire or delete it first" in run(f"{IMPORT} --without other", expect=1).stderr
    assert list_stored(api) == before

    run(
        "apply -",
        input=manifests.replace("  kubeProxy:", "  proxy: {http: 'http://proxy.test'}\n  kubeProxy:"),
    )
    run("machine accept cp-0")
    assert 'gave "cp-0" profile.proxy.http, and these do not' in run(IMPORT).stderr


def test_one_name_is_one_cluster(api, run, made):
    run(IMPORT)
    before = list_stored(api)
    assert 'kept as Cluster "demo" already' in run(IMPORT.replace("demo", "twin"), expect=1).stderr
    made.plane.files |= make_keys()[1]
    assert "has another CA" in run(IMPORT, expect=1).stderr
    assert list_stored(api) == before


def test_an_imported_cluster_is_never_started_anew(api, run, made, workload):
    run(IMPORT)
    workload.stop()
    assert (
        "adopt"
        in api.call(
            "POST", "/v1/namespaces/default/clusters/demo/reinitialize", {"confirm": "demo"}, 409
        ).text
    )
    api.delete("Cluster", "demo", expect=409)
    api.reset("cp-0")
    work()
    assert not Machine.objects.filter(data_path="init") and not Job.objects.filter(subject="init-token")


def test_a_cluster_that_new_described_in_vain_gives_way(api, run, made, tmp_path):
    (tmp_path / "cni.yaml").write_text("{apiVersion: v1, kind: Namespace, metadata: {name: cni}}")
    hosts = "--control-plane-host debian@192.0.2.11 --worker-host debian@192.0.2.12 --addon cni.yaml"
    run("apply -", input=run(f"new demo --version {VERSION} --endpoint {made.endpoint} {hosts}").stdout)
    fetched = api.register("extra", "control-plane", annotations={"bootstrap-api/delivery": "inline"})
    work()
    assert not fetched["bootstrap"]["ready"]
    assert "bootstrap-api import" in run("status demo").stdout

    assert "had never started" in run(IMPORT).stderr
    observe()
    assert api.names("Host") == [*list_machines(api)] == ["cp-0", "plain"]
    assert api.names("ClusterResourceSet") == [] and api.key_pair("demo-ca") == made.ca
    assert api.reason("Cluster", "demo", "WorkloadReachable") == "Reachable"


def test_a_cluster_that_was_adopted_by_hand_can_be_imported(api, run, made):
    spec = {"controlPlaneEndpoint": {"host": "127.0.0.1", "port": made.workload.port}}
    api.apply(
        manifest("Cluster", "demo", spec, metadata={"annotations": {"bootstrap-api/adopt": "true"}}),
        {**key_secret("demo-ca", made.ca), "type": "kubernetes.io/tls"},
    )
    api.register("plain", version=VERSION)
    run(IMPORT)
    assert list_machines(api).keys() == {"cp-0", "plain"}


def test_a_kubeconfig_attaches_the_nodes_and_ssh_later_brings_the_rest(api, run, made, tmp_path, workload):
    workload.bearer = "the-token"
    config = yaml.safe_load(
        pki.build_kubeconfig("c", f"https://{made.endpoint}", made.ca.certificate, {"token": "wrong"})
    )
    config["users"].append({"name": "elsewhere", "user": {"token": "of-another-cluster"}})
    (file := tmp_path / "admin.conf").write_text(yaml.safe_dump(config))
    assert "answered 401" in run("import demo --from-kubeconfig admin.conf", expect=1).stderr
    file.write_text(file.read_text().replace("wrong", "the-token"))

    result = run("import demo --from-kubeconfig admin.conf")
    assert "the-token" not in result.output and "bootstrap-api/agent" not in result.stdout
    assert api.names("Secret") == ["demo-kubeconfig"]
    assert b"another" not in base64.b64decode(api.get("Secret", "demo-kubeconfig")["data"]["value"])
    observe()
    assert "2 of 2 machines" in run("status demo --check").stdout
    uids = [each["metadata"]["uid"] for each in list_machines(api).values()]

    run(IMPORT)
    assert [each["metadata"]["uid"] for each in list_machines(api).values()] == uids
    assert "demo-kubeconfig" not in api.names("Secret")
    assert "are reached by SSH" in run("import demo --from-kubeconfig admin.conf", expect=1).stderr


@pytest.mark.parametrize(
    "change",
    [{"nodes": []}, {"nodes": {"a": {}}}, {"manifests": 1}, {"manifests": "{"}, {"manifests": "kind: x"}, {}],
)
def test_the_route_refuses_a_body_that_describes_no_running_cluster(api, made, change):
    cluster = json.dumps(manifest("Cluster", "demo", {}))
    body = {"manifests": cluster, "ca": "", "nodes": {"a": made.lists[NODES][0]}, **change}
    api.call("POST", "/v1/namespaces/default/clusters/demo/import", body, 400)
    assert list_stored(api) == []
