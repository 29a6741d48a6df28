"""What a login with the permission can do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.db.models import Model
from django.http import HttpRequest

from bootstrap_api import names
from bootstrap_api.actions import machines, objects, registry
from bootstrap_api.actions.transaction import Transaction
from bootstrap_api.models import Cluster, Machine
from bootstrap_api.render.inputs import Path


@dataclass(frozen=True)
class Operation:
    name: str
    title: str
    done: str  # for the records
    effect: str
    act: Callable[[Transaction, Any], None]
    fits: Callable[[Any], bool] = lambda obj: True
    misfit: str = ""

    def is_allowed(self, request: HttpRequest, model: type[Model]) -> bool:
        return request.user.has_perm(f"{model._meta.app_label}.change_{model._meta.model_name}")


def _reset(tx: Transaction, machine: Machine) -> None:
    if machine.joined_at:
        tx.outcome.warnings.append(
            f'This machine has joined as Node "{machine.node_name}", which a reset neither '
            "drains nor deletes."
        )
    machines.reset_machine(tx, machine)


def _may_get_token(machine: Machine) -> bool:
    return not (
        machine.token_revoked
        or machine.joined_at
        or machine.data_path == Path.INIT
        or machine.own_data_secret
    )


def _pause(tx: Transaction, cluster: Cluster) -> None:
    paused = {**cluster.document(), "spec": {**cluster.spec, "paused": True}}
    objects.update_object(tx, registry.CLUSTER, cluster, paused)


def _resume(tx: Transaction, cluster: Cluster) -> None:
    """Either the field or the annotation may have paused it."""
    stored = cluster.document()
    stored["spec"] = {key: value for key, value in cluster.spec.items() if key != "paused"}
    stored["metadata"].pop("annotations", None)
    if annotations := {key: value for key, value in cluster.annotations.items() if key != names.PAUSED}:
        stored["metadata"]["annotations"] = annotations
    objects.update_object(tx, registry.CLUSTER, cluster, stored)


RESET = Operation(
    "reset",
    "Reset machine",
    "Reset the machine",
    "Do this when the host is to be reinstalled. The machine forgets its join and its failure report. A "
    "generated token and a boot credential are revoked, and new data is made. The host is not touched: give "
    "it the new user-data.",
    _reset,
)
REVOKE_TOKEN = Operation(
    "revoke-token",
    "Revoke token",
    "Revoked the join token",
    "The join token is deleted in the workload cluster, and the data that holds it is withdrawn. The "
    "machine cannot join until it is reset.",
    machines.revoke_token,
    _may_get_token,
    "This machine has no join token to revoke.",
)
PAUSE = Operation(
    "pause",
    "Pause cluster",
    "Paused the cluster",
    "No machine gets new data, and no fleet scales, until the cluster is resumed. Data that is ready can "
    "still be fetched, and its tokens are kept alive. The running cluster is not touched.",
    _pause,
    lambda cluster: not cluster.paused,
    "This cluster is paused already.",
)
RESUME = Operation(
    "resume",
    "Resume cluster",
    "Resumed the cluster",
    "Machines that wait get their data, and all that was changed during the pause takes effect.",
    _resume,
    lambda cluster: cluster.paused,
    "This cluster is not paused.",
)
