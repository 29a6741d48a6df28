"""Restores, with the hosts played by the test. tests/light/test_restores.py has real ones."""

import base64
import copy
import re
from datetime import timedelta

import pytest
import yaml
from django.db.models import F
from django.test import Client

from bootstrap_api import pki
from bootstrap_api.actions.clusters import key_rotation
from bootstrap_api.actions.machines import agents
from bootstrap_api.actions.operations import restore_aftermath
from bootstrap_api.actions.requests.write import write_transaction
from bootstrap_api.actions.service import logins
from bootstrap_api.actions.store import locks
from bootstrap_api.models import AuditRecord, Cluster, Event, KeptKeys, Machine, Snapshot
from bootstrap_api.names import Purpose
from bootstrap_api.workload.access import read_cluster_ca
from bootstrap_api.workload.members import CLUSTER_INFO
from tests.actions.operations.test_rotation import EXTENSIONS
from tests.admin.pages import text
from tests.admin.test_buttons import action, confirm
from tests.agents import OPTIONS, Site, post
from tests.clients import (
    QUICK_KEYS,
    SHORTCUTS,
    Host,
    condition,
    key_secret,
    manifest,
    observe,
    send,
    token_in,
    work,
)
from tests.operations import start, steer, stored
from tests.snapshots import Members, annotate, listed, take, with_checksum
from tests.stand_in import KUBEADM_CONFIG, stamp

pytestmark = pytest.mark.slow

PLANES = ["cp-0", "cp-1"]
ENCRYPTION = "resources: [{resources: [secrets], providers: [{aescbc: {keys: [%s]}}, {identity: {}}]}]"


class Past(Site):
    """A cluster with a snapshot. Its stand-in goes back to that moment when the hosts start the new etcd."""

    def __init__(self, api, workload, version="v1.34.3"):
        super().__init__(api, workload, version)
        self._answer_next = workload.answer
        self.members, self.revision, self.living = Members(api, workload), 7, {*PLANES, "w-0", "w-1"}
        self.snapshot = self.take_snapshot()
        workload.answer = self._answer_leases  # and the service remembers where the members are

    def take_snapshot(self):
        assert take(self.api, f"snapshot-{Snapshot.objects.count()}").phase == "Succeeded"
        self._then = copy.deepcopy([self.workload.nodes, self.workload.objects, self.workload.secrets])
        return listed(self.api)[-1]

    def go_back(self, bump):
        self.workload.nodes, self.workload.objects, self.workload.secrets = copy.deepcopy(self._then)
        self.revision = Snapshot.objects.get(name=self.snapshot).revision + int(bump)

    def _answer_leases(self, method, path, *rest):
        if path.endswith("/leases"):
            leases = [
                {"metadata": {"name": n, "resourceVersion": str(self.revision + 1)}} for n in self.living
            ]
            return 200, {"metadata": {"resourceVersion": str(self.revision)}, "items": leases}
        return self._answer_next(method, path, *rest)

    def change_cluster(self, name, values):
        path, part = self.agents[name].path, values.get("part")
        if part == "inspect":
            post(f"{path}member", f"{name}=https://{name}.example:2380")
        elif part == "unpack":
            assert download(path) == with_checksum(self.members.content)
        elif part == "start":
            self.go_back(values["bump"])
        elif part == "register":
            self.workload.add_node(name)
            self.workload.report_node(name)
        elif not part:
            super().change_cluster(name, values)

    def restore(self, *machines, name="op", expect=201):
        return start(self.api, "Restore", *machines, name=name, expect=expect, snapshot=self.snapshot)

    def run_until(self, part):
        """Returns the work of that part, which no host has begun."""
        for _ in range(20):
            waiting = self.list_work()
            if any(values.get("part") == part for values in waiting.values()):
                return waiting
            for name, values in waiting.items():
                self.succeed(name, values)
        raise AssertionError(self.status())

    def list_work(self):
        work()
        known = set(Machine.objects.values_list("name", flat=True))
        self.agents = {name: agent for name, agent in self.agents.items() if self.names[name] in known}
        return super().list_work()

    def list_parts(self):
        return [(values["part"], name) for name, values in self.done if "part" in values]

    def take_down(self):
        self.workload.before = lambda *_: 503
        for member in self.members.all:
            member.before = lambda *_: 503

    def bring_up(self):
        self.workload.before = lambda *_: None

    def silence(self, name):
        Machine.objects.filter(name=self.names[name]).update(agent_due_at=None)
        del self.agents[name]


