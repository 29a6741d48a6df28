import json
from datetime import UTC, datetime
from typing import Any

from django.core.management import CommandParser

from bootstrap_api.management.base import OperatorCommand, require_store
from bootstrap_api.models import SecretRead

_FILTERS = ("reader", "namespace", "name")
_COLUMNS = ("reader", "what", "namespace", "name", "address", "request_id")


class Command(OperatorCommand):
    help = "Print who read which secret, oldest first, as one JSON object a line."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--since", type=datetime.fromisoformat, metavar="TIME", help="as 2030-01-31 or 2030-01-31T12:00Z"
        )
        parser.add_argument("--reader", help="an API token's name, or a host's KIND/NAMESPACE/NAME")
        parser.add_argument("--namespace", help="of the object that was read")
        parser.add_argument("--name", help="of the object that was read")

    def handle(self, *, since: datetime | None, **options: Any) -> None:
        require_store()
        reads = SecretRead.objects.filter(**{key: options[key] for key in _FILTERS if options[key]})
        if since:
            reads = reads.filter(read_at__gte=since.replace(tzinfo=since.tzinfo or UTC))
        for read in reads.order_by("read_at", "id").values("read_at", *_COLUMNS).iterator():
            time = read.pop("read_at").isoformat(timespec="milliseconds")
            self.stdout.write(json.dumps({"time": time, **read}))
