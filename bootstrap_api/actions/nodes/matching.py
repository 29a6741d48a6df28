"""Tells which Node is which Machine's."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone

from bootstrap_api.actions.machines import lifecycle
from bootstrap_api.actions.machines.join_queue import list_awaiting_etcd
from bootstrap_api.actions.machines.tokens import retire_token
from bootstrap_api.actions.nodes.marks import find_start, note_older_node
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Cluster, JoinToken, Machine
from bootstrap_api.render.inputs import Path
from bootstrap_api.workload.members import NodeRequest
from bootstrap_api.workload.nodes import Node

# Kubernetes deletes a certificate request an hour after granting it, so a younger one is sure to be listed.
_REQUEST_LIFE = timedelta(minutes=30)
# A kubelet needs its token to collect the certificate, and an old Node does not show that it has done so.
_COLLECTION_TIME = timedelta(minutes=2)
# In place of the UID of a Node that another host has taken over, and keeps even if it loses its Machine.
TAKEN_OVER = "taken-over"


@dataclass(frozen=True)
class Awaited:
    """A machine whose Node is looked for."""

    name: str
    awaited_since: datetime
    node_name: str
    provider_id: str = ""
    token_id: str = ""
    token_is_supplied: bool = False
    not_before: datetime | None = None  # an older Node may be left from the host's last life
    last_node_uid: str = ""
    ran_init: bool = False
    has_succeeded: bool = False  # its host has reported that kubeadm finished
    awaits_etcd: bool = False  # it has joined only once kubeadm has labelled its Node as a control plane

    def is_new(self, node: Node) -> bool:
        """Returns False for a Node that may be left from the host's last life."""
        return node.uid != self.last_node_uid and (not self.not_before or node.created_at >= self.not_before)


def list_awaited(cluster: Cluster) -> list[Awaited]:
    if cluster.restored_by:  # the Nodes of lost hosts are back, and the Restore tells which is the new one's
        return []
    rows = cluster.select(JoinToken).values_list("machine_uid", "token_id", "supplied", "born_at")
    tokens = {row[0]: row[1:] for row in rows}
    machines = cluster.select(Machine, awaited_since__isnull=False).order_by("id")
    columns = ("uid", "name", "awaited_since", "expected_node", "provider_id", "data_path", "last_node_uid")
    awaited, awaiting_etcd = [], list_awaiting_etcd(cluster)
    for row in machines.values_list(*columns, "served_at", "boot_result"):
        uid, name, since, node_name, provider_id, path, last_node_uid, served_at, boot_result = row
        assert since is not None
        token_id, supplied, born_at = tokens.get(uid, ("", False, None))
        # The first control plane has no older cluster behind it; a machine with its own data may be long up.
        not_before = since.replace(microsecond=0) if path and path != Path.INIT else None
        if born_at and not supplied:
            not_before = born_at
        awaited.append(
            Awaited(
                name,
                since,
                node_name,
                provider_id,
                token_id,
                supplied,
                not_before,
                last_node_uid,
                ran_init=path == Path.INIT and bool(served_at),
                has_succeeded=boot_result == "success",
                awaits_etcd=name in awaiting_etcd,
            )
        )
    return awaited