def download(path):
    reply = send("GET", f"{path}snapshot")
    return b"".join(reply.streaming_content) if reply.streaming else reply.status_code


@pytest.fixture
def site(request, api, cluster, workload):
    site = Past(api, workload, *getattr(request, "param", ()))
    yield site
    site.members.stop()


def reinitialize(api, expect=200, **more):
    return api.call(
        "POST", f"{SHORTCUTS}/clusters/demo/reinitialize", {"confirm": "demo", **more}, expect
    ).json()


def with_encryption(*secrets):
    keys = ", ".join(
        f"{{name: {each}, secret: {base64.b64encode(each.encode() * 32).decode()}}}" for each in secrets
    )
    server = {"extraArgs": [{"name": "encryption-provider-config", "value": "/etc/kubernetes/pki/e.yaml"}]}
    head = "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\n"
    files = [{"path": "/etc/kubernetes/pki/e.yaml", "content": head + ENCRYPTION % keys}]
    return {
        "clusterConfiguration": {**QUICK_KEYS["clusterConfiguration"], "apiServer": server},
        "files": files,
    }


def test_a_cluster_that_is_down_is_stopped_only_when_every_host_has_the_data(api, site):
    site.take_down()
    site.restore()
    site.run_until("start")
    assert site.list_parts() == [(part, host) for part in ("inspect", "unpack", "stop") for host in PLANES]
    assert {values["members"] for _, values in site.done[2:]} == {
        "cp-0=https://cp-0.example:2380,cp-1=https://cp-1.example:2380"
    }
    assert AuditRecord.objects.filter(part="snapshot", who__startswith="Agent/").count() == 2
    site.bring_up()
    assert site.finish()["phase"] == "Succeeded"

    for name, taken_at in (("later", site.revision), ("earlier", 7)):
        Snapshot.objects.update(revision=taken_at)
        site.restore(name=name)
        last = site.revision
        assert site.finish()["phase"] == "Succeeded" and site.revision > last, "revisions go forward"


def test_only_a_host_that_is_being_restored_gets_the_snapshot(api, site):
    paths = {name: agent.path for name, agent in site.agents.items()}
    assert download(paths["cp-0"]) == 403
    site.restore()
    site.run_until("inspect")
    post(f"{paths['w-0']}member", "w-0=https://a:2380", 403)
    for body in ("", "cp-0", "cp-0=https://a:1 --flag", "cp-0=https://a:1,other=https://b:1"):
        post(f"{paths['cp-0']}member", body, 400)
    site.run_until("unpack")
    assert [download(path) for path in (paths["w-0"], site.boots["cp-0"].path)] == [403, 403]
    steer(api, "cancel")
    work()
    assert download(paths["cp-0"]) == 403
    assert site.finish()["phase"] == "Cancelled" and site.list_parts()[-1][0] == "inspect"


