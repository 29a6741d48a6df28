"""The options that several commands share, and the completion of names from the service."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from bootstrap_api.errors import Refusal
from bootstrap_api.names import KUBECONFIG_VARIABLE

if TYPE_CHECKING:
    from bootstrap_api.client.service import Service

_COMPLETION_SECONDS = 2
_STARTS_OPERATION = "bootstrap_api.starts_operation"

Callback = Callable[..., None]


class _Name(click.ParamType[str]):
    """A name that goes into a URL's path."""

    name = "name"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not value.strip(".") or "/" in value or not value.isprintable():
            self.fail(f"{value!r} is not a name.", param, ctx)
        return value


NAME = _Name()
FILE = click.Path(dir_okay=False, allow_dash=True, readable=False)

output = click.option(
    "-o", "--output", type=click.Choice(["text", "json"]), default="text", help="The form of the output."
)
wait = click.option(
    "--wait",
    type=click.IntRange(0),
    default=0,
    metavar="SECONDS",
    help="How long to wait for data that is not ready.",
)
timeout = click.option(
    "--timeout", type=click.IntRange(0), metavar="SECONDS", help="How long to wait. The default is no limit."
)
yes = click.option("-y", "--yes", is_flag=True, help="Do not ask first.")


def wait_for_operation(command: Callback) -> Callback:
    """Adds `--wait` and `--timeout`."""

    def note(ctx: click.Context, _: click.Parameter, value: bool) -> bool:
        ctx.meta[_STARTS_OPERATION] = True
        return value

    help_ = "Show its progress to its end, and exit with 1 if it fails. Implied with no standing service."
    return click.option("--wait", is_flag=True, callback=note, help=help_)(timeout(command))


def with_service(
    namespace_help: str = "The default is the kubeconfig's, or `default`.",
    *,
    makes_store: bool = False,
    attends: bool = False,
) -> Callable[[Callback], Callback]:
    """Adds `--kubeconfig` and `--namespace`, and passes the command a `service` in their place.

    With no standing service, only a command that `makes_store` starts on an empty data folder. One that
    `attends`, or starts an operation, keeps its cluster's work going while it runs.
    """

    def decorate(command: Callback) -> Callback:
        @click.option("-n", "--namespace", type=NAME, metavar="NAME", help=namespace_help)
        @click.option(
            "--kubeconfig",
            type=click.Path(dir_okay=False, readable=False),
            envvar=KUBECONFIG_VARIABLE,
            help=f"The service's kubeconfig. The default is ${KUBECONFIG_VARIABLE}, or the data folder's.",
        )
        @wraps(command)
        def connected(kubeconfig: str | None, namespace: str | None, **arguments: Any) -> None:
            from bootstrap_api.client.local import open_service

            dry_run = arguments.get("dry_run", False)
            with open_service(kubeconfig, namespace, makes_store=makes_store, dry_run=dry_run) as service:
                starts_operation = click.get_current_context().meta.get(_STARTS_OPERATION)
                if service.is_local and starts_operation:
                    arguments["wait"] = True  # nothing would carry it on afterwards
                is_needed = service.is_local and (attends or starts_operation)
                with _attend(service, arguments) if is_needed else nullcontext():
                    command(service, **arguments)

        return connected

    return decorate


def _attend(service: "Service", arguments: dict[str, Any]) -> AbstractContextManager[None]:
    from bootstrap_api.client.attending import attend

    group, name = click.get_current_context().parent, arguments.get("name") or ""
    if group and group.command.name == "operation":
        return attend(service, None, operation=name)
    return attend(service, arguments.get("cluster"), machine=name)


def _completing(pick: Callable[[dict[str, Any]], list[str]], **query: str) -> Any:
    def complete(ctx: click.Context, param: click.Parameter, start: str) -> list[str]:
        from bootstrap_api.client.local import open_service

        try:
            with open_service(
                ctx.params.get("kubeconfig"), ctx.params.get("namespace"), quiet=True
            ) as service:
                path = service.locate("status")
                report = service.call("GET", path, query, timeout=_COMPLETION_SECONDS).json()
        except Refusal:  # a message would land in the middle of the line that is being typed
            return []
        return [name for cluster in report["clusters"] for name in pick(cluster) if name.startswith(start)]

    return complete


complete_cluster = _completing(lambda cluster: [cluster["name"]])
complete_operation = _completing(lambda cluster: [each["name"] for each in cluster["operations"]])
complete_machine = _completing(lambda cluster: [each["host"] for each in cluster["machines"]], all="true")
