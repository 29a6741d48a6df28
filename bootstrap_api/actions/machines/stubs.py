"""Stub delivery: operators get user-data that holds no secret, and the machine fetches the rest."""

from collections.abc import Mapping

from bootstrap_api import names
from bootstrap_api.actions.machines import lifecycle
from bootstrap_api.actions.machines.credentials import provide_credential
from bootstrap_api.actions.machines.data import describe_old_preparation, find_published
from bootstrap_api.actions.machines.inputs import find_options, reads_cluster_keys
from bootstrap_api.actions.machines.stub_sources import find_source
from bootstrap_api.actions.store.conditions import UP_TO_DATE, Waiting, clear_condition, set_condition
from bootstrap_api.actions.store.public_url import find_public_url
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Cluster, Json, KubeadmConfig, Machine, Secret
from bootstrap_api.models.notes import StubRecord, StubShape
from bootstrap_api.render.ignition.rules import choose_version
from bootstrap_api.render.inputs import RenderError
from bootstrap_api.render.stubs import Callback, render_stub


def shape_of(spec: Json, options: Mapping[str, str], *, control_plane: bool = False) -> StubShape:
    """Returns the shape of the stub that a config with these options needs."""
    format_ = spec.get("format", "cloud-config")
    return {
        "format": format_,
        "ignitionVersion": choose_version(options) if format_ == "ignition" else "",
        "holdsKeys": control_plane or reads_cluster_keys(spec),
    }


def find_shape(tx: Transaction, machine: Machine) -> StubShape | None:
    """Returns what the machine's stub promises, or None if it has no stub."""
    secret = find_published(tx, machine) if machine.stub else None
    return secret.stub_record["shape"] if secret and secret.stub_record else machine.stub_shape


def needs_stub(machine: Machine) -> bool:
    """Returns whether its host claimed it at boot, and so can get its data in no other way."""
    return machine.claimed_at_boot or machine.started_with_stub


def write_stub(shape: StubShape, callback: Callback) -> str:
    try:
        return render_stub(
            shape["format"], shape["ignitionVersion"], callback, find_source(callback).part_handler
        )
    except RenderError as error:
        raise Waiting("StubTooLarge", str(error), is_fault=True) from None


def refuse_shared_keys(shape: StubShape) -> None:
    if shape["holdsKeys"]:
        message = (
            "A fleet's one user-data is read by all of its hosts, so it never leads to control-plane "
            "data or a cluster's key."
        )
        raise Waiting("InvalidConfig", message, is_fault=True)


def publish_stub(
    tx: Transaction,
    secret: Secret,
    cluster_name: str,
    shape: StubShape,
    callback: Callback,
    warnings: list[str],
) -> None:
    """Writes the stub into the Secret. One that is already there keeps its bytes."""
    stub: StubRecord = {"shape": shape, "url": callback.url, "ca": callback.ca, "warnings": warnings}
    if secret.stub_record != stub:
        secret.fill(cluster_name, {"value": write_stub(shape, callback), "format": shape["format"]})
        secret.stub_record = stub
        tx.save(secret)
        tx.context.warnings += [warning for warning in warnings if warning not in tx.context.warnings]


def choose_delivery(tx: Transaction, cluster: Cluster, machine: Machine, config: KubeadmConfig) -> None:
    """Chooses between inline data and a stub, which it publishes. The choice stands once it is handed out."""
    options = find_options(config, machine, cluster)
    wanted = options.get(names.DELIVERY) == "stub" or needs_stub(machine)
    if wanted != machine.stub and not machine.is_delivery_final:
        lifecycle.change_delivery(tx, machine, stub=wanted)
    if not machine.stub:
        return
    shape = shape_of(config.spec, options, control_plane=machine.control_plane)
    secret = find_published(tx, machine)
    promised = (find_shape(tx, machine) if secret and machine.is_delivery_final else None) or shape
    _renew_stub(tx, machine, secret, promised)
    if not machine.data_path:
        message = describe_old_preparation(tx, cluster, machine, config)
        if not (wanted and promised == shape):
            message = "The delivery, format or role changed after the stub was handed out. Reset the machine."
        if message:
            set_condition(tx, machine, UP_TO_DATE, False, "OutOfDate", message)
        else:
            clear_condition(tx, machine, UP_TO_DATE)


def check_shape(tx: Transaction, cluster: Cluster, machine: Machine, config: KubeadmConfig) -> None:
    """Raises Waiting if the config no longer fits the stub that was handed out."""
    shape = shape_of(config.spec, find_options(config, machine, cluster), control_plane=machine.control_plane)
    if machine.stub and find_published(tx, machine) and find_shape(tx, machine) != shape:
        message = (
            "The format or role changed after the stub was handed out. Reset the machine for a new stub."
        )
        raise Waiting("StubOutOfDate", message, is_fault=True)


def _renew_stub(tx: Transaction, machine: Machine, secret: Secret | None, shape: StubShape) -> None:
    if secret and machine.joined_at:
        return
    public_url = tx.read_once(find_public_url)
    try:
        callback = public_url.callback(provide_credential(tx, machine))
    except Waiting:
        if secret:  # the one that was written under an earlier address is still the best there is
            return
        raise
    secret = secret or Secret(
        namespace=machine.namespace, name=str(machine.config_name), data_of=machine.name
    )
    publish_stub(tx, secret, machine.cluster_name, shape, callback, public_url.warnings())
