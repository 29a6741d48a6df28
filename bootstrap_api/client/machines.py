"""The `machine` commands."""

import json
import math
import time

import click

from bootstrap_api import limits
from bootstrap_api.client.inventory import FLEET_APIS
from bootstrap_api.client.operations import wait_for_operation
from bootstrap_api.client.output import confirm, print_exactly, print_json, tell, warn
from bootstrap_api.client.service import Json, Refused, Service, read_warnings
from bootstrap_api.errors import Refusal
from bootstrap_api.names import PROGRAM

_PRINTED = ("format", "data", "bootURL")
_PAUSE_SECONDS = 1


def add_machine(
    service: Service,
    name: str,
    cluster: str,
    fleet: str | None,
    role: str | None,
    version: str | None,
    template: str | None,
    wait: int,
    output: str,
) -> None:
    if fleet and (role or version or template):
        raise click.UsageError("--from takes no --role, --version or --template: the fleet decides those.")
    if not fleet and not (role and version):
        raise click.UsageError("Give --from FLEET, or --role and --version.")
    if fleet:
        body = {"name": name, "from": _name_fleet(service, fleet)}
    else:
        body = {"name": name, "role": role, "version": version, "configTemplate": template}  # type: ignore[dict-item]
    reply = service.call(
        "POST", service.locate("clusters", cluster, "machines"), body=json.dumps(body).encode()
    )
    warn(*read_warnings(reply))
    answer = reply.json()
    known_as = answer["machine"]["metadata"]["name"]
    tell(f'The host "{name}" {"now has" if reply.status == 201 else "already has"} Machine "{known_as}".')
    _print_answer(service, answer, wait, output)


def print_data(
    service: Service, name: str, cluster: str | None, script: bool, wait: int, output: str
) -> None:
    _print(service, name, _fetch(service, name, cluster, wait, script=script), output)


def reset_machine(
    service: Service,
    name: str,
    cluster: str | None,
    remove_node: bool,
    force: bool,
    yes: bool,
    wait: int,
    output: str,
) -> None:
    if force and not remove_node:
        raise click.UsageError("--force skips the eviction of pods, and so needs --remove-node.")
    node = _describe_removal(force) if remove_node else "Its Node is left alone."
    confirm(f'Reset machine "{name}"? The data that its host has stops working. {node}', yes)
    query = {"cluster": cluster, "removeNode": remove_node, "force": force}
    reply = service.call("POST", service.locate("machines", name, "reset"), query)
    warn(*(answer := reply.json())["warnings"])
    tell(f'Machine "{name}" is reset{" once its Node is removed" * (reply.status == 202)}.')
    _print_answer(service, answer, wait, output)


def retire_machine(
    service: Service,
    name: str,
    cluster: str | None,
    force: bool,
    node: bool,
    yes: bool,
    wait: bool,
    timeout: int | None,
) -> None:
    confirm(f'Retire and delete machine "{name}"? {_describe_removal(force)}', yes)
    reply = service.call(
        "POST", service.locate("machines", name, "retire"), {"cluster": cluster, "force": force, "node": node}
    )
    warn(*reply.json()["warnings"])
    if (operation := reply.json().get("operation")) and not wait:
        show = f"{PROGRAM} operation show {operation}{service.options}"
        tell(f'Machine "{name}" is being retired. `{show}` has the steps.')
        return
    if operation:
        wait_for_operation(service, operation, timeout)
    tell(f'Machine "{name}" is retired.')


def accept_machine(service: Service, name: str, cluster: str | None) -> None:
    reply = service.call("POST", service.locate("machines", name, "accept"), {"cluster": cluster})
    warn(*reply.json()["warnings"])
    tell(f'The host of machine "{name}" is taken to be as the manifests say.')


def _describe_removal(force: bool) -> str:
    return "Its Node is deleted with no eviction of pods." if force else "Its Node is drained and deleted."


def delete_machine(service: Service, name: str, cluster: str | None, yes: bool) -> None:
    confirm(f'Delete machine "{name}", with its data and its token? Its Node is left alone.', yes)
    reply = service.call("DELETE", service.locate("machines", name), {"cluster": cluster})
    warn(*reply.json()["warnings"])
    tell(f'Machine "{name}" is deleted.')


def _name_fleet(service: Service, fleet: str) -> str:
    """Returns KIND/NAME, from that in any letter case or from the name alone."""
    kind, slash, name = fleet.rpartition("/")
    if slash:
        return next((f"{known}/{name}" for known in FLEET_APIS if known.lower() == kind.lower()), fleet)
    fleets = []
    for kind, root in FLEET_APIS.items():
        try:
            listed = service.call("GET", service.locate(f"{kind.lower()}s", root=root)).json()
        except Refused as refusal:
            if refusal.code != 403:
                raise
            raise Refusal(
                f"This token may not list fleets. Give the kind too: MachineDeployment/{name}"
            ) from None
        fleets += [f"{kind}/{item['metadata']['name']}" for item in listed["items"]]
    found = [each for each in fleets if each.partition("/")[2] == name]
    if len(found) > 1:
        raise Refusal(f'Several fleets are named "{name}". Give one of {", ".join(found)}.')
    if not found:
        others = f"It has {', '.join(fleets[:10])}." if fleets else "Apply one first."
        raise Refusal(f'Namespace "{service.namespace}" has no fleet "{name}". {others}')
    return found[0]


def _print_answer(service: Service, answer: Json, wait: int, output: str) -> None:
    bootstrap = answer["bootstrap"]
    if not bootstrap["ready"]:
        bootstrap = _fetch(service, answer["name"], answer["machine"]["spec"]["clusterName"], wait)
    _print(service, answer["name"], bootstrap, output)


def _print(service: Service, name: str, bootstrap: Json, output: str) -> None:
    if service.is_local:
        warn(f"No service is running. Start `{PROGRAM} serve` before the host boots with this, or use `up`.")
    if output == "json":
        print_json({"name": name, **{key: bootstrap[key] for key in _PRINTED if key in bootstrap}})
    else:
        print_exactly(bootstrap["data"])


def _fetch(service: Service, name: str, cluster: str | None, wait: int, *, script: bool = False) -> Json:
    """Returns the data and its format. It asks again, since the service may answer before `wait` is over."""
    path = service.locate("machines", name, "script" if script else "bootstrap-data")
    deadline, seconds, told = time.monotonic() + wait, 0, ""
    while True:
        try:
            reply = service.call("GET", path, {"cluster": cluster, "wait": min(seconds, limits.WAIT_SECONDS)})
            break
        except Refused as refusal:
            if refusal.code != 503:
                raise
            if (left := deadline - time.monotonic()) <= 0:
                where = (f" --cluster {cluster}" if cluster else "") + service.options
                again = f"{PROGRAM} machine data {name}{where}{' --script' * script} --wait 600"
                raise Refusal(f"There is no data yet. {refusal} To wait for it: {again}") from None
            if refusal.reason != told:
                tell(f"Waiting for the data. {refusal}")
            else:
                time.sleep(min(left, _PAUSE_SECONDS))
            seconds, told = math.ceil(left), refusal.reason
    warn(*read_warnings(reply))
    is_json = reply.headers.get("Content-Type", "").startswith("application/json")
    format_ = "script" if script else "ignition" if is_json else "cloud-config"
    return {"format": format_, "data": reply.data.decode()}
