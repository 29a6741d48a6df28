"""A machine's generated data.

It is kept as Cluster API publishes it, in a Secret named after the config. Under stub delivery that
Secret shows the stub, and the data is among its sealed notes.
"""

from dataclasses import replace

from bootstrap_api import limits
from bootstrap_api.actions.machines.applied import record_given
from bootstrap_api.actions.machines.inputs import (
    digest_inputs,
    digest_preparation,
    names_profile,
    reads_cluster_keys,
)
from bootstrap_api.actions.store.conditions import (
    UP_TO_DATE,
    WITHIN_SIZE,
    Waiting,
    clear_condition,
    set_condition,
)
from bootstrap_api.actions.store.events import record_event
from bootstrap_api.actions.store.lookups import find_config
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import ApiObject, Cluster, DataOwner, KubeadmConfig, Machine, Secret
from bootstrap_api.models.notes import DataRecord
from bootstrap_api.render.bootstrap import render_by_pattern
from bootstrap_api.render.inputs import Inputs, Path, Rendered, RenderError
from bootstrap_api.render.installed import render_script_kubeadm_files
from bootstrap_api.render.stubs import Callback, render_fetched, render_kubeadm_files
from bootstrap_api.schema.paths import section


def find_published(tx: Transaction, machine: Machine) -> Secret | None:
    """Returns the Secret that shows the Machine's generated data or its stub."""
    if not machine.config_name or not (machine.data_path or machine.stub):
        return None
    return tx.get(Secret, machine.namespace, machine.config_name)


def require_own_data(tx: Transaction, owner: DataOwner) -> Secret:
    """Returns the Secret that a client named as the data. Raises Waiting while it is not there."""
    name = owner.own_data_secret
    secret = tx.get(Secret, owner.namespace, name)
    if secret and not secret.data_of and secret.read("value") is not None:
        return secret
    create = "" if name == owner.config_name else 'Create it, with the data under the key "value". '
    raise Waiting(
        "WaitingForSecret",
        f'bootstrap.dataSecretName names Secret "{name}", which holds no data. {create}'
        "To have data generated from a KubeadmConfig, remove that field.",
    )


def read_data(secret: Secret) -> str:
    """Returns the real data, whether the Secret shows it or a stub."""
    behind_stub = secret.data_record and secret.data_record.get("text")
    return behind_stub or (secret.read("value") or b"").decode()


def is_prepared_by_script(secret: Secret | None) -> bool:
    return bool(secret and secret.preparation and secret.preparation.get("isScript"))


def render_data(
    inputs: Inputs, callback: Callback | None, *, is_prepared: bool = False, by_script: bool = False
) -> Rendered:
    """Returns the data, in the form that a stub fetches if there is a callback. Raises RenderError."""
    if is_prepared:
        rendered = (render_script_kubeadm_files if by_script else render_kubeadm_files)(inputs)
    else:
        rendered = render_fetched(inputs, callback) if callback else render_by_pattern(inputs)
    if inputs.path is Path.INIT and not (
        inputs.endpoint or section(inputs.spec, "clusterConfiguration").get("controlPlaneEndpoint")
    ):
        alone = "The Cluster has no controlPlaneEndpoint, so this data starts a cluster of one control plane."
        return replace(rendered, warnings=(*rendered.warnings, alone))
    return rendered


def store_data(
    tx: Transaction, secret: Secret, inputs: Inputs, digest: str, *, reports: bool = True, host_name: str = ""
) -> Rendered:
    """Renders the data into the Secret, behind its stub if it has one. Raises Waiting for a faulty config."""
    stub = secret.stub_record
    try:
        callback = Callback(stub["url"], stub["ca"], reports=reports, host_name=host_name) if stub else None
        rendered = render_data(
            inputs, callback, is_prepared=bool(secret.preparation), by_script=is_prepared_by_script(secret)
        )
    except RenderError as error:
        raise Waiting("InvalidConfig", f'KubeadmConfig "{secret.name}": {error}', is_fault=True) from None
    if not stub:
        secret.fill(inputs.cluster_name, {"value": rendered.data, "format": rendered.format})
    data: DataRecord = {
        "inputs": digest,
        "holdsKeys": inputs.path is not Path.WORKER_JOIN or reads_cluster_keys(inputs.spec),
        "size": 0 if stub else len(rendered.data.encode()),
        "warnings": list(rendered.warnings),
    }
    secret.data_record = {**data, "text": rendered.data} if stub else data
    tx.save(secret)
    return rendered


