"""Boot requests: what happens when a host calls with its Machine's boot credential."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from django.utils import timezone

from bootstrap_api.actions.machines import credentials, join_queue, lifecycle, reports, stubs
from bootstrap_api.actions.machines.approval import check_credential_approved
from bootstrap_api.actions.machines.data import find_published
from bootstrap_api.actions.machines.delivery import (
    describe_bootstrap,
    read_answer,
    read_preparation,
    read_published,
    request_delivery,
)
from bootstrap_api.actions.machines.inputs import names_profile
from bootstrap_api.actions.machines.lifecycle import WAITING_FOR_BOOT
from bootstrap_api.actions.machines.preparation import deliver_preparation
from bootstrap_api.actions.requests import scripts
from bootstrap_api.actions.requests.write import write_transaction
from bootstrap_api.actions.store import audit, locks
from bootstrap_api.actions.store.conditions import Waiting
from bootstrap_api.actions.store.context import Bootstrap
from bootstrap_api.actions.store.public_url import find_public_url
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Conflict, Expired
from bootstrap_api.models import Machine
from bootstrap_api.models.notes import StubShape
from bootstrap_api.render.stubs import render_harmless
from bootstrap_api.schema.machines.boot_report import BootReport

_USED_UP = "This credential gave its data over an hour ago. Reset the machine for a new one."


@contextmanager
def write_for_host(seen: Machine, scope: locks.Scope) -> Iterator[tuple[Transaction, Machine]]:
    """Checks the credential again under the lock, since a reset may have replaced it."""
    with write_transaction(scope) as tx:
        yield tx, credentials.check_again(tx, seen)


def read_stub(machine: Machine) -> Bootstrap:
    """Returns the stub for a host that boots from the network, or harmless data once it has joined."""
    tx = Transaction()
    if not (shape := stubs.find_shape(tx, machine)):
        return describe_bootstrap(machine)
    if machine.is_done:
        harmless = render_harmless(shape["format"], shape["ignitionVersion"])
        return Bootstrap(True, "Ready", "", shape["format"], harmless)
    if machine.stub and (secret := find_published(tx, machine)):
        return read_published(secret)
    return make_stub(shape, str(machine.boot_credential))


def make_stub(shape: StubShape, place: str) -> Bootstrap:
    """Returns a stub that is not stored. `place` is its path under /boot/."""
    try:
        callback = find_public_url().callback(place)
        stub = stubs.write_stub(shape, callback)
    except Waiting as wait:
        return Bootstrap(False, wait.reason, str(wait))
    return Bootstrap(True, "Ready", "", shape["format"], stub, boot_url=callback.url)


def fetch_for_host(seen: Machine) -> Bootstrap:
    """Returns what a stub fetches, or why it waits: the whole data or, under a profile, its first part.

    It locks the machine, and a repeat is safe.
    """
    return _fetch_preparation(seen, as_script=False) or _fetch_data(seen, is_prepared=False)


def _fetch_preparation(seen: Machine, *, as_script: bool) -> Bootstrap | None:
    """Returns None if there is none, or none yet. `_fetch_data` then puts the cause on the Machine."""
    if seen.is_done or not (seen.preparation or (seen.stub and names_profile(seen) and not seen.served_at)):
        return None
    if credentials.is_preparation_used_up(seen):
        raise Expired(_USED_UP)
    with write_for_host(seen, locks.scope_of(seen)) as (tx, machine), suppress(Waiting):
        check_credential_approved(tx, machine)
        if secret := deliver_preparation(tx, machine, as_script=as_script):
            audit.note_machine_read("preparation", machine)
            return read_preparation(secret)
    return None


def fetch_kubeadm_files(seen: Machine) -> Bootstrap:
    """Returns the second part of the data, or why it waits. It locks the machine, and a repeat is safe."""
    if seen.is_done:
        raise Expired("This machine has joined. To reinstall its host, reset it.")
    if not seen.preparation:
        raise Conflict("This follows the `data` of a machine with a HostProfile.")
    return _fetch_data(seen, is_prepared=True)


def fetch_script(seen: Machine) -> Bootstrap:
    """Returns what `fetch_for_host` does, as a script. It locks the machine, and a repeat is safe."""
    if seen.is_done:
        return scripts.JOINED
    scripts.check_script(seen)
    if preparation := _fetch_preparation(seen, as_script=True):
        return preparation
    return scripts.as_script(seen, _fetch_data(seen, is_prepared=False))


def report_step(seen: Machine, step: str) -> None:
    """Notes that the host has begun a step of its profile. It locks the machine; a repeat changes nothing."""
    if seen.preparation and step not in seen.preparation["steps"] and not seen.is_done:
        with write_for_host(seen, locks.scope_of(seen)) as (tx, machine):
            lifecycle.record_step(tx, machine, step)


def _fetch_data(seen: Machine, *, is_prepared: bool) -> Bootstrap:
    """Returns the real data, or why it waits.

    The first call that can go ahead takes the init lock or makes the token. It locks the machine, and a
    repeat is safe.
    """
    now = timezone.now()
    if seen.is_done:
        return read_stub(seen)
    if credentials.is_used_up(seen):
        raise Expired(_USED_UP)
    # A rack that waits must cost little: whatever could end this wait would have changed the reason.
    if (
        seen.called_at
        and not (seen.data_ready or seen.boot_result)
        and seen.reason != WAITING_FOR_BOOT
        and not (seen.due_at and seen.due_at <= now)
    ):
        return describe_bootstrap(seen, "Ready")
    with write_for_host(seen, locks.scope_of(seen)) as (tx, machine):
        if machine.is_done:
            return read_stub(machine)
        try:
            check_credential_approved(tx, machine)
            if machine.preparation and not is_prepared:  # it is revoked, or another call has just come first
                return replace(describe_bootstrap(machine, "Ready"), ready=False)
            join_queue.renew_turn(tx, machine)
        except Waiting as wait:
            return Bootstrap(False, wait.reason, str(wait))
        lifecycle.record_call(tx, machine)
        # Inline data has keys for a host only if it had them when the credential was given out.
        with_keys = machine.stub or bool(machine.stub_shape and machine.stub_shape["holdsKeys"])
        request_delivery(tx, machine, with_keys=with_keys, to_host=True)
        if machine.boot_result == "failure" and not machine.served_at:
            lifecycle.record_retry(tx, machine)  # the old report would end its turn at once
        elif not machine.data_ready:
            tx.enqueue_reconcile(machine)
    return read_answer(tx.context, machine)[1]


def report_boot(seen: Machine, report: BootReport) -> None:
    """Stores a host's report. Locks the namespace. A success is final, so nothing changes after one."""
    if seen.boot_result == "success":
        return
    if not report.succeeded:
        reports.check_rate(seen)  # before the lock, so that a flood holds nobody up
    with write_for_host(seen, locks.whole(seen.namespace)) as (tx, machine):
        reports.record_report(tx, machine, report)
        audit.note_write(tx, "report", machine)