def test_machines_and_nodes_agree_again_and_tokens_are_made_anew(api, site, monkeypatch):
    workload = site.workload
    workload.put_token(
        "revokd.0123456789abcdef", stamp(timedelta(minutes=9)), description="bootstrap-api: for a/b"
    )
    workload.put_token("byhand.0123456789abcdef", description="somebody else's")
    workload.add_node("of-a-pool")
    workload.nodes["w-0"]["spec"]["unschedulable"] = True
    workload.nodes["w-0"]["metadata"]["annotations"] = {"bootstrap-api/cordoned-for-machine": "a"}
    site.snapshot = site.take_snapshot()
    api.retire(site.names["w-1"])
    work(), work()
    del site.agents["w-1"]
    site.boot("w-2", "MachineDeployment/md")
    site.boot("cp-2", "KubeadmControlPlane/kcp")
    site.living = {*PLANES, "cp-2", "w-0", "w-2"}
    token = token_in(
        api.register("new", annotations={"bootstrap-api/delivery": "inline"})["bootstrap"]["data"]
    )

    site.restore()
    site.run_until("register")
    workload.add_node("cp-2")  # as its kubelet does when it starts
    workload.report_node("cp-2")
    assert site.finish()["message"] == "MatchNodes: These Nodes have yet to report: w-1."
    monkeypatch.setattr(restore_aftermath, "_KUBELET_SECONDS", 0)
    assert site.finish()["phase"] == "Succeeded"
    assert (
        workload.nodes.keys() == {*site.living, "of-a-pool"}
        and not workload.nodes["w-0"]["spec"]["unschedulable"]
    )
    assert [host for part, host in site.list_parts() if part == "register"] == ["w-2"]
    assert workload.nodes["cp-2"]["spec"]["taints"][0]["key"] in workload.nodes["cp-2"]["metadata"]["labels"]
    observe()
    assert {condition(site.machine(host), "NodeReady")["status"] for host in site.agents} == {"True"}
    assert workload.tokens().keys() == {token, "byhand.0123456789abcdef"}


@pytest.mark.parametrize("site", [["v1.33.4"]], indirect=True)
def test_what_was_changed_since_the_snapshot_is_applied_again(api, site):
    def with_flag(name):
        server = {"extraArgs": [{"name": name, "value": "2"}]}
        return {"clusterConfiguration": {**QUICK_KEYS["clusterConfiguration"], "apiServer": server}}

    site.apply(plane=with_flag("v"))
    site.finish()
    site.snapshot = site.take_snapshot()
    site.apply("v1.34.3", {"kubeProxy": {"mode": "nftables"}}, with_flag("default-watch-cache-size"))
    assert site.finish()["phase"] == "Succeeded"
    cluster = Cluster.objects.get()
    site.restore()
    site.finish(), observe()
    assert stored().message.endswith("yet to report: cp-0, cp-1, w-0, w-1.")
    for name in site.agents:
        site.workload.report_node(name)
    site.finish(), observe()
    live = yaml.safe_load(site.workload.objects[KUBEADM_CONFIG]["data"]["ClusterConfiguration"])
    assert (stored().phase, live["kubernetesVersion"]) == ("Succeeded", cluster.version)
    assert [flag["name"] for flag in live["apiServer"]["extraArgs"]] == ["default-watch-cache-size"]
    updates = [each for each in site.operations() if each["spec"]["type"] == "Update"]
    assert [step["name"] for step in updates[-1]["status"]["steps"]] == ["UpdateKubeProxy"]


def test_a_lost_control_plane_is_left_out_only_when_the_others_are_named(api, site):
    site.silence("cp-1")
    assert "--machine NAME" in site.restore(expect=409)["message"]
    assert "no control plane that has joined" in site.restore("w-0", expect=409)["message"]
    site.restore("cp-0")
    assert 'etcd still runs on "cp-1"' in site.finish()["message"] and stored().phase == "Failed"
    assert ("stop", "cp-0") not in site.list_parts()
    site.members.all[1].before = lambda *_: 503
    site.members.all[0].objects["/health"] = {"health": "false"}
    site.living.remove("cp-1")
    steer(api, "retry")
    assert site.finish()["phase"] == "Succeeded" and site.done[-1][1]["members"].count("=") == 1
    assert "cp-1" not in site.workload.nodes and site.names["cp-1"] not in api.names("Machine")


def test_a_control_plane_that_is_left_out_is_stopped_only_after_the_last_check(api, site):
    site.restore("cp-0")
    assert site.run_until("answer").keys() == {"cp-0", "cp-1"}
    site.run_until("dismiss")
    assert all("finishedAt" in step or step["committed"] for step in stored().steps)
    assert site.finish()["phase"] == "Succeeded" and "cp-1" not in site.workload.nodes


def test_a_control_plane_whose_agent_was_never_installed_does_not_count_as_stopped(api, site):
    site.silence("cp-1")
    with write_transaction(locks.whole("default"), may_dial=False) as tx:
        machine = tx.require(Machine, "default", site.names["cp-1"])
        agents.forget_agent(tx, machine)
        agents.provide_ticket(tx, machine)
    site.restore("cp-0")
    assert 'etcd still runs on "cp-1"' in site.finish().get("message", "")
    assert ("stop", "cp-0") not in site.list_parts()


