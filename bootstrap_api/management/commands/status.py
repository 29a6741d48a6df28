import json
from typing import Any

from django.core.management import CommandError, CommandParser

from bootstrap_api import limits
from bootstrap_api.actions.service.status_report import build_report
from bootstrap_api.client.report import describe_trouble, format_report
from bootstrap_api.management.base import OperatorCommand, require_store
from bootstrap_api.server import startup


class Command(OperatorCommand):
    """`status` from the database. Where a kubeconfig is named, the client's command of that name runs."""

    help = "Print each cluster's machines, with the reason why each has not joined."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("cluster", nargs="?", default="", help="default: every cluster")
        parser.add_argument("-n", "--namespace", default="", help="default: every namespace")
        parser.add_argument("--reason", default="", help="only the machines with this reason")
        parser.add_argument(
            "--all",
            action="store_true",
            help=f"list over {limits.MACHINES_IN_STATUS} machines, instead of counting by reason",
        )
        parser.add_argument("--check", action="store_true", help="exit with 1 if anything needs attention")
        parser.add_argument("-o", "--output", choices=["text", "json"], default="text")

    def handle(self, *, cluster: str, namespace: str, reason: str, output: str, **options: Any) -> None:
        try:
            require_store()
        except CommandError as error:
            raise CommandError(f"{error} For a service on another host, give --kubeconfig.") from None
        startup.require_migrated()
        report = build_report(namespace, cluster, reason=reason, list_all=options["all"])
        self.stdout.write(
            json.dumps(report, indent=2) if output == "json" else format_report(report, namespace)
        )
        if options["check"] and (trouble := describe_trouble(report)):
            raise CommandError(trouble)
