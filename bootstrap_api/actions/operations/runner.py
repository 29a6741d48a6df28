"""The job `operation/NAME`: takes an Operation's steps as far as they go, and says when to try again."""

import logging
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TypeVar

from django.db import Error
from django.utils import timezone

from bootstrap_api.actions.clusters.status import check_unpaused
from bootstrap_api.actions.machines import gate
from bootstrap_api.actions.operations import cordons, progress
from bootstrap_api.actions.operations.base import OperationType, Step
from bootstrap_api.actions.operations.lifecycle import describe_step, update_phase
from bootstrap_api.actions.operations.table import TYPES
from bootstrap_api.actions.operations.work import Blocked, Failed, Interrupted, Job, NotYet, Work
from bootstrap_api.actions.store.conditions import Waiting, fit_message, set_status
from bootstrap_api.actions.store.schedule import JobEnded
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Machine, Operation, Phase
from bootstrap_api.schema.formats import format_time
from bootstrap_api.workload.deadlines import time_limit
from bootstrap_api.workload.transport import WorkloadError

logger = logging.getLogger(__name__)

T = TypeVar("T")

_LEFT_OUT = "The Machine is being retired, or is no longer to have an agent."


class _Queued(NotYet):
    """The gate has no turn free. The end of one wakes the operation, so it seldom needs to ask."""

    def __init__(self, wait: Waiting, group: str) -> None:
        super().__init__(str(wait), seconds=30)
        self.group, self.is_full = group, isinstance(wait, gate.NoTurnFree)


def run_operation(job: Job) -> datetime | None:
    operation = Transaction().get(Operation, job.cluster.namespace, job.name)
    if not operation or operation.finished_at or operation.cluster_name != job.cluster.name:
        return None
    run = _Run(job, operation)
    try:
        run.advance()
    except Interrupted:
        run.pauses.append(0)
    return (
        None if run.operation.finished_at else timezone.now() + timedelta(seconds=min(run.pauses, default=0))
    )