def test_a_restore_waits_for_no_stuck_update_and_no_broken_join(api, site):
    joining = Host(api.claim("cp-2", "KubeadmControlPlane/kcp")["bootstrap"])
    joining.get("data"), joining.get("kubeadm")
    start(api, "Reboot", "w-0", name="reboot")
    [values] = site.list_work().values()
    site.take_down()
    site.agents["w-0"].report(values, "success")
    site.restore()
    site.run_until("start")
    assert stored("reboot").ending["message"] == 'Operation "op" restores the cluster.'
    assert 'Operation "op" is restoring' in site.restore(name="twice", expect=409)["message"]


def test_a_cancel_after_the_stop_still_starts_the_cluster_and_a_second_gives_up(api, site):
    site.restore()
    site.run_until("stop")
    steer(api, "cancel")
    site.run_until("start")
    answer = site.workload.answer
    site.workload.answer = lambda m, path, *rest: (
        (500, {}) if path.endswith("/nodes") else answer(m, path, *rest)
    )
    assert "Cancel it to give up this step" in site.finish()["message"]
    assert site.list_parts()[-2:] == [("start", host) for host in PLANES]
    steer(api, "cancel")
    assert site.finish()["phase"] == "Cancelled" and not Cluster.objects.get().gate_closed_by
    site.workload.answer, count = answer, len(site.done)
    steer(api, "retry")
    assert site.finish()["phase"] == "Succeeded" and len(site.done) == count


def test_a_snapshot_that_does_not_fit_is_refused_by_name_before_a_host_hears_of_it(api, site, settings):
    def refusal():
        message = site.restore(expect=409)["message"]
        assert site.snapshot in message
        return message

    assert "must name its snapshot" in start(api, "Restore", expect=409)["message"]
    assert 'no snapshot "other"' in start(api, "Restore", expect=409, snapshot="other")["message"]
    for version in ("v1.35.0", "v1.32.9"):
        Snapshot.objects.update(kubernetes_version=version)
        assert f"of Kubernetes {version}" in refusal()
    Snapshot.objects.update(kubernetes_version="v1.33.4")

    file = settings.DATA_DIR / f"snapshots/default/demo/{site.snapshot}.data"
    whole = file.read_bytes()
    for words, damaged in (("truncated", whole[:-9]), ("altered", whole[:40] + b"?" + whole[41:])):
        file.write_bytes(damaged)
        site.restore(name=words)
        assert site.list_work() == {} and stored(words).phase == "Failed"
        assert site.snapshot in stored(words).message and words in stored(words).message
        lose_control_planes(site)
        assert words in reinitialize(api, 409, snapshot=site.snapshot)["message"]
    assert Cluster.objects.get().initialized_at

    for purpose, words in (("proxy", "rotation of the keys in demo-proxy"), ("ca", "of another cluster")):
        api.delete("Secret", f"demo-{purpose}")
        api.create(key_secret(f"demo-{purpose}", pki.generate_ca("other", 9, "ECDSA-P256")))
        assert words in refusal()
        Snapshot.objects.update(cluster_uid=Machine.objects.first().uid)


def test_a_snapshot_needs_the_key_that_its_secrets_are_encrypted_with(api, site):
    for keys in ("a", "ba", "b"):
        site.apply(plane=with_encryption(*keys))
        assert site.finish()["phase"] == "Succeeded"
        site.snapshot = site.take_snapshot() if keys == "a" else site.snapshot
        spec = {"clusterName": "demo", "type": "Restore", "snapshot": site.snapshot}
        reply = api.apply(
            manifest("Operation", "op", spec), query="dryRun=All", expect=200 if "a" in keys else 409
        )
    assert "encryption-provider-config lacks the key" in reply["message"]


def test_the_snapshot_that_is_being_restored_is_not_pruned(api, site):
    annotate(api, snapshots_kept="1")
    site.restore()
    later = site.take_snapshot()
    assert listed(api) == [site.snapshot, later]


