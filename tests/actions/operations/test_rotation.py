"""RotateKeys against a stand-in cluster, whose TLS follows what the hosts are given."""

import base64
import json
import random
import re
from datetime import timedelta

import pytest
import yaml
from cryptography import x509

from bootstrap_api import pki
from bootstrap_api.actions.clusters import kept_keys, key_rotation
from bootstrap_api.actions.clusters.status import mark_uninitialized
from bootstrap_api.actions.operations import rotation_pods
from bootstrap_api.actions.requests.write import write_transaction
from bootstrap_api.actions.store import locks
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Cluster, KeptKeys, Machine
from bootstrap_api.render.inputs import KeyPair
from bootstrap_api.workload import drain, trust
from bootstrap_api.workload.access import read_cluster_ca, read_kubeconfig
from bootstrap_api.workload.members import CLUSTER_INFO
from tests.agents import Site
from tests.clients import (
    SHORTCUTS,
    condition,
    key_secret,
    kubeadm,
    machine,
    manifest,
    observe,
    secret,
    work,
    worker_fleet,
)
from tests.operations import start, steer, stored
from tests.stand_in import KUBEADM_CONFIG, encode

pytestmark = pytest.mark.slow

NAMES = ("demo-ca", "demo-etcd", "demo-proxy", "demo-sa")
EXTENSIONS = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"


class RotatingSite(Site):
    def __init__(self, api, workload):
        super().__init__(api, workload)
        self.tokens, self.evicted, self.budgets = [], [], set()
        self._answer_rest, workload.answer = workload.answer, self._answer_about_trust
        workload.objects[EXTENSIONS] = {"data": {}}

    def _answer_about_trust(self, method, path, query, body, accept):
        if (method, path) == ("PATCH", CLUSTER_INFO):
            self.workload.published_ca = read_cluster_ca(body["data"]["kubeconfig"])
        elif path == "/api/v1/secrets":
            return 200, {"items": list(self.tokens)}
        elif path == "/api/v1/configmaps":
            return 200, {"items": []}
        elif method == "PATCH" and path.endswith("/secrets/legacy"):
            self.tokens[0]["data"] = {}
        elif path.endswith("/eviction"):
            if (name := body["metadata"]["name"]) in self.budgets:
                return 429, {"details": {"causes": [{"message": "The disruption budget db needs 1"}]}}
            self.evicted.append(name)
            self.workload.pods = [each for each in self.workload.pods if each["metadata"]["name"] != name]
        elif "clusterrolebindings" not in path:
            return self._answer_rest(method, path, query, body, accept)
        return 200, {}

    def change_cluster(self, name, values):
        if values["step"] == "keys" and values["control-plane"]:
            self.workload.tls.load_verify_locations(cadata=values["ca"])
        elif values["step"] == "keys-server":
            self.workload.start(self.api.key_pair("demo-ca"))
            self.workload.drop_connections()

    def run_until(self, step, name="op"):
        """Lets the hosts succeed until the operation has begun this step, or has ended."""
        for _ in range(60):
            waiting, operation = self.list_work(), stored(name)
            if operation.finished_at or any(s["name"] == step and "startedAt" in s for s in operation.steps):
                return operation
            for host, values in waiting.items():
                self.succeed(host, values)
        raise AssertionError(operation.status)

    def begin(self, name="op"):
        start(self.api, "RotateKeys", name=name)
        return self.run_until("HandOutKubeconfigs", name)

    def complete(self, name="op"):
        steer(self.api, "continue", name)
        assert self.run_until("", name).phase == "Succeeded", stored(name).status

    def read_keys(self):
        return {name: self.api.key_pair(name) for name in NAMES}

    def stage(self):
        conditions = self.api.get("Cluster", "demo")["status"]["conditions"]
        return next((each["reason"] for each in conditions if each["type"] == "KeysRotating"), None)


@pytest.fixture
def site(api, cluster, workload):
    return RotatingSite(api, workload)


def issuer_of(certificate):
    return x509.load_pem_x509_certificate(certificate.encode()).issuer.rfc4514_string()


