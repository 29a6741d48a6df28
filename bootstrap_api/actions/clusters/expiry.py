"""When a cluster's CAs and its control planes' certificates end."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from datetime import datetime, timedelta

from bootstrap_api import pki
from bootstrap_api.actions.clusters.certificates import find_kubeconfig_ca, find_secret
from bootstrap_api.actions.clusters.reachability import find_access
from bootstrap_api.actions.store import database
from bootstrap_api.actions.store.conditions import (
    CERTIFICATES_EXPIRING,
    Waiting,
    clear_condition,
    find_condition,
    set_condition,
)
from bootstrap_api.actions.store.events import record_event
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Cluster, Json, KubeadmControlPlane, Machine, Secret
from bootstrap_api.names import PROGRAM, Purpose
from bootstrap_api.schema.formats import format_time
from bootstrap_api.schema.paths import section
from bootstrap_api.workload.access import Access
from bootstrap_api.workload.deadlines import time_limit
from bootstrap_api.workload.replies import read_time
from bootstrap_api.workload.transport import WorkloadError, open_transport
from bootstrap_api.workload.upgrades import Servers

ENDPOINT, CONTROL_PLANE = "endpoint", "control-plane"

_CERTIFICATES = (Purpose.CA, Purpose.ETCD, Purpose.PROXY, Purpose.ETCD_CLIENT)
_WARNING, _NOTICE = timedelta(days=30), timedelta(days=60)
_KUBEADMS_DAYS = 365
_PERIOD_SECONDS = 600  # between two rounds of handshakes, unless a certificate is about to end
_HANDSHAKE_SECONDS = 2.5
_MOST_PLANES = 16


def find_notice(tx: Transaction, cluster: Cluster) -> timedelta:
    """Returns how long before their end a control plane's certificates are renewed."""
    plane = tx.first(KubeadmControlPlane, namespace=cluster.namespace, cluster_name=cluster.name)
    spec = plane.spec if plane else {}
    settings = section(spec, "kubeadmConfigSpec", "clusterConfiguration")
    life = timedelta(days=settings.get("certificateValidityPeriodDays", _KUBEADMS_DAYS))
    asked = section(spec, "rollout", "before").get("certificatesExpiryDays")
    return timedelta(days=asked) if asked and asked < life.days else min(_NOTICE, life / 3)


def list_expiries(tx: Transaction, cluster: Cluster) -> dict[str, datetime]:
    """Returns the end of each Secret's certificate, of the endpoint's, and the control planes' first."""
    found: dict[str, datetime | None] = {}
    for purpose in _CERTIFICATES:
        if secret := find_secret(tx, cluster, purpose):
            found[purpose.value] = pki.find_expiry((secret.read("tls.crt") or b"").decode(errors="ignore"))
        elif purpose is Purpose.CA and (ca := find_kubeconfig_ca(tx, cluster)):
            found[Purpose.KUBECONFIG.value] = pki.find_expiry(ca.certificate)
    found[ENDPOINT] = cluster.endpoint_expires_at
    found[CONTROL_PLANE] = min(list_plane_expiries(cluster).values(), default=None)
    return {name: expiry for name, expiry in found.items() if expiry}


def list_plane_expiries(cluster: Cluster) -> dict[str, datetime]:
    return {node: datetime.fromisoformat(end) for node, end in sorted((cluster.plane_expiries or {}).items())}


def explain_expiring(tx: Transaction, cluster: Cluster) -> str:
    """Returns a sentence for each certificate that ends within 30 days, unless its renewal is yet to come."""
    tx.preload(Secret, cluster.namespace, [purpose.secret_name(cluster.name) for purpose in Purpose])
    ending = {name: end for name, end in list_expiries(tx, cluster).items() if end < tx.now + _WARNING}
    at_endpoint, at_planes = ending.pop(ENDPOINT, None), ending.pop(CONTROL_PLANE, None)
    sentences = [
        f'The certificate in Secret "{cluster.name}-{name}" ends on {end:%Y-%m-%d}.'
        for name, end in ending.items()
    ]
    if ending.keys() & {Purpose.CA, Purpose.ETCD, Purpose.PROXY}:
        sentences.append(f"Until then, `{PROGRAM} cluster rotate-keys {cluster.name}` can replace a CA.")
    return " ".join(
        sentences + (_explain_planes(tx, cluster, at_endpoint) if at_endpoint or at_planes else [])
    )


