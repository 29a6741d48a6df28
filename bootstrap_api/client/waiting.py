"""`wait`: asks for the cluster's status until it has settled, or a machine or an operation has failed."""

import math
import time

from bootstrap_api.client.output import print_json, warn
from bootstrap_api.client.progress import Display, show_progress
from bootstrap_api.client.report import (
    describe_joins,
    find_failed_operation,
    has_failed,
    is_settled,
    name_machine,
)
from bootstrap_api.client.service import Json, Refused, Service, Unreachable
from bootstrap_api.errors import Refusal
from bootstrap_api.names import PROGRAM

POLL_SECONDS = 1.0
_REPLY_SECONDS = 10


def wait_for_cluster(service: Service, cluster: str, timeout: int | None, output: str) -> None:
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    report = _ask(service, cluster)  # a fault here is the user's to correct, so it is not tried again
    if service.is_local and any(each["joined"] < each["total"] for each in report["clusters"]):
        warn(f"No service is running, so a host begins to join only under `{PROGRAM} up` or `serve`.")
    with show_progress() as progress:
        report, outage = _poll(service, report, deadline, progress)
    if output == "json":
        print_json(report)
    [state] = report["clusters"]
    if state["states"]["failed"]:
        raise Refusal(*_describe_failure(service, state))
    if failed := find_failed_operation(state):
        raise Refusal(
            f'Operation "{failed["name"]}" has failed.',
            *(f"  {line}" for line in failed["message"].splitlines()),
            f"Correct the cause, then run `{PROGRAM} operation retry {failed['name']}{service.options}`.",
        )
    if not is_settled(state):
        advice = outage or f"`{PROGRAM} status {cluster}` says what each waits for."
        raise Refusal(f"Timed out after {timeout} seconds. {describe_joins(state)}. {advice}")


def _poll(service: Service, report: Json, deadline: float, progress: Display) -> tuple[Json, str]:
    """Returns the last report, and why there is no later one. The service may restart meanwhile."""
    outage = ""
    while True:
        [state] = report["clusters"]
        progress.show(state, [*report["warnings"], *filter(None, [outage])])
        left = deadline - time.monotonic()
        if has_failed(state) or is_settled(state) or left <= 0:
            return report, outage
        time.sleep(min(POLL_SECONDS, left))
        try:
            report, outage = _ask(service, state["name"]), ""
        except (Unreachable, Refused) as error:
            if isinstance(error, Refused) and error.code < 500:
                raise
            outage = str(error)


def _ask(service: Service, cluster: str) -> Json:
    return service.read_status(cluster, timeout=_REPLY_SECONDS)


def _describe_failure(service: Service, state: Json) -> list[str]:
    """Returns the lines of the first failed host's whole report."""
    shown = [*state["machines"], *(group["example"] for group in state["reasons"])]
    machine = next((each for each in shown if each["state"] == "failed"), None)
    if machine is None:  # it was reset between the count and the list
        return [f"A boot has failed. `kubectl get events -n {service.namespace}` has its report."]
    first, *output = machine["message"].splitlines() or [""]
    where = f" --cluster {state['name']}{service.options}"
    return [
        f"Machine {name_machine(machine)}: {first}",
        *(f"  {line}" for line in output),
        f"Correct the cause, then run `{PROGRAM} machine reset {machine['host']}{where}` "
        "and reinstall the host.",
        f"If it is a Host with `ssh` whose Node has not joined, run `{PROGRAM} up` again instead.",
    ]
