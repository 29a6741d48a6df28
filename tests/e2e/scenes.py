"""A running service with a Cluster whose API server is a stand-in."""

import base64

from bootstrap_api.render.inputs import KeyPair
from tests.clients import QUICK_KEYS, SHORTCUTS, VERSION, manifest, path, token_in
from tests.e2e.service import until


def register(service, name, role="worker", **more):
    body = {"name": name, "role": role, "version": VERSION, **more}
    reply = service.request("POST", f"{SHORTCUTS}/clusters/demo/machines?wait=60", json=body)
    assert reply.ok and reply.json()["bootstrap"]["ready"], reply.text
    return reply.json()["bootstrap"]


def start_cluster(service, workload):
    cluster = manifest(
        "Cluster", "demo", {"controlPlaneEndpoint": {"host": "127.0.0.1", "port": workload.port}}
    )
    service.request("POST", path("Cluster"), json=cluster).raise_for_status()
    register(service, "cp-0", "control-plane", config=QUICK_KEYS)
    ca = service.request("GET", path("Secret", "demo-ca")).json()["data"]
    workload.start(KeyPair(*(base64.b64decode(ca[key]).decode() for key in ("tls.crt", "tls.key"))))


def register_worker(service, name):
    """Its token."""
    return token_in(register(service, name)["data"])


def wait_for_refresh(workload, token):
    before = workload.tokens()[token]
    until(lambda: workload.tokens()[token] > before, "the token to be extended")
