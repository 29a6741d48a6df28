"""Fills a new store, through the HTTP API, with every kind and every state of a machine."""

import re
from datetime import timedelta
from unittest import mock

import yaml
from django.contrib.auth.models import User
from django.test import Client

from bootstrap_api.actions.kinds.registry import KINDS
from bootstrap_api.actions.service import api_tokens
from bootstrap_api.actions.store import history
from bootstrap_api.models import InitLock, KeptKeys
from tests.addons import config_map, item, resource_set
from tests.agents import Agent
from tests.clients import (
    QUICK_KEYS,
    SHORTCUTS,
    STUB,
    Api,
    Host,
    manifest,
    observe,
    path,
    secret,
    token_in,
    work,
    worker_fleet,
    workers_template,
)
from tests.hosts import racks
from tests.manual import read_example
from tests.snapshots import SNAPSHOTS, Members, listed, take

_HOST_FILES = ("meta-data", "user-data", "network-config", "vendor-data", "data", "kubeadm")


def fill(workload):
    """Returns the API tokens by role, and the (role, URL) of all that can then be read."""
    tokens = {role: api_tokens.create_api_token(f"throwaway-{role}", role) for role in ("admin", "viewer")}
    tokens["registrar"] = api_tokens.create_api_token("throwaway-registrar", "registrar", cluster="demo")
    tokens["team"] = api_tokens.create_api_token("throwaway-team", "viewer", "edge", expires="30d")
    User.objects.create_superuser("admin", password="THROWAWAY")
    api = Api(tokens["admin"])
    _start_cluster(api, workload)
    hosts = [*_add_machines(api, workload), *_add_fleets(api)]
    Api(tokens["registrar"]).register("by-registrar", configTemplate="workers")
    _add_topology(api)
    racked = _add_hosts(api)
    _add_snapshot(api, workload)
    _add_later_life(api, workload)
    agents = _add_agents(api, workload)
    api.apply(resource_set("cni", "cni"), config_map("cni", item("Namespace", "cni")))
    with mock.patch.object(history, "KEPT", timedelta()):  # which keeps the dump small
        history.prune_history()
    api.delete("Machine", "deleted")
    work()
    assert all(kind.model.objects.exists() for kind in KINDS), "a new kind belongs in here"
    assert InitLock.objects.exists() and KeptKeys.objects.exists()

    urls = [f"{SHORTCUTS}/machines/{name}/bootstrap-data" for name in api.names("Machine")]
    urls += [
        f"{SHORTCUTS}/{fleet}/bootstrap-data" for fleet in ("machinedeployments/md", "machinepools/pool")
    ]
    urls += [path(kind.schema.kind, namespace="") for kind in KINDS]
    urls += [
        path(kind, name, version="v1beta1")
        for kind, name in (("KubeadmConfig", "joined"), ("Cluster", "demo"))
    ]
    return tokens, [
        *(("", host.path + file) for host in hosts for file in ("meta-data", "user-data", "data")),
        *(("", racked.path + file) for file in _HOST_FILES),
        *(("", f"{agent.path}work") for agent in agents),
        *(("admin", f"{SNAPSHOTS}/{name}/data") for name in listed(api)),
        *(("admin", url) for url in [*urls, SNAPSHOTS, f"{SHORTCUTS}/machines/never-booted/script"]),
        *(("team", path("Cluster", namespace=namespace)) for namespace in ("edge", "default")),
        *(("viewer", url) for url in (path("KubeadmConfig", "joined"), path("Secret"))),
        *(
            ("registrar", f"{SHORTCUTS}/machines/{name}/bootstrap-data")
            for name in ("by-registrar", "joined")
        ),
    ]


def _start_cluster(api, workload):
    api.create(
        manifest("Cluster", "demo", {"controlPlaneEndpoint": {"host": "127.0.0.1", "port": workload.port}})
    )
    api.register("cp-0", "control-plane", config=QUICK_KEYS)
    workload.start(api.key_pair("demo-ca"))
    workload.add_node("cp-0")
    work()


def _add_machines(api, workload):
    api.create(secret("typed", k="naïve ☃"))
    files = [{"path": "/etc/typed", "contentFrom": {"secret": {"name": "typed", "key": "k"}}}]
    config = {"files": files, "users": [{"name": "user", "passwd": "THROWAWAY"}]}
    workload.join(token_in(api.register("joined", config=config)["bootstrap"]["data"]), "joined")
    api.register("cp-1", "control-plane", config=QUICK_KEYS)
    api.register("ignition", config={"format": "ignition"})
    api.register("revoked")
    api.call("DELETE", f"{SHORTCUTS}/machines/revoked/token")
    api.register("deleted")

    hosts = [
        Host(api.register(name, annotations=STUB)["bootstrap"]) for name in ("called", "reported", "failed")
    ]
    for host in hosts:
        host.get("data")
    hosts[1].report({"result": "success"})
    hosts[2].report({"result": "failure", "step": "kubeadm", "exitCode": 1, "output": "boom"})
    api.register("never-booted", annotations=STUB)
    return hosts


