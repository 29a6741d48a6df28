"""The job `observing`, which stores what a running cluster and its Nodes look like, and labels the Nodes.

It lists the Nodes once in a run, and writes an object only where it finds a difference.
"""

import random
import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice

from django.utils import timezone

from bootstrap_api.actions.clusters import expiry, versions
from bootstrap_api.actions.jobs import kubeadm_config
from bootstrap_api.actions.jobs.run import JobRun
from bootstrap_api.actions.nodes import observations, serving, strays
from bootstrap_api.actions.nodes.observations import Observation
from bootstrap_api.actions.nodes.quorum import has_external_etcd
from bootstrap_api.actions.store import database
from bootstrap_api.actions.store.conditions import (
    CERTIFICATES_EXPIRING,
    SERVING_APPROVED,
    Waiting,
    find_condition,
)
from bootstrap_api.actions.store.operations import is_being_restored
from bootstrap_api.actions.store.schedule import schedule_job
from bootstrap_api.actions.store.transaction import INLINE_MACHINES, Transaction
from bootstrap_api.workload import nodes
from bootstrap_api.workload.deadlines import seconds_left
from bootstrap_api.workload.transport import WorkloadError
from bootstrap_api.workload.upgrades import LiveConfig, Servers, read_kubeadm_config, read_servers

PERIOD = timedelta(seconds=25)  # even if the cluster hangs, a change shows within a minute

_REST = 2  # after a run, the cluster is left alone for so many times as long as the list took
# A run patches Nodes for so long, or for so many times as long as the list took.
_PATCH_SECONDS, _TIMES_THE_LIST = 20, 10
_REFUSALS_A_RUN = 8  # of patches that have been refused before


def observe_cluster(run: JobRun) -> datetime | None:
    if not run.cluster.initialized_at:
        return None
    due_at = timezone.now() + PERIOD * random.uniform(0.9, 1.1)  # so that clusters fall out of step
    if is_being_restored(run.cluster):  # for a moment, its Nodes are those of the past
        return due_at
    joined, began = observations.list_joined(run.cluster), timezone.now()
    uids, to_patch = dict[str, str](), list[Observation]()
    try:
        live, servers = observe_versions(run)
        listed = _noting_uids(nodes.list_nodes(run.dial()), uids)
        found = observations.compare_nodes(joined, listed, servers.by_node, may_patch=not run.cluster.paused)
        _store(run, _setting_patches_aside(found, to_patch))  # as they arrive, so few are in memory
    except (WorkloadError, Waiting) as failure:
        run.failures.append(failure)
        _store(run, observations.compare_with_outage(observations.list_joined(run.cluster)))
        _observe_certificates(run, None)
        return due_at
    took = timezone.now() - began
    run.was_answered, run.rest = True, took * _REST
    _observe_certificates(run, servers)
    seconds = min(max(_PATCH_SECONDS, took.total_seconds() * _TIMES_THE_LIST), seconds_left() / 2)
    _store(run, _patch_nodes(run, to_patch, time.monotonic() + seconds))
    _observe_strays(run, uids, live)
    _approve_serving_requests(run, live)
    kubeadm_config.bind_kubelet_client(run)
    kubeadm_config.raise_addons(run)
    if kubeadm_config.is_due(run.reload()):
        with run.write() as (tx, cluster):
            schedule_job(tx, cluster, "kubeadm-config")
    is_patch_left = not all(each.is_marked or each.is_refused for each in to_patch)
    return timezone.now() if is_patch_left else due_at


def observe_versions(run: JobRun) -> tuple[LiveConfig | None, Servers]:
    """Returns the cluster's kubeadm-config and its API servers, and stores the versions."""
    live, servers, seen = read_kubeadm_config(run.dial()), read_servers(run.dial()), run.cluster
    version = live.version if live else ""
    if version != seen.version or versions.have_servers_changed(seen, servers):
        with run.write() as (tx, cluster):
            if (cluster.initialized_at, cluster.version) == (seen.initialized_at, seen.version):
                versions.record_version(tx, cluster, version)
                versions.record_servers(tx, cluster, servers)
    return live, servers


def _observe_certificates(run: JobRun, servers: Servers | None) -> None:
    """`servers` is None while the cluster cannot be reached."""
    seen = run.cluster
    planes = expiry.find_plane_expiries(seen, servers, run.progress) or None
    found = (run.api and run.api.certificate_expiry) or seen.endpoint_expires_at, planes
    is_shown = find_condition(seen, CERTIFICATES_EXPIRING).get("message", "") == expiry.explain_expiring(
        Transaction(), seen
    )
    if not is_shown or found != (seen.endpoint_expires_at, seen.plane_expiries):
        with run.write() as (tx, cluster):
            if cluster.initialized_at == seen.initialized_at:
                cluster.endpoint_expires_at, cluster.plane_expiries = found
                expiry.report_expiry(tx, cluster)
                tx.save(cluster)


def _approve_serving_requests(run: JobRun, live: LiveConfig | None) -> None:
    if run.cluster.paused:
        return
    try:
        refusals = serving.approve_requests(run.dial(), run.cluster, live)
    except WorkloadError:  # a supplied credential need not be allowed to list them
        return
    if refusals != find_condition(run.cluster, SERVING_APPROVED).get("message", ""):
        with run.write() as (tx, cluster):
            serving.report_refusals(tx, cluster, refusals)


def _noting_uids(listed: Iterator[nodes.Node | None], uids: dict[str, str]) -> Iterator[nodes.Node | None]:
    for node in listed:
        if node:
            uids[node.name] = node.uid
        yield node


def _setting_patches_aside(
    found: Iterator[Observation], to_patch: list[Observation]
) -> Iterator[Observation]:
    for each in found:
        if each.patch:
            to_patch.append(each)
        else:
            yield each


def _patch_nodes(run: JobRun, wanted: list[Observation], last_start: float) -> Iterator[Observation]:
    """Gives Nodes their labels and taints while there is time, and yields the observations with news."""
    refusals = 0
    # What was refused before comes last, and in a new order each time, so that it holds up nothing else.
    for each in sorted(wanted, key=lambda each: each.is_refused and random.random() + 1):
        was_refused = each.is_refused
        if time.monotonic() < last_start and refusals < _REFUSALS_A_RUN:
            assert each.node is not None
            try:
                each.is_marked = nodes.patch_node(run.dial(), each.node, each.patch)
            except WorkloadError as error:
                each.problem = str(error)
                refusals += was_refused
                if error.retry_after:
                    run.failures.append(
                        WorkloadError(error.reason, str(error), error.retry_after, is_partial=True)
                    )
                    last_start = 0
        if each.is_marked or each.digest_to_store != each.machine.node_digest:
            yield each


def _observe_strays(run: JobRun, uids: dict[str, str], live: LiveConfig | None) -> None:
    seen = run.cluster
    messages = strays.describe_strays(run.dial(), seen, uids, has_external_etcd=has_external_etcd(seen, live))
    if strays.has_changed(seen, messages):
        with run.write() as (tx, cluster):
            if cluster.initialized_at == seen.initialized_at:
                strays.record_strays(tx, cluster, messages)


def _store(run: JobRun, found: Iterator[Observation]) -> None:
    while batch := list(islice(found, INLINE_MACHINES)):
        with run.write() as (tx, cluster):
            observations.record_observations(tx, cluster, batch)
        database.release_connection()
        if len(batch) == INLINE_MACHINES:
            database.let_others_write(tx.now)
