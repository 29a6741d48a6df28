"""Put a machine's data into a reply. From then on it is never regenerated."""

from datetime import timedelta

from bootstrap_api.actions import tokens
from bootstrap_api.actions.conditions import Waiting, find_condition
from bootstrap_api.actions.data import find_data
from bootstrap_api.actions.init_lock import find_own_lock
from bootstrap_api.actions.machine_status import CONFIG_READY
from bootstrap_api.actions.transaction import Bootstrap, Transaction
from bootstrap_api.models import Cluster, Machine, Secret
from bootstrap_api.render.inputs import Path

# A fetch puts off the token's lapse, but a client that polls need not cause a write each time.
_LAPSE_STEP = timedelta(hours=1)


def serve(tx: Transaction, machine: Machine) -> None:
    """Have the machine's data, or the reason why it waits, put in the outcome's `answers`."""
    tx.outcome.answers[machine.uid] = machine, None
    is_due = machine.due_at and (machine.data_ready or machine.due_at <= tx.now)
    if is_due or describe(machine).reason == tokens.WAITING_FOR_TOKEN:
        tx.wake(machine)


def describe(machine: Machine) -> Bootstrap:
    """Where the data stands, without the data."""
    condition = find_condition(machine, CONFIG_READY)
    reason = condition.get("reason", "Reconciling")
    return Bootstrap(
        machine.data_ready, reason, condition.get("message", "The machine is queued. Ask again.")
    )


def hand_out(tx: Transaction, machine: Machine) -> Bootstrap:
    if not machine.data_ready:
        return describe(machine)
    try:
        if not (secret := find_data(tx, machine)):
            return _read_own_data(tx, machine)
        _keep_token_wanted(tx, machine)
    except Waiting as wait:
        return Bootstrap(False, wait.reason, str(wait))
    mark_served(tx, machine)
    return _read(secret, " ".join(secret.notes["warnings"]), holds_keys=secret.notes["holdsKeys"])


def mark_served(tx: Transaction, machine: Machine) -> None:
    if machine.served_at:
        return
    machine.served_at = tx.now
    tx.save(machine)
    if machine.data_path == Path.INIT and (lock := find_own_lock(tx, machine)):
        lock.fetched_at = lock.fetched_at or tx.now
        tx.save(lock)


def _keep_token_wanted(tx: Transaction, machine: Machine) -> None:
    """Revive a token that has lapsed or is running out. Raises Waiting while it would not work."""
    if not (token := tokens.find_token(tx, machine)):
        return
    if token.lapses_at < tx.now + tokens.LAPSE - _LAPSE_STEP:
        token.lapses_at = tx.now + tokens.LAPSE
        tx.save(token)
    running_out = not token.supplied and not tokens.is_live(token, tx.now + tokens.time_to_live() / 2)
    if token.due_at is None or running_out:
        wait = tokens.request_sync(
            tx, tx.require(Cluster, machine.namespace, machine.cluster_name), machine, token
        )
        if not token.supplied and not tokens.is_live(token, tx.now):
            trouble = find_condition(machine, tokens.TOKEN_USABLE)
            raise (
                Waiting(trouble["reason"], trouble["message"])
                if trouble.get("reason") == "TokenIDTaken"
                else wait
            )


def _read_own_data(tx: Transaction, machine: Machine) -> Bootstrap:
    name = machine.own_data_secret
    secret = tx.get(Secret, machine.namespace, name)
    if secret is None or secret.data_of or secret.read("value") is None:
        message = (
            f'spec.bootstrap.dataSecretName names Secret "{name}". Create it, with the data under '
            'the key "value".'
        )
        raise Waiting("WaitingForSecret", message)
    try:
        return _read(secret, "", holds_keys=True)
    except UnicodeDecodeError:
        raise Waiting(
            "DataNotText", f'Secret "{name}" does not hold UTF-8 text. Read the Secret itself.'
        ) from None


def _read(secret: Secret, message: str, *, holds_keys: bool) -> Bootstrap:
    format_, data = secret.read("format") or b"cloud-config", secret.read("value") or b""
    return Bootstrap(True, "Ready", message, format_.decode(), data.decode(), holds_keys)
