"""The steps of a Restore that put the snapshot on hosts. None needs the cluster's API, or its etcd."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from django.utils import timezone

from bootstrap_api import names
from bootstrap_api.actions.clusters.init_lock import explain_failed_init
from bootstrap_api.actions.clusters.versions import select_planes
from bootstrap_api.actions.machines.lifecycle import state_rules
from bootstrap_api.actions.nodes import quorum
from bootstrap_api.actions.nodes.ownership import name_node
from bootstrap_api.actions.operations import progress
from bootstrap_api.actions.operations.agent_steps import Task, agent_step
from bootstrap_api.actions.operations.base import Step
from bootstrap_api.actions.operations.work import Blocked, Failed, NotYet, Work
from bootstrap_api.actions.snapshots.taking import list_known_urls
from bootstrap_api.actions.store.conditions import INITIALIZED, find_condition
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Machine, Operation
from bootstrap_api.models.operations import Restoration
from bootstrap_api.workload.transport import WorkloadError

_LAST_PHASES = timedelta(minutes=5)  # of `kubeadm init`, after its API server answers; its report may be lost


def read_plan(operation: Operation) -> Restoration:
    assert operation.restoration
    return operation.restoration


def list_member_names(operation: Operation) -> dict[str, str]:
    """Returns the name of each member of the restored etcd, which is also its Node's, by Machine."""
    return {machine: member.partition("=")[0] for machine, member in read_plan(operation)["members"].items()}


def _host_step(name: str, part: str, *, outlasts_cancel: bool = False) -> Step:
    """All hosts take it side by side: the operation has the whole cluster, and so needs no turns."""

    def describe(work: Work) -> Task:
        plan = read_plan(work.operation)
        values = {"part": part, "node": name_node(work.machine), "etcd-version": plan["etcdVersion"]}
        values |= {"size": str(plan["size"]), "bump": str(plan["bump"])}
        return Task("restore", {**values, "members": ",".join(sorted(plan["members"].values()))})

    return agent_step(name, describe, disturbs=False, outlasts_cancel=outlasts_cancel)


def on_silence(step: Step, handle: Callable[[Work, Blocked], None]) -> Step:
    """Returns an agent's step that calls `handle` if the agent does not answer."""

    def run(work: Work) -> None:
        if work.machine.name in read_plan(work.operation)["silent"]:
            return
        try:
            step.run(work)
        except Blocked as silence:
            handle(work, silence)

    return replace(step, run=run)


def advise_leaving_out(cluster: str) -> str:
    return (
        "If that host is gone for good, make sure that it stays off, and name the control planes that are "
        f"left: `{names.PROGRAM} snapshot restore {cluster} --machine NAME…`. If all are gone, run "
        f"`{names.PROGRAM} cluster reinitialize {cluster}`."
    )


def _advise(work: Work, silence: Blocked) -> None:
    raise Blocked(f"{silence} {advise_leaving_out(work.cluster.name)}", seconds=silence.seconds)


def _note_silence(work: Work, silence: Blocked) -> None:
    with work.write():
        plan = read_plan(work.operation)
        work.operation.restoration = {**plan, "silent": [*plan["silent"], work.machine.name]}


def _check_other_members(work: Work) -> None:
    """Members that keep their data could go on as a second cluster. A silent one counts as gone."""
    tx, silent = Transaction(), read_plan(work.operation)["silent"]
    ahead = (step for step in work.operation.steps if "finishedAt" not in step)  # not those without an agent
    left_out = (step["machine"] for step in ahead if step["name"] == DISMISS.name)
    reached = (tx.get(Machine, work.cluster.namespace, name) for name in left_out if name not in silent)
    stopped = [*list_member_names(work.operation).values(), *(name_node(m) for m in reached if m and m.agent)]
    with suppress(WorkloadError):
        members = quorum.open_etcd(work.cluster).list_members(list_known_urls(work.cluster))
        if others := [f'"{each.name}"' for each in members if each.healthy_url and each.name not in stopped]:
            raise Failed(
                f"etcd still runs on {', '.join(others)}, which this restore leaves out. Stop that host, or "
                "give it a Machine with an agent. Then retry."
            )


def find_founder(work: Work) -> Machine | None:
    """Returns the new control plane that has called for the snapshot, unless it was reset since."""
    found = (
        Transaction().get(Machine, work.cluster.namespace, each) for each in list_member_names(work.operation)
    )
    return next((machine for machine in found if machine and machine.served_at), None)


def _await_founder(work: Work) -> None:
    cluster, founder = work.cluster, find_founder(work)
    is_up_for_long = cluster.initialized_at and timezone.now() > cluster.initialized_at + _LAST_PHASES
    if founder and not (founder.has_boot_ended or is_up_for_long or explain_failed_init(cluster)):
        raise NotYet(f"{founder.title} restores the snapshot, and runs kubeadm init.", seconds=1)
    if not cluster.initialized_at:
        booting = select_planes(cluster).filter(state_rules()["booting"])
        if booting.exists() and not explain_failed_init(cluster):
            raise NotYet("A new control plane is booting.")
        raise Blocked(find_condition(cluster, INITIALIZED).get("message", "Boot a control plane."), seconds=2)
    if not founder:
        with work.write() as tx:
            work.cluster.restored_by = None
            tx.save(work.cluster)
        raise Failed(
            "A control plane runs that is not known to have the snapshot. Stop it, and reinitialize."
        )


INSPECT = on_silence(_host_step("InspectMember", "inspect"), _advise)
UNPACK = on_silence(_host_step("UnpackSnapshot", "unpack"), _advise)
CALL_LEFT_OUT = on_silence(_host_step("CallLeftOut", "answer"), _note_silence)
# From here on, the next safe point is the end.
CHECK_MEMBERS = Step(
    "CheckOtherMembers",
    _check_other_members,
    lambda tx, work: progress.commit_steps(tx, work.operation),
    disturbs=False,
)
DISMISS = on_silence(_host_step("StopLeftOut", "dismiss", outlasts_cancel=True), lambda work, silence: None)
STOP = on_silence(_host_step("StopControlPlane", "stop", outlasts_cancel=True), _advise)
START = on_silence(_host_step("StartRestored", "start", outlasts_cancel=True), _advise)
AWAIT_FOUNDER = Step("AwaitFirstControlPlane", _await_founder, disturbs=False)
