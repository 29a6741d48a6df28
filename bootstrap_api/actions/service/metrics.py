"""What the metrics report. All of it is read from the database, so any process gives the same answer."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db.models import Case, Count, Max, Min, Q, Sum, Value, When
from django.utils import timezone

from bootstrap_api.actions.clusters.expiry import list_expiries
from bootstrap_api.actions.machines.agents import AGENT_AWAY, AGENT_MISSING, has_absent_agent
from bootstrap_api.actions.machines.lifecycle import state_rules, with_state
from bootstrap_api.actions.store.conditions import REBOOT_REQUIRED, find_condition
from bootstrap_api.actions.store.lookups import visible
from bootstrap_api.actions.store.operations import select_current
from bootstrap_api.actions.store.transaction import Transaction, key_of
from bootstrap_api.models import (
    Cluster,
    Job,
    JoinToken,
    Machine,
    NodeState,
    Operation,
    Phase,
    Secret,
    Snapshot,
)
from bootstrap_api.names import Purpose

_RECENT, _MOST_RECENT = timedelta(hours=1), 1000
_MACHINES_NAMED = 100  # for each trouble, so that an outage cannot flood Prometheus with series
_CLUSTERS_A_QUERY = 100


def _first_of(**states: Q) -> Case:
    return Case(*(When(test, then=Value(state)) for state, test in states.items()))


_OTHERWISE = Q(id__isnull=False)
_CLUSTER_STATES = {
    "uninitialized": Q(initialized_at=None),
    "failing": Q(failing_since__isnull=False),
    "initialized": _OTHERWISE,
}


def count_machines() -> tuple[Counter[str], Counter[str]]:
    """Counts Machines by state, and those that have not joined by the reason of their Ready condition."""
    states, reasons = Counter(dict.fromkeys(state_rules(), 0)), Counter[str]()
    groups = with_state(visible(Machine)).values_list("state", "reason").annotate(count=Count("*"))
    for state, reason, count in groups:
        states[state] += count
        if state != "joined":
            reasons[reason or "Reconciling"] += count
    return states, reasons


def count_clusters() -> dict[str, int]:
    groups = visible(Cluster).values_list(_first_of(**_CLUSTER_STATES)).annotate(count=Count("*"))
    return dict.fromkeys(_CLUSTER_STATES, 0) | dict(groups)


def count_tokens() -> tuple[dict[str, int], datetime | None]:
    """Returns the count of tokens in each state, and the soonest expiry of those that are kept alive."""
    states = {
        "retired": Q(machine_uid=None),
        "pending": Q(expires_at=None),
        "lapsed": Q(due_at=None, for_pool=False),
        "expired": Q(expires_at__lte=timezone.now()),
        "live": _OTHERWISE,
    }
    groups = list(
        visible(JoinToken)
        .values_list(_first_of(**states))
        .annotate(count=Count("*"), first=Min("expires_at"))
    )
    soonest = min((expiry for state, _, expiry in groups if state in ("expired", "live")), default=None)
    return dict.fromkeys(states, 0) | {state: count for state, count, _ in groups}, soonest


def recent_times_to_data() -> list[float]:
    """Returns how many seconds recent Machines waited for their data, shortest first."""
    recent = visible(Machine).filter(first_data_at__gt=timezone.now() - _RECENT).order_by("-first_data_at")
    return sorted(filter(None, recent.values_list("seconds_to_data", flat=True)[:_MOST_RECENT]))


def oldest_due_time() -> datetime | None:
    times = (
        rows.filter(due_at__isnull=False).aggregate(due=Min("due_at"))["due"]
        for rows in (visible(Job), visible(Machine))
    )
    return min(filter(None, times), default=None)


def count_nodes() -> dict[str, int]:
    """Counts the Machines whose Nodes have been observed, by what was seen."""
    groups = visible(Machine).exclude(node_state="").values_list("node_state").annotate(count=Count("*"))
    return {state.value: 0 for state in NodeState} | dict(groups)


def count_agents() -> dict[str, int]:
    """Counts Machines by the state of their agent, and under `reboot` those whose host asks for one."""
    return visible(Machine).aggregate(
        connected=Count("id", filter=Q(agent_due_at__isnull=False)),
        disconnected=Count("id", filter=Q(agent_trouble=AGENT_AWAY)),
        missing=Count("id", filter=Q(agent_trouble=AGENT_MISSING)),
        reboot=Count("id", filter=Q(needs_reboot=True)),
    )


def list_troubled_machines() -> Iterator[tuple[str, ...]]:
    """Yields the namespace, cluster, name, trouble and reason of the first Machines with each trouble."""
    rules = state_rules()
    for trouble, rule, reason in (
        ("failed", rules["failed"], "reason"),
        ("stuck", rules["stuck"], "reason"),
        (
            "node",
            Q(node_state__in=(NodeState.NOT_READY, NodeState.UNKNOWN), retiring_since=None),
            "node_state",
        ),
        ("agent", has_absent_agent(), "agent_trouble"),
        ("reboot", Q(needs_reboot=True), Value(REBOOT_REQUIRED)),
    ):
        rows = (
            visible(Machine)
            .filter(rule)
            .order_by("id")
            .values_list("namespace", "cluster_name", "name", reason)
        )
        yield from ((*row[:3], trouble, row[3]) for row in rows[:_MACHINES_NAMED])


def count_operations() -> dict[str, int]:
    """Counts the operations that are under way, and the failures that nothing has followed, by phase."""
    phases = Counter(select_current(visible(Operation)).values_list("phase", flat=True))
    return {
        phase.value: phases[phase] for phase in (Phase.PENDING, Phase.RUNNING, Phase.BLOCKED, Phase.FAILED)
    }


def list_operations() -> list[Operation]:
    return list(select_current(visible(Operation)).defer("sealed")[:_MACHINES_NAMED])


def sum_snapshots() -> list[tuple[str, str, int, int, datetime]]:
    """Returns each namespace and cluster with its snapshots' count, stored bytes and latest time."""
    groups = visible(Snapshot).values_list("namespace", "cluster_name").order_by("namespace", "cluster_name")
    return list(groups.annotate(Count("id"), Sum("stored_size"), Max("taken_at")))


def list_condition_states(type_: str) -> Iterator[tuple[Cluster, bool]]:
    """Yields the Clusters whose condition of this type is true or false, with that."""
    for cluster in visible(Cluster).exclude(initialized_at=None).defer("sealed").iterator(_CLUSTERS_A_QUERY):
        if (status := find_condition(cluster, type_).get("status")) in ("True", "False"):
            yield cluster, status == "True"


def list_clusters() -> list[Cluster]:
    return list(visible(Cluster).defer("sealed", "status").order_by("namespace", "name"))


def list_certificate_expiries(clusters: list[Cluster]) -> Iterator[tuple[Cluster, str, datetime]]:
    """Yields when each cluster's CAs, etcd client certificate and endpoint's certificate end."""
    for start in range(0, len(clusters), _CLUSTERS_A_QUERY):
        tx, batch = Transaction(), clusters[start : start + _CLUSTERS_A_QUERY]
        secrets = ((each.namespace, purpose.secret_name(each.name)) for each in batch for purpose in Purpose)
        tx.load(*(key_of(Secret, namespace=namespace, name=name) for namespace, name in secrets))
        for cluster in batch:
            for name, expiry in list_expiries(tx, cluster).items():
                yield cluster, Purpose.CA.value if name == Purpose.KUBECONFIG else name, expiry
