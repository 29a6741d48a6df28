"""Machines counted by state, for the pages."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import Any

from django.db.models import Case, Count, Max, Q, QuerySet, Value, When

from bootstrap_api.actions.machines.lifecycle import state_rules, with_state
from bootstrap_api.admin.links import list_url
from bootstrap_api.models import Machine
from bootstrap_api.models.machines import UNREADY_NODES

LABELS = {
    "failed": "Failed",
    "stuck": "Stuck",
    "waiting": "Waiting",
    "ready": "Ready to boot",
    "booting": "Booting",
    "joined": "Joined",
}
TROUBLED = ("failed", "stuck")
TROUBLES_SHOWN = 12
# What can be wrong with a joined Machine, worst first. These are no states of their own.
UNREADY, NO_AGENT, REBOOT = "not-ready", "no-agent", "reboot"
TROUBLE_LABELS = {UNREADY: "Not ready", NO_AGENT: "No agent", REBOOT: "Needs reboot"}


@dataclass
class Tally:
    filters: Mapping[str, str]  # those that make the list of machines show the same ones
    counts: Counter[str] = field(default_factory=Counter)

    @property
    def total(self) -> int:
        return self.counts.total()

    @property
    def url(self) -> str:
        return list_url(Machine, **self.filters)

    def shares(self) -> Iterator[dict[str, Any]]:
        """Each state's count, with its place in a bar. One machine in 100,000 still shows."""
        widths = {state: max(count, self.total / 50) for state, count in self.counts.items() if count}
        start, scale = 0.0, 100 / (sum(widths.values()) or 1)
        for state, label in LABELS.items():
            width, url = widths.get(state, 0) * scale, list_url(Machine, **self.filters, state=state)
            yield dict(state=state, label=label, count=self.counts[state], url=url, start=start, width=width)  # noqa: C408
            start += width


def needs_attention() -> Q:
    rules = state_rules()
    return rules["failed"] | rules["stuck"] | reduce(or_, joined_trouble_rules().values())


def joined_trouble_rules() -> dict[str, Q]:
    """A Machine counts only under its worst trouble, as `find_trouble` has it."""
    joined, unready, absent = (
        state_rules()["joined"],
        Q(node_state__in=UNREADY_NODES),
        Q(agent_trouble__gt=""),
    )
    return {
        UNREADY: joined & unready,
        NO_AGENT: joined & absent & ~unready,
        REBOOT: joined & Q(needs_reboot=True) & ~absent & ~unready,
    }


def find_trouble(machine: Any) -> str:
    """Takes a Machine that `with_state` gave."""
    found = {
        UNREADY: machine.node_state in UNREADY_NODES,
        NO_AGENT: machine.agent_trouble,
        REBOOT: machine.needs_reboot,
    }
    return next((name for name in found if found[name] and machine.state == "joined"), "")


class Census:
    """Counts machines in one pass over the index, and reads the rows of only those that need attention."""

    def __init__(self, machines: QuerySet[Machine], **filters: str) -> None:
        self._machines, self._filters = machines, filters
        self._groups: list[Mapping[str, Any]] = list(
            machines.values("namespace", "cluster_name", "reason").annotate(
                **{state: Count("reason", filter=rule) for state, rule in state_rules().items()}
            )
        )

    def tally(self) -> Tally:
        return Tally(self._filters, _add_up(self._groups))

    def by_cluster(self) -> dict[tuple[str, str], Counter[str]]:
        groups = defaultdict(list)
        for group in self._groups:
            groups[group["namespace"], group["cluster_name"]].append(group)
        return defaultdict(Counter, {key: _add_up(own) for key, own in groups.items()})

    def describe_troubles(self) -> dict[str, Any]:
        """One line for each cluster and cause, so that a thousand alike do not hide one that differs."""
        rules, troubled = state_rules(), [g for g in self._groups if g["failed"] or g["stuck"]]
        unjoined = self._machines.filter(
            rules["failed"] | rules["stuck"],
            cluster_name__in={group["cluster_name"] for group in troubled},
            reason__in={group["reason"] for group in troubled},
        )
        later = joined_trouble_rules()
        trouble = Case(
            When(later[UNREADY], then="node_state"),
            *(When(later[name], then=Value(name)) for name in (NO_AGENT, REBOOT)),
        )
        joined = self._machines.filter(reduce(or_, later.values())).annotate(trouble=trouble)
        lines = [*_list_lines(unjoined, "reason", "cause"), *_list_lines(joined, "reason", "trouble")]
        failed = {group["reason"] for group in troubled if group["failed"]}
        shown = sorted(lines, key=lambda line: (line["reason"] not in failed, -line["example"]))[
            :TROUBLES_SHOWN
        ]
        examples = with_state(Machine.objects.all()).in_bulk([line["example"] for line in shown])
        count = sum(line["machines"] for line in lines)
        return {
            "troubles": [
                {"machine": machine, "others": line["machines"] - 1, "url": self._alike(machine)}
                for line in shown
                if (machine := examples.get(line["example"]))
            ],
            "trouble_count": count,
            "troubles_left_out": count - sum(line["machines"] for line in shown),
            "troubles_url": list_url(Machine, **self._filters, state="attention"),
        }

    def _alike(self, machine: Any) -> str:
        own = {"namespace": machine.namespace, "cluster": machine.cluster_name}
        if trouble := find_trouble(machine):
            own |= {"state": trouble, **({"node": machine.node_state} if trouble == UNREADY else {})}
        else:
            own |= {"state": machine.state, "reason": machine.reason, "cause": machine.cause}
        return list_url(Machine, **{**self._filters, **own})


def _list_lines(machines: QuerySet[Machine], *alike: str) -> Iterable[Mapping[str, Any]]:
    groups = machines.values("namespace", "cluster_name", *alike)
    lines: Iterable[Mapping[str, Any]] = groups.annotate(example=Max("id"), machines=Count("id"))
    return lines


def _add_up(groups: Iterable[Mapping[str, Any]]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for group in groups:
        for state in LABELS:
            counts[state] += group[state]
    return counts
