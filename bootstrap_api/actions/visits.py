"""A visit to one workload cluster: is it up, are its tokens alive, who has joined?

Each step reads, dials with no transaction open, and then stores what it found.
"""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.db.models import Min
from django.utils import timezone

from bootstrap_api import pki
from bootstrap_api.actions import joins, locks, store, tokens
from bootstrap_api.actions.certificates import find_secret, load_key_pair
from bootstrap_api.actions.change import change
from bootstrap_api.actions.cluster_status import mark_initialized
from bootstrap_api.actions.conditions import Waiting
from bootstrap_api.actions.reachability import find_access, record_contact
from bootstrap_api.actions.transaction import Transaction
from bootstrap_api.models import Cluster, JoinToken, Machine
from bootstrap_api.names import Purpose
from bootstrap_api.workload import members
from bootstrap_api.workload.tokens import Found
from bootstrap_api.workload.transport import ANOTHER_CLUSTER, Transport, WorkloadError, open_transport

_TOKENS_A_VISIT = 200
_TOKEN_SECONDS = 3  # so that a visit ends within its lease
_CALLS_AT_ONCE = 8  # one by one, a distant cluster could keep only a few thousand tokens alive
_SLOW_NODE_POLL = timedelta(seconds=15)
_RECENT = timedelta(minutes=30)
_RETRY = timedelta(seconds=1), timedelta(seconds=10)


class _ClusterGone(Exception):
    pass


def visit_cluster(cluster: Cluster) -> None:
    """The caller holds the lease, though a second visit at the same time would do no harm."""
    visit = _Visit(cluster)
    try:
        try:
            visit.run()
        except (WorkloadError, Waiting) as failure:
            visit.finish(failure)
        else:
            visit.finish(None)
    except _ClusterGone:
        return


