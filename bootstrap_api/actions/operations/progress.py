"""Reads and edits an Operation's `status.steps`, which are both its plan and its record."""

from datetime import datetime
from itertools import takewhile
from typing import Any

from bootstrap_api.actions.store.conditions import fit_message, set_status
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Operation, Phase, StepStatus
from bootstrap_api.schema.formats import format_time

GONE = "The Machine was deleted or reset."


def is_open(operation: Operation, step: StepStatus) -> bool:
    """Returns whether the step is still to run. Once the operation is to end, only a committed one is."""
    return "finishedAt" not in step and (not operation.ending or step.get("committed", False))


def list_next(operation: Operation) -> list[int]:
    """Returns the number of each Machine's next step, in the first stage that has any."""
    steps, numbers = operation.steps, dict[str, int]()
    ahead = [number for number, step in enumerate(steps) if is_open(operation, step)]
    for number in ahead:
        if steps[number]["stage"] == steps[ahead[0]]["stage"]:
            numbers.setdefault(steps[number].get("machine", ""), number)
    return list(numbers.values())


def list_rest(operation: Operation, first: int) -> list[int]:
    """Returns the numbers of this step and of its Machine's later ones in the same stage."""
    steps = operation.steps
    own = steps[first]["stage"], steps[first].get("machine")
    return list(
        takewhile(lambda n: (steps[n]["stage"], steps[n].get("machine")) == own, range(first, len(steps)))
    )


def edit_step(tx: Transaction, operation: Operation, number: int, **fields: Any) -> None:
    """Sets fields of one step. An empty value removes one."""
    steps: list[Any] = list(operation.steps)
    if fields.get("message"):
        fields["message"] = fit_message(fields["message"])
    steps[number] = {key: value for key, value in {**steps[number], **fields}.items() if value}
    set_status(tx, operation, steps=steps)


def skip_steps(
    tx: Transaction, operation: Operation, machine: str, *, finish: bool = True, why: str = GONE
) -> None:
    """Gives up what is left to do for a Machine that is gone, or is left out."""
    skipped = {"finishedAt": format_time(tx.now), "message": why} if finish else {}
    for number, step in enumerate(operation.steps):
        if step.get("machine") == machine and "finishedAt" not in step:
            edit_step(tx, operation, number, committed=False, blocked=False, **skipped)


def stop_operation(operation: Operation, phase: Phase, message: str) -> None:
    """Has the operation end at its next safe point. The first cause counts."""
    operation.ending = operation.ending or {"phase": phase.value, "message": message}


def release_steps(tx: Transaction, operation: Operation) -> None:
    """Lets the operation end without its committed steps, except those that a host is in the midst of."""
    for number, step in enumerate(operation.steps):
        if "committed" in step and not ("machine" in step and "startedAt" in step):
            edit_step(tx, operation, number, committed=False, blocked=False)


def abandon_operation(tx: Transaction, operation: Operation, why: str) -> None:
    """Cancels an operation whose cluster is being replaced, so that it has no safe point to reach."""
    release_steps(tx, operation)
    stop_operation(operation, Phase.CANCELLED, why)
    tx.enqueue_reconcile(operation)


def commit_steps(tx: Transaction, operation: Operation) -> None:
    """Has all that is left run, for every Machine, even if the operation is cancelled."""
    steps = [step if "finishedAt" in step else {**step, "committed": True} for step in operation.steps]
    set_status(tx, operation, steps=steps)


def read_timer(operation: Operation, number: int, now: datetime) -> float:
    if not (timer := (operation.timers or {}).get(str(number))):
        return 0
    since = timer["since"]
    return timer["seconds"] + ((now - datetime.fromisoformat(since)).total_seconds() if since else 0)


def set_timers(operation: Operation, is_paused: dict[int, bool], now: datetime) -> None:
    """Keeps a timer for each of these steps and for no other, and stops those of the paused ones."""
    timers = {}
    for number, is_stopped in is_paused.items():
        timer = (operation.timers or {}).get(str(number))
        if not timer or bool(timer["since"]) == is_stopped:
            since = None if is_stopped else now.isoformat()
            timer = {"seconds": read_timer(operation, number, now), "since": since}
        timers[str(number)] = timer
    operation.timers = timers or None
