"""The `operation` commands, and the `--wait` of the commands that start one."""

import json
import math
import re
import time
from collections.abc import Sequence
from itertools import groupby

from bootstrap_api.client.inventory import OWN_API
from bootstrap_api.client.output import confirm, print_exactly, print_json, tell, warn
from bootstrap_api.client.report import shorten
from bootstrap_api.client.service import Json, Refused, Service, Unreachable
from bootstrap_api.errors import Refusal
from bootstrap_api.terminal import escape_controls, format_table

_POLL_SECONDS = 0.5
_REPLY_SECONDS = 10


def list_operations(service: Service, cluster: str | None, output: str) -> None:
    query = {"fieldSelector": cluster and f"spec.clusterName={cluster}"}
    listed = service.call("GET", service.locate("operations", root=OWN_API), query).json()
    listed["items"].sort(key=lambda each: each["metadata"]["creationTimestamp"])
    if cluster and not listed["items"]:
        service.read_status(cluster)  # which refuses a wrong name
    if output == "json":
        print_json(listed)
    elif not listed["items"]:
        where = f'Cluster "{cluster}"' if cluster else f'Namespace "{service.namespace}"'
        tell(f"{where} has no operation.")
    else:
        rows = [
            (
                each["metadata"]["name"],
                each["spec"]["clusterName"],
                each["spec"]["type"],
                each["status"]["phase"],
                _count_steps(each),
                each["metadata"]["creationTimestamp"],
                shorten(each["status"].get("message", "")),
            )
            for each in listed["items"]
        ]
        heading = ("NAME", "CLUSTER", "TYPE", "PHASE", "STEPS", "CREATED", "MESSAGE")
        print_exactly(format_table([heading, *rows]) + "\n")


def show_operation(service: Service, name: str, output: str) -> None:
    operation = get_operation(service, name)
    if output == "json":
        print_json(operation)
        return
    spec, status = operation["spec"], operation["status"]
    lines = [
        f'Operation {name}: {spec["type"]} in Cluster "{spec["clusterName"]}", {status["phase"]}',
        *(f"  {line}" for line in status.get("message", "").splitlines()),
    ]
    rows = [
        (
            step["name"],
            step.get("host") or step.get("machine", ""),
            step.get("startedAt", ""),
            step.get("finishedAt", ""),
            shorten(step.get("message", "")),
        )
        for step in status.get("steps", ())
    ]
    table = (
        [format_table([("STEP", "MACHINE", "STARTED", "FINISHED", "MESSAGE"), *rows], "  ")] if rows else []
    )
    print_exactly("\n".join([*map(escape_controls, lines), *table]) + "\n")


def print_plan(operation: Json, *, dry_run: bool) -> None:
    """Prints what an apply has set off. Only a dry run lists the steps, in a line for each turn."""
    spec, status = operation["spec"], operation["status"]
    subject = f'{spec["type"]} of Cluster "{spec["clusterName"]}"'
    if status["phase"] == "Failed":
        warn(f"The {subject} {'would be' if dry_run else 'is'} refused. {status['message']}")
    elif not dry_run:
        tell(f"Operation/{operation['metadata']['name']} has started: the {subject}.")
    elif steps := status.get("steps"):
        turns = groupby(steps, lambda step: (str(step["stage"]), step.get("host") or step.get("machine", "")))
        rows = [(*turn, ", ".join(step["name"] for step in own)) for turn, own in turns]
        print_exactly(
            f"The {subject} would run:\n{format_table([('STAGE', 'HOST', 'STEPS'), *rows], '  ')}\n"
        )


def start_operation(
    service: Service,
    type_: str,
    cluster: str,
    machines: Sequence[str],
    wait: bool,
    timeout: int | None,
    **options: str,
) -> Json:
    """Returns its status: with `wait` the last, and otherwise the first."""
    spec = {"clusterName": cluster, "type": type_, "machines": list(machines), **options}
    body = {
        "metadata": {"generateName": "-".join(re.findall("[A-Z][a-z]*", type_)).lower() + "-"},
        "spec": spec,
    }
    operation = service.call(
        "POST", service.locate("operations", root=OWN_API), body=json.dumps(body).encode()
    ).json()
    if wait:
        return wait_for_operation(service, operation["metadata"]["name"], timeout)
    tell(_describe(operation))
    return dict(operation["status"])


def steer_operation(
    service: Service, verb: str, name: str, yes: bool, wait: bool, timeout: int | None
) -> None:
    """Cancels, retries or continues it."""
    if verb != "cancel":
        confirm(f'{verb.capitalize()} operation "{name}"? Its next steps may disturb the cluster.', yes)
    reply = service.call("POST", service.locate("operations", name, verb)).json()
    warn(*reply["warnings"])
    if wait:
        wait_for_operation(service, name, timeout, may_be_cancelled=verb == "cancel")
    else:
        tell(_describe(reply["operation"]))


def wait_for_operation(
    service: Service, name: str, timeout: int | None, *, may_be_cancelled: bool = False
) -> Json:
    """Prints each change until it has ended, or waits for a person. Returns its status.

    It raises a Refusal unless all went well. The service may restart meanwhile.
    """
    deadline, told = math.inf if timeout is None else time.monotonic() + timeout, ""
    while True:
        try:
            operation = get_operation(service, name)
            line, status = _describe(operation), operation["status"]
        except (Unreachable, Refused) as error:
            if isinstance(error, Refused) and error.code < 500:
                raise
            line, status = str(error), {}
        phase = status.get("phase")
        if phase == "Failed" or (phase == "Cancelled" and not may_be_cancelled):
            raise Refusal(f'Operation "{name}" ended as {phase}.', *status["message"].splitlines())
        if status.get("awaitsOperator"):
            tell(f"Operation {name} waits for you. {escape_controls(status['message'])}")
            return dict(status)
        if line != told:
            tell(told := line)
        if "finishedAt" in status:
            return dict(status)
        if (left := deadline - time.monotonic()) <= 0:
            raise Refusal(f'Timed out after {timeout} seconds. Operation "{name}" goes on.')
        time.sleep(min(_POLL_SECONDS, left))


def get_operation(service: Service, name: str) -> Json:
    path = service.locate("operations", name, root=OWN_API)
    return dict(service.call("GET", path, timeout=_REPLY_SECONDS).json())


def _count_steps(operation: Json) -> str:
    steps = operation["status"].get("steps", ())
    return f"{sum('finishedAt' in step for step in steps)}/{len(steps)}"


def _describe(operation: Json) -> str:
    status = operation["status"]
    summary = f"Operation {operation['metadata']['name']}: {status['phase']}, {_count_steps(operation)} steps"
    return f"{summary}: {shorten(status['message'])}" if "message" in status else summary
