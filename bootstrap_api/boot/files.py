"""The files under a boot URL. `FILES` has a handler for each kind of caller that may have one."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, cast

import yaml
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse

from bootstrap_api import exchange, limits
from bootstrap_api.actions.machines import credentials
from bootstrap_api.actions.requests import agent_requests, boot_requests, fleet_data, restore_requests
from bootstrap_api.actions.requests.boot_callers import WaitingHost, claim_for_id
from bootstrap_api.actions.requests.boot_claims import claim_without_id
from bootstrap_api.actions.requests.fleet_data import WorkerFleet
from bootstrap_api.actions.store import audit
from bootstrap_api.actions.store.context import Bootstrap
from bootstrap_api.actions.store.digests import digest_text
from bootstrap_api.actions.store.lookups import find_holder
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.api.documents import respond_with_data
from bootstrap_api.api.snapshots import respond_with_snapshot
from bootstrap_api.errors import Conflict, Expired, Forbidden, NotFound, Refusal, TooLarge
from bootstrap_api.models import Host, Json, Machine, MachineDeployment, MachinePool
from bootstrap_api.render.stubs.network import render_network_config, render_network_hook
from bootstrap_api.schema.hosts.network import unwrap_network
from bootstrap_api.schema.machines.agent_report import admit_digest, admit_member
from bootstrap_api.schema.machines.boot_report import admit_host_id, admit_report, admit_step
from bootstrap_api.schema.reading.documents import read_json

Handler = Callable[[HttpRequest, Any], HttpResponseBase]


class BootFile(NamedTuple):
    method: str
    handlers: Mapping[type, Handler]  # by the type of caller
    refusal: str = "A fleet's credential can only claim a Machine."  # what any other caller is told
    refusal_class: type[Refusal] = Forbidden


def _machine_meta_data(request: HttpRequest, machine: Machine) -> HttpResponse:
    # The same at every boot until a reset, or cloud-init would take the host for a new one.
    instance = machine.early_instance_id or f"i-{digest_text(f'instance {machine.boot_digest}')[:16]}"
    return _meta_data(instance, machine.host_name, uuid=str(machine.uid), providerid=machine.provider_id)


def _fleet_meta_data(request: HttpRequest, fleet: WorkerFleet) -> HttpResponse:
    """Its hosts share the document, and must not become new ones when the credential is replaced."""
    return _meta_data(f"nocloud-{fleet.uid}")


def _meta_data(instance: str, host_name: str = "", **more: str) -> HttpResponse:
    # The other names are those that published templates read from their clouds' meta-data.
    names = dict.fromkeys(("local-hostname", "local_hostname", "hostname", "name", "label"), host_name)
    data = {"instance-id": instance, "instance_id": host_name and instance, **names, **more}
    return HttpResponse(
        yaml.safe_dump({key: value for key, value in data.items() if value}), content_type="text/plain"
    )


def _network_file(render: Callable[[Mapping[str, Any]], str]) -> BootFile:
    """The file is empty without a network. A 404 would cost NoCloud ten seconds of retries."""

    def respond(host: Host | None) -> HttpResponse:
        network = unwrap_network(host.spec.get("network")) if host else None
        return HttpResponse(render(network) if network else "", content_type="text/plain")

    handlers: dict[type, Handler] = {
        Host: lambda _, host: respond(host),
        Machine: lambda _, machine: respond(find_holder(Transaction(), machine)),
        **dict.fromkeys((MachineDeployment, MachinePool), lambda _, fleet: respond(None)),
    }
    return BootFile("GET", handlers)


def _stub_file(name: str) -> BootFile:
    def respond(read: Callable[[Any], Bootstrap], request: HttpRequest, caller: Any) -> HttpResponse:
        stub = read(caller)
        if stub.ready and name != (right := "ignition" if stub.format == "ignition" else "user-data"):
            raise Conflict(f"This config's format is {stub.format}. Fetch `{right}` instead.")
        return respond_with_data(stub)

    handlers: dict[type, Handler] = {
        Machine: partial(respond, boot_requests.read_stub),
        WaitingHost: partial(respond, lambda host: boot_requests.make_stub(host.shape, host.place)),
        **dict.fromkeys((MachineDeployment, MachinePool), partial(respond, _read_fleet_stub)),
    }
    return BootFile("GET", handlers)


def _read_fleet_stub(fleet: WorkerFleet) -> Bootstrap:
    stub = fleet_data.fetch_fleet_data(fleet)
    if stub.ready and not stub.boot_url:
        raise credentials.refusal()  # the pool has gone over to inline data
    return stub


def _serve(fetch: Callable[[Machine], Bootstrap]) -> Handler:
    return lambda request, machine: respond_with_data(fetch(machine))


def _serve_pool(fetch: Callable[[MachinePool], Bootstrap]) -> Handler:
    def respond(request: HttpRequest, pool: MachinePool) -> HttpResponse:
        response = respond_with_data(fetch(pool))
        audit.note_read("MachinePool data", pool.namespace, pool.name)
        return response

    return respond


def _claim_for_ignition(request: HttpRequest, fleet: MachineDeployment) -> HttpResponse:
    stub = fleet_data.fetch_fleet_data(fleet)
    if not stub.ready:  # each retry would claim another Machine
        return respond_with_data(stub)
    if stub.format != "ignition":
        raise Forbidden("A fleet's credential can only claim a Machine.")
    return respond_with_data(boot_requests.read_stub(claim_without_id(fleet, request.META["REMOTE_ADDR"])))


def _claim(request: HttpRequest, fleet: MachineDeployment) -> HttpResponse:
    current = cast(exchange.Exchange, exchange.current.get())
    id_ = current.kept = current.kept or admit_host_id(_read_json(request).get("id"))  # a retry has no body
    machine = claim_for_id(fleet, id_)
    if machine.is_done:
        raise Expired("The host with this id has joined. Reset or delete its Machine to boot it again.")
    if not (stub := boot_requests.read_stub(machine)).ready:
        return respond_with_data(stub)
    audit.note_machine_read("stub", machine)
    return JsonResponse({"name": machine.name, "bootURL": stub.boot_url})


def _progress(request: HttpRequest, machine: Machine) -> HttpResponse:
    boot_requests.report_step(machine, admit_step(request.GET.get("step")))
    return HttpResponse(status=204)


def _enrol(request: HttpRequest, machine: Machine) -> HttpResponse:
    agent_requests.enrol_at_boot(machine, admit_digest(request.GET.get("digest"), "?digest="))
    return HttpResponse(status=204)


def _report(request: HttpRequest, machine: Machine) -> HttpResponse:
    if "result" in request.GET:  # a shell script need not write JSON
        body: Json = {**request.GET.dict(), "output": read_body(request).decode(errors="replace")}
    else:
        body = _read_json(request)
    boot_requests.report_boot(machine, admit_report(body))
    return HttpResponse(status=204)


def take_member(request: HttpRequest, machine: Machine, *, by_agent: bool = False) -> HttpResponse:
    member = admit_member(read_body(request).decode(errors="replace"))
    restore_requests.report_member(machine, member, by_agent=by_agent)
    return HttpResponse(status=204)


def send_snapshot(request: HttpRequest, machine: Machine, *, by_agent: bool = False) -> HttpResponseBase:
    return respond_with_snapshot(*restore_requests.open_snapshot(machine, by_agent=by_agent))


def read_body(request: HttpRequest, most: int = limits.REPORT_BYTES) -> bytes:
    body = request.read(most + 1)
    if len(body) > most:
        raise TooLarge(f"The body is larger than the limit of {most // 1024} KiB.")
    return body


def _read_json(request: HttpRequest) -> Json:
    if not isinstance(body := read_json(read_body(request)), dict):
        raise Refusal("The body must be a JSON object.")
    return body


FILES = {
    "meta-data": BootFile(
        "GET",
        {
            Machine: _machine_meta_data,
            WaitingHost: lambda _, host: _meta_data(host.instance_id, host.name),
            MachineDeployment: _fleet_meta_data,
            MachinePool: _fleet_meta_data,
        },
    ),
    "user-data": _stub_file("user-data"),
    "vendor-data": _network_file(render_network_hook),
    "network-config": _network_file(render_network_config),
    "ignition": _stub_file("ignition"),
    "data": BootFile(
        "GET",
        {
            Machine: _serve(boot_requests.fetch_for_host),
            MachinePool: _serve_pool(fleet_data.fetch_for_pool_host),
            MachineDeployment: _claim_for_ignition,
        },
    ),
    "kubeadm": BootFile(
        "GET",
        {
            Machine: _serve(boot_requests.fetch_kubeadm_files),
            MachinePool: _serve_pool(fleet_data.fetch_kubeadm_files),
        },
    ),
    "script": BootFile(
        "GET",
        {Machine: _serve(boot_requests.fetch_script)},
        "A script is one Machine's. Under a MachineDeployment's URL, ask for hosts/ID/script.",
        NotFound,
    ),
    "enrol": BootFile("POST", {Machine: _enrol}, "Only a Machine's credential can enrol an agent."),
    "member": BootFile("POST", {Machine: take_member}, "Only a Machine's host is restored."),
    "snapshot": BootFile("GET", {Machine: send_snapshot}, "Only a Machine's host is restored."),
    "progress": BootFile("POST", {Machine: _progress}, "Only a Machine's credential can report."),
    "claim": BootFile(
        "POST", {MachineDeployment: _claim}, "Only a MachineDeployment's credential can claim."
    ),
    "report": BootFile("POST", {Machine: _report}, "Only a Machine's credential can report."),
}
