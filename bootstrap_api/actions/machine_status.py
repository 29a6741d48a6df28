"""Say on a Machine and its KubeadmConfig where the machine stands."""

from bootstrap_api import names
from bootstrap_api.actions.conditions import (
    Waiting,
    find_condition,
    set_condition,
    set_initialization,
    set_status,
)
from bootstrap_api.actions.events import record_event
from bootstrap_api.actions.tokens import TOKEN_USABLE
from bootstrap_api.actions.transaction import Transaction
from bootstrap_api.models import KubeadmConfig, Machine

CONFIG_READY = "BootstrapConfigReady"


def report_machine(
    tx: Transaction, machine: Machine, config: KubeadmConfig | None, wait: Waiting | None
) -> None:
    machine.data_ready = ready = wait is None
    reason, message = (wait.reason, str(wait)) if wait else ("Ready", "")
    _name_data_secret(machine)
    if set_condition(tx, machine, CONFIG_READY, ready, reason, message) and wait and wait.is_fault:
        record_event(tx, machine, reason, message, warning=True)
    set_condition(tx, machine, "Ready", bool(machine.joined_at), *_explain_join(machine, wait))
    set_initialization(tx, machine, bootstrapDataSecretCreated=ready)
    set_status(
        tx,
        machine,
        conditions=[{**c, "observedGeneration": machine.generation} for c in machine.status["conditions"]],
        nodeRef={"name": machine.node_name} if machine.joined_at else None,
        phase=_phase(machine),
        observedGeneration=machine.generation,
    )
    if config:
        config.set_labels({**config.labels, names.CLUSTER_NAME_LABEL: machine.cluster_name})
        report_config(tx, config, wait, machine.own_data_secret or config.name)


def report_config(
    tx: Transaction, config: KubeadmConfig, wait: Waiting | None, secret_name: str = ""
) -> None:
    reason, message = (wait.reason, str(wait)) if wait else ("Ready", "")
    set_condition(tx, config, "Ready", not wait, reason, message)
    set_initialization(tx, config, dataSecretCreated=not wait)
    set_status(tx, config, dataSecretName=None if wait else secret_name, observedGeneration=config.generation)


def report_unused_config(tx: Transaction, config: KubeadmConfig) -> None:
    message = "No Machine names this config in its spec.bootstrap.configRef. Apply one that does."
    report_config(tx, config, Waiting("WaitingForMachine", message))


def _name_data_secret(machine: Machine) -> None:
    """Infrastructure providers look for the data in `spec.bootstrap.dataSecretName`."""
    if machine.own_data_secret or bool(machine.data_path) == bool(machine.notes.get("dataSecretIsOurs")):
        return
    bootstrap = {key: value for key, value in machine.spec["bootstrap"].items() if key != "dataSecretName"}
    if machine.data_path:
        bootstrap["dataSecretName"] = machine.config_name
    machine.assign({**machine.document(), "spec": {**machine.spec, "bootstrap": bootstrap}})
    machine.note(dataSecretIsOurs=bool(machine.data_path) or None)


def _explain_join(machine: Machine, wait: Waiting | None) -> tuple[str, str]:
    if machine.joined_at:
        return "NodeJoined", ""
    if wait:
        return wait.reason, str(wait)
    if trouble := find_condition(machine, TOKEN_USABLE):
        return trouble["reason"], trouble["message"]
    return "WaitingForNode", "The data is ready. Boot the host with it; if it has booted, read its console."


def _phase(machine: Machine) -> str:
    if machine.joined_at:
        return "Running"
    if not machine.data_ready:
        return "Pending"
    return (
        "Provisioned" if machine.status["initialization"].get("infrastructureProvisioned") else "Provisioning"
    )
