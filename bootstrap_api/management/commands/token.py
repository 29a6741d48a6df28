from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser
from django.db import connection

from bootstrap_api.actions import access
from bootstrap_api.management.base import OperatorCommand
from bootstrap_api.models import ApiToken, Role


class Command(OperatorCommand):
    help = "Create, list and revoke API tokens."

    def add_arguments(self, parser: CommandParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        create = verbs.add_parser("create", help="make a token and print it, this once")
        create.add_argument("name")
        create.add_argument("--role", required=True, choices=Role.values)
        create.add_argument("--cluster", default="", help="the one Cluster of a registrar")
        create.add_argument("--namespace", default="", help="that Cluster's namespace, if not `default`")
        verbs.add_parser("list", help="list names and roles")
        verbs.add_parser("revoke", help="end a token at once").add_argument("name")

    def handle(self, *, verb: str, **options: Any) -> None:
        _require_store()
        if verb == "create":
            fields = {key: options[key] for key in ("name", "role", "namespace", "cluster")}
            self.stdout.write(access.create_api_token(**fields))
        elif verb == "revoke":
            access.revoke_api_token(options["name"])
        else:
            self._list()

    def _list(self) -> None:
        rows = [("NAME", "ROLE", "CLUSTER", "CREATED")]
        for token in ApiToken.objects.order_by("name"):
            cluster = f"{token.namespace}/{token.cluster}" if token.cluster else "-"
            rows.append((token.name, token.role, cluster, f"{token.created_at:%Y-%m-%dT%H:%M:%SZ}"))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            self.stdout.write("  ".join(map(str.ljust, row, widths)).rstrip())


def _require_store() -> None:
    # Connecting would make an empty SQLite file, and with the caller's umask.
    is_absent = connection.vendor == "sqlite" and not Path(connection.settings_dict["NAME"]).exists()
    if is_absent or ApiToken._meta.db_table not in connection.introspection.table_names():
        raise CommandError(
            "There is no store yet. Start `serve` once with this BOOTSTRAP_API_DATA_DIR and DATABASE_URL."
        )