def test_an_admin_restores_the_latest_snapshot(api, site):
    admin = Client()
    assert admin.login(username="root", password=logins.create_login("root", "admin"))
    address = action("restore", "demo", Cluster)
    assert site.snapshot in text(admin.get(address)) and site.list_work() == {}
    confirm(admin, address)
    assert site.finish()["phase"] == "Succeeded" and ("start", "cp-1") in site.list_parts()


def boot_first(site, name):
    """Returns the host, and the script that it runs just before kubeadm."""
    host = Host(site.api.claim(name, "KubeadmControlPlane/kcp")["bootstrap"])
    host.get("data")
    work()
    files = host.get("kubeadm")
    assert "DirAvailable--var-lib-etcd" in files
    return host, base64.b64decode(re.search(r"'(\S+)' \| base64 -d >\S+restore.sh", files)[1]).decode()


def start_first(site, host, script, name):
    post(f"{host.path}member", f"{name}=https://192.0.2.9:2380")
    assert download(host.path) == with_checksum(site.members.content)
    site.go_back(script.split()[-1])
    site.workload.before_handshake = lambda: None
    site.living = {name, "w-0", "w-1"}
    work(), work()


def lose_control_planes(site):
    def hang_up():
        raise ConnectionResetError

    site.workload.before_handshake = hang_up
    site.workload.drop_connections()
    site.agents = {name: agent for name, agent in site.agents.items() if name not in PLANES}


def test_the_first_new_control_plane_gets_the_snapshot_and_the_workers_stay(api, site):
    lose_control_planes(site)
    for body in ({"snapshot": ""}, {"snapshot": 7}, {"snapshots": site.snapshot}):
        reinitialize(api, 422, **body)
    reinitialize(api, 404, snapshot="other")
    [operation] = reinitialize(api, snapshot=site.snapshot)["operations"]
    name = operation["metadata"]["name"]
    site.apply(workers={"files": [{"path": "/etc/motd", "content": "hello"}]})
    host, script = boot_first(site, "cp-1")
    other = Host(api.claim("cp-0", "KubeadmControlPlane/kcp")["bootstrap"])
    other.get("data")
    assert download(other.path) == 403
    start_first(site, host, script, "cp-1")
    assert "nodeRef" not in site.machine("cp-1")["status"] and other.get("kubeadm", 503)
    host.report({"result": "success"})
    work(), work()
    assert stored(name).phase == "Succeeded" and download(host.path) == 403
    assert site.workload.nodes.keys() == site.living and other.get("kubeadm")
    site.finish()
    observe()
    assert {condition(site.machine(each), "NodeReady")["status"] for each in site.living} == {"True"}
    assert site.up_to_date("w-0")["status"] == "True" and not Event.objects.filter(reason="OperationFailed")


def test_another_host_takes_over_from_a_first_one_that_fails_and_its_report_may_be_lost(api, site):
    lose_control_planes(site)
    name = reinitialize(api, snapshot=site.snapshot)["operations"][0]["metadata"]["name"]
    work()
    assert stored(name).phase == "Blocked"
    failing, _ = boot_first(site, "cp-0")
    work()
    assert stored(name).phase == "Running"
    post(f"{failing.path}member", "cp-0=https://192.0.2.8:2380")
    failing.report({"result": "failure", "step": "kubeadm", "exitCode": 1})
    work()
    assert stored(name).phase == "Blocked" and "reset or delete" in stored(name).message
    api.reset(site.names["cp-0"])
    start_first(site, *boot_first(site, "cp-1"), "cp-1")
    assert download(failing.path) == 403 and stored(name).phase == "Running"
    Cluster.objects.update(initialized_at=F("initialized_at") - timedelta(minutes=6))
    work(), work()
    assert stored(name).phase == "Succeeded" and site.workload.nodes.keys() == site.living


def test_a_cluster_that_awaits_a_snapshot_starts_empty_only_when_that_is_asked_for(api, site):
    lose_control_planes(site)
    [operation] = reinitialize(api, snapshot=site.snapshot)["operations"]
    steer(api, "cancel", operation["metadata"]["name"])
    host = Host(api.claim("cp-0", "KubeadmControlPlane/kcp")["bootstrap"])
    host.get("data")
    assert "RestoreBlocked" in host.get("kubeadm", 503)
    assert f"restore snapshot {site.snapshot}" in str(reinitialize(api)["warnings"])
    host = Host(api.claim("cp-0", "KubeadmControlPlane/kcp")["bootstrap"])
    host.get("data")
    assert "restore.sh" not in host.get("kubeadm") and "nodeRef" not in site.machine("w-0")["status"]
    assert "has fetched init data" in site.restore(expect=409)["message"]


