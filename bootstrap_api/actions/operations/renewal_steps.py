"""The parts of a renewal that other types of operation use too. Hosts run templates/agent/certificates.sh."""

import base64
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from django.utils.crypto import salted_hmac

from bootstrap_api.actions.clusters.kubeadm_config import find_written
from bootstrap_api.actions.operations.agent_steps import Task, agent_step, identify_task
from bootstrap_api.actions.operations.base import Step
from bootstrap_api.actions.operations.work import Failed, NotYet, Work
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models.notes import AgentTask
from bootstrap_api.render.agent.work import Values, write_renewal_config
from bootstrap_api.schema.machines.agent_report import FAILURE, SUCCESS
from bootstrap_api.workload import kubelet_tokens
from bootstrap_api.workload.tokens import delete_token
from bootstrap_api.workload.transport import WorkloadError


def describe_signing(work: Work) -> Values:
    """Returns what `renew_leaves` and `sign_kubelet_certificate` read. It does not dial the cluster."""
    machine, written = work.machine, find_written(Transaction(), work.cluster)["configuration"]
    version = (machine.agent and machine.agent["versions"].get("kubeadm")) or machine.version
    config = write_renewal_config({**written, **(work.cluster.pki_layout or {})}, version)
    return {"node": machine.node_name, "renewal-config": config}


def step_with_token(
    name: str, describe: Callable[[Work], Task | None], check: Callable[[Work, AgentTask], str]
) -> Step:
    """Returns an agent's step whose task also has the value `token`, which `renew_kubelet` reads.

    The token gets a certificate for this Node alone, and is deleted when the host has ended the step.
    """

    def describe_with_token(work: Work) -> Task | None:
        if (task := describe(work)) is None:
            return None
        kubelet_tokens.provide_token(work.api, _derive_token(work), work.machine.node_name)
        return replace(task, values={**task.values, "token": _derive_token(work)})

    step = agent_step(name, describe_with_token, check)

    def run(work: Work) -> None:
        token, node = _derive_token(work), work.machine.node_name
        try:
            step.run(work)
        except NotYet as wait:
            task = work.machine.agent_task
            if task and task["id"] == identify_task(work) and task["state"] not in (SUCCESS, FAILURE):
                wait.seconds = 2
                with suppress(WorkloadError):  # the step may itself restart the only API server
                    kubelet_tokens.provide_token(work.api, token, node)
                    kubelet_tokens.approve_requests(work.api, token, node)
            raise
        except Failed:
            with suppress(WorkloadError):  # it ends by itself
                delete_token(work.api, token)
            raise
        delete_token(work.api, token)

    return replace(step, run=run)


def _derive_token(work: Work) -> str:
    """Each try of a step finds the same one, so it is not stored."""
    digest = salted_hmac("kubelet token", identify_task(work), algorithm="sha256").digest()
    text = base64.b32encode(digest).decode().lower()
    return f"{text[:6]}.{text[6:22]}"