def read_snapshots_keys():
    return kept_keys.read_pairs(Transaction(), Cluster.objects.get())


def list_replaced(pairs):
    return key_rotation.list_replaced(Transaction(), Cluster.objects.get(), pairs)


def fetch_kubeconfig(api):
    return api.call("GET", f"{SHORTCUTS}/clusters/demo/kubeconfig")


def pod(name, owner="", policy="Always", volume="kube-root-ca.crt", **labels):
    metadata = {"namespace": "a", "name": name, "uid": name, "labels": labels}
    metadata["creationTimestamp"] = "2026-01-01T00:00:00Z"
    metadata["ownerReferences"] = [{"controller": True, "kind": "Any", "uid": owner}] * bool(owner)
    source = {"secret": {"secretName": volume}} if volume == "legacy" else {"configMap": {"name": volume}}
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    return {
        "metadata": metadata,
        "spec": {"restartPolicy": policy, "volumes": [source], "nodeSelector": {"secret": "yes"}},
        "status": status,
    }


def token_of(key_id):
    return {"token": encode(base64.urlsafe_b64encode(json.dumps({"kid": key_id}).encode()).decode() + ".x.y")}


def test_all_four_keys_are_replaced_and_what_reads_them_follows(api, site, workload):
    old, snapshot = site.read_keys(), read_snapshots_keys()
    inline = {"annotations": {"bootstrap-api/delivery": "inline"}}
    api.create(manifest("KubeadmConfig", "waiting", {}, metadata=inline))
    api.create(machine("waiting"))
    work()
    assert api.reason("Machine", "waiting", "DataUpToDate") == "UpToDate"

    start(api, "RotateKeys")
    site.run_until("TrustBoth")
    early = fetch_kubeconfig(api)
    assert "ends with the old ones" in early.headers["Warning"]
    assert issuer_of(read_kubeconfig(early.content).client.certificate) == "CN=kubernetes"

    assert "operation continue op" in site.run_until("HandOutKubeconfigs").message
    both = site.read_keys()
    assert all(len(pki.split_bundle(each.certificate)) == 2 for each in both.values())
    assert all(both[name].key == old[name].key for name in NAMES)
    assert workload.published_ca == both["demo-ca"].certificate
    handed_out = read_kubeconfig(fetch_kubeconfig(api).content)
    assert handed_out.ca_certificate == both["demo-ca"].certificate
    assert not list_replaced(snapshot)
    assert not any("PRIVATE KEY" in str(values) for _, values in site.done)

    site.complete()
    new = site.read_keys()
    for name in NAMES:
        assert new[name].certificate == pki.split_bundle(both[name].certificate)[1]
        pki.check_key_pair(new[name], is_ca=name != "demo-sa")
    assert (
        issuer_of(handed_out.client.certificate) == issuer_of(new["demo-ca"].certificate) != "CN=kubernetes"
    )
    assert workload.published_ca == new["demo-ca"].certificate
    assert [*workload.objects[EXTENSIONS]["data"].values()] == [new[n].certificate for n in NAMES[::2]]
    assert list_replaced(snapshot) == list(NAMES)
    assert {name for name, values in site.done if "PRIVATE KEY" in str(values)} == {"cp-0", "cp-1"}
    assert [v["step"] for name, v in site.done if name == "w-0"] == ["keys", "keys-kubelet", "keys"]
    assert site.stage() is None and KeptKeys.objects.count() == 1
    assert condition(site.machine("cp-0"), "UpToDate")["status"] == "True"
    work()
    pins = kubeadm(api.bootstrap("waiting")["data"])["JoinConfiguration"]["discovery"]["bootstrapToken"]
    assert pins["caCertHashes"] == [*pki.ca_hashes(new["demo-ca"].certificate)]
    assert "PRIVATE KEY" not in json.dumps([api.get(kind) for kind in ("Event", "Operation", "Machine")])