def _add_fleets(api):
    api.apply(
        workers_template(),
        worker_fleet(replicas=2),
        worker_fleet("MachineSet", "set", replicas=0),
        manifest("KubeadmConfig", "workers", {}),
        worker_fleet("MachinePool", "pool", metadata={"annotations": STUB}),
    )
    api.claim("claimed")
    fleet, pool = (
        Host(api.call("GET", f"{SHORTCUTS}/{each}").json()["bootstrap"])
        for each in ("machinedeployments/md", "machinepools/pool")
    )
    claim = Client().post(fleet.path + "claim", {"id": "a-host"}, "application/json").json()
    return [pool, Host({"data": "", **claim})]


def _add_hosts(api):
    """One Host has booted under a HostProfile, one has no fleet, and an unknown one has called."""
    network = {"version": 2, "ethernets": {"eno1": {"addresses": ["192.0.2.11/24"]}}}
    api.apply(
        manifest("HostProfile", "stock", {"install": "packages"}),
        worker_fleet(name="rack", replicas=1, template={"annotations": {"bootstrap-api/profile": "stock"}}),
        racks.host("racked", "MachineDeployment/rack", ids=[racks.MAC], network=network, values={"a": "b"}),
        racks.host("waiting", "MachineDeployment/absent"),
    )
    racks.calling(api, "unknown").get("meta-data", 404)
    host = racks.calling(api)
    for file in _HOST_FILES:
        host.get(file)
    return host


def _add_snapshot(api, workload):
    answer, members = workload.answer, Members(api, workload)
    assert take(api, "snapshot").phase == "Succeeded"
    members.stop()
    workload.answer = answer


def _add_agents(api, workload):
    """Two Hosts that are reached by SSH have joined with agents, and an Update of their fleet has begun."""
    options = {**STUB, "bootstrap-api/agent": "true", "bootstrap-api/profile": "kept"}
    fleet = worker_fleet(name="kept", replicas=2, template={"annotations": options})
    hosts = [racks.host(name, "MachineDeployment/kept", ssh=f"root@{name}.example") for name in ("k0", "k1")]
    api.apply(manifest("HostProfile", "kept", {}), fleet, *hosts)
    agents = [Agent(), Agent()]
    for agent, name in zip(agents, ("k0", "k1"), strict=True):
        host = Host(api.claim(name, "MachineDeployment/kept")["bootstrap"])
        host.get("data")
        token = re.search(r"[a-z0-9]{6}\.[a-z0-9]{16}", host.get("kubeadm"))[0]
        agent.enrol(host.path)
        workload.join(token, name)
        workload.report_node(name)
        host.report({"result": "success"})
        work()
        observe()
        agent.tell_facts()
        assert not agent.fetch()
    api.patch("HostProfile", "kept", {"spec": {"kubelet": {"maxPods": 77}}})
    work()
    assert [agent for agent in agents if agent.fetch()]
    return agents


def _add_later_life(api, workload):
    """An object with field managers, a Retire that is half done, and the keys of a deleted Cluster."""
    applied = manifest("ConfigMap", "applied", data={"k": "v"})
    url = path("ConfigMap", "applied") + "?fieldManager=gitops"
    api.call("PATCH", url, applied, content_type="application/apply-patch+yaml")

    workload.join(token_in(api.register("retiring")["bootstrap"]["data"]), "retiring")
    work()
    workload.pods.append(
        {"metadata": {"name": "p", "namespace": "default", "uid": "p"}, "spec": {}, "status": {}}
    )
    api.retire("retiring")

    api.create(manifest("Cluster", "gone", {"controlPlaneEndpoint": {"host": "127.0.0.1", "port": 1}}))
    api.register("gone-0", "control-plane", "gone", config=QUICK_KEYS)
    api.set_initialized("gone")
    api.delete("Cluster", "gone")


def _add_topology(api):
    """In a namespace of its own, and not yet initialized: its control plane holds the init lock."""
    documents = yaml.safe_load_all(read_example("clusterclass.yaml"))
    api.apply(*documents, query="namespace=edge&endpoint=127.0.0.1:2")
