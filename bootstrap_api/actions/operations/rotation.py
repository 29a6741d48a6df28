"""RotateKeys: replaces a cluster's CAs and its service-account key, in three passes over its hosts.

The cluster works between any two steps. A step for no host moves the store to its next stage, and only when
every host has been through all steps before it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import chain, dropwhile

from bootstrap_api import names
from bootstrap_api.actions.clusters import key_rotation
from bootstrap_api.actions.clusters.certificates import generate_key_pair
from bootstrap_api.actions.clusters.kept_keys import find_ca
from bootstrap_api.actions.clusters.key_rotation import Stage as Reached
from bootstrap_api.actions.clusters.kubeadm_config import find_written
from bootstrap_api.actions.clusters.status import enqueue_whole_cluster
from bootstrap_api.actions.operations import rotation_checks as checks
from bootstrap_api.actions.operations import rotation_hosts as on_host
from bootstrap_api.actions.operations import rotation_pods as pods
from bootstrap_api.actions.operations.agent_steps import AgentOperation
from bootstrap_api.actions.operations.base import Stage, Step, await_operator, by_role, for_each
from bootstrap_api.actions.operations.snapshot import SNAPSHOT
from bootstrap_api.actions.operations.work import Blocked, Failed, Interrupted, Work
from bootstrap_api.actions.store.conditions import Waiting, set_status
from bootstrap_api.actions.store.operations import select_operations
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Conflict
from bootstrap_api.models import Cluster, Machine, Operation, StepStatus
from bootstrap_api.names import Purpose
from bootstrap_api.schema.formats import format_time
from bootstrap_api.workload import trust

ROTATE_KEYS = "RotateKeys"
_ON_HOSTS = (on_host.TRUST_BOTH, on_host.ISSUE, on_host.RENEW_KUBELET, on_host.SERVE, on_host.TRUST_NEW)


def _check_cluster(work: Work) -> None:
    checks.await_agents(work)
    try:
        if obstacles := list(checks.list_obstacles(work)):
            raise Failed(" ".join(obstacles))
    except Waiting as wait:
        raise Failed(str(wait)) from None


def _advance(work: Work, change: Callable[[Transaction, Cluster], None]) -> None:
    """Changes the store, has data that nobody has fetched made again, and tells the cluster."""
    with work.write() as tx:
        before = work.cluster.rotation
        change(tx, work.cluster)
        if work.cluster.rotation != before:
            enqueue_whole_cluster(tx, work.cluster)
    trust.publish_ca(work.api, find_ca(Transaction(), work.cluster))


def _make_keys(work: Work) -> None:
    settings = find_written(Transaction(), work.cluster)["configuration"]
    # A name of its own, since some programs find a certificate's CA by that alone.
    suffix = f"@{datetime.fromisoformat(work.step['startedAt']):%Y%m%d%H%M%S}"
    purposes = [] if work.cluster.rotation else checks.list_purposes(has_external_etcd=work.has_external_etcd)
    pairs = {purpose: generate_key_pair(purpose, settings, suffix) for purpose in purposes}
    _advance(work, lambda tx, cluster: key_rotation.begin(tx, cluster, pairs))


def _hand_out(work: Work) -> None:
    if "chores" not in work.job.progress:  # once, since it lists every pod
        work.job.progress["chores"] = pods.describe_chores(work)
    request = (
        f"Old and new keys are trusted. Give each user a new kubeconfig from `{names.PROGRAM} kubeconfig "
        f"{work.cluster.name}`, since the earlier ones will end. {work.job.progress['chores']}"
    )
    await_operator(work.step["name"], request.strip()).run(work)


def _switch_keys(work: Work) -> None:
    _catch_up(work)
    _advance(work, key_rotation.switch_signers)


def _renew_tokens(work: Work) -> None:
    _catch_up(work)
    pods.renew_tokens(work)


def _drop_keys(work: Work) -> None:
    _renew_tokens(work)  # at each later step too, since a restore may have brought old ones back
    pods.await_spared_pods(work)
    _advance(work, key_rotation.drop_others)


def _confirm_drop(work: Work) -> None:
    _renew_tokens(work)
    ca, proxy = (pods.read_signer(work, purpose) for purpose in (Purpose.CA, Purpose.PROXY))
    trust.publish_ca(work.api, ca)
    trust.limit_extensions_to(work.api, ca, proxy)


def _finish(tx: Transaction, work: Work) -> None:
    key_rotation.finish(tx, work.cluster)
    enqueue_whole_cluster(tx, work.cluster)


def _catch_up(work: Work) -> None:
    """Returns if no host has missed a step. One that has joined since the plan was made is added to it."""
    machines = checks.await_agents(work)
    if (revised := _add_missed(work.operation.steps, machines)) != work.operation.steps:
        with work.write() as writing:
            work.operation.planned_at = writing.now.isoformat()  # or the runner would leave them out
            set_status(writing, work.operation, steps=revised)
            writing.enqueue_reconcile(work.operation)
        raise Interrupted
    if problem := checks.explain_stray_nodes(work):
        raise Blocked(problem, seconds=3)


def _add_missed(steps: Sequence[StepStatus], machines: Sequence[Machine]) -> list[StepStatus]:
    """Returns the plan with a fresh step wherever a Machine has none, or had it for an earlier host."""
    stages = {step["name"]: step["stage"] for step in steps}
    revised = {
        (step["stage"] * ("machine" not in step), step["name"], step.get("machine")): step for step in steps
    }
    for step, machine in for_each(machines, *(each for each in _ON_HOSTS if each.name in stages)):
        assert machine and machine.joined_at
        own = revised.get(key := (0, step.name, machine.name))
        if not own or ("finishedAt" in own and own.get("startedAt", "") < format_time(machine.joined_at)):
            revised[key] = {"name": step.name, "stage": stages[step.name], "machine": machine.name}
            if machine.other_name:
                revised[key]["host"] = machine.other_name
    return sorted(revised.values(), key=lambda step: step["stage"])


CHECK_CLUSTER = Step("CheckCluster", _check_cluster, disturbs=False, seconds=120)
MAKE_KEYS = Step("MakeKeys", _make_keys, disturbs=False, seconds=120)
CONFIRM_TRUST = Step(
    "ConfirmTrust", _catch_up, lambda tx, work: key_rotation.confirm_trust(tx, work.cluster), disturbs=False
)
HAND_OUT = Step("HandOutKubeconfigs", _hand_out, disturbs=False, awaits_operator=True, seconds=120)
SWITCH_KEYS = Step("SwitchKeys", _switch_keys, disturbs=False)
RENEW_TOKENS = Step("RenewTokens", _renew_tokens, disturbs=False, seconds=120)
RESTART_PODS = Step("RestartPods", pods.restart_pods, disturbs=False, seconds=120)
DROP_KEYS = Step("DropOldKeys", _drop_keys, disturbs=False, seconds=120)
CONFIRM_DROP = Step("ConfirmDrop", _confirm_drop, disturbs=False, seconds=120)
FINISH = replace(CONFIRM_DROP, name="Finish", finish=_finish)

# The steps of each stage of the store. An operation begins with the stage that an earlier one has left.
_PASSES = {
    Reached.TRUSTING: (MAKE_KEYS, on_host.TRUST_BOTH, CONFIRM_TRUST),
    Reached.TRUSTED: (HAND_OUT,),
    Reached.ISSUING: (
        SWITCH_KEYS,
        on_host.ISSUE,
        on_host.RENEW_KUBELET,
        RENEW_TOKENS,
        RESTART_PODS,
        on_host.SERVE,
    ),
    Reached.DROPPING: (DROP_KEYS, on_host.TRUST_NEW, CONFIRM_DROP, SNAPSHOT, FINISH),
}


class RotateKeys(AgentOperation):
    steps = (CHECK_CLUSTER, *chain(*_PASSES.values()))
    is_exclusive = True

    def check(self, tx: Transaction, cluster: Cluster, operation: Operation, machines: list[Machine]) -> None:
        super().check(tx, cluster, operation, [])
        if operation.spec.get("machines"):
            raise Conflict("Every host needs the new keys. Leave out spec.machines.")
        for other in tx.query(select_operations(cluster).filter(type=ROTATE_KEYS).exclude(uid=operation.uid)):
            if not other.finished_at:
                raise Conflict(f"{other.title} is replacing this cluster's keys already.")
            if operation.steps and other.id > operation.id:
                raise Conflict(f"{other.title} has taken over from this one.")
        if not cluster.rotation:
            checks.check_store(tx, cluster)

    def starts_over(self, operation: Operation) -> bool:
        """Until its first change, a retry looks again for what would refuse it."""
        return any(step["name"] == MAKE_KEYS.name and "startedAt" not in step for step in operation.steps)

    def plan(
        self, tx: Transaction, cluster: Cluster, operation: Operation, machines: list[Machine]
    ) -> list[Stage]:
        left = dropwhile(lambda stage: cluster.rotation not in (None, stage), _PASSES)
        stages: list[Stage] = []
        for step in (CHECK_CLUSTER, SNAPSHOT, *chain(*map(_PASSES.__getitem__, left))):
            stages += by_role(machines, step) if step in _ON_HOSTS else [[(step, None)]]
        return stages
