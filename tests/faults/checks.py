"""What must hold once the faults are over. Each check yields the promises that were broken."""

import base64
import re

from bootstrap_api import pki

_KEY_FILES = {
    "ca": ("ca.crt", "ca.key"),
    "etcd": ("etcd/ca.crt", "etcd/ca.key"),
    "proxy": ("front-proxy-ca.crt", "front-proxy-ca.key"),
    "sa": ("sa.pub", "sa.key"),
}


def check_tokens(rack, renewed_past):
    """An expiry past `renewed_past` shows that the token is extended again, and not merely still there."""
    tokens = rack.workload.tokens()
    for host in rack.hosts:
        if host.fate == "waits" and tokens.get(host.token, "") <= renewed_past:
            yield f"the token of {host.name} is {'not extended' if host.token in tokens else 'missing'}"
        elif host.fate != "waits" and host.token in tokens:
            yield f"the token of {host.name} outlives it, though it has been {host.fate}"


def check_writes(rack):
    for host in rack.hosts:
        reply = rack.client.ask("GET", f"{rack.machines}/{host.name}", (200, 404))
        if reply.ok == (host.fate == "deleted"):
            yield f"{host.name} is {'back' if reply.ok else 'lost'}"
        elif reply.ok:
            machine, bootstrap = reply.json()["machine"], reply.json()["bootstrap"]
            if machine["metadata"]["uid"] != host.uid:
                yield f"{host.name} has become another Machine"
            if bootstrap["data"] != host.offered:
                yield f"{host.name} has other data than it was served ({bootstrap['reason']})"
            if ("nodeRef" in machine["status"]) != (host.fate == "joined"):
                yield f"{host.name} is {machine['status']['phase']}, and its host {host.fate}"
    for what, values in (
        ("Machine", [h.uid for h in rack.hosts]),
        ("token", [h.token for h in rack.hosts if h.token]),
    ):
        if len(set(values)) < len(values):
            yield f"two hosts of {rack.name} got the same {what}"
    if _read_secret(rack, "counter").get("number") != str(rack.counter):
        yield f"the last write to {rack.name}-counter is lost"


def check_identity(rack):
    """One init document, and one set of CAs."""
    if (count := sum(host.runs_init for host in rack.hosts)) != 1:
        yield f"{rack.name} has {count} init documents"
    for purpose, files in _KEY_FILES.items():
        stored = _read_secret(rack, purpose)
        for key, file in zip(("tls.crt", "tls.key"), files, strict=True):
            served = {host.files.get(f"/etc/kubernetes/pki/{file}") for host in rack.hosts} - {None}
            if served != {stored.get(key)}:
                yield f"{rack.name} served another {file} than it keeps"
    pinned = {pin for host in rack.hosts for pin in re.findall(r"sha256:[0-9a-f]{64}", host.kubeadm)}
    if pinned != set(pki.ca_hashes(rack.workload.published_ca)):
        yield f"the hosts of {rack.name} trust another CA than it runs with"


def _read_secret(rack, suffix):
    secret = rack.client.ask("GET", f"{rack.secrets}/{rack.name}-{suffix}", (200, 404)).json()
    return {key: base64.b64decode(value).decode() for key, value in secret.get("data", {}).items()}
