"""The files under an agent's credential. Each concerns only its own Machine."""

import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import cast

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils import timezone

from bootstrap_api import exchange, limits
from bootstrap_api.actions.requests import agent_requests
from bootstrap_api.api.waiting import read_seconds
from bootstrap_api.boot.files import read_body, send_snapshot, take_member
from bootstrap_api.errors import Unavailable
from bootstrap_api.exchange import Exchange, Hold, Subject
from bootstrap_api.models import Machine
from bootstrap_api.render.agent.work import write_work
from bootstrap_api.schema.machines.agent_report import admit_digest, admit_facts, admit_result


def _enrol(request: HttpRequest, machine: Machine) -> None:
    agent_requests.enrol_with_ticket(machine, admit_digest(request.GET.get("digest"), "?digest="))


def _facts(request: HttpRequest, machine: Machine) -> None:
    text = read_body(request, limits.FACTS_BYTES).decode(errors="replace")
    agent_requests.report_facts(machine, admit_facts(text))


def _result(request: HttpRequest, machine: Machine) -> None:
    output = read_body(request).decode(errors="replace")
    agent_requests.report_result(machine, admit_result(request.GET.dict(), output))


def _work(request: HttpRequest, machine: Machine) -> HttpResponse:
    """Is held until there is work. Nothing but a change of the Machine has it tried before its time is up."""
    current = cast(Exchange, exchange.current.get())
    seconds = read_seconds(request, limits.AGENT_WAIT_SECONDS)
    if not current.is_retry:
        agent_requests.take_back_lost_task(machine)
    work, waited = agent_requests.find_work(machine), time.monotonic() - current.began
    # After the join it has more to say of its host.
    has_just_joined = machine.joined_at and machine.joined_at > timezone.now() - timedelta(seconds=waited)
    is_held = not (work or has_just_joined) and waited < seconds
    if not (current.is_retry and machine.agent_due_at):  # it may have been given up just as it called
        left = seconds - waited if is_held and current.may_be_held else 0
        due_at = agent_requests.expect_call(machine, left)
        current.on_hang_up = partial(agent_requests.record_hang_up, machine.id, due_at)
    elif waited < seconds and not (is_held and current.may_be_held):
        agent_requests.expect_call(machine)
    if is_held and not current.may_be_held:
        raise Unavailable("The service cannot hold this call now.", "ServiceBusy")
    if is_held:
        subject = Subject(Machine.__name__, machine.namespace, machine.name)
        current.hold = Hold(frozenset({subject}), current.began + seconds)
    return HttpResponse(work or write_work({}), content_type="text/plain")


# By name: the method, and the handler. A ticket has only the first.
AGENT_FILES: dict[str, tuple[str, Callable[[HttpRequest, Machine], HttpResponseBase | None]]] = {
    "enrol": ("POST", _enrol),
    "facts": ("POST", _facts),
    "work": ("GET", _work),
    "result": ("POST", _result),
    "member": ("POST", partial(take_member, by_agent=True)),
    "snapshot": ("GET", partial(send_snapshot, by_agent=True)),
}
