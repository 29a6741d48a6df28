"""Keeps a cluster's work going for as long as a command runs, where no standing service does."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from bootstrap_api.client.operations import get_operation
from bootstrap_api.client.output import warn
from bootstrap_api.client.service import Json, Service
from bootstrap_api.client.ssh.forwards import reach_cluster
from bootstrap_api.errors import Refusal
from bootstrap_api.names import PROGRAM


@contextmanager
def attend(
    service: Service, cluster: str | None, *, operation: str = "", machine: str = ""
) -> Iterator[None]:
    """Opens the way to the cluster at the command's first call, which comes after its questions.

    While another command has the cluster's turn, that one keeps the way open, and this one takes over later.
    """
    clusters: list[str] = []
    reached: set[str] = set()

    def take_turns() -> None:
        service.before_call = None  # this makes calls too
        clusters[:] = clusters or _find_clusters(service, cluster, operation, machine)
        for name in sorted({*clusters} - reached):
            with suppress(BlockingIOError):
                stack.enter_context(service.taking_turn(name, waits=False))
                stack.enter_context(reach_cluster(service, name))
                stack.enter_context(service.working_on(name))
                reached.add(name)
        service.before_call = take_turns

    with ExitStack() as stack:
        service.before_call = take_turns
        try:
            yield
        finally:
            service.before_call = None
            with suppress(Refusal):  # the command's own failure says more
                _warn_of_unfinished(service, reached)


def _find_clusters(service: Service, cluster: str | None, operation: str, machine: str) -> list[str]:
    if operation:
        return [get_operation(service, operation)["spec"]["clusterName"]]
    states = _list_states(service, cluster)
    own = [each for each in states if any(machine in (m["name"], m["host"]) for m in each["machines"])]
    return [each["name"] for each in own or states]


def _warn_of_unfinished(service: Service, clusters: set[str]) -> None:
    for cluster in sorted(clusters):
        for each in _list_states(service, cluster)[0]["operations"]:
            if each["phase"] != "Failed" and not each["awaitsOperator"]:
                warn(
                    f'Operation "{each["name"]}" has not ended. With no standing service, it goes on only '
                    f"while a command such as `{PROGRAM} wait {cluster}{service.options}` runs."
                )


def _list_states(service: Service, cluster: str | None) -> list[Json]:
    return list(service.read_status(cluster, list_all=not cluster)["clusters"])
