"""What a host says of its boot. Its words are untrusted, and are shown to people who may see no secret."""

import re
from datetime import datetime, timedelta

from django.utils import timezone

from bootstrap_api import limits
from bootstrap_api.actions import locks
from bootstrap_api.actions.calls import change_for_host
from bootstrap_api.actions.conditions import set_condition
from bootstrap_api.actions.events import record_event
from bootstrap_api.actions.stubs import BOOT_SUCCEEDED
from bootstrap_api.actions.tokens import find_token
from bootstrap_api.actions.transaction import Transaction
from bootstrap_api.errors import Conflict, TooManyRequests
from bootstrap_api.models import KubeadmConfig, Machine, Secret
from bootstrap_api.render import needs
from bootstrap_api.schema.boot_report import BootReport
from bootstrap_api.schema.redaction import REDACTED, redact_text

_LINES, _CHARACTERS, _STEP_CHARACTERS = 30, 3000, 120
# Shorter lines of a Secret are braces and keywords, and hiding them would hide the fault.
_SHORTEST_SECRET = 6

_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# Beyond `redact_text`: cut API tokens, password hashes, and runs as long as a certificate key or PEM line.
_SECRET_RUNS = re.compile(r"bapi_[\w-]+|\$(?:[156y]|2[aby])\$\S+|[A-Za-z0-9+/]{60,}={0,2}")
# The output may begin in the middle of a key, whose first and last lines are then short.
_KEY_ENDS = re.compile(r"^[A-Za-z0-9+/=]++(?=\n(?:[A-Za-z0-9+/]{60}|-----END ))", re.MULTILINE)


def record_report(seen: Machine, report: BootReport) -> None:
    """Locks the namespace. A success is final, so repeating it, or anything after it, changes nothing."""
    if seen.boot_result == "success":
        return
    if not report.succeeded:
        _check_rate(seen)  # before the lock, so that a flood holds nobody up
    with change_for_host(seen, locks.whole(seen.namespace)) as (tx, machine):
        if machine.boot_result == "success":
            return
        if report.succeeded:
            _record_success(tx, machine)
        else:
            _record_failure(tx, machine, report)
        machine.reported_at = tx.now
        tx.wake(machine)


def _check_rate(machine: Machine) -> None:
    times = machine.notes.get("reports", [])
    an_hour_ago = timezone.now() - timedelta(hours=1)
    if len(times) >= limits.FAILURE_REPORTS_AN_HOUR and datetime.fromisoformat(times[0]) > an_hour_ago:
        raise TooManyRequests(f"A machine may report {limits.FAILURE_REPORTS_AN_HOUR} failures an hour.")


def _record_success(tx: Transaction, machine: Machine) -> None:
    if not machine.served_at:
        raise Conflict("This machine has not fetched its data, so it cannot have run it.")
    machine.boot_result = "success"
    set_condition(tx, machine, BOOT_SUCCEEDED, True, "BootSucceeded")
    record_event(tx, machine, "BootSucceeded", "The host reported that kubeadm succeeded.")


def _record_failure(tx: Transaction, machine: Machine, report: BootReport) -> None:
    times = machine.notes.get("reports", [])
    _check_rate(machine)
    machine.note(reports=[*times, tx.now.isoformat()][-limits.FAILURE_REPORTS_AN_HOUR :])
    known = _known_secrets(tx, machine)
    step = " ".join(_scrub(report.step, known).split())[:_STEP_CHARACTERS] or "an unnamed step"
    tail = "\n".join(_scrub(report.output, known).strip().splitlines()[-_LINES:])[-_CHARACTERS:]
    code = "" if report.exit_code is None else f" with exit code {report.exit_code}"
    message = f"The boot failed at {step}{code}." + (f" Its last output:\n{tail}" if tail else "")
    machine.boot_result = "failure"
    set_condition(tx, machine, BOOT_SUCCEEDED, False, "BootFailed", message)
    record_event(tx, machine, "BootFailed", message, warning=True)


def _known_secrets(tx: Transaction, machine: Machine) -> list[str]:
    """The lines of the Secrets and passwords that went into this machine's data."""
    config = tx.get(KubeadmConfig, machine.namespace, machine.config_name or "")
    spec = config.spec if config else {}
    texts = [user.get("passwd", "") for user in spec.get("users", [])]
    for name, key in needs.secret_references(spec):
        secret = tx.get(Secret, machine.namespace, name)
        texts.append(((secret and secret.read(key)) or b"").decode(errors="replace"))
    if token := find_token(tx, machine):
        texts.append(token.reveal().partition(".")[2])
    lines = {line.strip() for text in texts for line in text.splitlines()}
    # A tool that complains of a setting often prints only its value.
    values = {re.split(r"[:=]", line, maxsplit=1)[-1].strip(" \t\"',") for line in lines}
    return sorted((text for text in lines | values if len(text) >= _SHORTEST_SECRET), key=len, reverse=True)


def _scrub(text: str, known: list[str]) -> str:
    text = _KEY_ENDS.sub(REDACTED, redact_text(_TERMINAL_CODES.sub("", text)))
    for secret in known:
        text = text.replace(secret, REDACTED)
    return _SECRET_RUNS.sub(REDACTED, text)
