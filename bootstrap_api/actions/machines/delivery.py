"""Puts a machine's data, or its stub, into a reply. From then on it is never regenerated."""

from dataclasses import replace
from typing import cast

from bootstrap_api.actions.clusters.endpoint_check import check_endpoint_free
from bootstrap_api.actions.machines import join_queue, lifecycle, tokens
from bootstrap_api.actions.machines.data import (
    find_published,
    is_prepared_by_script,
    read_data,
    require_own_data,
)
from bootstrap_api.actions.store.conditions import CONFIG_READY, Waiting, find_condition
from bootstrap_api.actions.store.context import Bootstrap, Delivery
from bootstrap_api.actions.store.transaction import Transaction, WriteContext
from bootstrap_api.errors import Forbidden
from bootstrap_api.models import ApiObject, DataOwner, Machine, Secret
from bootstrap_api.render.inputs import Path

Answer = tuple[Machine, Bootstrap]


def request_delivery(
    tx: Transaction, machine: Machine, *, with_keys: bool = True, to_host: bool = False
) -> None:
    """Has `deliver` called for the machine once it is reconciled. `read_answer` then gives the result."""
    tx.context.deliveries[machine.uid] = Delivery(machine, to_host, with_keys)
    is_due = machine.due_at and (machine.offered or machine.due_at <= tx.now)
    may_go_ahead = machine.control_plane and machine.held_by and not machine.offered  # see `gives_way`
    if is_due or may_go_ahead or machine.reason == tokens.WAITING_FOR_TOKEN:
        tx.enqueue_reconcile(machine)


def read_answer(context: WriteContext, machine: Machine) -> Answer:
    """Returns the result of `request_delivery`, once the write has ended."""
    delivery = context.deliveries[machine.uid]
    return cast(Machine, delivery.owner), delivery.bootstrap or describe_bootstrap(delivery.owner)


def describe_bootstrap(obj: ApiObject, type_: str = CONFIG_READY) -> Bootstrap:
    """Returns where the data stands according to a condition, without the data."""
    if not (condition := find_condition(obj, type_)):
        return Bootstrap(False, "Reconciling", "The object is queued. Ask again.")
    return Bootstrap(condition["status"] == "True", condition["reason"], condition["message"])


def deliver(tx: Transaction, machine: Machine, delivery: Delivery) -> Bootstrap:
    """Returns the Machine's data and records that it was delivered, or returns why it waits.

    An operator gets what the Machine's Secret shows. Only the host that calls gets the data behind a stub.
    """
    if not (machine.data_ready if delivery.to_host else machine.offered):
        return describe_bootstrap(machine, "Ready" if delivery.to_host else CONFIG_READY)
    try:
        if not (secret := find_published(tx, machine)):
            own = _check_reader(delivery, read_own_data(tx, machine))
            lifecycle.record_own_data_delivered(tx, machine)
            return own
        published = _check_reader(delivery, read_published(secret))
        if machine.stub and not delivery.to_host:
            lifecycle.record_stub_delivered(tx, machine)
            return published
        if machine.data_path == Path.INIT and not machine.served_at:
            check_endpoint_free(tx, machine)
        tokens.revive_token(tx, machine)
    except Waiting as wait:
        return Bootstrap(False, wait.reason, str(wait))
    _record_data_delivered(tx, machine)
    return replace(published, data=read_data(secret))


def record_secret_read(tx: Transaction, machine: Machine) -> None:
    """Records that a reply carries the Machine's Secret, which shows its stub or else its data."""
    if machine.stub:
        lifecycle.record_stub_delivered(tx, machine)
    else:
        _record_data_delivered(tx, machine)


def _record_data_delivered(tx: Transaction, machine: Machine) -> None:
    if machine.served_at:
        return
    if machine.data_path == Path.CONTROL_PLANE_JOIN:
        join_queue.start_clock(tx, machine)
    lifecycle.record_data_delivered(tx, machine)


def _check_reader(delivery: Delivery, bootstrap: Bootstrap) -> Bootstrap:
    """Refuses keys to a caller who may have none, which undoes the transaction.

    An admin may have edited the machine since a registrar made it.
    """
    if bootstrap.holds_keys and not delivery.with_keys:
        raise Forbidden("This machine's data may hold a cluster's key, which only an admin may read.")
    return bootstrap


def read_published(secret: Secret) -> Bootstrap:
    """Returns what a published Secret shows: a stub, or else the data."""
    shown = _read(secret)
    if stub := secret.stub_record:
        keys, message = stub["shape"]["holdsKeys"], " ".join(stub["warnings"])
        return replace(shown, message=message, holds_keys=keys, boot_url=stub["url"])
    record = secret.data_record
    assert record is not None
    return replace(shown, message=" ".join(record["warnings"]), holds_keys=record["holdsKeys"])


def read_preparation(secret: Secret) -> Bootstrap:
    assert secret.preparation is not None
    published = replace(read_published(secret), data=secret.preparation["text"])
    return replace(published, format="script") if is_prepared_by_script(secret) else published


def read_own_data(tx: Transaction, owner: DataOwner) -> Bootstrap:
    """Returns the data that a client supplied. Raises Waiting while it is not there."""
    try:
        return _read(require_own_data(tx, owner))
    except UnicodeDecodeError:
        raise Waiting(
            "DataNotText",
            f'Secret "{owner.own_data_secret}" does not hold UTF-8 text. Read the Secret itself.',
        ) from None


def _read(secret: Secret) -> Bootstrap:
    format_, data = secret.read("format") or b"cloud-config", secret.read("value") or b""
    return Bootstrap(True, "Ready", "", format_.decode(), data.decode(), holds_keys=True)
