"""An Operation's start, phase and end, and what a person can ask of it. It needs the whole namespace."""

from datetime import datetime

from bootstrap_api.actions.clusters.status import is_paused
from bootstrap_api.actions.machines import gate
from bootstrap_api.actions.operations import progress
from bootstrap_api.actions.operations.base import OperationType, Stage, Step
from bootstrap_api.actions.store import audit
from bootstrap_api.actions.store.conditions import fit_message, mark_observed, set_condition, set_status
from bootstrap_api.actions.store.events import record_event
from bootstrap_api.actions.store.lookups import find_by_host_name
from bootstrap_api.actions.store.operations import add_operation, select_operations, wake_operation
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Conflict, Refusal, name_some
from bootstrap_api.models import Cluster, Machine, Operation, Phase, StepStatus
from bootstrap_api.names import ask_to_continue
from bootstrap_api.schema.formats import format_time

KEPT = 50  # finished operations of one cluster


def load_types() -> dict[str, OperationType]:
    """Returns the types by name. They are slow to import, and most commands meet no Operation."""
    from bootstrap_api.actions.operations.table import TYPES

    return TYPES


def start_operation(tx: Transaction, operation: Operation) -> None:
    """Checks the operation and stores its plan, or raises a Refusal before any change."""
    if not (cluster := tx.get(Cluster, operation.namespace, operation.cluster_name)):
        raise Conflict(f'Cluster "{operation.cluster_name}" does not exist.')
    type_, machines = load_types()[operation.type], _find_machines(tx, cluster, operation)
    type_.check(tx, cluster, operation, machines)
    operation.planned_at = tx.now.isoformat()
    type_.begin(tx, cluster, operation, machines)
    steps = [
        {"name": step.name, "stage": number, **_name_machine(machine)}
        for number, stage in enumerate(filter(None, type_.plan(tx, cluster, operation, machines)), 1)
        for step, machine in _group_by_machine(stage)
    ]
    set_status(tx, operation, steps=steps or None)
    operation.phase = Phase.PENDING.value
    _announce(tx, cluster, operation, "Started", f"{len(steps)} steps are planned.")


def start_reboot(tx: Transaction, machine: Machine) -> None:
    """Starts a Reboot of this host, or raises a Refusal."""
    cluster = tx.require(Cluster, machine.namespace, machine.cluster_name)
    start_operation(tx, add_operation(tx, cluster, "Reboot", machine))


def start_restore(tx: Transaction, cluster: Cluster, snapshot: str) -> None:
    """Starts a Restore of this snapshot, or raises a Refusal."""
    start_operation(tx, add_operation(tx, cluster, "Restore", snapshot=snapshot))


def _name_machine(machine: Machine | None) -> dict[str, str]:
    named = {"machine": machine.name, "host": machine.other_name} if machine else {}
    return {key: name for key, name in named.items() if name}


def reconcile_operation(tx: Transaction, operation: Operation) -> None:
    """Starts an operation that the service has added, brings its status up to date, and has it run."""
    operation.due_at = None
    if not (operation.phase or operation.ending):
        try:
            start_operation(tx, operation)
        except Refusal as refusal:
            progress.stop_operation(operation, Phase.FAILED, str(refusal))
    update_phase(tx, operation)
    if not operation.finished_at:
        wake_operation(tx, operation)


def cancel_operation(tx: Transaction, operation: Operation) -> None:
    """A repeat is safe. It also gives up a committed step that is blocked and concerns no one Machine."""
    if operation.finished_at and operation.phase != Phase.CANCELLED:
        raise Conflict(f"{operation.title} has {operation.phase.lower()} already.")
    if is_stuck(operation):
        progress.release_steps(tx, operation)
    progress.stop_operation(operation, Phase.CANCELLED, "It was cancelled.")
    tx.enqueue_reconcile(operation)


def is_stuck(operation: Operation) -> bool:
    """Returns whether it is to end, and a step holds it up that no deletion of a Machine would skip."""
    ahead = (operation.steps[number] for number in progress.list_next(operation))
    return bool(operation.ending) and any("blocked" in step and "machine" not in step for step in ahead)


