"""A Host's page, and the ids that called a cluster's boot URL without having one."""

import json
import re
from typing import Any

from django.contrib import admin
from django.db.models import Case, Exists, OuterRef, Q, QuerySet, Subquery, Value, When
from django.db.models.functions import Coalesce
from django.http import HttpRequest

from bootstrap_api.actions.hosts.unknown import list_unknown_ids
from bootstrap_api.actions.machines.lifecycle import with_state
from bootstrap_api.actions.store.conditions import find_condition
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.admin import links, tags
from bootstrap_api.admin.lists import AGE, BY_CLUSTER, BY_NAMESPACE, RuleFilter, column_filter
from bootstrap_api.admin.objects import ObjectAdmin
from bootstrap_api.admin.sections.attention import is_host_stuck
from bootstrap_api.models import AuditRecord, Cluster, Host, HostId, Machine, MachineDeployment, MachineSet
from bootstrap_api.schema.hosts.ids import canonical_id
from bootstrap_api.schema.redaction import redact_text


class ByState(RuleFilter):
    title = parameter_name = "state"
    labels = {"attention": "No Machine of its fleet"}

    def rules(self) -> dict[str, Q]:
        return {"attention": is_host_stuck()}


def match_host(term: str) -> Q:
    """Returns the test for a part of a Host's name or of an id, or for a whole id in any spelling."""
    ids = HostId.objects.filter(Q(name=canonical_id(term)) | Q(name__contains=term.lower()))
    with_id = ids.filter(namespace=OuterRef("namespace"), host_name=OuterRef("name"))
    return Q(name__contains=term.lower()) | Q(Exists(with_id))


class HostAdmin(ObjectAdmin):
    template = "admin/host.html"
    list_display = ("object_name", "state", "reason", "namespace", "fleet_link", "machine", AGE)
    list_filter = [ByState, BY_NAMESPACE, BY_CLUSTER, column_filter("cause", "wait_digest")]
    search_help_text = "Name, id, or label=value"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        held = with_state(
            Machine.objects.filter(namespace=OuterRef("namespace"), name=OuterRef("machine_name"))
        )
        state = Case(When(is_host_stuck(), Value("stuck")), default=Subquery(held.values("state")))
        hosts: QuerySet[Any] = super().get_queryset(request).annotate(state=Coalesce(state, Value("waiting")))
        return hosts

    def state(self, host: Any) -> str:
        return tags.badge(host.state)

    @admin.display(description="fleet", ordering="fleet")
    def fleet_link(self, host: Host) -> str:
        kind, _, name = host.fleet.partition("/")
        return links.link_to(kind, host.namespace, name)

    @admin.display(ordering="machine_name")
    def machine(self, host: Host) -> str:
        return links.link_to("Machine", host.namespace, host.machine_name) if host.machine_name else ""

    def reason(self, host: Host) -> str:
        return str(find_condition(host, "Ready").get("reason", ""))

    def search(self, term: str) -> Q:
        return super().search(term) | match_host(term)

    def describe(self, host: Host) -> dict[str, Any]:
        shown = self.kind.schema.redact(host.document())["spec"]
        return {
            "fleet": self.fleet_link(host),
            "machine": self.machine(host),
            "audit_url": links.list_url(AuditRecord, namespace=host.namespace, object=host.name),
            "ids": shown.get("ids", ()),
            "ssh": shown.get("ssh"),
            "values": sorted(shown.get("values", {}).items()),
        }


def describe_unknown_hosts(tx: Transaction, cluster: Cluster) -> list[dict[str, Any]]:
    """Returns each unknown id with the manifest that would add it as a worker."""
    if not (unknown := list_unknown_ids(tx, cluster)):
        return []
    own = {"namespace": cluster.namespace, "cluster_name": cluster.name}
    workers = tx.first(MachineDeployment, **own) or tx.first(MachineSet, **own)
    fleet = workers.key if workers else "MachineDeployment/NAME"
    shown = [(redact_text(id_), event.created_at) for id_, event in unknown]
    return [{"id": id_, "seen_at": at, "manifest": _write_manifest(cluster, fleet, id_)} for id_, at in shown]


def _write_manifest(cluster: Cluster, fleet: str, id_: str) -> str:
    name = "host-" + (re.sub("[^a-z0-9]", "", id_)[-12:] or "new")
    return (
        f"apiVersion: bootstrap-api/v1\nkind: Host\nmetadata: {{name: {name}, namespace: "
        f"{json.dumps(cluster.namespace)}}}\nspec:\n  from: {fleet}\n  ids: [{json.dumps(id_)}]\n"
    )
