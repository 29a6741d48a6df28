"""Reboot: drains each host, has its agent reboot it, and uncordons it when it is back."""

from bootstrap_api.actions.operations.agent_steps import (
    AgentOperation,
    Task,
    agent_step,
    around_drain,
    check_node,
    describe_node,
    require_agents,
)
from bootstrap_api.actions.operations.base import Stage, by_role
from bootstrap_api.actions.operations.cordons import CORDON, UNCORDON
from bootstrap_api.actions.operations.drain import DRAIN
from bootstrap_api.actions.operations.work import Work
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Cluster, Machine, Operation
from bootstrap_api.models.notes import AgentTask


def _read_boot_id(work: Work) -> str:
    return str(work.node.info["bootID"]) if work.node else ""


def _describe(work: Work) -> Task:
    return Task("reboot", describe_node(work), before=_read_boot_id(work))


def _check(work: Work, task: AgentTask) -> str:
    return (
        "Its kubelet has not reported the new boot."
        if _read_boot_id(work) == task["before"]
        else check_node(work)
    )


REBOOT = agent_step("Reboot", _describe, _check)


class Reboot(AgentOperation):
    steps = (CORDON, DRAIN, REBOOT, UNCORDON)

    def check(self, tx: Transaction, cluster: Cluster, operation: Operation, machines: list[Machine]) -> None:
        super().check(tx, cluster, operation, machines)
        require_agents(tx, machines, "rebooted")

    def plan(
        self, tx: Transaction, cluster: Cluster, operation: Operation, machines: list[Machine]
    ) -> list[Stage]:
        return by_role(machines, *around_drain(tx, cluster, REBOOT))
