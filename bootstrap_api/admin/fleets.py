"""A fleet's page."""

from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest
from django.template.loader import render_to_string

from bootstrap_api.actions.fleets.pools import find_pool_secret
from bootstrap_api.actions.store.lookups import members_of, spares_of
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.admin.lists import AGE, BY_CLUSTER, BY_NAMESPACE
from bootstrap_api.admin.machines import describe_data
from bootstrap_api.admin.objects import ObjectAdmin
from bootstrap_api.admin.sections.attention import (
    describe_stuck_hosts,
    find_fleet_state,
    with_troubled_machines,
)
from bootstrap_api.admin.states import Census
from bootstrap_api.models import Fleet, Host, JoinToken, MachineFleet


class FleetAdmin(ObjectAdmin):
    template = "admin/fleet.html"
    list_display = ("object_name", "state", "namespace", "cluster", "replicas", AGE)
    list_filter = [BY_NAMESPACE, BY_CLUSTER]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return with_troubled_machines(super().get_queryset(request))

    def state(self, fleet: Fleet) -> str:
        return render_to_string("admin/parts/fleet_state.html", {"state": find_fleet_state(fleet)})

    def replicas(self, fleet: Fleet) -> Any:
        return fleet.spec.get("replicas")

    def describe(self, fleet: Any) -> dict[str, Any]:
        is_troubled = fleet.has_troubled_machines
        if isinstance(fleet, MachineFleet):
            census = Census(members_of(fleet), namespace=fleet.namespace, fleet=fleet.key)
            return {
                "tally": census.tally(),
                **(census.describe_troubles() if is_troubled else {}),
                **describe_stuck_hosts(Host.objects.filter(namespace=fleet.namespace, fleet=fleet.key)),
                "spares": spares_of(fleet).count(),
            }
        token = JoinToken.objects.filter(machine_uid=fleet.uid).first()
        return {"token": token, **describe_data(find_pool_secret(Transaction(), fleet))}