def match_nodes(
    awaited: Sequence[Awaited],
    nodes: Iterable[Node],
    requests: Iterable[NodeRequest],
    taken: set[str],
    last_listed_at: datetime | None = None,
) -> dict[Awaited, Node]:
    """Matches by the certificate request that a machine's token made, else by provider ID, else by name.

    `taken` names the Nodes that already have a Machine, and only a request can take one over.
    `last_listed_at` tells whether a request may have come and gone unseen.
    """
    by_name = {node.name: node for node in nodes}
    by_provider = {node.provider_id: node for node in by_name.values() if node.provider_id}
    by_token: dict[str, list[NodeRequest]] = {}
    requesters: dict[str, set[str]] = {}
    for request in requests:
        requesters.setdefault(request.node_name, set()).add(request.token_id)
        by_token.setdefault(request.token_id, []).append(request)
    users = Counter(machine.token_id for machine in awaited)
    requests_kept_since = timezone.now() - _REQUEST_LIFE
    may_have_missed = last_listed_at is None or last_listed_at < requests_kept_since

    def requested(machine: Awaited) -> list[Node]:
        return [
            node
            for request in by_token.get(machine.token_id, ())
            if (node := by_name.get(request.node_name))
            and not (
                machine.token_is_supplied and machine.not_before and request.created_at < machine.not_before
            )
            # With an old Node in place, only the certificate shows that the kubelet is done with the token.
            and (request.issued or machine.is_new(node))
        ]

    def by_own_request(machine: Awaited) -> Node | None:
        return None if machine.token_is_supplied else next(iter(requested(machine)), None)

    def is_from_last_life(machine: Awaited, node: Node) -> bool:
        """The old kubelet can register after a reset. Its Node then lacks the new token's request."""
        if not machine.token_id or machine.token_is_supplied or machine.has_succeeded:
            return False
        if may_have_missed and node.created_at < requests_kept_since:
            return False
        return bool(machine.last_node_uid) or bool(requesters.get(node.name, set()) - {machine.token_id})

    def if_free(machine: Awaited, node: Node | None) -> Node | None:
        if node is None or node.name in taken:
            return None
        is_own = machine.is_new(node) and not is_from_last_life(machine, node)
        return node if is_own or node in requested(machine) else None

    def by_supplied_request(machine: Awaited) -> Node | None:
        """A supplied token may be shared, so its request names a machine only if no other has it."""
        is_alone = machine.token_is_supplied and users[machine.token_id] == 1
        return (
            next((node for node in requested(machine) if node.name not in taken), None) if is_alone else None
        )

    def as_founder(machine: Awaited) -> Node | None:
        """`kubeadm init` uses no token, and its Node's name is often known only on the host."""
        if not machine.ran_init:
            return None
        oldest = min(by_name.values(), key=lambda node: node.created_at, default=None)
        return (
            if_free(machine, oldest)
            if oldest and oldest.control_plane and oldest.name not in requesters
            else None
        )

    matches: dict[Awaited, Node] = {}
    taken = set(taken)
    for rule in (
        by_own_request,
        lambda machine: if_free(machine, by_provider.get(machine.provider_id)),
        lambda machine: if_free(machine, by_name.get(machine.node_name)),
        by_supplied_request,
        as_founder,
    ):
        for machine in awaited:
            if machine not in matches and (node := rule(machine)):
                matches[machine] = node
                taken.add(node.name)
    # kubeadm sets the label after it has added the etcd member. An old Node's label proves nothing.
    return {
        machine: node
        for machine, node in matches.items()
        if not machine.awaits_etcd or (node.control_plane and machine.is_new(node))
    }


def record_matches(tx: Transaction, cluster: Cluster, matches: Mapping[Awaited, Node]) -> None:
    """Records the joins, unless a Machine was reset or deleted meanwhile. Needs the whole namespace."""
    owners = {}
    for seen, node in matches.items():
        machine = tx.get(Machine, cluster.namespace, seen.name)
        if machine and machine.awaited_since == seen.awaited_since:
            if not (seen.is_new(node) or seen.has_succeeded):
                retire_token(tx, machine, delay=_COLLECTION_TIME)
            lifecycle.record_join(tx, machine, node.name, node.uid)
            if not seen.not_before and node.created_at < find_start(tx, machine):
                note_older_node(tx, machine)
            owners[node.uid] = machine.uid
    for earlier in tx.query(
        cluster.select(Machine, last_node_uid__in=owners).exclude(uid__in=owners.values())
    ):
        lifecycle.record_node_uid(earlier, TAKEN_OVER)
        tx.save(earlier)
