"""`/boot/{credential}/…`. Plain Django views: a rack that waits here should cost as little as it can."""

import logging
from collections.abc import Callable

import yaml
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.csrf import csrf_exempt

from bootstrap_api import exchange, limits
from bootstrap_api.actions import audit, calls, claims, credentials, fleet_data, reports
from bootstrap_api.actions.credentials import Booter
from bootstrap_api.actions.digests import digest_text
from bootstrap_api.api.documents import respond_with_data
from bootstrap_api.api.status import failure, handle_exception, server_error
from bootstrap_api.errors import Conflict, Expired, Forbidden, NotFound, Refusal, TooLarge
from bootstrap_api.models import Json, Machine, MachineDeployment, MachinePool
from bootstrap_api.schema.boot_report import admit_host_id, admit_report
from bootstrap_api.schema.documents import read_json

logger = logging.getLogger(__name__)


@csrf_exempt
def boot(request: HttpRequest, credential: str, file: str = "", host_id: str | None = None) -> HttpResponse:
    try:
        owner = credentials.find_booter(credential)
        exchange.name_caller(f"{type(owner).__name__}/{owner}")
        response = _answer(request, owner, file, host_id)
    except Exception as error:
        if (handled := handle_exception(error, None)) is None:
            logger.exception("A request to /boot failed")
        response = handled or server_error(request)
    response["Cache-Control"] = "no-store"
    return response


def _answer(request: HttpRequest, owner: Booter, file: str, host_id: str | None) -> HttpResponse:
    if file not in _FILES:
        raise NotFound(f"There is no such file. There are {', '.join(_FILES)}.")
    method, view = _FILES[file]
    if request.method != method:  # a HEAD, as a link preview sends, must not take a lock or start a clock
        return failure(405, "MethodNotAllowed", f"Only {method} is allowed here.")
    if host_id is not None:
        if not isinstance(owner, MachineDeployment) or method != "GET" or file == "data":
            raise NotFound("hosts/ is for the network boot of a MachineDeployment's hosts.")
        if view is not _empty:
            owner, _ = claims.claim_at_boot(owner, admit_host_id(host_id))
    return view(request, owner)


def _meta_data(request: HttpRequest, owner: Booter) -> HttpResponse:
    # The same at every boot until a reset, or cloud-init would take the host for a new one.
    instance = f"i-{digest_text(f'instance {owner.boot_digest}')[:16]}"
    data = {"instance-id": instance}
    if isinstance(owner, Machine):
        # The other names are those that published templates read from their clouds' meta-data.
        names = dict.fromkeys(
            ("local-hostname", "local_hostname", "hostname", "name", "label"), owner.host_name
        )
        data |= {**names, "instance_id": instance, "uuid": str(owner.uid), "providerid": owner.provider_id}
    else:  # its hosts share the document, and must not become new ones when the credential is replaced
        data["instance-id"] = f"nocloud-{owner.uid}"
    return HttpResponse(
        yaml.safe_dump({key: value for key, value in data.items() if value}), content_type="text/plain"
    )


def _empty(request: HttpRequest, owner: Booter) -> HttpResponse:
    """A 404 would cost NoCloud ten seconds of retries."""
    return HttpResponse(content_type="text/plain")


def _stub(format_: str, other_file: str) -> Callable[[HttpRequest, Booter], HttpResponse]:
    def view(request: HttpRequest, owner: Booter) -> HttpResponse:
        stub = calls.read_stub(owner) if isinstance(owner, Machine) else fleet_data.fetch_fleet_data(owner)
        if stub.ready and stub.format != format_:
            raise Conflict(f"This config's format is {stub.format}. Fetch `{other_file}` instead.")
        if stub.ready and not stub.boot_url and not isinstance(owner, Machine):
            raise credentials.refusal()  # the pool has gone over to inline data
        return respond_with_data(stub)

    return view


def _data(request: HttpRequest, owner: Booter) -> HttpResponse:
    if isinstance(owner, Machine):
        return respond_with_data(calls.fetch_for_host(owner))
    if isinstance(owner, MachinePool):
        response = respond_with_data(fleet_data.fetch_for_pool_host(owner))
        audit.note_read("MachinePool data", owner.namespace, owner.name)
        return response
    stub = fleet_data.fetch_fleet_data(owner)
    if not stub.ready:  # each retry would claim another Machine
        return respond_with_data(stub)
    if stub.format != "ignition":
        raise Forbidden("A fleet's credential can only claim a Machine.")
    return respond_with_data(claims.claim_at_boot(owner, None)[1])


def _claim(request: HttpRequest, owner: Booter) -> HttpResponse:
    if not isinstance(owner, MachineDeployment):
        raise Forbidden("Only a MachineDeployment's credential can claim.")
    machine, stub = claims.claim_at_boot(owner, admit_host_id(_read_json(request).get("id")))
    if machine.is_done:
        raise Expired("The host with this id has joined. Reset or delete its Machine to boot it again.")
    if not stub.ready:
        return respond_with_data(stub)
    return JsonResponse({"name": machine.name, "bootURL": stub.boot_url})


def _report(request: HttpRequest, owner: Booter) -> HttpResponse:
    if not isinstance(owner, Machine):
        raise Forbidden("Only a Machine's credential can report.")
    if "result" in request.GET:  # a shell script need not write JSON
        body: Json = {**request.GET.dict(), "output": _read_body(request).decode(errors="replace")}
    else:
        body = _read_json(request)
    reports.record_report(owner, admit_report(body))
    return HttpResponse(status=204)


def _read_body(request: HttpRequest) -> bytes:
    body = request.read(limits.REPORT_BYTES + 1)
    if len(body) > limits.REPORT_BYTES:
        raise TooLarge(f"The body is larger than the limit of {limits.REPORT_BYTES // 1024} KiB.")
    return body


def _read_json(request: HttpRequest) -> Json:
    if not isinstance(body := read_json(_read_body(request)), dict):
        raise Refusal("The body must be a JSON object.")
    return body


_FILES: dict[str, tuple[str, Callable[[HttpRequest, Booter], HttpResponse]]] = {
    "meta-data": ("GET", _meta_data),
    "user-data": ("GET", _stub("cloud-config", "ignition")),
    "vendor-data": ("GET", _empty),
    "network-config": ("GET", _empty),
    "ignition": ("GET", _stub("ignition", "user-data")),
    "data": ("GET", _data),
    "claim": ("POST", _claim),
    "report": ("POST", _report),
}
