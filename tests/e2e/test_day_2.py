"""A cluster's life after the join, against a real API server, real kubeadm and real etcd."""

from contextlib import suppress

import psutil
import pytest
import yaml

from bootstrap_api.models import Machine
from tests.clients import (
    QUICK_KEYS,
    SHORTCUTS,
    VERSION,
    condition,
    control_plane,
    manifest,
    observe,
    path,
    work,
    worker_fleet,
    workers_template,
)
from tests.control_plane import ControlPlane, StackedControlPlane
from tests.e2e.service import free_port, until
from tests.stand_in import KUBEADM_CONFIG

pytestmark = [pytest.mark.outside, pytest.mark.usefixtures("control_plane_programs")]

PLANE = "KubeadmControlPlane/kcp"
PODS = "/api/v1/namespaces/default/pods"
BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
DEPLOYMENTS, COREDNS = "/apis/apps/v1/namespaces/kube-system/deployments", "registry.k8s.io/coredns/coredns"
KUBE_PROXY = "/apis/apps/v1/namespaces/kube-system/daemonsets"
ROLE = "node-role.kubernetes.io/storage"


def demo(port, **annotations):
    spec = {"controlPlaneEndpoint": {"host": "127.0.0.1", "port": port}}
    marks = {f"bootstrap-api/{key}": value for key, value in annotations.items()}
    return manifest("Cluster", "demo", spec, metadata={"annotations": marks})


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def plane(api, port):
    """A running cluster whose KubeadmControlPlane has one Machine, claimed as cp-0."""
    api.apply(demo(port), control_plane(1))
    with ControlPlane(api.claim("cp-0", PLANE)["bootstrap"]["data"]) as plane:
        plane.report_node("cp-0")
        work()
        yield plane


def join(plane, answer, version=VERSION):
    plane.join(answer["bootstrap"]["data"], answer["name"])
    plane.report_node(answer["name"], version)
    work()
    return answer["machine"]["metadata"]["name"]


def machine_of(host):
    return Machine.objects.get(host=host).name


def node_names(plane):
    return [node["metadata"]["name"] for node in plane.nodes()]


def add_pod(plane, node, name, **metadata):
    plane.api.post("/api/v1/namespaces/default/serviceaccounts", json={"metadata": {"name": "default"}})
    spec = {"nodeName": node, "containers": [{"name": "main", "image": "none"}]}
    plane.api.create(PODS, {"metadata": {"name": name, **metadata}, "spec": spec})
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    plane.patch(f"{PODS}/{name}/status", {"status": status})


def add_guarded_pod(plane, node):
    """No disruption controller runs here, so this also writes the status that it would."""
    add_pod(plane, node, "database", labels={"app": "database"})
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "database"}}}
    plane.api.create(BUDGETS, {"metadata": {"name": "keep-one"}, "spec": spec})
    counts = {"disruptionsAllowed": 0, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1}
    plane.patch(f"{BUDGETS}/keep-one/status", {"status": {"observedGeneration": 1, **counts}})


def edit_kubeadm_config(plane, edit):
    settings = yaml.safe_load(plane.api.get(KUBEADM_CONFIG).json()["data"]["ClusterConfiguration"])
    plane.patch(KUBEADM_CONFIG, {"data": {"ClusterConfiguration": yaml.safe_dump(settings | edit)}})


