"""`status` over HTTP, `cluster boot-url` and `kubeconfig`."""

from collections.abc import Sequence

from bootstrap_api.client.output import confirm, keep_output_private, print_exactly, print_json, warn
from bootstrap_api.client.report import describe_trouble, format_report
from bootstrap_api.client.service import Service, read_warnings
from bootstrap_api.errors import Refusal
from bootstrap_api.schema.reading.documents import load_yaml


def print_status(
    service: Service, cluster: str | None, reason: str | None, list_all: bool, check: bool, output: str
) -> None:
    path = service.locate("status") if service.named_namespace else "/v1/status"
    report = service.call("GET", path, {"cluster": cluster, "reason": reason, "all": list_all}).json()
    if output == "json":
        print_json(report)
    else:
        print_exactly(format_report(report, service.named_namespace or "") + "\n")
    if check and (trouble := describe_trouble(report)):
        raise Refusal(trouble)


def print_boot_url(service: Service, cluster: str, replace: bool, yes: bool) -> None:
    if replace:
        confirm(f'Replace the boot URL of Cluster "{cluster}"? The old one stops working.', yes)
    reply = service.call("POST" if replace else "GET", service.locate("clusters", cluster, "boot-url"))
    warn(*read_warnings(reply))
    print_exactly(reply.json()["bootURL"] + "\n")


def print_kubeconfig(
    service: Service, cluster: str, user: str | None, groups: Sequence[str], ttl: int | None, output: str
) -> None:
    query = {"user": user, "group": groups, "ttl": ttl}
    reply = service.call("GET", service.locate("clusters", cluster, "kubeconfig"), query)
    warn(*read_warnings(reply))
    keep_output_private()
    if output == "json":
        print_json(load_yaml(reply.data))
    else:
        print_exactly(reply.data.decode())
