"""A machine's generated data.

It is kept as Cluster API publishes it, in a Secret named after the config. Under stub delivery that
Secret shows the stub, and the data is among its sealed notes.
"""

from dataclasses import replace

from bootstrap_api import limits
from bootstrap_api.actions.conditions import Waiting, clear_condition, set_condition
from bootstrap_api.actions.events import record_event
from bootstrap_api.actions.inputs import digest_inputs, reads_cluster_keys
from bootstrap_api.actions.members import find_config
from bootstrap_api.actions.transaction import Transaction
from bootstrap_api.models import ApiObject, Cluster, Joiner, KubeadmConfig, Machine, Secret
from bootstrap_api.render.bootstrap import render_bootstrap
from bootstrap_api.render.inputs import Inputs, Path, Rendered, RenderError
from bootstrap_api.render.stubs import Callback, render_fetched
from bootstrap_api.schema.paths import section

UP_TO_DATE = "DataUpToDate"
WITHIN_SIZE = "DataWithinSizeLimit"


def find_published(tx: Transaction, machine: Machine) -> Secret | None:
    if not machine.config_name or not (machine.data_path or machine.stub):
        return None
    return tx.get(Secret, machine.namespace, machine.config_name)


def require_own_data(tx: Transaction, owner: Joiner) -> Secret:
    """The Secret that a client named as the data. Raises Waiting while it is not there."""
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
    """The real data, whichever way it is delivered."""
    return str(secret.notes["data"].get("text") or (secret.read("value") or b"").decode())


def render_data(inputs: Inputs, callback: Callback | None) -> Rendered:
    """With a callback, the data that a stub fetches. Raises RenderError."""
    rendered = render_fetched(inputs, callback) if callback else render_bootstrap(inputs)
    if inputs.path is Path.INIT and not (
        inputs.endpoint or section(inputs.spec, "clusterConfiguration").get("controlPlaneEndpoint")
    ):
        alone = "The Cluster has no controlPlaneEndpoint, so this data starts a cluster of one control plane."
        return replace(rendered, warnings=(*rendered.warnings, alone))
    return rendered


def store_data(
    tx: Transaction, secret: Secret, inputs: Inputs, digest: str, *, reports: bool = True
) -> Rendered:
    """Render the data into the Secret: behind its stub if it has one. Raises Waiting for a faulty config."""
    stub = secret.notes.get("stub")
    try:
        rendered = render_data(inputs, Callback(stub["url"], stub["ca"], reports=reports) if stub else None)
    except RenderError as error:
        raise Waiting("InvalidConfig", f'KubeadmConfig "{secret.name}": {error}', is_fault=True) from None
    if not stub:
        secret.fill(inputs.cluster_name, {"value": rendered.data, "format": rendered.format})
    data = {
        "inputs": digest,
        "holdsKeys": inputs.path is not Path.WORKER_JOIN or reads_cluster_keys(inputs.spec),
        "size": 0 if stub else len(rendered.data.encode()),
        "warnings": list(rendered.warnings),
    }
    secret.note(data={**data, "text": rendered.data} if stub else data)
    tx.save(secret)
    return rendered


def publish_data(
    tx: Transaction, cluster: Cluster, machine: Machine, config: KubeadmConfig, inputs: Inputs
) -> None:
    secret = find_published(tx, machine) or Secret(
        namespace=machine.namespace, name=config.name, data_of=machine.name
    )
    rendered = store_data(tx, secret, inputs, digest_inputs(tx, cluster, machine, config, inputs.path))
    machine.data_path = inputs.path.value
    for obj in (machine, config):
        set_condition(tx, obj, UP_TO_DATE, True, "UpToDate")
        report_size(tx, obj, secret)
    record_event(
        tx, machine, "BootstrapDataReady", f"Generated {rendered.format} data for the {inputs.path} path."
    )
    for warning in rendered.warnings:
        record_event(tx, machine, "BootstrapDataWarning", warning, warning=True)
        tx.outcome.warnings.append(f'Machine "{machine.name}": {warning}')


def check_data(
    tx: Transaction, cluster: Cluster, machine: Machine, config: KubeadmConfig, *, may_regenerate: bool
) -> bool:
    """Whether the data stays. Once a reply has carried it, it does, and a condition says if it is old."""
    secret = tx.require(Secret, machine.namespace, config.name)
    digest = digest_inputs(tx, cluster, machine, config, Path(machine.data_path))
    up_to_date = secret.notes["data"]["inputs"] == digest
    if not up_to_date and may_regenerate and not (machine.served_at or machine.joined_at):
        return False
    message = (
        "The config, Machine, Cluster or a Secret changed after this data was made. Reset the "
        "machine to renew it."
    )
    for obj in (machine, config):
        set_condition(
            tx, obj, UP_TO_DATE, up_to_date, *(["UpToDate"] if up_to_date else ["OutOfDate", message])
        )
        report_size(tx, obj, secret)
    return True


def withdraw_data(tx: Transaction, machine: Machine) -> None:
    """Forget the data. The stub, the token and the init lock are the caller's concern."""
    if machine.data_path and (secret := find_published(tx, machine)):
        if machine.stub:
            secret.note(data=None)
            tx.save(secret)
        else:
            tx.delete(secret)
        for obj in filter(None, (machine, find_config(tx, machine))):
            clear_condition(tx, obj, UP_TO_DATE)
            clear_condition(tx, obj, WITHIN_SIZE)
    machine.data_path, machine.data_ready = "", False
    machine.served_at = machine.awaited_since = machine.turn_at = None
    tx.save(machine)


def report_size(tx: Transaction, obj: ApiObject, secret: Secret) -> None:
    size, limit = secret.notes["data"]["size"], limits.AWS_USER_DATA_BYTES
    if size <= limit:
        clear_condition(tx, obj, WITHIN_SIZE)
        return
    message = (
        f"The data is {size:,} bytes, and AWS takes {limit:,} bytes of user-data. "
        "There, compress it or use bootstrap-api/delivery: stub."
    )
    set_condition(tx, obj, WITHIN_SIZE, False, "DataTooLargeForAWS", message)
