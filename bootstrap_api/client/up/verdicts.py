"""Whether a cluster is as `up` is to leave it, and how long it is worth waiting if nothing changes."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from bootstrap_api.client.inventory import Inventory, Member
from bootstrap_api.client.service import Json

# In seconds: for a failure's report to arrive, for what is stuck to come loose, and for all else.
FAILED, STUCK, SLOW = 3, 30, 20 * 60

_UNSETTLED = ("NodeNotReady", "NodeStatusUnknown", "NotUpToDate", "OtherVersion", "ApplyingAddons")
_NO_NETWORK = (
    "The cluster has no network plugin. Apply one with its kubeconfig, or add one to the files as `new "
    "--addon` does."
)


@dataclass(frozen=True)
class Verdict:
    lacking: list[str]
    patience: float = SLOW
    is_at_work: bool = False  # a host or an operation is, so a new look at the cluster would be too early

    @property
    def is_done(self) -> bool:
        return not (self.lacking or self.is_at_work)


def judge_cluster(
    state: Json, inventory: Inventory, failures: Mapping[str, str], busy: Collection[str], has_addons: bool
) -> Verdict:
    """`state` is the cluster's part of the status report. `busy` names the Hosts that are being worked on."""
    states = {machine["host"]: machine["state"] for machine in state["machines"]}
    found: dict[str, tuple[float, str]] = {}
    for name, member in inventory.hosts.items():
        if lack := _judge_host(member, states.get(name, ""), failures.get(name), name in busy, has_addons):
            found[name] = lack
    planes = [name for name, member in inventory.hosts.items() if member.is_control_plane]
    has_failure = any(patience == FAILED for patience, _ in found.values())
    is_founding = any(name in busy and states.get(name) in ("ready", "booting") for name in planes)
    if has_failure and not (inventory.is_initialized or is_founding):  # the others wait in vain
        found = {name: lack for name, lack in found.items() if lack[0] == FAILED}
    lacks = [(patience, f"{name}: {text}") for name, (patience, text) in found.items()]

    for note in state["notes"]:
        if note["stuck"] or (note["reason"] in _UNSETTLED and not found):
            lacks.append((STUCK if note["stuck"] else SLOW, f"{note['object']}: {note['message']}"))
    if not (state["complete"] or lacks):
        lacks.append((SLOW, "The service has yet to work through the manifests."))
    for each in state["operations"]:
        patience = {"Failed": FAILED, "Blocked": STUCK if has_failure else SLOW}.get(each["phase"], math.inf)
        lacks.append((patience, f"Operation {each['name']}: {each['phase']}. {each['message']}"))
    phases = {each["phase"] for each in state["operations"]}
    awaits_operator = any(each["awaitsOperator"] for each in state["operations"])

    patience = max((patience for patience, _ in lacks), default=SLOW)
    if phases == {"Failed"} and not busy:
        patience = FAILED
    elif any(note["reason"] == "Paused" for note in state["notes"]) and lacks:
        patience, lacks = STUCK, [(STUCK, "The Cluster is paused."), *lacks]
    elif not busy and "Running" not in phases and awaits_operator:
        patience = FAILED
    elif "Blocked" in phases and "Running" not in phases and not busy:
        patience = STUCK if has_failure else SLOW  # the others wait for that one
    lines = [f"  {'  ' * bool(n)}{line}" for _, text in lacks for n, line in enumerate(text.splitlines())]
    return Verdict(lines, patience, is_at_work=bool(busy or phases - {"Failed"}))


def _judge_host(
    member: Member, state: str, failure: str | None, is_busy: bool, has_addons: bool
) -> tuple[float, str] | None:
    message = member.conditions.get("Ready", {}).get("message", "")
    if is_busy:
        return STUCK * 4 if state == "stuck" else SLOW, message or "Its script is running."
    if state == "failed" or failure:
        return FAILED, message if state == "failed" else str(failure)
    if not member.has_joined or state == "stuck":
        return STUCK if state in ("", "stuck") else SLOW, message
    for type_ in ("NodeReady", "AgentConnected", "UpToDate"):
        condition = member.conditions.get(type_, {"status": str(type_ != "NodeReady")})
        if condition["status"] != "True":
            message = condition.get("message") or "Its Node has not been seen to be Ready."
            if "NetworkPluginNotReady" in message and not has_addons:
                return STUCK, _NO_NETWORK
            is_stuck = type_ == "UpToDate" or condition.get("reason") == "WorkloadUnreachable"
            return STUCK if is_stuck else SLOW / 4, message
    return None
