"""Control planes join one at a time: etcd can lose its quorum when two members are added at once."""

from datetime import timedelta

from django.db.models import Q, QuerySet

from bootstrap_api.actions.conditions import Waiting
from bootstrap_api.actions.data import withdraw_data
from bootstrap_api.actions.transaction import Transaction
from bootstrap_api.models import Machine
from bootstrap_api.render.inputs import Path

WAITING_FOR_TURN = "WaitingForTurn"
_TURN = timedelta(minutes=10)


def is_paced(machine: Machine) -> bool:
    """A client that hands out inline data machine by machine sets the pace itself."""
    return machine.control_plane and bool(machine.stub or machine.fleet)


def wait_for_turn(tx: Transaction, machine: Machine) -> None:
    """Raises Waiting while another control plane is joining. Needs the whole namespace."""
    if machine.turn_at:
        return
    is_joining = Q(data_path=Path.CONTROL_PLANE_JOIN, served_at__gt=tx.now - _TURN)
    is_next = Q(turn_at__isnull=False, served_at=None)
    for other in tx.query(_siblings(machine).filter(is_joining | is_next, joined_at=None, boot_result="")):
        ends_at = (other.served_at or other.turn_at or tx.now) + _TURN
        if other.served_at is None and machine.claimed and (not other.claimed or ends_at <= tx.now):
            # Nobody has that data, and this machine has a host that is waiting.
            withdraw_data(tx, other)
            tx.wake(other)
            continue
        if other.served_at or machine.claimed:
            machine.due_at = ends_at
        raise Waiting(
            WAITING_FOR_TURN,
            f'Control planes join one at a time, and it is the turn of Machine "{other.name}". '
            "This one is served when that has joined, failed, or had its data for ten minutes.",
        )


def pass_turn(tx: Transaction, machine: Machine) -> None:
    """Let the control planes that wait look again: this one's turn may have ended."""
    tx.wake_machines(_siblings(machine).filter(reason=WAITING_FOR_TURN), "-claimed")


def start_clock(tx: Transaction, machine: Machine) -> None:
    """Its data has gone out. Those that wait look again when its ten minutes are over."""
    for other in tx.query(_siblings(machine).filter(reason=WAITING_FOR_TURN)):
        other.due_at = min(tx.now + _TURN, other.due_at or tx.now + _TURN)
        tx.save(other)


def _siblings(machine: Machine) -> QuerySet[Machine]:
    own = Machine.objects.filter(namespace=machine.namespace, cluster_name=machine.cluster_name)
    return own.filter(control_plane=True).exclude(uid=machine.uid)
