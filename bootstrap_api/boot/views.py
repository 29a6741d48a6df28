"""`/boot/{credential}/…`. A plain Django view: a rack that waits here should cost as little as it can."""

import logging

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.views.decorators.csrf import csrf_exempt

from bootstrap_api import exchange
from bootstrap_api.actions.machines import agents, credentials
from bootstrap_api.actions.requests.agent_requests import find_agents_machine
from bootstrap_api.actions.requests.boot_callers import note_shared_fetch, resolve_caller
from bootstrap_api.api.status import failure, handle_exception, server_error
from bootstrap_api.api.waiting import Wait
from bootstrap_api.boot.agent_files import AGENT_FILES
from bootstrap_api.boot.files import FILES
from bootstrap_api.errors import NotFound, Unavailable
from bootstrap_api.models import Machine

logger = logging.getLogger(__name__)

# Ignition's URL cannot ask for a wait that fits its patience, which is ten seconds for a reply to begin.
_IGNITION_WAIT_SECONDS = 8


@csrf_exempt
def boot(
    request: HttpRequest, credential: str, file: str = "", host_id: str | None = None
) -> HttpResponseBase:
    try:
        response = _answer(request, credential, file, host_id)
    except Exception as error:
        if (handled := handle_exception(error, None)) is None:
            logger.exception("A request to /boot failed")
        response = handled or server_error(request)
    response["Cache-Control"] = "no-store"
    return response


def _answer(request: HttpRequest, credential: str, name: str, host_id: str | None) -> HttpResponseBase:
    if credential.startswith(agents.LETTER):
        return _answer_agent(request, find_agents_machine(credential), "" if host_id else name)
    owner = credentials.find_owner(credential)
    exchange.name_caller(f"{type(owner).__name__}/{owner}")
    is_ignition = name == "data" and request.META.get("HTTP_USER_AGENT", "").startswith("Ignition/")
    wait = Wait(request, str(owner.boot_digest), _IGNITION_WAIT_SECONDS if is_ignition else 0)
    if (file := FILES.get(name)) is None:
        raise NotFound(f"There is no such file. There are {', '.join(FILES)}.")
    if request.method != file.method:  # a link preview's HEAD must not take a lock or start a clock
        return failure(405, "MethodNotAllowed", f"Only {file.method} is allowed here.")
    try:
        caller = resolve_caller(owner, host_id, name, wait.depend_on)
        if (handler := file.handlers.get(type(caller))) is None:
            raise file.refusal_class(file.refusal)
        response = handler(request, caller)
        if host_id and isinstance(caller, Machine):
            note_shared_fetch(caller, name)
        return response
    except Unavailable as error:
        if name != "report":  # a later try would lack its body
            wait.hold(error.reason)
        raise


def _answer_agent(request: HttpRequest, machine: Machine, name: str) -> HttpResponseBase:
    exchange.name_caller(f"Agent/{machine}")
    if name not in AGENT_FILES or not (machine.agent or name == "enrol"):
        raise credentials.refusal()
    method, handler = AGENT_FILES[name]
    if request.method != method:
        return failure(405, "MethodNotAllowed", f"Only {method} is allowed here.")
    return handler(request, machine) or HttpResponse(status=204)