def test_a_supplied_kubeconfig_follows_and_old_secrets_cannot_come_back(api, site, workload):
    old = site.read_keys()
    supplied = secret("demo-kubeconfig", value=fetch_admins_kubeconfig(api))
    api.apply(supplied)
    earlier = [supplied, *(key_secret(name, pair) for name, pair in old.items())]
    earlier = [{**each, "type": api.get("Secret", each["metadata"]["name"]).get("type")} for each in earlier]

    site.begin()
    for each in earlier:
        assert "being replaced" in api.apply(each, expect=409)["message"]
    api.patch("Cluster", "demo", {"metadata": {"annotations": {"bootstrap-api/protect": "false"}}})
    assert "being replaced" in api.delete("Secret", "demo-ca", expect=409).json()["message"]
    site.complete()

    new = site.read_keys()
    access = read_kubeconfig(base64.b64decode(api.get("Secret", "demo-kubeconfig")["data"]["value"]))
    assert access.ca_certificate == new["demo-ca"].certificate
    assert issuer_of(access.client.certificate) == issuer_of(access.ca_certificate)
    both = KeyPair(new["demo-ca"].certificate + old["demo-ca"].certificate, new["demo-ca"].key)
    for each in (*earlier, {**key_secret("demo-ca", both), "type": earlier[1]["type"]}):
        assert "RotateKeys has replaced" in api.apply(each, expect=409)["message"]
    assert site.read_keys() == new


def fetch_admins_kubeconfig(api):
    return api.call("GET", f"{SHORTCUTS}/clusters/demo/kubeconfig?group=system:masters").content.decode()


def test_while_it_awaits_the_operator_workers_join_and_control_planes_wait(api, site):
    site.begin()
    api.apply(worker_fleet(replicas=3, version=site.version))
    site.boot("w-2", "MachineDeployment/md")
    late = api.register("cp-9", "control-plane", annotations={"bootstrap-api/delivery": "inline"})
    assert late["bootstrap"]["reason"] == "WaitingForTurn" and "rotate-keys" in late["bootstrap"]["message"]
    flags = {"apiServer": {"extraArgs": [{"name": "v", "value": "2"}]}}
    api.patch("KubeadmControlPlane", "kcp", {"spec": {"kubeadmConfigSpec": {"clusterConfiguration": flags}}})
    assert not site.list_work() and not site.list_work()
    [update] = (each for each in site.operations() if each["spec"]["type"] == "Update")
    assert "until the keys are replaced" in update["status"]["message"]

    site.complete()

    assert [v["step"] for name, v in site.done if name == "w-2"] == ["keys", "keys-kubelet", "keys"]
    assert "configure" not in {values["step"] for _, values in site.done}
    assert {values["step"] for values in (site.list_work() or site.list_work()).values()} == {"configure"}


@pytest.mark.parametrize(
    ("step", "stage"),
    [
        ("TrustBoth", "Trusting"),
        ("HandOutKubeconfigs", "Trusted"),
        ("RenewKubelet", "Issuing"),
        ("TrustNewOnly", "Dropping"),
    ],
)
def test_a_new_operation_goes_on_where_a_cancelled_one_stopped(api, site, step, stage):
    snapshot = read_snapshots_keys()
    if stage == "Trusting":
        start(api, "RotateKeys")
    elif site.begin() and stage != "Trusted":
        steer(api, "continue")
    site.run_until(step)
    steer(api, "cancel")
    assert site.run_until("").phase == "Cancelled" and site.stage() == stage
    trusted = site.read_keys()["demo-ca"].certificate
    assert not list_replaced(snapshot)

    if not site.begin("next").finished_at:
        site.complete("next")

    assert stored("next").phase == "Succeeded" and site.stage() is None
    assert (ca := site.read_keys()["demo-ca"].certificate) in trusted and issuer_of(ca) != "CN=kubernetes"
    assert "has taken over" in steer(api, "retry", expect=409)["message"]


def test_a_backup_from_the_wait_for_the_operator_reaches_a_cluster_that_has_finished(api, site, workload):
    site.begin()
    workload.start(key_rotation.find_lasting_ca(Transaction(), Cluster.objects.get()))
    workload.drop_connections()
    observe()
    assert not Cluster.objects.get().failing_since

    site.complete()