class _Visit:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.own = {"namespace": cluster.namespace, "cluster_name": cluster.name}
        self.api: Transport | None = None
        self.nodes_due_at = cluster.nodes_due_at

    def run(self) -> None:
        cluster = self.cluster
        if _awaits_init(Transaction(), cluster):
            self._look_for_control_plane()
        self._sync_tokens()
        if (
            cluster.initialized_at
            and not cluster.paused
            and (self.nodes_due_at or timezone.now()) <= timezone.now()
        ):
            self._look_for_nodes()

    def finish(self, failure: WorkloadError | Waiting | None) -> None:
        with self._change() as (tx, cluster):
            # A write during the visit may have mended what it failed on, and asked for another.
            is_stale = cluster.due_at != self.cluster.due_at and not cluster.failing_since
            if failure or self.api:
                record_contact(tx, cluster, failure)
            cluster.nodes_due_at = self.nodes_due_at
            cluster.due_at = self._next_visit(tx, cluster)
            if cluster.due_at and cluster.failing_since and not is_stale:
                soonest, latest = _RETRY
                pause = min(max((tx.now - cluster.failing_since) / 10, soonest), latest)
                if isinstance(failure, WorkloadError) and failure.retry_after:
                    pause = max(pause, min(failure.retry_after, tokens.time_to_live() / 6))
                cluster.due_at = max(cluster.due_at, tx.now + pause)
            tx.save(cluster)

    def _next_visit(self, tx: Transaction, cluster: Cluster) -> datetime | None:
        times = [JoinToken.objects.filter(**self.own).aggregate(due=Min("due_at"))["due"]]
        if _awaits_init(tx, cluster):
            times.append(tx.now + _RETRY[0])
        awaited = Machine.objects.filter(**self.own, awaited_since__isnull=False)
        if cluster.initialized_at and not cluster.paused and awaited.exists():
            times.append(self.nodes_due_at or tx.now)
        return min(filter(None, times), default=None)

    def _dial(self) -> Transport:
        self.api = self.api or open_transport(find_access(Transaction(), self.cluster))
        store.release_connection()
        return self.api

    @contextmanager
    def _change(self) -> Iterator[tuple[Transaction, Cluster]]:
        with change(locks.whole(self.cluster.namespace), may_dial=False) as tx:
            cluster = tx.get(Cluster, self.cluster.namespace, self.cluster.name)
            if cluster is None or cluster.uid != self.cluster.uid:
                raise _ClusterGone
            yield tx, cluster

    def _look_for_control_plane(self) -> None:
        ca = load_key_pair(Transaction(), self.cluster, Purpose.CA, with_key=False)
        api = self._dial()
        if (published := members.find_published_ca(api)) is None:
            return
        if not pki.share_a_ca(published, ca.certificate):
            message = (
                f"The cluster-info at {api.server} names another CA. Stop that cluster, or change "
                "the endpoint."
            )
            raise WorkloadError(ANOTHER_CLUSTER, message)
        with self._change() as (tx, cluster):
            if cluster.endpoint == self.cluster.endpoint and not cluster.paused:
                cluster.note(strayInitData=True)  # no init data that is still unfetched can have started it
                mark_initialized(tx, cluster, f"Found the control plane at {api.server}.")

    def _sync_tokens(self) -> None:
        now = timezone.now()
        due = JoinToken.objects.filter(**self.own, due_at__lte=now).order_by("due_at")[:_TOKENS_A_VISIT]
        lapsed, wanted = list[JoinToken](), list[JoinToken]()
        for token in due:
            has_lapsed = token.machine_uid and token.lapses_at <= now and not self.cluster.paused
            (lapsed if has_lapsed else wanted).append(token)
        if lapsed:
            with self._change() as (tx, _):
                for token in lapsed:
                    tokens.lapse_token(tx, token)
        if not wanted:
            return
        synced, failed = _sync_many(self._dial(), wanted)
        with self._change() as (tx, _):  # what was done before a failure still counts
            # To the back of the queue, so that a token which always fails holds up no other.
            for token, _failure in failed:
                JoinToken.objects.filter(id=token.id, due_at=token.due_at).update(due_at=tx.now)
            tokens.record_syncs(tx, synced)
        if failed:
            raise failed[0][1]

    def _look_for_nodes(self) -> None:
        if not (awaited := joins.list_awaited(self.cluster)):
            return
        taken = set(
            Machine.objects.filter(**self.own, joined_at__isnull=False).values_list("node_name", flat=True)
        )
        api, started = self._dial(), timezone.now()
        # Nodes first: the request that made a new one is then sure to be in the second list.
        nodes = members.list_nodes(api, with_provider_ids=any(machine.provider_id for machine in awaited))
        matches = joins.match_nodes(awaited, nodes, members.list_node_requests(api), taken)
        now = timezone.now()
        is_busy = max(machine.awaited_since for machine in awaited) > now - _RECENT
        # A large cluster's lists are costly, so they get at most a tenth of the time.
        self.nodes_due_at = now + max(joins.NODE_POLL if is_busy else _SLOW_NODE_POLL, (now - started) * 10)
        if matches:
            with self._change() as (tx, cluster):
                for seen, node in matches.items():
                    machine = tx.get(Machine, cluster.namespace, seen.name)
                    if machine and machine.awaited_since == seen.awaited_since:  # not reset meanwhile
                        joins.record_join(tx, machine, node.name, node.uid)


def _sync_many(
    api: Transport, wanted: Sequence[JoinToken]
) -> tuple[list[tuple[JoinToken, Found]], list[tuple[JoinToken, WorkloadError]]]:
    """Until the first failure, or until the time is up."""
    synced, failed, deadline = [], list[tuple[JoinToken, WorkloadError]](), time.monotonic() + _TOKEN_SECONDS

    def sync(token: JoinToken) -> None:
        if not failed and time.monotonic() < deadline:
            try:
                synced.append((token, tokens.sync_token(api, token)))
            except WorkloadError as failure:
                failed.append((token, failure))

    sync(wanted[0])  # alone, so that a cluster that hangs holds one thread
    with ThreadPoolExecutor(_CALLS_AT_ONCE) as pool:
        list(pool.map(sync, wanted[1:]))
    return synced, failed


def _awaits_init(tx: Transaction, cluster: Cluster) -> bool:
    if cluster.initialized_at or cluster.paused or not cluster.provisioned or not cluster.endpoint:
        return False
    return find_secret(tx, cluster, Purpose.CA) is not None
