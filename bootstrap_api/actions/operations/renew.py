"""RenewCertificates: renews control planes' certificates in turn, and those of kubelets that have ended."""

from dataclasses import replace

from django.utils import timezone

from bootstrap_api.actions.clusters import expiry, key_rotation
from bootstrap_api.actions.clusters.reachability import request_observation
from bootstrap_api.actions.machines import renewals
from bootstrap_api.actions.machines.renewals import has_ended, list_ends
from bootstrap_api.actions.operations.agent_steps import (
    AgentOperation,
    Task,
    agent_step,
    check_programs,
    describe_node,
    require_agents,
)
from bootstrap_api.actions.operations.base import Stage, Step, for_each
from bootstrap_api.actions.operations.renewal_steps import describe_signing, step_with_token
from bootstrap_api.actions.operations.work import Blocked, Failed, NotYet, Work
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Conflict
from bootstrap_api.models import Cluster, Machine, Operation
from bootstrap_api.names import Purpose
from bootstrap_api.workload.transport import WorkloadError
from bootstrap_api.workload.upgrades import read_servers

_PATIENCE_SECONDS = 180


def _describe_renewal(work: Work) -> Task:
    if has_ended(work.machine, timezone.now()):
        ended_at = f"{min(list_ends(work.machine)).timestamp():.0f}"
        return Task("revive", {**describe_signing(work), "ended-at": ended_at})
    return Task("renew", {**describe_node(work), **describe_signing(work)})


def _verify(work: Work) -> None:
    """A cluster that was down stays so until most control planes are renewed, so this has no deadline."""
    is_patient = work.seconds_spent < _PATIENCE_SECONDS
    try:
        lacking = check_programs(work)
    except WorkloadError as error:
        lacking = f"The cluster does not answer. It needs most of its control planes. {error}"
    if lacking:
        raise NotYet(lacking, seconds=1) if is_patient else Blocked(lacking)
    served = expiry.read_served_expiries(work.cluster, read_servers(work.api).addresses)
    if not (shown := served.get(work.machine.node_name)):
        # After an outage, its pod's status is an old one. If no server answers, they are out of reach.
        if served and is_patient:
            raise NotYet("Its API server does not answer yet.")
        message = "The new date was not checked, since its API server does not answer at its own address."
        work.warn("CertificateNotChecked", message)
    elif shown not in list_ends(work.machine):
        message = f"Its API server shows another certificate than the new one. It ends on {shown:%Y-%m-%d}."
        raise NotYet(message) if is_patient else Failed(message)


def _counting_as_try(step: Step) -> Step:
    """New certificates that are due at once, as from a host whose clock is behind, start no loop."""

    def finish(tx: Transaction, work: Work) -> None:
        assert step.finish
        step.finish(tx, work)
        renewals.record_try(tx, work.cluster, work.machine)

    return replace(step, finish=finish)


START_KUBELET = _counting_as_try(
    agent_step(renewals.START_KUBELET, lambda work: Task("sign-kubelet", describe_signing(work)))
)
RENEW_CONTROL_PLANE = _counting_as_try(agent_step(renewals.RENEW_CONTROL_PLANE, _describe_renewal))
VERIFY = Step("VerifyControlPlane", _verify)
RENEW_KUBELET = _counting_as_try(
    step_with_token(
        renewals.RENEW_KUBELET,
        lambda work: Task("renew-kubelet", {}),
        lambda work, task: check_programs(work),
    )
)


class RenewCertificates(AgentOperation):
    steps = (START_KUBELET, RENEW_CONTROL_PLANE, VERIFY, RENEW_KUBELET)

    def check(self, tx: Transaction, cluster: Cluster, operation: Operation, machines: list[Machine]) -> None:
        super().check(tx, cluster, operation, machines)
        if not (chosen := _choose(tx, operation, machines)):
            raise Conflict(f'Cluster "{cluster.name}" has no control plane with a Machine.')
        require_agents(tx, chosen, "renewed")
        for name, end in expiry.list_expiries(tx, cluster).items():
            if name in (Purpose.CA, Purpose.ETCD, Purpose.PROXY) and end <= tx.now:
                secret = Purpose(name).secret_name(cluster.name)
                raise Conflict(f'The CA in Secret "{secret}" has ended, so nothing that it signs is valid.')

    def plan(
        self, tx: Transaction, cluster: Cluster, operation: Operation, machines: list[Machine]
    ) -> list[Stage]:
        """A kubelet whose certificate has ended does not start, and so would restart no static pod."""
        chosen = _choose(tx, operation, machines)
        planes = [machine for machine in chosen if machine.control_plane]
        return [
            for_each([each for each in planes if has_ended(each, tx.now, of_kubelet=True)], START_KUBELET),
            for_each(planes, RENEW_CONTROL_PLANE, VERIFY),
            for_each([machine for machine in chosen if not machine.control_plane], RENEW_KUBELET),
        ]

    def check_host(self, work: Work) -> bool:
        """In a cluster that is down, all hosts whose certificates have ended go at once."""
        if work.step["name"] == START_KUBELET.name:
            return True
        is_late = has_ended(work.machine, timezone.now())
        if work.machine.control_plane and work.cluster.rotation == key_rotation.Stage.ISSUING and not is_late:
            raise Blocked("Pods may not trust the new CA yet. Let RotateKeys end, which renews all of these.")
        try:
            return super().check_host(work)
        except WorkloadError:
            if not is_late:
                raise
            return True

    def end(self, tx: Transaction, operation: Operation) -> None:
        cluster = tx.require(Cluster, operation.namespace, operation.cluster_name)
        request_observation(tx, cluster)
        for step in operation.steps:
            if "finishedAt" not in step and (machine := tx.get(Machine, cluster.namespace, step["machine"])):
                if "startedAt" in step:
                    renewals.record_try(tx, cluster, machine)
                tx.enqueue_reconcile(machine)  # it may have become due meanwhile


def _choose(tx: Transaction, operation: Operation, machines: list[Machine]) -> list[Machine]:
    """A kubelet renews its own certificate, so a worker counts only if it is named or has failed to."""
    is_named = bool(operation.spec.get("machines"))
    return [m for m in machines if is_named or m.control_plane or has_ended(m, tx.now, of_kubelet=True)]
