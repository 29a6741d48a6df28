"""`/metrics`, in Prometheus' text format. The only label values that come from a client are names."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from django.conf import settings
from django.http import HttpResponse
from django.utils import timezone
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from rest_framework.request import Request

from bootstrap_api import pki
from bootstrap_api.actions.clusters.expiry import CONTROL_PLANE, ENDPOINT
from bootstrap_api.actions.service import metrics, servers
from bootstrap_api.actions.store.conditions import CERTIFICATES_EXPIRING, SNAPSHOTS_CURRENT
from bootstrap_api.api.base import Route
from bootstrap_api.models import Role, Store

_PREFIX = "bootstrap_api_"
_CLUSTER = ("namespace", "cluster")
_SHARES = {"median": 0.5, "p90": 0.9, "p99": 0.99, "max": 1}


class Metrics(Route):
    readers = (Role.VIEWER,)
    confines_itself = True

    def get(self, request: Request) -> HttpResponse:
        return HttpResponse(generate_latest(self), content_type=CONTENT_TYPE_PLAIN_0_0_4)

    def collect(self) -> Iterator[Metric]:
        store = Store.objects.first() or Store()
        yield from _machines()
        yield _by("clusters", "Clusters.", "state", metrics.count_clusters())
        yield from _tokens()
        yield from _clusters(store)
        yield from _operations()
        yield from _snapshots()
        due = _age(oldest) if (oldest := metrics.oldest_due_time()) else 0
        yield _one("work_overdue_seconds", "How long the oldest due job or Machine has waited.", due)
        if self.caller.namespace:  # the rest is about the whole service
            return
        swept = _age(store.swept_at) if store.swept_at else math.inf
        yield _one("last_sweep_age_seconds", "Since a worker last looked for due work.", swept)
        yield CounterMetricFamily(
            f"{_PREFIX}token_refresh_failures",
            "Attempts that failed to reach an initialized cluster, to keep its tokens alive.",
            store.refresh_failures,
        )
        meaning = f"How often a part of `serve` has ended in the last {servers.RESTART_MINUTES} minutes."
        yield _by("recent_restarts", meaning, "part", servers.count_restarts())


def _clusters(store: Store) -> Iterator[Metric]:
    clusters = metrics.list_clusters()
    yield _each(
        "cluster_reachable",
        "Whether an initialized cluster's API server answers.",
        _CLUSTER,
        (((c.namespace, c.name), not c.failing_since) for c in clusters if c.initialized_at),
    )
    yield _each(
        "cluster_version_info",
        "The version in a cluster's kubeadm-config.",
        (*_CLUSTER, "version"),
        (((c.namespace, c.name, c.version), 1) for c in clusters if c.version),
    )
    expiries = sorted(metrics.list_certificate_expiries(clusters), key=lambda each: each[2], reverse=True)
    yield _each(
        "cluster_certificate_expiry_timestamp_seconds",
        "When one certificate of a cluster expires.",
        (*_CLUSTER, "purpose"),
        (((c.namespace, c.name, purpose), expiry.timestamp()) for c, purpose, expiry in expiries),
    )
    yield _each(
        "cluster_certificates_expiring",
        "Whether a cluster's certificates end soon, and need a person.",
        _CLUSTER,
        (((c.namespace, c.name), ends) for c, ends in metrics.list_condition_states(CERTIFICATES_EXPIRING)),
    )
    soonest = {purpose: expiry for _, purpose, expiry in expiries if purpose not in (ENDPOINT, CONTROL_PLANE)}
    yield _by(
        "ca_expiry_timestamp_seconds",
        "When the first CA or client certificate of this purpose expires.",
        "purpose",
        {
            purpose: expiry.timestamp()
            for purpose, expiry in {**soonest, "service": pki.find_expiry(store.public_ca)}.items()
            if expiry
        },
    )


def _operations() -> Iterator[Metric]:
    meaning = "Operations that are under way, or have failed with no later one of their type."
    yield _by("operations", meaning, "phase", metrics.count_operations())
    yield _each(
        "operation_progress_ratio",
        "The share of its steps that one of those has done. At most 100 are named.",
        (*_CLUSTER, "operation", "type", "phase"),
        (
            ((o.namespace, o.cluster_name, o.name, o.type, o.phase), o.steps_done / (len(o.steps) or 1))
            for o in metrics.list_operations()
        ),
    )


def _snapshots() -> Iterator[Metric]:
    yield _each(
        "cluster_snapshots_current",
        "Whether a cluster's scheduled snapshots are taken in time.",
        _CLUSTER,
        (
            ((c.namespace, c.name), is_current)
            for c, is_current in metrics.list_condition_states(SNAPSHOTS_CURRENT)
        ),
    )
    sums = metrics.sum_snapshots()
    yield _each("cluster_snapshots", "A cluster's snapshots.", _CLUSTER, ((s[:2], s[2]) for s in sums))
    yield _each(
        "cluster_snapshots_stored_bytes",
        "What they take in the storage.",
        _CLUSTER,
        ((s[:2], s[3]) for s in sums),
    )
    yield _each(
        "cluster_last_snapshot_timestamp_seconds",
        "When the latest of them was taken.",
        _CLUSTER,
        ((s[:2], s[4].timestamp()) for s in sums),
    )


def _machines() -> Iterator[Metric]:
    states, reasons = metrics.count_machines()
    yield _by("machines", "Machines.", "state", states)
    yield _by("unjoined_machines", "Machines with no Node, by their Ready condition.", "reason", reasons)
    yield _by(
        "nodes", "Joined Machines, by what was last seen of their Nodes.", "state", metrics.count_nodes()
    )
    agents = metrics.count_agents()
    yield _one("hosts_needing_reboot", "Hosts whose agent asks for a reboot.", agents.pop("reboot"))
    yield _by("agents", "Machines that have an agent, or are to have one.", "state", agents)
    yield _each(
        "machine_trouble",
        "A Machine that has failed, is stuck, or whose Node, agent or host needs care. At most 100 of each.",
        (*_CLUSTER, "machine", "trouble", "reason"),
        ((labels, 1) for labels in metrics.list_troubled_machines()),
    )
    times = metrics.recent_times_to_data()
    yield _by(
        "time_to_data_seconds",
        "From a Machine's creation, or its stub's first call, to its first data, over the last hour.",
        "statistic",
        {name: times[math.ceil(share * len(times)) - 1] for name, share in _SHARES.items() if times},
    )


def _tokens() -> Iterator[Metric]:
    states, soonest = metrics.count_tokens()
    yield _by("join_tokens", "Join tokens.", "state", states)
    yield _one(
        "token_expiry_timestamp_seconds",
        "When the first join token that is to be kept alive expires.",
        soonest.timestamp() if soonest else None,
    )
    yield _one("token_ttl_seconds", "How long a join token lives after a refresh.", settings.TOKEN_TTL)


def _age(time: datetime) -> float:
    return max(0, (timezone.now() - time).total_seconds())


def _one(name: str, meaning: str, value: float | None) -> Metric:
    return GaugeMetricFamily(_PREFIX + name, meaning, value)


def _by(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    return _each(name, meaning, [label], (([key], value) for key, value in values.items()))


def _each(
    name: str, meaning: str, labels: Sequence[str], samples: Iterable[tuple[Sequence[str], float]]
) -> Metric:
    family = GaugeMetricFamily(_PREFIX + name, meaning, labels=labels)
    for values, value in samples:
        family.add_metric(values, value)
    return family
