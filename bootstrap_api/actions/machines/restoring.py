"""The init data of a cluster that starts again from a snapshot."""

from dataclasses import replace

from bootstrap_api import names
from bootstrap_api.actions.machines.data import find_published
from bootstrap_api.actions.store.conditions import Waiting
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Cluster, Machine, Operation
from bootstrap_api.render.inputs import Inputs, SnapshotSource
from bootstrap_api.render.stubs import Callback
from bootstrap_api.schema.formats import parse_version


def add_snapshot(tx: Transaction, cluster: Cluster, machine: Machine, inputs: Inputs) -> Inputs:
    """Returns the inputs of init data, with the snapshot if the cluster awaits one. Raises Waiting.

    Its workers still run, and an empty cluster would end all their pods. So one is never started by default.
    """
    if not cluster.restored_by:
        return inputs
    operation = tx.get(Operation, cluster.namespace, cluster.restored_by)
    if not (operation and operation.restoration) or operation.finished_at:
        raise _blocked(
            f'The cluster is to start from a snapshot, and Operation "{cluster.restored_by}" has stopped. '
            f"Retry it, or run `{names.PROGRAM} cluster reinitialize {cluster.name}` again."
        )
    if not operation.steps_done:
        raise Waiting("WaitingForControlPlane", f"{operation.title} is checking the snapshot.")
    plan = operation.restoration
    if problem := explain_version(plan["kubernetesVersion"], inputs.version):
        raise _blocked(f'This host cannot be given snapshot "{operation.spec["snapshot"]}". {problem}')
    if not (stub := (secret := find_published(tx, machine)) and secret.stub_record):
        raise _blocked(
            f"To fetch the snapshot, this control plane needs the annotation {names.DELIVERY}: stub."
        )
    ca = "".join(Callback(stub["url"], stub["ca"]).certificates)
    source = SnapshotSource(stub["url"], ca, plan["size"], plan["etcdVersion"], plan["bump"])
    return replace(inputs, snapshot=source)


def explain_version(taken_with: str, runs: str) -> str:
    """Returns why this API server cannot take over the data, if so. It is the rule of an upgrade."""
    if not (taken_with and runs):
        return ""
    major, minor, _ = parse_version(taken_with)
    if parse_version(runs)[:2] in ((major, minor), (major, minor + 1)):
        return ""
    return (
        f"It is of Kubernetes {taken_with}, which needs v{major}.{minor} or v{major}.{minor + 1}, not {runs}."
    )


def _blocked(message: str) -> Waiting:
    return Waiting("RestoreBlocked", message, is_fault=True)
