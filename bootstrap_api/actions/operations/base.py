"""What a type of operation is made of: steps, a check and a plan."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from bootstrap_api.actions.nodes import quorum
from bootstrap_api.actions.nodes.ownership import name_node
from bootstrap_api.actions.operations.work import Blocked, Work
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Conflict
from bootstrap_api.models import Cluster, Machine, NodeState, Operation, StepStatus
from bootstrap_api.names import ask_to_continue


@dataclass(frozen=True)
class Step:
    """`run` returns when the step is done, and otherwise raises NotYet, Blocked or Failed.

    It is called again and again, also after a kill, so it looks before it acts.
    """

    name: str
    run: Callable[[Work], None]
    finish: Callable[[Transaction, Work], None] | None = None  # in the commit that records it as done
    concerns: Callable[[Machine], bool] = lambda machine: True  # for the default plan
    disturbs: bool = True  # its host needs a turn at the gate
    awaits_operator: bool = False  # `operation continue` finishes it
    seconds: float = 30  # the deadline of one call of `run`


def await_operator(name: str, request: str) -> Step:
    """Returns a step that is blocked until somebody has done what it asks, and continues the operation."""

    def run(work: Work) -> None:
        raise Blocked(f"{request} {ask_to_continue(work.operation.name)}")

    return Step(name, run, disturbs=False, awaits_operator=True)


# A stage begins when the one before it has ended. Within it, one Machine's steps run in their order, as do
# those for no Machine, and different Machines run side by side as far as the gate lets them.
Stage = Sequence[tuple[Step, Machine | None]]


def for_each(machines: Sequence[Machine], *steps: Step) -> Stage:
    return [(step, machine) for machine in machines for step in steps if step.concerns(machine)]


def by_role(machines: Sequence[Machine], *steps: Step) -> list[Stage]:
    """Returns a stage for the control planes, and then one for the workers."""
    return [for_each([m for m in machines if m.control_plane == first], *steps) for first in (True, False)]


class OperationType:
    """A subclass has the type's name, and one line in `table.py`. It needs only `steps`."""

    steps: Sequence[Step]  # all that a plan may have. A name, once released, must stay.
    options: Sequence[str] = ()  # the fields of the spec that it reads, besides the common ones
    is_exclusive = False  # it closes the gate to joins and other operations, except while it awaits a person

    def find_step(self, name: str) -> Step:
        return next(step for step in self.steps if step.name == name)

    def check(self, tx: Transaction, cluster: Cluster, operation: Operation, machines: list[Machine]) -> None:
        """Raises a Refusal if the operation must not start, or start again. Nothing is stored then."""
        if not cluster.initialized_at:
            raise Conflict(f'Cluster "{cluster.name}" is not initialized.')
        for machine in machines:
            if not machine.joined_at:
                raise Conflict(f"{machine.title} has not joined.")

    def plan(
        self, tx: Transaction, cluster: Cluster, operation: Operation, machines: list[Machine]
    ) -> list[Stage]:
        """Returns what is to run. `machines` are those of the spec, or else all that have joined."""
        return by_role(machines, *self.steps)

    def starts_over(self, operation: Operation) -> bool:
        """Returns True if a retry is to make a new plan, and not to go on with the old one."""
        return False

    def still_concerns(self, operation: Operation, machine: Machine) -> bool:
        """Returns False if the Machine no longer has the host that the plan is for. Its steps are skipped."""
        planned_at = datetime.fromisoformat(operation.planned_at or "")
        return machine.joined_at is not None and machine.joined_at <= planned_at

    def leave(self, tx: Transaction, operation: Operation, machine: Machine) -> None:
        """Is called when the steps of a Machine that still exists are skipped."""

    def check_host(self, work: Work) -> bool:
        """Returns whether the host is broken already, or raises Blocked if the cluster cannot spare it.

        It is asked before the host's turn. For a control plane only etcd can tell, since a Node that is not
        ready may well run a member that the quorum needs.
        """
        machine = work.machine
        if not machine.control_plane:
            return machine.node_state in (NodeState.NOT_READY, NodeState.UNKNOWN, NodeState.DELETED)
        if work.has_external_etcd:
            return machine.node_state in (NodeState.UNKNOWN, NodeState.DELETED)
        try:
            return not quorum.check_restart(work.api, work.cluster, name_node(machine))
        except quorum.Needed as needed:
            raise Blocked(str(needed)) from None

    def begin(self, tx: Transaction, cluster: Cluster, operation: Operation, machines: list[Machine]) -> None:
        """Is called when it has passed the check, before the plan is made, and again at a retry."""

    def report(self, tx: Transaction, machine: Machine, step: StepStatus) -> None:
        """Is called when a Machine's step has something new to wait for."""

    def end(self, tx: Transaction, operation: Operation) -> None:
        """Is called when it has ended, in whichever way."""