def retry_operation(tx: Transaction, operation: Operation) -> None:
    """Takes up a failed or cancelled operation where it stopped. One that is under way is tried at once."""
    if operation.phase == Phase.SUCCEEDED:
        raise Conflict(f"{operation.title} has succeeded, so there is nothing to try again.")
    if operation.ending and not operation.finished_at:
        raise Conflict(f"{operation.title} has yet to stop. {operation.message}")
    if operation.finished_at:
        operation.finished_at = operation.ending = None
        set_status(tx, operation, finishedAt=None)
        resumes = operation.steps and not load_types()[operation.type].starts_over(operation)
        (_resume if resumes else start_operation)(tx, operation)
    tx.enqueue_reconcile(operation)


def continue_operation(tx: Transaction, operation: Operation) -> None:
    """Finishes the step that waits for a person. A repeat is refused, until the next such step has begun."""
    if (number := find_awaiting_step(operation)) is None:
        raise Conflict(f"{operation.title} is not waiting to be continued. {operation.message}".strip())
    progress.edit_step(tx, operation, number, finishedAt=format_time(tx.now), message="", blocked=False)
    tx.enqueue_reconcile(operation)


def find_awaiting_step(operation: Operation) -> int | None:
    """Returns the number of the step that waits for `continue`, if one does."""
    steps = operation.steps
    for number in progress.list_next(operation):
        if (
            "startedAt" in steps[number]
            and load_types()[operation.type].find_step(steps[number]["name"]).awaits_operator
        ):
            return number
    return None


def update_phase(tx: Transaction, operation: Operation) -> None:
    """Derives the phase, the turns and the timers from the steps, and ends an operation that is through."""
    if operation.finished_at:
        mark_observed(tx, operation)
        return
    cluster, steps = tx.require(Cluster, operation.namespace, operation.cluster_name), operation.steps
    ahead = {number: steps[number] for number in progress.list_next(operation)}
    begun = {(step["stage"], step.get("machine")) for step in steps if "startedAt" in step}
    busy = {
        step.get("machine", "") for step in ahead.values() if (step["stage"], step.get("machine")) in begun
    }
    gate.end_turns(tx, cluster, operation, kept=busy | set(operation.cordons or ()))
    paused = {
        number: is_paused(
            cluster, tx.get(Machine, cluster.namespace, step["machine"]) if "machine" in step else None
        )
        for number, step in ahead.items()
        if "startedAt" in step
    }
    progress.set_timers(operation, paused, tx.now)
    awaiting = find_awaiting_step(operation)
    if not ahead or awaiting is not None:
        gate.reopen(tx, cluster, operation)
    # Until it has made its request, that step may be blocked like any other.
    request = "" if awaiting is None else steps[awaiting].get("message", "")
    set_status(tx, operation, awaitsOperator=request.endswith(ask_to_continue(operation.name)) or None)
    if not (ahead or operation.cordons):
        _finish(tx, cluster, operation)
        return
    phase, message = _describe(operation, list(ahead.values()))
    if phase == Phase.BLOCKED and operation.phase != phase:
        record_event(tx, cluster, "OperationBlocked", f"{operation.title}: {message}", warning=True)
    _set_phase(tx, operation, phase, message)


def _find_machines(tx: Transaction, cluster: Cluster, operation: Operation) -> list[Machine]:
    if not (names := operation.spec.get("machines")):
        own = cluster.select(Machine)
        return tx.query(own.filter(joined_at__isnull=False, retiring_since=None).order_by("joined_at", "id"))
    found = {}
    for name in names:
        if not (machine := find_by_host_name(tx, cluster.namespace, name, cluster.name)):
            raise Conflict(f'Cluster "{cluster.name}" has no Machine "{name}".')
        found[machine.uid] = machine
    return list(found.values())


def _group_by_machine(stage: Stage) -> Stage:
    groups: dict[str, list[tuple[Step, Machine | None]]] = {}
    for step, machine in stage:
        groups.setdefault(machine.name if machine else "", []).append((step, machine))
    return [pair for group in groups.values() for pair in group]