def test_a_host_that_fails_stops_it_and_a_retry_goes_on(api, site):
    site.begin()
    steer(api, "continue")
    site.run_until("IssueCertificates")
    [(name, values)] = site.list_work().items()
    site.agents[name].report(values, "failure", "no space left")
    assert not site.list_work() and stored().phase == "Failed" and "no space left" in stored().message

    steer(api, "retry")

    assert site.run_until("").phase == "Succeeded"
    assert [name for name, values in site.done if values.get("leaves")] == ["cp-0", "cp-1"]


def test_tokens_are_renewed_and_pods_are_restarted_before_a_server_changes(api, site, workload, monkeypatch):
    site.tokens = [{"metadata": {"namespace": "a", "name": "legacy"}, "data": token_of("old")}]
    workload.pods = [
        pod("web", "1"),
        pod("db", "2"),
        pod("mounts-token", "3", volume="legacy"),
        pod("no-client", "4", volume="settings"),
        pod("bare"),
        pod("job", "5", "Never"),
        pod("spared", "6", **{drain.LABEL: "skip"}),
    ]
    site.budgets, workload.retry_after = {"db"}, "9"
    assert re.findall(r'"a/([\w-]+)"', site.begin().message) == ["bare", "job", "spared", "legacy"]
    steer(api, "continue")

    site.run_until("RenewTokens")
    work()
    assert not site.tokens[0]["data"] and not site.evicted
    site.tokens[0]["data"] = token_of(pki.find_token_key_id(site.read_keys()["demo-sa"].certificate))
    site.run_until("RestartPods")
    assert not site.list_work() and 'PodDisruptionBudget "a/db"' in stored().message
    site.budgets.clear()
    site.run_until("DropOldKeys")
    assert not site.list_work() and "read their new tokens" in stored().message
    monkeypatch.setattr(rotation_pods, "_REREADING", timedelta())

    assert site.run_until("").phase == "Succeeded"
    assert site.evicted == ["web", "mounts-token", "db"]


def make(name, created_at, *, ready, ending=False):
    return trust.Client(drain.Pod("a", name, name, False, False, False, ending, ()), "o", created_at, ready)


def test_a_pod_that_is_unready_holds_up_the_others_only_for_a_while():
    pods = [make("well", 0, ready=True), make("broken", 0, ready=False)]
    assert rotation_pods.choose_pods(pods, 0, 0, has_settled=False) == ([], [pods[1].pod])
    assert rotation_pods.choose_pods(pods, 0, 0, has_settled=True) == ([pods[0].pod], [])
    assert rotation_pods.choose_pods(pods[1:], 0, 0, has_settled=True) == ([pods[1].pod], [])