class _Run:
    def __init__(self, job: Job, operation: Operation) -> None:
        self.job, self.cluster, self.operation = job, job.cluster, operation
        self.type = TYPES[operation.type]
        self.pauses: list[float] = []  # until each step that waits is to be tried again
        self.queues: dict[str, _Queued] = {}  # by group, why the first of its Machines has to wait

    def advance(self) -> None:
        steps, reading = self.operation.steps, Transaction()
        ahead = {steps[number].get("machine", ""): number for number in progress.list_next(self.operation)}
        reading.preload(Machine, self.cluster.namespace, ahead)
        for name, number in ahead.items():
            self._run_steps(number, reading.get(Machine, self.cluster.namespace, name))
        self._lift_cordons()

    def _run_steps(self, first: int, machine: Machine | None) -> None:
        """Runs one Machine's steps of this stage, until one has to wait."""
        if not progress.is_open(self.operation, step := self.operation.steps[first]):
            return
        if "machine" in step and not (machine and self.type.still_concerns(self.operation, machine)):
            self._skip_machine(Work(self.job, self.cluster, self.operation, first, None))
            return
        numbers = progress.list_rest(self.operation, first)
        steps = [self.type.find_step(self.operation.steps[number]["name"]) for number in numbers]
        for number, each in zip(numbers, steps, strict=True):
            work = Work(self.job, self.cluster, self.operation, number, machine)
            try:
                self._try_step(work, each, needs_turn=any(step.disturbs for step in steps))
            except NotYet as wait:
                self._record_wait(work, wait)
                return
            except Failed as failure:
                self._record_failure(work, failure)
                break
            finally:
                self.cluster, self.operation, machine = work.cluster, work.operation, work.subject
        self.pauses.append(0)  # a turn is free, or the next stage can begin

    def _try_step(self, work: Work, step: Step, *, needs_turn: bool) -> None:
        try:
            check_unpaused(work.cluster, work.subject)
            if "startedAt" not in work.step:
                self._start_step(work, step, needs_turn=needs_turn)
            with time_limit(step.seconds):
                _call_logging(work, step.run)
        except (WorkloadError, Waiting) as error:
            raise Blocked(str(error)) from None
        with work.write() as tx:
            done = {"finishedAt": format_time(tx.now), "message": "", "blocked": False, "committed": False}
            progress.edit_step(tx, work.operation, work.number, **done)
            work.record_warnings(tx)
            if step.finish:
                step.finish(tx, work)
            update_phase(tx, work.operation)

    def _start_step(self, work: Work, step: Step, *, needs_turn: bool) -> None:
        machine, is_broken = work.subject, False
        is_new_host = machine is not None and machine.name not in (work.operation.turns or {})
        needs_turn = needs_turn and is_new_host
        closes_gate = self.type.is_exclusive and work.cluster.gate_closed_by != work.operation.name
        group = gate.group_of(machine) if machine and not closes_gate else gate.CONTROL_PLANES

        def pass_gate(close: Callable[..., None], take_turn: Callable[..., None], tx: Transaction) -> None:
            try:
                if closes_gate and not step.awaits_operator:
                    close(tx, work.cluster, work.operation)
                if needs_turn:
                    take_turn(tx, work.cluster, work.operation, work.machine, is_broken=is_broken)
                elif is_new_host:  # or it would occupy an agent that the other operation needs
                    gate.check_admission(work.cluster, work.operation)
            except Waiting as wait:
                raise _Queued(wait, group) from None

        if needs_turn:
            try:
                with time_limit(step.seconds):
                    is_broken = _call_logging(replace(work), self.type.check_host)
            except (Blocked, WorkloadError):  # the host that is missed may only be having its turn
                pass_gate(gate.check_closing, gate.check_turn, Transaction())
                raise
            if (queue := self.queues.get(group)) and queue.is_full and not is_broken:
                raise queue.with_traceback(None)
        pass_gate(gate.check_closing, gate.check_turn, Transaction())  # so that waiting takes no lock
        with work.write() as tx:
            check_unpaused(work.cluster, work.subject)
            pass_gate(gate.close, gate.take_turn, tx)
            now = format_time(tx.now)
            progress.edit_step(tx, work.operation, work.number, startedAt=now, message="", blocked=False)
            set_status(tx, work.operation, startedAt=work.operation.status.get("startedAt", now))
            update_phase(tx, work.operation)

    def _record_wait(self, work: Work, wait: NotYet) -> None:
        self.pauses.append(wait.seconds)
        group = wait.group if isinstance(wait, _Queued) else ""
        if isinstance(wait, _Queued):
            first = self.queues.get(group)
            if first and first.is_full and "blocked" not in work.step:
                return  # of the Machines in one queue, only the first says so
            self.queues[group] = wait
        shown = {"message": fit_message(str(wait)), "blocked": isinstance(wait, Blocked)}
        is_known = not group or work.operation.awaited_group in self.queues
        if is_known and shown == {"message": work.step.get("message"), "blocked": "blocked" in work.step}:
            return
        with work.write() as tx:
            progress.edit_step(tx, work.operation, work.number, **shown)
            if not is_known:
                work.operation.awaited_group = group
                self.pauses.append(0)  # the turn may have ended before anything knew of this wait
            if work.subject:
                self.type.report(tx, work.subject, work.step)
            update_phase(tx, work.operation)

    def _record_failure(self, work: Work, failure: Failed) -> None:
        with work.write() as tx:
            for number in progress.list_rest(work.operation, work.number):
                progress.edit_step(tx, work.operation, number, committed=False, blocked=False)
            if not work.subject:
                progress.release_steps(tx, work.operation)
            progress.edit_step(tx, work.operation, work.number, message=str(failure))
            work.record_warnings(tx)
            progress.stop_operation(work.operation, Phase.FAILED, describe_step(work.step))
            update_phase(tx, work.operation)

    def _skip_machine(self, work: Work) -> None:
        """If the operation has no other Machine, it is cancelled."""
        with work.write() as tx:
            operation, name = work.operation, work.step["machine"]
            is_only = {step.get("machine", name) for step in operation.steps} == {name}
            if machine := tx.get(Machine, operation.namespace, name):
                self.type.leave(tx, operation, machine)
            is_same_host = machine and OperationType.still_concerns(self.type, operation, machine)
            why = _LEFT_OUT if is_same_host else progress.GONE
            progress.skip_steps(tx, operation, name, finish=not is_only, why=why)
            if is_only:
                progress.stop_operation(operation, Phase.CANCELLED, why)
            update_phase(tx, operation)
        self.operation = operation
        self.pauses.append(0)

    def _lift_cordons(self) -> None:
        """Lifts those of the Machines that have no step left."""
        busy = {
            step.get("machine") for step in self.operation.steps if progress.is_open(self.operation, step)
        }
        for name, cordon in (self.operation.cordons or {}).items():
            if name in busy:
                continue
            is_kept, problem = False, ""
            try:
                check_unpaused(self.cluster)
                with time_limit(30):
                    is_kept = bool(self.cluster.initialized_at) and cordons.lift_unless_broken(
                        self.job.dial(), cordon
                    )
            except (WorkloadError, Waiting) as error:
                problem = str(error)
                self.pauses.append(10)
            if problem != cordon.get("problem"):
                with self.job.write() as (tx, self.cluster):
                    if not (operation := tx.reload(self.operation)):
                        raise Interrupted
                    cordons.record_lifting(tx, operation, name, problem=problem, is_kept=is_kept)
                    update_phase(tx, operation)
                self.operation = operation


def _call_logging(work: Work, call: Callable[[Work], T]) -> T:
    """A fault of the service's own blocks the step, so that it shows where people look."""
    try:
        return call(work)
    except (NotYet, Failed, Interrupted, JobEnded, WorkloadError, Waiting, Error):
        raise
    except Exception:
        logger.exception("The step %s of Operation %s failed", work.step["name"], work.operation)
        raise Blocked("The service failed in this step. Its log has the details.") from None