def test_what_is_shown_follows_the_cluster(api, plane):
    api.apply(workers_template(), worker_fleet(replicas=1))
    work()
    worker = join(plane, api.claim("w"))
    assert api.get("Cluster", "demo")["status"]["version"] == VERSION
    assert api.reason("Cluster", "demo", "CertificatesExpiring") == "NotExpiring"
    status, real = api.get("Machine", worker)["status"], plane.api.get("/api/v1/nodes/w").json()["status"]
    assert (status["nodeInfo"], status["addresses"]) == (real["nodeInfo"], real["addresses"])

    plane.report_node("w", ready="False")
    observe()
    assert [api.reason("Machine", worker, type_) for type_ in ("Ready", "NodeReady")] == [
        "NodeJoined",
        "NodeNotReady",
    ]

    plane.stop_api_server()
    observe()
    assert condition(api.get("Cluster", "demo"), "WorkloadReachable")["status"] == "False"
    assert condition(api.get("Machine", worker), "NodeReady")["status"] == "Unknown"
    plane.restart_api_server()
    observe()
    assert api.reason("Cluster", "demo", "WorkloadReachable") == "Reachable"

    held = api.register("late", version="v1.36.0")["bootstrap"]
    assert held["reason"] == "VersionSkew" and "v1.36.0" in held["message"] and VERSION in held["message"]

    # As `kubeadm upgrade` leaves it. The KubeadmControlPlane still has the old version.
    edit_kubeadm_config(plane, {"kubernetesVersion": "v1.35.0"})
    plane.mirror_pod("cp-0", "kube-apiserver", "registry.example:5000/kube-apiserver:v1.35.0")
    for node in ("cp-0", "w"):
        plane.report_node(node, "v1.35.0")
    observe()
    assert api.reason("Machine", worker, "UpToDate") == "OtherVersion"
    api.apply(worker_fleet(replicas=2, version="v1.35.0"))
    work()
    assert api.claim("w2")["bootstrap"]["ready"]
    api.apply(control_plane(1, version="v1.35.0"))
    work()
    assert {api.reason("Machine", name, "UpToDate") for name in (worker, machine_of("cp-0"))} == {"UpToDate"}
    shown = api.get("KubeadmControlPlane", "kcp")["status"]
    assert (shown["version"], shown["replicas"]) == ("v1.35.0", 1)

    plane.api.delete("/api/v1/nodes/w")
    observe()
    ready = condition(api.get("Machine", worker), "Ready")
    assert (ready["status"], ready["reason"]) == ("False", "NodeDeleted")
    assert api.get("MachineDeployment", "md")["status"]["readyReplicas"] == 0


