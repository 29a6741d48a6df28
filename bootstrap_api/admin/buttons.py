"""The buttons of the admin UI. Each names the action that it runs, and explains it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.db.models import Model
from django.http import HttpRequest

from bootstrap_api.actions.clusters.status import is_owner_paused
from bootstrap_api.actions.nodes.retirement import is_last_control_plane
from bootstrap_api.actions.operations.lifecycle import (
    cancel_operation,
    continue_operation,
    find_awaiting_step,
    is_stuck,
    retry_operation,
    start_operation,
    start_reboot,
)
from bootstrap_api.actions.requests.clusters import pause_cluster, restore_latest, resume_cluster
from bootstrap_api.actions.requests.machines import (
    accept_machine,
    may_have_token,
    reset_machine,
    revoke_token,
)
from bootstrap_api.actions.requests.retirements import RetireMachine
from bootstrap_api.actions.store.operations import add_operation, find_retire_operation
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Cluster, JoinToken, Machine, NodeState, Phase


@dataclass(frozen=True)
class Button:
    name: str
    title: str
    done: str  # for the records
    effect: str
    act: Callable[[Transaction, Any], None]
    fits: Callable[[Any], bool] = lambda obj: True
    misfit: str = ""
    is_refused: Callable[[Any], bool] = lambda obj: False  # `act` would refuse, and say why
    is_switch: bool = False

    def is_allowed(self, request: HttpRequest, model: type[Model]) -> bool:
        return request.user.has_perm(f"{model._meta.app_label}.change_{model._meta.model_name}")


def is_machine_paused(machine: Machine) -> bool:
    return is_owner_paused(Transaction(), machine)


def _must_keep_node(machine: Machine) -> bool:
    if is_machine_paused(machine):
        return True
    tx = Transaction()
    cluster = machine.control_plane and tx.get(Cluster, machine.namespace, machine.cluster_name)
    return bool(cluster and is_last_control_plane(tx, cluster, machine))


def _has_agents(cluster: Cluster) -> bool:
    planes = cluster.select(Machine, control_plane=True, joined_at__isnull=False, agent_digest__isnull=False)
    return not cluster.paused and planes.exists()


def _has_generated_token(machine: Machine) -> bool:
    return (
        may_have_token(machine) and JoinToken.objects.filter(machine_uid=machine.uid, supplied=False).exists()
    )


RESET = Button(
    "reset",
    "Reset machine",
    "Reset the machine",
    "Do this when the host is to be reinstalled. The machine forgets its join and its failure report. A "
    "generated token and a boot credential are revoked, and new data is made. The host is not touched: give "
    "it the new user-data.",
    reset_machine,
    is_refused=is_machine_paused,
)


def _is_being_reset(machine: Machine) -> bool:
    operation = find_retire_operation(Transaction(), machine)
    return bool(operation and operation.spec.get("reset"))


RESET_AND_REMOVE_NODE = Button(
    "reset-and-remove-node",
    "Remove Node and reset",
    "Began to remove the Node, after which the machine is reset",
    "Do this when a host that has joined is to be reinstalled. Its Node is cordoned, drained and deleted, "
    "and so is a control plane's etcd member. Then the machine is reset. The host is not touched: give it "
    "the new user-data.",
    RetireMachine(resets=True),
    lambda machine: bool(machine.joined_at) and not _is_being_reset(machine),
    "This machine has no Node, or its Node is being removed already.",
    _must_keep_node,
)
ACCEPT = Button(
    "accept",
    "Accept host",
    "Accepted the host as it is",
    "Do this when you have changed the host by hand to what the manifests say. The machine is then up to "
    "date. The host is not touched, and only its version is checked.",
    accept_machine,
    lambda machine: bool(machine.joined_at) and machine.differs and not machine.retirement,
    "This machine has no Node, or was given all that the manifests say.",
    is_machine_paused,
)
REVOKE_TOKEN = Button(
    "revoke-token",
    "Revoke token",
    "Revoked the join token",
    "The join token is deleted in the workload cluster, and the data that holds it is withdrawn. The "
    "machine cannot join until it is reset.",
    revoke_token,
    _has_generated_token,
    "This machine has no join token to revoke.",
)
RETIRE = Button(
    "retire",
    "Retire machine",
    "Began to retire the machine",
    "Its Node is cordoned, and its pods are evicted as their PodDisruptionBudgets allow. A control plane's "
    "etcd member is removed. Then the Node and this Machine are deleted. The host is not touched: stop it "
    "afterwards.",
    RetireMachine(),
    lambda machine: bool(machine.joined_at) and not machine.retiring_since,
    "This machine has no Node, or is being retired already.",
    _must_keep_node,
)
RETIRE_BY_FORCE = Button(
    "retire-by-force",
    "Retire dead machine",
    "Began to retire the machine without draining it",
    "Do this only when the host is off. No pod is evicted and no volume is waited for. A control plane's "
    "etcd member is removed. Then the Node and this Machine are deleted.",
    RetireMachine(force=True),
    lambda machine: bool(machine.retiring_since) or machine.node_state == NodeState.UNKNOWN,
    "This is for a machine whose kubelet is silent, or whose retirement is held up.",
    _must_keep_node,
)
REBOOT = Button(
    "reboot",
    "Reboot host",
    "Began to reboot the host",
    "In its turn, its Node is cordoned and drained, its agent reboots it, and it is uncordoned once it is "
    "ready again. The only control plane takes the cluster's API with it for that time.",
    start_reboot,
    lambda machine: (
        bool(machine.agent and machine.joined_at)
        and not (machine.retiring_since or is_machine_paused(machine))
    ),
    "This machine has no Node or no agent, is paused, or is being retired.",
)
RENEW = Button(
    "renew",
    "Renew certificates",
    "Began to renew the certificates",
    "Each control plane in turn gets new certificates, and its four static pods are restarted. The only "
    "control plane takes the cluster's API with it for some seconds.",
    lambda tx, cluster: start_operation(tx, add_operation(tx, cluster, "RenewCertificates")),
    _has_agents,
    "This cluster is paused, or has no control plane with an agent.",
)
ROTATE_KEYS = Button(
    "rotate-keys",
    "Rotate keys",
    "Began to replace the keys",
    "Do this when a kubeconfig or a CA has leaked. The cluster's CAs and its service-account key are "
    "replaced. Each control plane is restarted three times, and pods once. The operation waits for you to "
    "hand out new kubeconfigs, since the present ones end.",
    lambda tx, cluster: start_operation(tx, add_operation(tx, cluster, "RotateKeys")),
    _has_agents,
    RENEW.misfit,
)
PAUSE = Button(
    "pause",
    "Pause cluster",
    "Paused the cluster",
    "No machine gets new data, and no fleet scales, until the cluster is resumed. Data that is ready can "
    "still be fetched, and its tokens are kept alive. The running cluster is not touched.",
    pause_cluster,
    lambda cluster: not cluster.paused,
    "This cluster is paused already.",
    is_switch=True,
)
RESUME = Button(
    "resume",
    "Resume cluster",
    "Resumed the cluster",
    "Machines that wait get their data, and all that was changed during the pause takes effect.",
    resume_cluster,
    lambda cluster: cluster.paused,
    "This cluster is not paused.",
    is_switch=True,
)
RESTORE = Button(
    "restore",
    "Restore snapshot",
    "Began to restore the latest snapshot",
    "Each control plane fetches and checks the latest snapshot. Then all are stopped and start again with "
    "it, so the API is away for a moment. Whatever has changed in the cluster since is lost. Each host keeps "
    "the data that it had, in etcd's folder.",
    restore_latest,
    lambda cluster: bool(cluster.snapshot_sources) and not cluster.paused,
    "This cluster is paused, or no snapshot of it has been taken.",
)
CANCEL = Button(
    "cancel",
    "Stop operation",
    "Cancelled the operation",
    "It stops at its next safe point, and uncordons the Nodes that it cordoned if they are ready. What it "
    "has done stays done.",
    cancel_operation,
    lambda operation: not (operation.finished_at or operation.ending) or is_stuck(operation),
    "This operation has ended, or is about to.",
)
RETRY = Button(
    "retry",
    "Retry operation",
    "Took the operation up again",
    "It goes on where it stopped. A host that it left half done begins its steps again.",
    retry_operation,
    lambda operation: operation.phase in (Phase.FAILED, Phase.CANCELLED),
    "This is for an operation that has failed or was cancelled.",
)
CONTINUE = Button(
    "continue",
    "Continue operation",
    "Continued the operation",
    "Do this once you have done what its message asks for. It then goes on with its next step.",
    continue_operation,
    lambda operation: find_awaiting_step(operation) is not None,
    "This operation is not waiting to be continued.",
)