def _resume(tx: Transaction, operation: Operation) -> None:
    """A Machine that was left in the midst of a stage begins that stage again, since it was uncordoned."""
    cluster = tx.require(Cluster, operation.namespace, operation.cluster_name)
    type_, steps = load_types()[operation.type], operation.steps
    left = {(step["stage"], step.get("machine")) for step in steps if "finishedAt" not in step}
    found = [tx.get(Machine, cluster.namespace, name) for name in sorted({name for _, name in left if name})]
    planned_at = max(operation.created_at, datetime.fromisoformat(operation.planned_at or ""))
    machines = [each for each in found if each and each.created_at <= planned_at]
    if not left or (found and not machines):
        raise Conflict(f"The Machines of {operation.title} were deleted or reset. Start a new operation.")
    type_.check(tx, cluster, operation, machines)
    operation.planned_at = tx.now.isoformat()
    type_.begin(tx, cluster, operation, machines)
    fresh = [
        {key: value for key, value in step.items() if key in ("name", "stage", "machine", "host")}
        if (step["stage"], step.get("machine")) in left
        else step
        for step in steps
    ]
    set_status(tx, operation, steps=fresh)
    for successor in (each for each in found if each and each.created_at > planned_at):
        progress.skip_steps(tx, operation, successor.name)  # it has only the name in common
    _announce(tx, cluster, operation, "Started", "It is tried again.")


def _describe(operation: Operation, ahead: list[StepStatus]) -> tuple[Phase, str]:
    stopping = f"{operation.ending['message']} It has yet to stop. " if operation.ending else ""
    if is_stuck(operation):
        stopping += "Cancel it to give up this step. "
    for cordon in (operation.cordons or {}).values():
        if problem := cordon.get("problem"):
            return Phase.BLOCKED, f'{stopping}Node "{cordon["node"]}" is still to be uncordoned: {problem}'
    if not ahead:
        return Phase.RUNNING, f"{stopping}Its Nodes are being uncordoned."
    step = min(ahead, key=lambda step: (not step.get("blocked"), "startedAt" not in step))
    phase = Phase.RUNNING if "startedAt" in operation.status else Phase.PENDING
    return Phase.BLOCKED if step.get("blocked") else phase, stopping + describe_step(step)


def describe_step(step: StepStatus) -> str:
    subject = step["name"] + (f" of {step.get('host') or step['machine']}" if "machine" in step else "")
    return f"{subject}: {step['message']}" if "message" in step else subject


def _set_phase(tx: Transaction, operation: Operation, phase: Phase, message: str) -> None:
    operation.phase = phase.value
    set_status(tx, operation, phase=phase.value, message=fit_message(message) or None)
    has_succeeded = phase == Phase.SUCCEEDED if operation.finished_at else None
    set_condition(tx, operation, "Succeeded", has_succeeded, phase.value, message)
    mark_observed(tx, operation)


def _finish(tx: Transaction, cluster: Cluster, operation: Operation) -> None:
    phase, message, ending = Phase.SUCCEEDED, "", operation.ending
    is_through = operation.steps and all("finishedAt" in step for step in operation.steps)
    if ending and not is_through:  # a cancel may have come too late
        phase, message = Phase(ending["phase"]), ending["message"]
    operation.finished_at, operation.awaited_group = tx.now, ""
    set_status(tx, operation, finishedAt=format_time(tx.now))
    _set_phase(tx, operation, phase, message)
    load_types()[operation.type].end(tx, operation)
    gate.wake_waiting_operations(tx, cluster)
    _announce(tx, cluster, operation, phase.value, message)
    finished = select_operations(cluster).filter(finished_at__isnull=False).order_by("-finished_at", "-id")
    for old in tx.query(finished[KEPT:]):
        tx.delete(old)


def _announce(tx: Transaction, cluster: Cluster, operation: Operation, happening: str, message: str) -> None:
    """Puts a start or an end into the Cluster's timeline and the audit record, which outlast the object."""
    named = name_some(operation.spec.get("machines", ()), 5)
    what = f"{operation.type} of {named or 'Cluster ' + cluster.name}"
    verb = "was cancelled" if happening == Phase.CANCELLED else f"has {happening.lower()}"
    text = f"{operation.title} ({what}) {verb}. {message if message != 'It was cancelled.' else ''}".strip()
    record_event(tx, cluster, f"Operation{happening}", text, warning=happening == Phase.FAILED)
    audit.record_own("start" if happening == "Started" else "finish", operation, f"{what}: {happening}")