def test_a_new_control_plane_runs_the_new_version_and_flags(api, plane):
    def proxy_image():
        return plane.api.get(f"{KUBE_PROXY}/kube-proxy").json()["spec"]["template"]["spec"]["containers"][0][
            "image"
        ]

    labels, container = (
        {"app": "proxy"},
        {"name": "kube-proxy", "image": f"registry.example/kube-proxy:{VERSION}"},
    )
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    plane.api.create(KUBE_PROXY, {"metadata": {"name": "kube-proxy"}, "spec": spec})
    template["spec"] = {"containers": [{"name": "coredns", "image": f"{COREDNS}:v1.12.0"}]}
    plane.api.create(DEPLOYMENTS, {"metadata": {"name": "coredns"}, "spec": spec})
    edit_kubeadm_config(plane, {"apiServer": {"extraArgs": [{"name": "audit-log-maxsize", "value": "5"}]}})

    flag = {"apiServer": {"extraArgs": [{"name": "audit-log-maxage", "value": "30"}]}}
    config = {"clusterConfiguration": QUICK_KEYS["clusterConfiguration"] | flag}
    api.apply(control_plane(1, version="v1.34.5", kubeadmConfigSpec=config))
    assert api.claim("cp-1", PLANE)["bootstrap"]["reason"] == "WaitingForKubeadmConfig"
    work()
    work()
    plane.join(api.claim("cp-1", PLANE)["bootstrap"]["data"], "cp-1")
    disk, new = plane.disks["cp-1"], machine_of("cp-1")
    disk.run_phases("join", "control-plane-prepare all")  # before the service deletes the token
    plane.report_node("cp-1", "v1.34.5")
    plane.mirror_pod("cp-1", "kube-apiserver", "registry.example/kube-apiserver:v1.34.5")
    work()

    [server] = disk.load("/etc/kubernetes/manifests/kube-apiserver.yaml")["spec"]["containers"]
    assert server["image"].endswith("/kube-apiserver:v1.34.5")
    assert {"--audit-log-maxage=30", "--audit-log-maxsize=5"} <= set(server["command"])
    assert api.reason("Machine", new, "UpToDate") == "UpToDate"
    assert proxy_image().endswith(VERSION)

    # This etcd is not under the cluster's CA. Declared as external, it is left alone.
    edit_kubeadm_config(plane, {"etcd": {"external": {"endpoints": ["https://127.0.0.1:1"]}}})
    assert "last control plane whose Node" in api.retire("cp-0", expect=409)["message"]
    plane.patch("/api/v1/nodes/cp-1", {"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}})
    plane.patch("/api/v1/nodes/cp-1/status", {"status": {"images": [{"names": [f"{COREDNS}:v1.12.1"]}]}})
    api.retire("cp-0")
    work()
    observe()
    assert (api.names("Machine"), node_names(plane)) == ([new], ["cp-1"])
    [dns] = plane.api.get(f"{DEPLOYMENTS}/coredns").json()["spec"]["template"]["spec"]["containers"]
    assert dns["image"] == f"{COREDNS}:v1.12.1"
    assert proxy_image() == "registry.example/kube-proxy:v1.34.5"


def test_a_worker_gets_its_labels_and_is_drained_within_its_budget(api, plane):
    theirs, ours = (
        {"key": "theirs", "effect": "NoSchedule"},
        {"key": "ours", "value": "1", "effect": "NoExecute"},
    )
    join(plane, api.register("w", labels={ROLE: "", "rack": "7"}))
    plane.patch("/api/v1/nodes/w", {"metadata": {"labels": {"theirs": "x"}}, "spec": {"taints": [theirs]}})
    api.patch("Machine", "w", {"spec": {"taints": [{**ours, "propagation": "Always"}]}})
    work()
    node = plane.api.get("/api/v1/nodes/w").json()
    assert node["metadata"]["labels"].keys() == {"kubernetes.io/hostname", "theirs", ROLE}
    assert node["spec"]["taints"] == [theirs, ours]
    api.patch("Machine", "w", {"metadata": {"labels": {ROLE: None}}, "spec": {"taints": None}})
    work()
    node = plane.api.get("/api/v1/nodes/w").json()
    assert (node["metadata"]["labels"].keys(), node["spec"]["taints"]) == (
        {"kubernetes.io/hostname", "theirs"},
        [theirs],
    )

    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1", "controller": True}
    add_pod(plane, "w", "agent", ownerReferences=[owner])
    add_pod(plane, "w", "web")
    add_guarded_pod(plane, "w")
    api.retire("w")
    work()
    blocked = condition(api.get("Machine", "w"), "Retiring")
    assert blocked["reason"] == "Draining" and 'PodDisruptionBudget "default/keep-one"' in blocked["message"]
    assert plane.api.get("/api/v1/nodes/w").json()["spec"]["unschedulable"]
    pods = [pod["metadata"] for pod in plane.api.get(PODS).json()["items"]]
    assert [pod["name"] for pod in pods if "deletionTimestamp" in pod] == ["web"]

    api.patch("Machine", "w", {"spec": {"deletion": {"nodeDrainTimeoutSeconds": 1}}})
    until(lambda: work() or "w" not in api.names("Machine"), "the drain's timeout")
    assert node_names(plane) == ["cp-0"]


def test_a_deleted_cluster_comes_back_and_a_lost_one_starts_again(api, plane, port):
    def reinitialize(expect):
        api.call("POST", f"{SHORTCUTS}/clusters/demo/reinitialize", {"confirm": "demo"}, expect)

    ca = api.key_pair("demo-ca")
    api.apply(demo(port, protect="true"))
    api.delete("Cluster", "demo", expect=409)
    api.apply(demo(port))
    api.delete("Cluster", "demo")
    api.apply(demo(port, adopt="true"), control_plane(1))
    work()
    work()
    join(plane, api.claim("cp-1", PLANE))
    join(plane, api.register("w"))
    assert api.reason("Machine", "w") == "NodeJoined"

    api.apply(demo(port))
    reinitialize(409)
    plane.stop_api_server()
    reinitialize(200)
    assert api.reason("Machine", "w") == "WaitingForControlPlane"
    with ControlPlane(api.bootstrap("cp-1")["data"], "cp-1") as second:
        work()
        assert second.ca_file.read_text() == ca.certificate
        join(second, api.register("w"))
        assert {api.reason("Machine", name) for name in api.names("Machine")} == {"NodeJoined"}


def test_control_planes_leave_a_real_etcd_through_kills_of_the_service(make_service):
    service = make_service(BOOTSTRAP_API_TOKEN_TTL="20").start()
    service.apply(yaml.safe_dump(demo(1)).encode()).raise_for_status()

    def register(name):
        body = {"name": name, "role": "control-plane", "version": VERSION, "config": QUICK_KEYS}
        return service.request("POST", f"{SHORTCUTS}/clusters/demo/machines?wait=60", json=body).json()[
            "bootstrap"
        ]["data"]

    def read(name, type_):
        return condition(service.request("GET", path("Machine", name)).json(), type_) or {}

    def retire(name, query=""):
        return service.request("POST", f"{SHORTCUTS}/machines/{name}/retire?{query}")

    def await_end(name):
        until(lambda: service.request("GET", path("Machine", name)).status_code == 404, f"{name} to go", 180)
        assert name not in node_names(plane)
        assert plane.etcdctl("cp-0", "put", "healthy", "yes")
        return plane.member_names()

    def kill_at(step):
        state = until(lambda: (seen := read("cp-1", "Retiring")).get("reason") == step and seen, step, 180)
        for process in [psutil.Process(service.process.pid), *service.descendants()]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        service.process.wait()
        return state["message"]

    with StackedControlPlane(register("cp-0")) as plane:
        for name in ("cp-1", "cp-2"):
            plane.join(register(name), name)
        for name in plane.etcd_members:
            plane.report_node(name)
            until(lambda name=name: read(name, "Ready").get("status") == "True", f"{name} to join")
        plane.publish_etcd(*plane.etcd_members)

        plane.kill_member("cp-2")
        refusal = retire("cp-1")
        assert refusal.status_code == 409 and "would lose its quorum" in refusal.json()["message"]
        assert retire("cp-2", "force=true").status_code == 202
        assert await_end("cp-2") == ["cp-0", "cp-1"]

        # Each step of the live one is held up, so that the service is sure to die in it.
        patch = {"spec": {"deletion": {"nodeDeletionTimeoutSeconds": 0}}}
        headers = {"Content-Type": "application/merge-patch+json"}
        service.request("PATCH", path("Machine", "cp-1"), json=patch, headers=headers).raise_for_status()
        add_guarded_pod(plane, "cp-1")
        volume = {"name": "kubernetes.io/csi/example.com^disk", "devicePath": ""}
        plane.patch("/api/v1/nodes/cp-1/status", {"status": {"volumesAttached": [volume]}})
        plane.patch("/api/v1/nodes/cp-1", {"metadata": {"finalizers": ["example.com/hold"]}})
        plane.api.delete("/api/v1/namespaces/kube-system/pods?gracePeriodSeconds=0")
        ids = {m["name"]: m["ID"] for m in plane.list_members()}
        if plane.etcdctl("cp-0", "endpoint", "status")[0]["Status"]["leader"] == ids["cp-0"]:
            plane.etcdctl("cp-0", "move-leader", f"{ids['cp-1']:x}")
        plane.stop_api_server()
        assert retire("cp-1").status_code == 202
        kill_at("Cordoning")
        plane.restart_api_server()
        service.start()
        assert "keep-one" in kill_at("Draining")
        plane.api.delete(f"{PODS}/database?gracePeriodSeconds=0")
        service.start()
        assert volume["name"] in kill_at("DetachingVolumes")
        plane.patch("/api/v1/nodes/cp-1/status", {"status": {"volumesAttached": None}})
        service.start()
        assert "member remove" in kill_at("RemovingEtcdMember")
        plane.publish_etcd("cp-0", "cp-1")
        service.start()
        kill_at("DeletingNode")
        plane.patch("/api/v1/nodes/cp-1", {"metadata": {"finalizers": None}})
        service.start()
        assert await_end("cp-1") == ["cp-0"]
        assert retire("cp-0").status_code == 409
        ended = [each["status"] for each in service.request("GET", path("Operation")).json()["items"]]
        assert [(each["phase"], len(each["steps"])) for each in ended] == [("Succeeded", 5)] * 2