def publish_data(
    tx: Transaction, cluster: Cluster, machine: Machine, config: KubeadmConfig, inputs: Inputs
) -> None:
    """Renders and stores a Machine's data, and passes on the renderer's warnings."""
    secret = find_published(tx, machine) or Secret(
        namespace=machine.namespace, name=config.name, data_of=machine.name
    )
    digest = digest_inputs(tx, cluster, machine, config, inputs.path)
    rendered = store_data(tx, secret, inputs, digest, host_name=machine.host_name)
    record_given(tx, cluster, machine, config)
    _report_data(tx, cluster, machine, config, secret, up_to_date=True)
    record_event(
        tx, machine, "BootstrapDataReady", f"Generated {rendered.format} data for the {inputs.path} path."
    )
    for warning in rendered.warnings:
        record_event(tx, machine, "BootstrapDataWarning", warning, warning=True)
        tx.context.warnings.append(f'Machine "{machine.name}": {warning}')


def check_data(
    tx: Transaction, cluster: Cluster, machine: Machine, config: KubeadmConfig, *, may_regenerate: bool
) -> bool:
    """Returns whether the data stays.

    Final data always does, and a condition then says if it is out of date.
    """
    secret = tx.require(Secret, machine.namespace, config.name)
    digest = digest_inputs(tx, cluster, machine, config, Path(machine.data_path))
    up_to_date = is_made_from(secret, digest)
    if not up_to_date and may_regenerate and not machine.is_data_final:
        return False
    _report_data(tx, cluster, machine, config, secret, up_to_date=up_to_date)
    return True


def _report_data(
    tx: Transaction,
    cluster: Cluster,
    machine: Machine,
    config: KubeadmConfig,
    secret: Secret,
    *,
    up_to_date: bool,
) -> None:
    message = describe_old_preparation(tx, cluster, machine, config)
    if not up_to_date:
        changed = "config, profile" if names_profile(machine) else "config"
        message = (
            f"The {changed}, Machine, Cluster or a Secret changed after this data was made. Reset the "
            "machine to renew it."
        )
    for obj in (machine, config):
        if machine.agent and machine.joined_at:  # Updates change its host, which UpToDate follows
            clear_condition(tx, obj, UP_TO_DATE)
        else:
            set_condition(tx, obj, UP_TO_DATE, not message, "OutOfDate" if message else "UpToDate", message)
        report_size(tx, obj, secret)


def describe_old_preparation(
    tx: Transaction, cluster: Cluster, machine: Machine, config: KubeadmConfig
) -> str:
    """Returns a message if an input has changed since the host fetched its preparation."""
    record = (secret := find_published(tx, machine)) and secret.preparation
    if not record or record["inputs"] == digest_preparation(tx, cluster, machine, config):
        return ""
    return "The profile or another input changed after the host began to prepare itself. Reset the machine."


def is_made_from(secret: Secret, digest: str) -> bool:
    """Returns whether the Secret has data, and its inputs had this digest."""
    return secret.data_record is not None and secret.data_record["inputs"] == digest


def unpublish_data(tx: Transaction, machine: Machine) -> None:
    """Removes the data from the machine's Secret, or the whole Secret if it shows no stub."""
    if not (machine.data_path and (secret := find_published(tx, machine))):
        return
    if machine.stub:
        secret.data_record = None
        tx.save(secret)
    else:
        tx.delete(secret)
    for obj in filter(None, (machine, find_config(tx, machine))):
        clear_condition(tx, obj, UP_TO_DATE)
        clear_condition(tx, obj, WITHIN_SIZE)


def report_size(tx: Transaction, obj: ApiObject, secret: Secret) -> None:
    """Sets a condition while the data is too large for AWS's user-data."""
    size, limit = secret.data_record["size"] if secret.data_record else 0, limits.AWS_USER_DATA_BYTES
    if size <= limit:
        clear_condition(tx, obj, WITHIN_SIZE)
        return
    message = (
        f"The data is {size:,} bytes, and AWS takes {limit:,} bytes of user-data. "
        "There, compress it or use bootstrap-api/delivery: stub."
    )
    set_condition(tx, obj, WITHIN_SIZE, False, "DataTooLargeForAWS", message)