@pytest.mark.parametrize("seed", range(20))
def test_a_workload_never_lacks_more_than_a_tenth_of_its_pods_or_one(seed):
    chance = random.Random(seed)
    size = chance.choice([1, 2, 3, 25])
    pods = {f"old-{n}": make(f"old-{n}", 0, ready=True) for n in range(size)}
    for turn in range(2000):
        for chosen in rotation_pods.choose_pods([*pods.values()], 0, size, has_settled=turn > 9)[0]:
            pods[chosen.name] = make(chosen.name, 0, ready=True, ending=True)
        live = [each for each in pods.values() if not each.pod.is_terminating]
        assert size - sum(each.is_ready for each in live) <= max(1, size // 10)
        some = chance.choice([*pods.values()])
        if len(live) < size and (chance.random() < 0.5 or len(pods) == 1):
            pods[f"new-{turn}"] = make(f"new-{turn}", 1, ready=False)
        elif some.pod.is_terminating:
            del pods[some.pod.name]
        elif some.created_at:
            pods[some.pod.name] = make(some.pod.name, 1, ready=True)
    assert all(name.startswith("new") for name in pods)


def set_flag(workload, component, name, value):
    settings = {component: {"extraArgs": [{"name": name, "value": value}]}}
    workload.objects[KUBEADM_CONFIG]["data"]["ClusterConfiguration"] += yaml.safe_dump(settings)


def test_what_the_cluster_has_against_it_ends_it_before_any_change(api, site, workload):
    keys = site.read_keys()
    start(api, "RotateKeys")
    assert "already" in start(api, "RotateKeys", name="second", expect=409)["message"]
    workload.add_node("stray")
    set_flag(workload, "apiServer", "client-ca-file", "/etc/own/ca.crt")
    set_flag(workload, "controllerManager", "root-ca-file", "/etc/kubernetes/pki/ca.crt")
    workload.objects["/openid/v1/jwks"] = {"keys": [{"kid": "another"}]}

    failed = site.run_until("")

    assert failed.phase == "Failed" and "root-ca-file" not in failed.message
    assert all(word in failed.message for word in ('"stray"', "client-ca-file", '"demo-sa"'))
    assert site.read_keys() == keys and not site.done and site.stage() is None


def test_a_retry_before_the_first_change_checks_the_cluster_again(api, site, workload):
    api.patch("Cluster", "demo", {"metadata": {"annotations": {"bootstrap-api/snapshots": "6h"}}})
    start(api, "RotateKeys")
    assert site.run_until("Snapshot").phase == "Blocked"  # the stand-in has no etcd
    steer(api, "cancel")
    work()
    api.patch("Cluster", "demo", {"metadata": {"annotations": {"bootstrap-api/snapshots": "off"}}})
    set_flag(workload, "apiServer", "client-ca-file", "/etc/own/ca.crt")

    steer(api, "retry")

    assert "client-ca-file" in site.run_until("TrustBoth").message and site.stage() is None


def test_a_control_plane_that_has_the_old_keys_in_its_data_is_waited_for(api, site):
    api.register("late", "control-plane", annotations={"bootstrap-api/delivery": "inline"})
    assert Machine.objects.filter(name="late").exclude(served_at=None).update(served_at="2020-01-01T00:00Z")
    start(api, "RotateKeys")
    assert not site.list_work() and '"late" has data with the old keys' in stored().message
    assert site.stage() is None

    api.reset("late")

    assert site.run_until("TrustBoth").phase == "Running"


def test_what_the_store_has_against_it_is_refused(api, site, workload):
    def refusal(*machines):
        return start(api, "RotateKeys", *machines, expect=409)["message"]

    assert "Leave out spec.machines" in refusal("w-0")
    ca = api.key_pair("demo-ca")
    workload.bearer, server = "abc", f"https://127.0.0.1:{workload.port}"
    api.apply(
        secret("demo-kubeconfig", value=pki.build_kubeconfig("d", server, ca.certificate, {"token": "abc"}))
    )
    assert 'token in Secret "demo-kubeconfig"' in refusal()
    api.patch("Secret", "demo-ca", {"data": {"tls.key": None}})
    assert '"demo-ca" has no tls.key' in refusal()
    api.patch("Cluster", "demo", {"metadata": {"annotations": {"bootstrap-api/agent": "false"}}})
    assert "would be locked out" in refusal()
    workload.add_node("stray", age=timedelta(hours=1))
    observe()
    assert '"stray"' in refusal()


def test_external_etcds_ca_is_left_alone(api, site, workload):
    workload.objects[KUBEADM_CONFIG]["data"]["ClusterConfiguration"] += "etcd: {external: {caFile: /ca}}\n"
    old = site.read_keys()

    site.begin()
    site.complete()

    assert [name for name, pair in site.read_keys().items() if pair == old[name]] == ["demo-etcd"]
    assert "etcd" not in str([values for _, values in site.done if values["step"] == "keys"])


@pytest.mark.parametrize("has_switched", [False, True])
def test_a_cluster_that_is_started_again_has_only_the_keys_that_sign(api, site, has_switched):
    snapshot = read_snapshots_keys()
    if site.begin() and has_switched:
        steer(api, "continue")
        site.run_until("IssueCertificates")
    before = site.read_keys()

    with write_transaction(locks.whole("default"), may_dial=False) as tx:
        mark_uninitialized(tx, tx.require(Cluster, "default", "demo"))

    assert site.stage() is None and not list_replaced(snapshot)
    assert site.read_keys() == {
        n: KeyPair(pki.split_bundle(p.certificate)[0], p.key) for n, p in before.items()
    }
