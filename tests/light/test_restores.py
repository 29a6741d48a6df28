"""Clusters that get their data back from a snapshot."""

import json
import shutil
import threading
import time
from contextlib import suppress

import pytest
import requests

from tests.e2e.service import until
from tests.guests.images import SHELL_IMAGE
from tests.guests.site import CLUSTER, find_condition
from tests.light.upgrades import LONG

pytestmark = [pytest.mark.outside, pytest.mark.light, pytest.mark.life]

MAPS = "/api/v1/namespaces/default/configmaps"
PLANE = "node-role.kubernetes.io/control-plane"


class Watcher(threading.Thread):
    """Follows the ConfigMaps as an informer does: it lists them again only when it is told that it must."""

    def __init__(self, site):
        super().__init__(daemon=True)
        self._workload, self._stopped, self._version, self.names = site.workload, threading.Event(), "", set()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self.join()

    def run(self):
        while not self._stopped.wait(0.5):
            with suppress(requests.RequestException):
                self._watch() if self._version else self._list()

    def _list(self):
        (reply := self._workload.get(MAPS, timeout=5)).raise_for_status()
        self.names = {each["metadata"]["name"] for each in reply.json()["items"]}
        self._version = reply.json()["metadata"]["resourceVersion"]

    def _watch(self):
        query = {"watch": "true", "resourceVersion": self._version, "timeoutSeconds": 5}
        with self._workload.get(MAPS, params=query, stream=True, timeout=10) as reply:
            reply.raise_for_status()
            for event in map(json.loads, reply.iter_lines()):
                if event["type"] == "ERROR":
                    self._version = "" if event["object"]["code"] == 410 else self._version
                    return
                metadata = event["object"]["metadata"]
                (self.names.discard if event["type"] == "DELETED" else self.names.add)(metadata["name"])
                self._version = metadata["resourceVersion"]


def list_names(keeper, kind):
    return sorted(each["metadata"]["name"] for each in keeper.get(kind))


def take_snapshot(keeper):
    keeper.run(f"bootstrap-api snapshot create {CLUSTER} --wait")
    return json.loads(keeper.run(f"bootstrap-api snapshot list {CLUSTER} -o json"))["snapshots"][-1]["name"]


def start_pod(keeper):
    """Returns a function that tells which container runs it."""
    keeper.site.wait_for_object("/api/v1/namespaces/default/serviceaccounts/default")
    keeper.kubectl(f"run shop --image {keeper.site.registry}/{SHELL_IMAGE} -- sleep 99999")
    keeper.kubectl("wait pod shop --for condition=Ready --timeout 300s")
    return lambda worker: worker.run("pgrep -f '^sleep 99999$'")


def write_data(keeper, name, fleet=None):
    command = f"add {name} --from {CLUSTER}-{fleet}" if fleet else f"data {name}"
    keeper.run(f"bootstrap-api machine {command} --cluster {CLUSTER} >{name}.user-data")


def retire(keeper, name, options=""):
    keeper.run(f"bootstrap-api machine retire {name} --cluster {CLUSTER} --yes {options}")


def assert_agreement(keeper, hosts):
    """Each host has a Machine and a Node that is ready, and there is no other of either."""
    for host in hosts:
        keeper.site.wait_for_node(host)
    names = sorted(host.name for host in hosts)
    assert list_names(keeper, "nodes") == names
    until(lambda: all(is_ready(keeper, name) for name in names), "the Machines", LONG)
    for node in keeper.get("nodes"):
        is_tainted = any(taint["key"] == PLANE for taint in node["spec"].get("taints", ()))
        assert (
            (PLANE in node["metadata"]["labels"]) == is_tainted == node["metadata"]["name"].startswith("cp")
        )
    for kind in ("NodesHaveMachines", "EtcdMembersHealthy"):
        until(lambda kind=kind: not find_condition(keeper.site.cluster(), kind), kind, 120)


def is_ready(keeper, name):
    return find_condition(keeper.find_machine(name), "NodeReady").get("status") == "True"


def restore_in_place(keeper, hosts, find_process):
    process = find_process(hosts["worker-0"])
    keeper.kubectl("create configmap kept")
    snapshot = take_snapshot(keeper)
    with Watcher(keeper.site) as watcher:
        until(lambda: "kept" in watcher.names, "the watcher's list")
        keeper.kubectl("delete configmap kept")
        keeper.kubectl("create configmap later")
        until(lambda: watcher.names == {"kube-root-ca.crt", "later"}, "the watcher's events")
        began = time.monotonic()
        keeper.run(f"bootstrap-api snapshot restore {CLUSTER} --wait --yes")
        for host in hosts.values():
            keeper.site.wait_for_node(host)
        print(f"From `snapshot restore` to Ready: {time.monotonic() - began:.0f} s.")
        keeper.assert_done("Restore")
        until(lambda: watcher.names == {"kube-root-ca.crt", "kept"}, "the watcher's new list", 120)
    assert find_process(hosts["worker-0"]) == process
    for plane in (host for name, host in hosts.items() if name.startswith("cp")):
        assert plane.run("grep -alF default/later /var/lib/etcd/*/snap/db").startswith(
            "/var/lib/etcd/replaced-"
        )
    assert_agreement(keeper, hosts.values())
    return snapshot