def lose_service(api, site, cluster):
    api.delete("Cluster", "demo")
    KeptKeys.objects.all().delete()
    Snapshot.objects.all().delete()
    lose_control_planes(site)
    api.create(manifest("Cluster", "demo", cluster["spec"], metadata={"annotations": OPTIONS}))
    site.apply()
    work()


def test_a_service_that_has_only_the_storage_brings_the_cluster_back(api, site, cluster):
    ca = api.key_pair("demo-ca")
    lose_service(api, site, cluster)
    assert listed(api) == [site.snapshot]
    site.restore()
    host, script = boot_first(site, "cp-0")
    assert api.key_pair("demo-ca") == ca
    start_first(site, host, script, "cp-0")
    site.living.remove("w-1")
    host.report({"result": "success"})
    work(), work()
    assert stored().phase == "Succeeded" and site.workload.nodes.keys() == {"cp-0", "w-0", "w-1"}


def rotate(purpose, *changes):
    """Begins to replace one key in the store alone, and takes that through these further stages."""
    with write_transaction(locks.whole("default"), may_dial=False) as tx:
        cluster = tx.require(Cluster, "default", "demo")
        key_rotation.begin(tx, cluster, {purpose: pki.generate_ca("new", 9, "ECDSA-P256")})
        for change in changes:
            change(tx, cluster)


UNTIL_DROPPING = (key_rotation.confirm_trust, key_rotation.switch_signers, key_rotation.drop_others)


def test_a_restore_during_a_rotation_tells_joining_hosts_of_both_cas(api, site):
    answer = site.workload.answer

    def publish(method, path, query, body, accept):
        if (method, path) != ("PATCH", CLUSTER_INFO):
            return answer(method, path, query, body, accept)
        site.workload.published_ca = read_cluster_ca(body["data"]["kubeconfig"])
        return 200, {}

    site.workload.answer = publish
    rotate(Purpose.CA, key_rotation.confirm_trust)
    site.workload.tls.load_verify_locations(cadata=api.key_pair("demo-ca").certificate)
    site.restore()
    assert site.finish()["phase"] == "Succeeded"
    assert site.workload.published_ca == api.key_pair("demo-ca").certificate


def test_a_snapshot_of_a_rotations_last_stage_brings_no_trust_in_an_old_ca_back(api, site):
    old = api.key_pair("demo-proxy").certificate
    rotate(Purpose.PROXY, *UNTIL_DROPPING)
    new = api.key_pair("demo-proxy").certificate
    site.workload.objects[EXTENSIONS] = {"data": {"requestheader-client-ca-file": old + new}}
    site.snapshot = site.take_snapshot()
    rotate(Purpose.PROXY, key_rotation.finish)
    site.restore()
    assert site.finish()["phase"] == "Succeeded"
    assert site.workload.objects[EXTENSIONS]["data"]["requestheader-client-ca-file"] == new


def test_a_new_service_takes_only_the_signing_keys_from_a_snapshot_of_a_rotation(api, site, cluster):
    ca = api.key_pair("demo-ca")
    rotate(Purpose.CA)
    site.snapshot = site.take_snapshot()
    lose_service(api, site, cluster)
    listed(api)
    site.restore()
    assert api.key_pair("demo-ca") == ca
    steer(api, "cancel")
    work()
    steer(api, "retry")


def test_a_new_service_refuses_a_snapshot_from_before_a_rotation(api, site, cluster):
    rotate(Purpose.PROXY, *UNTIL_DROPPING, key_rotation.finish)
    later = site.take_snapshot()
    lose_service(api, site, cluster)
    listed(api)
    assert "before a rotation of the keys in demo-proxy" in site.restore(expect=409)["message"]
    site.snapshot = later
    site.restore()
