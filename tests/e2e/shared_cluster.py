"""One real API server on three real etcd members, which many tests adopt in turn."""

import shutil
import time
from contextlib import ExitStack

import pytest
import yaml

from tests.clients import QUICK_KEYS, VERSION, key_secret, manifest, work
from tests.control_plane import Client, StackedControlPlane, _obtain_certificate, join_token
from tests.e2e.service import free_port, until
from tests.stand_in import KUBEADM_CONFIG

NODES = "/api/v1/nodes"
PLANES = ("cp-0", "cp-1", "cp-2")
CONTROL_PLANE_ROLE = "node-role.kubernetes.io/control-plane"


class SharedCluster(StackedControlPlane):
    """Between two tests it loses its Nodes and gets its three etcd members back."""

    def __init__(self, api):
        self.port, self._etcd_flags = free_port(), {}
        api.apply(self.manifest())
        super().__init__(api.register("cp-0", "control-plane", config=QUICK_KEYS)["bootstrap"]["data"])
        names = [f"demo-{purpose}" for purpose in ("ca", "etcd", "proxy", "sa")]
        self._keys = [key_secret(name, api.key_pair(name)) for name in names]
        api.delete("Cluster", "demo")

    def manifest(self, **annotations):
        spec = {"controlPlaneEndpoint": {"host": "127.0.0.1", "port": self.port}}
        marks = {f"bootstrap-api/{key}": value for key, value in annotations.items()}
        return manifest("Cluster", "demo", spec, metadata={"annotations": marks})

    def _start(self, program, flags):
        if program == "etcd":  # which otherwise takes no change of members within five seconds of the last
            flags = self._etcd_flags[flags["name"]] = flags | {"strict-reconfig-check": "false"}
        return super()._start(program, flags)

    def hand_to(self, api):
        """Makes it Cluster "demo", which then looks as if the service had started it."""
        for path in (NODES, "/apis/certificates.k8s.io/v1/certificatesigningrequests"):
            self.api.delete(path).raise_for_status()
        self.api.delete("/api/v1/namespaces/default/pods?gracePeriodSeconds=0").raise_for_status()
        for name in PLANES:
            if name not in self.member_names() or self.etcd_members[name].poll() is not None:
                self.replace_member(name)
        self.publish_etcd(*PLANES)
        self.set_version(VERSION)
        api.apply(*self._keys, self.manifest(adopt="true"))
        work()
        api.apply(self.manifest())

    def set_version(self, version):
        settings = yaml.safe_load(self.api.get(KUBEADM_CONFIG).json()["data"]["ClusterConfiguration"])
        text = yaml.safe_dump(settings | {"kubernetesVersion": version})
        self.patch(KUBEADM_CONFIG, {"data": {"ClusterConfiguration": text}})
        for name in PLANES:
            self.mirror_pod(name, "kube-apiserver", f"registry.example/kube-apiserver:{version}")
        self.version = version

    def boot(self, answer, node_name=None, *, is_plane=False):
        """Does what the host's kubelet would: it gets a certificate, and makes its Node or takes it over."""
        name = node_name or answer["name"]
        with Client(self.url, self.ca_file, token=join_token(answer["bootstrap"]["data"])) as newcomer:
            _obtain_certificate(newcomer, name)
        self.add_node(name, is_plane=is_plane)
        return answer["machine"]["metadata"]["name"]

    def add_node(self, name, *, is_plane=False):
        metadata = {"name": name, "labels": {CONTROL_PLANE_ROLE: ""} if is_plane else {}}
        assert self.api.post(NODES, json={"metadata": metadata}).status_code in (201, 409)
        self.report_node(name, self.version)

    def node(self, name):
        return self.api.get(f"{NODES}/{name}").json()

    def node_names(self):
        return [node["metadata"]["name"] for node in self.nodes()]

    def replace_member(self, name):
        """Removes the member if etcd still has it, and adds an empty one of its name and address."""
        self.kill_member(name)
        for member in self.list_members():
            if member.get("name") == name:
                assert self.etcdctl("cp-0", "member", "remove", f"{member['ID']:x}")
        shutil.rmtree(self._etcd_flags[name]["data-dir"])
        self.etcd_members[name] = self._add_member(self._etcd_flags[name])

    def add_dead_namesake(self, name):
        """Adds a second member of this name, as a host at another address would have left behind."""
        flags, (clients, peers) = self._etcd_flags[name], (f"https://127.0.0.1:{free_port()}" for _ in "ab")
        urls = {key: clients if "client" in key else peers for key in flags if key.endswith("-urls")}
        self._add_member(flags | urls | {"data-dir": self.folder / f"namesake-{time.time_ns()}"}).kill()

    def _add_member(self, flags):
        name, own = flags["name"], flags["listen-peer-urls"]
        added = self.etcdctl("cp-0", "member", "add", name, f"--peer-urls={own}")["members"]
        peers = [each["peerURLs"][0] for each in added]
        initial = ",".join(f"{name if url == own else number}={url}" for number, url in enumerate(peers))
        process = super()._start(
            "etcd", flags | {"initial-cluster": initial, "initial-cluster-state": "existing"}
        )
        until(lambda: all(each.get("clientURLs") for each in self.list_members()), f"{name} to start")
        return process


@pytest.fixture(scope="module")
def _shared_once():
    with ExitStack() as stack:
        yield stack, []


@pytest.fixture
def real(api, _shared_once):
    stack, clusters = _shared_once
    if not clusters:
        clusters.append(stack.enter_context(SharedCluster(api)))
    clusters[0].hand_to(api)
    return clusters[0]