def restore_on_new_hosts(keeper, hosts, find_process):
    """The first has the name of a lost one, whose Node is in the snapshot."""
    site, worker = keeper.site, hosts["worker-0"]
    process = find_process(worker)
    take_snapshot(keeper)
    for name in ("cp-0", "cp-1", "cp-2"):
        hosts.pop(name).stop()
        shutil.rmtree(site.folder / name)
    began = time.monotonic()
    keeper.run(f"bootstrap-api cluster reinitialize {CLUSTER} --yes")
    write_data(keeper, "cp-1")
    for lost, new in (("cp-0", "cp-3"), ("cp-2", "cp-4")):
        retire(keeper, lost)
        write_data(keeper, new, "control-plane")
    hosts["cp-1"] = keeper.boot("cp-1")
    keeper.wait_until(lambda status: "committed" in status["steps"][-1] or "finishedAt" in status, "Restore")
    hosts |= {name: keeper.boot(name) for name in ("cp-3", "cp-4")}
    keeper.assert_done("Restore")
    site.wait_for_node(worker)
    print(f"From `cluster reinitialize` to the worker's Ready: {time.monotonic() - began:.0f} s.")
    keeper.run(f"bootstrap-api wait {CLUSTER}")
    assert_agreement(keeper, hosts.values())
    assert "kept" in list_names(keeper, "configmaps") and find_process(worker) == process
    keeper.kubectl("wait pod shop --for condition=Ready")
    assert (
        keeper.kubectl("exec shop -- echo open") == "open\n" and site.run_pod(worker, "echo new") == "new\n"
    )
    tokens = "secrets -n kube-system --field-selector type=bootstrap.kubernetes.io/token"
    until(lambda: not keeper.get(tokens), "the end of all join tokens", 180)


def restore_without_quorum(keeper, hosts, snapshot):
    """No host of the snapshot is left. Two control planes are dead, and the third has lost its data."""
    hosts.pop("worker-0").stop()
    retire(keeper, "worker-0", "--force --wait")
    write_data(keeper, "worker-1", "workers")
    hosts["worker-1"] = keeper.boot("worker-1")
    keeper.run(f"bootstrap-api wait {CLUSTER}")
    keeper.kubectl("delete configmap kept")
    survivor, dead = "cp-4", ("cp-1", "cp-3")
    for name in dead:
        hosts.pop(name).stop()
    hosts[survivor].run("rm -r /var/lib/etcd/member")
    keeper.run(f"bootstrap-api snapshot restore {CLUSTER} {snapshot} --machine {survivor} --yes")
    keeper.wait_until(
        lambda status: "finishedAt" in status or "StartRestored" in status["message"], "Restore"
    )
    keeper.site.service.process.kill()
    keeper.site.restart_service()
    keeper.assert_done("Restore")
    assert "kept" in list_names(keeper, "configmaps")
    assert_agreement(keeper, hosts.values())
    assert not set(dead) & set(keeper.list_machines())


def test_data_comes_back_in_place_on_new_control_planes_and_without_a_quorum(keeper):
    hosts = keeper.create_cluster(3, 1)
    find_process = start_pod(keeper)
    snapshot = restore_in_place(keeper, hosts, find_process)
    restore_on_new_hosts(keeper, hosts, find_process)
    restore_without_quorum(keeper, hosts, snapshot)
    keeper.look_everywhere()


def test_a_laptop_restores_in_place_renews_and_restores_onto_a_wiped_host(site, laptop):
    worker, plane = laptop.boot("worker"), laptop.boot("plane")
    workers = [laptop.admit(worker)]
    laptop.describe_cluster([laptop.admit(plane, bastion=worker)], workers)
    laptop.up()
    laptop.kubectl("create configmap kept")
    take_snapshot(laptop)
    laptop.kubectl("delete configmap kept")
    laptop.run(f"bootstrap-api snapshot restore {CLUSTER}")
    laptop.kubectl("get configmap kept")

    assert "Succeeded" in laptop.run(f"bootstrap-api cluster renew {CLUSTER} 2>&1")
    kubelet = worker.run("pidof kubelet")
    plane.stop()
    plane.start(site.image, "")
    laptop.known_hosts.write_text(laptop.known_hosts.read_text().splitlines(keepends=True)[0])
    laptop.admit(plane, bastion=worker)
    laptop.run(f"bootstrap-api cluster reinitialize {CLUSTER}")
    assert "is Ready: 2 Nodes" in laptop.up()
    laptop.kubectl("get configmap kept")
    assert worker.run("pidof kubelet") == kubelet
