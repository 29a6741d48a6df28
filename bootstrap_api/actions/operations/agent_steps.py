"""Steps that a host's agent does. The Machine's note `agent_task` has the one that it has been given."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils import timezone

from bootstrap_api import names
from bootstrap_api.actions.machines.agents import explain_absence, is_managed
from bootstrap_api.actions.operations.base import OperationType, Step
from bootstrap_api.actions.operations.cordons import CORDON, UNCORDON
from bootstrap_api.actions.operations.drain import DRAIN
from bootstrap_api.actions.operations.work import Blocked, Failed, NotYet, Work
from bootstrap_api.actions.store.digests import digest_values
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Conflict
from bootstrap_api.models import Cluster, Machine, Operation
from bootstrap_api.models.notes import AgentTask, Applied
from bootstrap_api.render.agent.work import Values, write_work
from bootstrap_api.render.inputs import RenderError
from bootstrap_api.schema.machines.agent_report import FAILURE, RUNNING, SUCCESS
from bootstrap_api.workload import components
from bootstrap_api.workload.transport import WorkloadError

_ASSIGNED = "assigned"
_PICKUP = timedelta(seconds=40)  # an agent that could not reach the service pauses for less
_SHOWING_SECONDS = 300  # for the cluster to show what a host has done; a pause does not count


@dataclass(frozen=True)
class Task:
    step: str  # as templates/agent/steps.sh names it
    values: Values
    wanted: Applied | None = None  # the host has `fields` of this once it has succeeded
    fields: Collection[str] = ()
    before: str = ""  # for the step's check, what the cluster showed at the start


def agent_step(
    name: str,
    describe: Callable[[Work], Task | None],
    check: Callable[[Work, AgentTask], str] = lambda work, task: "",
    *,
    disturbs: bool = True,
    outlasts_cancel: bool = False,
) -> Step:
    """Returns a step that has the agent do a task, unless `describe` finds that none is needed.

    The host's word is not enough: `check` says what the cluster does not show yet, or nothing. With
    `outlasts_cancel`, a committed step that the host has yet to begin is withdrawn only from a silent agent.
    """

    def run(work: Work) -> None:
        id_ = identify_task(work)
        is_void = bool(work.operation.ending) and not (outlasts_cancel and work.machine.agent_due_at)
        if not (task := work.machine.agent_task) or task["id"] != id_:
            if is_void:  # its task was lost or withdrawn
                raise Failed("The host was not given this step.")
            _assign(work, id_, describe)
        elif task["state"] == FAILURE:
            raise Failed(task["message"])
        elif task["state"] == SUCCESS:
            _await_cluster(work, task, check)
        else:
            _await_host(work, task, is_void=is_void)

    return Step(
        name, run, finish=lambda tx, work: _forget_task(tx, work.operation, work.machine), disturbs=disturbs
    )


def identify_task(work: Work) -> str:
    return digest_values(str(work.operation.uid), work.operation.planned_at, work.number)


class AgentOperation(OperationType):
    """A host whose agent cannot be reached is not drained."""

    def wants(self, machine: Machine) -> bool:
        return not machine.retiring_since

    def still_concerns(self, operation: Operation, machine: Machine) -> bool:
        """A host that is no longer wanted still ends the step that it is at, unless it has fallen silent."""
        task = machine.agent_task
        is_at_work = task and (task["operation"], task["state"]) == (operation.name, RUNNING)
        is_kept = self.wants(machine) or bool(is_at_work and machine.agent_due_at)
        return is_kept and super().still_concerns(operation, machine)

    def leave(self, tx: Transaction, operation: Operation, machine: Machine) -> None:
        _forget_task(tx, operation, machine)

    def check_host(self, work: Work) -> bool:
        if absence := explain_absence(work.machine):
            raise Blocked(absence, seconds=3)
        return super().check_host(work)


def require_agents(tx: Transaction, machines: list[Machine], participle: str) -> None:
    """Raises Conflict unless the service may change each of these hosts."""
    for machine in machines:
        if not is_managed(tx, machine):
            advice = f'Give the Cluster the annotation {names.AGENT}: "true".'
            raise Conflict(f"{machine.title} cannot be {participle}. {explain_absence(machine)} {advice}")


def describe_node(work: Work) -> Values:
    """A control plane gives the virtual IP away for its step, if another can take it."""
    node = work.machine.node_name
    servers = components.read_pods(work.api, components.API_SERVER) if work.machine.control_plane else {}
    return {
        "node": node,
        "yields": "yes" * any(pod.is_ready for name, pod in servers.items() if name != node),
    }


def check_node(work: Work, version: str = "", servers: str = "") -> str:
    """Returns what is not ready on the host, or lacks the kubelet's or the control plane's version."""
    if (node := work.node) and node.ready != "True":
        return f"Its Node is not ready. {node.message}"
    return check_programs(work, version, servers)


def check_programs(work: Work, version: str = "", servers: str = "") -> str:
    """The same, but the Node may be unready for a reason of its own, such as a missing network plugin."""
    if not (node := work.node):
        return "Its Node is missing."
    if node.ready == "Unknown":
        return "Its kubelet is silent."
    if version and not f"{node.info['kubeletVersion']}+".startswith(f"{version}+"):
        return f"Its kubelet still runs {node.info['kubeletVersion']}."
    for component in (*components.KUBERNETES, components.ETCD) if work.machine.control_plane else ():
        pod, is_etcd = components.read_pods(work.api, component).get(node.name), component == components.ETCD
        if not (pod.is_ready if pod else is_etcd and work.has_external_etcd):
            return f"Its {component} is not ready."
        if pod and servers and not is_etcd and pod.version not in ("", servers):
            return f"Its {component} still runs {pod.version}."
    return ""


def _assign(work: Work, id_: str, describe: Callable[[Work], Task | None]) -> None:
    if absence := explain_absence(work.machine):
        raise Blocked(absence, seconds=3)
    _check_free(work)
    try:
        if (task := describe(work)) is None:
            return
    except RenderError as error:
        raise Failed(str(error)) from None
    work.commit()  # a host must not be left in the midst of a step
    with work.write() as tx:
        _check_free(work)
        work.machine.agent_task = {
            "id": id_,
            "operation": work.operation.name,
            "state": _ASSIGNED,
            "since": tx.now.isoformat(),
            "message": "",
            "work": write_work({"id": id_, "step": task.step, **task.values}),
            "wanted": task.wanted,
            "fields": list(task.fields),
            "before": task.before,
        }
        tx.save(work.machine)
    raise NotYet("Its agent has been given the step.", seconds=_PICKUP.total_seconds())


def _check_free(work: Work) -> None:
    if (task := work.machine.agent_task) and task["operation"] != work.operation.name:
        other = Transaction().get(Operation, work.cluster.namespace, task["operation"])
        # One that is ending may wait for the cluster, which only this step can bring back.
        if other and not other.finished_at and not (other.ending and task["state"] in (SUCCESS, FAILURE)):
            raise NotYet(f"Its agent is working for {other.title}.")


def _await_host(work: Work, task: AgentTask, *, is_void: bool) -> None:
    machine, now = work.machine, timezone.now()
    is_silent = not machine.agent_due_at or machine.agent_due_at < now
    if (work.operation.ending and is_silent) or (is_void and task["state"] == _ASSIGNED):
        with work.write() as tx:
            if is_unchanged := work.machine.agent_task == task:
                _forget_task(tx, work.operation, work.machine)
        if is_unchanged:
            raise Failed("The step was withdrawn from the host.")
    if task["state"] == _ASSIGNED and (is_silent or datetime.fromisoformat(task["since"]) + _PICKUP <= now):
        raise Blocked("Its agent has not taken the step. It will when it calls again.")
    if is_silent:
        raise Blocked(f"{task['message']} Its agent has fallen silent, and goes on when it is back.".strip())
    raise NotYet(task["message"] or "Its agent is at work.", seconds=15)


def _await_cluster(work: Work, task: AgentTask, check: Callable[[Work, AgentTask], str]) -> None:
    try:
        lacking = check(work, task)
    except WorkloadError as error:  # its own API server may be the only one
        lacking = str(error)
    if not lacking:
        work.job.progress.pop(task["id"], None)
        return
    if work.seconds_spent - work.job.progress.setdefault(task["id"], work.seconds_spent) > _SHOWING_SECONDS:
        raise Failed(f"The host has done the step, but the cluster does not show it. {lacking}")
    raise NotYet(lacking, seconds=1)


def _forget_task(tx: Transaction, operation: Operation, machine: Machine) -> None:
    if (task := machine.agent_task) and task["operation"] == operation.name:
        machine.agent_task = None
        tx.save(machine)


def around_drain(tx: Transaction, cluster: Cluster, step: Step) -> Sequence[Step]:
    """Returns the step between a drain and an uncordon, unless pods have no other Node to go to."""
    own = Machine.objects.filter(namespace=cluster.namespace, cluster_name=cluster.name)
    is_alone = len(tx.query(own.filter(joined_at__isnull=False)[:2])) < 2
    return [step] if is_alone else [CORDON, DRAIN, step, UNCORDON]
