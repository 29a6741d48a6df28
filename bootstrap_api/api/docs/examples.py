"""The bodies of the examples. On a new service they work one after the other."""

import json

from bootstrap_api.models import Json

_VERSION = "v1.37.4"
_BOOTSTRAP = "bootstrap.cluster.x-k8s.io"
_COMMANDS = {"preKubeadmCommands": ["swapoff -a"]}


def _object(kind: str, name: str, spec: Json, **metadata: Json) -> Json:
    group = _BOOTSTRAP if kind.startswith("Kubeadm") else "cluster.x-k8s.io"
    return {
        "apiVersion": f"{group}/v1beta2",
        "kind": kind,
        "metadata": {"name": name, **metadata},
        "spec": spec,
    }


def _fleet_spec(config_kind: str, config: str) -> Json:
    bootstrap = {"configRef": {"apiGroup": _BOOTSTRAP, "kind": config_kind, "name": config}}
    machine = {"clusterName": "demo", "version": _VERSION, "bootstrap": bootstrap}
    return {"clusterName": "demo", "replicas": 2, "template": {"spec": machine}}


MANIFESTS = {
    "A cluster, a config template and two fleets": {
        "apiVersion": "v1",
        "kind": "List",
        "items": [
            _object("Cluster", "demo", {"controlPlaneEndpoint": {"host": "127.0.0.1", "port": 6443}}),
            _object("KubeadmConfigTemplate", "nodes", {"template": {"spec": _COMMANDS}}),
            _object("MachineDeployment", "md-0", _fleet_spec("KubeadmConfigTemplate", "nodes")),
            _object("KubeadmConfig", "pool-0", _COMMANDS, annotations={"bootstrap-api/delivery": "stub"}),
            _object("MachinePool", "pool-0", _fleet_spec("KubeadmConfig", "pool-0")),
        ],
    }
}

REGISTRATIONS = {
    "The first control plane": {
        "name": "cp-0",
        "role": "control-plane",
        "version": _VERSION,
        "config": _COMMANDS,
    },
    "A worker from a template": {
        "name": "worker-0",
        "role": "worker",
        "version": _VERSION,
        "configTemplate": "nodes",
        "labels": {"rack": "r1"},
    },
    "A claim on a fleet": {"name": "host-17", "from": "MachineDeployment/md-0"},
}

_RUNNING = _object("Cluster", "running", {}, annotations={"bootstrap-api/adopt": "true"})
IMPORTS = {"A Cluster with no Node": {"manifests": json.dumps(_RUNNING), "nodes": {}, "ca": ""}}

# What must come before an operation's example, since no host has booted: a summary and a command.
PRELUDES = {
    "reinitializeCluster": [
        (
            "No host of this Cluster has booted, so first say that it was initialized",
            'curl -K "$CURLRC" "$SERVER/apis/cluster.x-k8s.io/v1beta2'
            '/namespaces/default/clusters/demo/status" \\\n'
            "  -X PATCH -H 'Content-Type: application/merge-patch+json' \\\n"
            """  -d '{"status": {"initialization": {"controlPlaneInitialized": true}}}'""",
        )
    ]
}

SNAPSHOT = "20270102-060000-3f9a"
OPERATION = "retire-worker-0-x7k2p"
