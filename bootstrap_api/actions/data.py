"""A machine's generated data. It is kept as Cluster API publishes it: a Secret named after the config."""

from bootstrap_api import limits
from bootstrap_api.actions.conditions import Waiting, clear_condition, set_condition
from bootstrap_api.actions.events import record_event
from bootstrap_api.actions.inputs import digest_inputs, reads_cluster_keys
from bootstrap_api.actions.transaction import Transaction
from bootstrap_api.models import Cluster, KubeadmConfig, Machine, Secret
from bootstrap_api.render.bootstrap import render_bootstrap
from bootstrap_api.render.inputs import Inputs, Path, RenderError

UP_TO_DATE = "DataUpToDate"
WITHIN_SIZE = "DataWithinSizeLimit"


def find_data(tx: Transaction, machine: Machine) -> Secret | None:
    return (
        tx.get(Secret, machine.namespace, machine.config_name)
        if machine.config_name and machine.data_path
        else None
    )


def publish_data(
    tx: Transaction, cluster: Cluster, machine: Machine, config: KubeadmConfig, inputs: Inputs
) -> None:
    try:
        rendered = render_bootstrap(inputs)
    except RenderError as error:
        raise Waiting("InvalidConfig", f'KubeadmConfig "{config.name}": {error}', is_fault=True) from None
    warnings = list(rendered.warnings)
    if inputs.path is Path.INIT and not (
        inputs.endpoint or inputs.spec.get("clusterConfiguration", {}).get("controlPlaneEndpoint")
    ):
        warnings.append(
            "The Cluster has no controlPlaneEndpoint, so this data starts a cluster of one control plane."
        )

    secret = Secret(namespace=machine.namespace, name=config.name, data_of=machine.name)
    secret.fill(cluster.name, {"value": rendered.data, "format": rendered.format})
    secret.note(
        inputs=digest_inputs(tx, cluster, machine, config, inputs.path),
        holdsKeys=inputs.path is not Path.WORKER_JOIN or reads_cluster_keys(config.spec),
        size=len(rendered.data.encode()),
        warnings=warnings,
    )
    tx.save(secret)
    machine.data_path = inputs.path
    _describe(tx, machine, config, secret, up_to_date=True)
    record_event(
        tx, machine, "BootstrapDataReady", f"Generated {rendered.format} data for the {inputs.path} path."
    )
    for warning in warnings:
        record_event(tx, machine, "BootstrapDataWarning", warning, warning=True)
        tx.outcome.warnings.append(f'Machine "{machine.name}": {warning}')


def check_data(
    tx: Transaction, cluster: Cluster, machine: Machine, config: KubeadmConfig, *, may_regenerate: bool
) -> bool:
    """Whether the data stays. Once a reply has carried it, it does, and a condition says if it is old."""
    secret = tx.require(Secret, machine.namespace, config.name)
    up_to_date = secret.notes["inputs"] == digest_inputs(
        tx, cluster, machine, config, Path(machine.data_path)
    )
    stays = up_to_date or bool(machine.served_at or machine.joined_at) or not may_regenerate
    if stays:
        _describe(tx, machine, config, secret, up_to_date=up_to_date)
    return stays


def withdraw_data(tx: Transaction, machine: Machine) -> None:
    """Forget the data. The token and the init lock are the caller's concern."""
    if secret := find_data(tx, machine):
        tx.delete(secret)
        for obj in filter(None, (machine, tx.get(KubeadmConfig, machine.namespace, secret.name))):
            clear_condition(tx, obj, UP_TO_DATE)
            clear_condition(tx, obj, WITHIN_SIZE)
    machine.data_path, machine.data_ready = "", False
    machine.served_at = machine.awaited_since = None
    tx.save(machine)


def _describe(
    tx: Transaction, machine: Machine, config: KubeadmConfig, secret: Secret, *, up_to_date: bool
) -> None:
    size, limit = secret.notes["size"], limits.AWS_USER_DATA_BYTES
    for obj in (machine, config):
        if up_to_date:
            set_condition(tx, obj, UP_TO_DATE, True, "UpToDate")
        else:
            message = (
                "The config, Machine, Cluster or a Secret changed after this data was made. "
                "Reset the machine to renew it."
            )
            set_condition(tx, obj, UP_TO_DATE, False, "OutOfDate", message)
        if size > limit:
            message = (
                f"The data is {size:,} bytes, and AWS takes {limit:,} bytes of user-data. "
                "There, compress it or use bootstrap-api/delivery: stub."
            )
            set_condition(tx, obj, WITHIN_SIZE, False, "DataTooLargeForAWS", message)