def _explain_planes(tx: Transaction, cluster: Cluster, at_endpoint: datetime | None) -> list[str]:
    ends, renewing = list_plane_expiries(cluster), _read_reports(cluster)
    overdue = min(_WARNING, find_notice(tx, cluster) / 2)
    ending = {n: end for n, end in ends.items() if end < tx.now + (overdue if n in renewing else _WARNING)}
    sentences = [
        f'A certificate of the control plane "{node}" ends on {end:%Y-%m-%d}.' for node, end in ending.items()
    ]
    by_hand = bool(ending.keys() - renewing)
    if at_endpoint and not renewing and at_endpoint not in ends.values():
        sentences.append(f"The API server's certificate ends on {at_endpoint:%Y-%m-%d}.")
        by_hand = True
    if ending.keys() & renewing:
        sentences.append(
            f"Its renewal is overdue. `{PROGRAM} status {cluster.name}` shows what holds it up, and "
            f"`{PROGRAM} cluster renew {cluster.name}` starts one."
        )
    if by_hand:
        sentences.append(
            "On a control plane with no agent, run `kubeadm certs renew all` and restart its pods. "
            "One with an agent is renewed by itself."
        )
    return sentences


def report_expiry(tx: Transaction, cluster: Cluster) -> None:
    if message := explain_expiring(tx, cluster):
        if set_condition(tx, cluster, CERTIFICATES_EXPIRING, True, CERTIFICATES_EXPIRING, message):
            record_event(tx, cluster, CERTIFICATES_EXPIRING, message, warning=True)
    elif cluster.endpoint_expires_at:
        set_condition(tx, cluster, CERTIFICATES_EXPIRING, False, "NotExpiring")
    else:  # the endpoint's has not been seen
        clear_condition(tx, cluster, CERTIFICATES_EXPIRING)


def find_plane_expiries(cluster: Cluster, servers: Servers | None, memory: Json) -> dict[str, str]:
    """Returns by Node the earlier of what its API server shows, and what its agent finds in the files.

    It keeps the results of handshakes in `memory`. An API server that does not answer keeps its last date.
    """
    reported = _read_reports(cluster)
    if servers and not servers.problem:
        addresses = dict(sorted(servers.addresses.items())[:_MOST_PLANES])
        last_at, *last = memory.get("handshakes", (0,))
        is_urgent = find_condition(cluster, CERTIFICATES_EXPIRING).get("status") == "True"
        is_recent = abs(time.time() - last_at) < _PERIOD_SECONDS
        if is_urgent or not is_recent or last != [addresses, reported]:
            ends = {node: end for node, end in memory.get("certificates", {}).items() if node in addresses}
            served = read_served_expiries(cluster, addresses)
            memory["certificates"] = ends | {node: format_time(end) for node, end in served.items()}
            memory["handshakes"] = time.time(), addresses, reported
    found: dict[str, str] = memory.get("certificates", {})
    return found | {node: min(end, found.get(node, end)) for node, end in reported.items()}


def read_served_expiries(cluster: Cluster, addresses: dict[str, str]) -> dict[str, datetime]:
    """Returns by Node when the certificate ends that its API server shows, for those that answer."""

    def read(address: str) -> datetime | None:
        with suppress(WorkloadError):
            return open_transport(Access(f"https://{address}", ca)).read_certificate_expiry()
        return None

    try:
        ca = find_access(Transaction(), cluster).ca_certificate
    except Waiting:
        return {}
    database.release_connection()
    with time_limit(_HANDSHAKE_SECONDS), ThreadPoolExecutor(_MOST_PLANES) as pool:
        asked = {node: pool.submit(copy_context().run, read, at) for node, at in addresses.items() if at}
    return {node: end for node, answer in asked.items() if (end := answer.result())}


def _read_reports(cluster: Cluster) -> dict[str, str]:
    """Returns by Node the first end that a control plane's agent has reported."""
    planes = cluster.select(Machine, control_plane=True, joined_at__isnull=False, agent_digest__isnull=False)
    return {
        node: format_time(read_time(end))
        for node, status in planes.values_list("node_name", "status")
        if (end := status.get("certificatesExpiryDate"))
    }
