"""The Hosts that wait for a Machine of a fleet. All of it needs the whole namespace."""

from django.db.models import QuerySet

from bootstrap_api.actions.store.conditions import MACHINES_CREATED, Waiting, find_condition
from bootstrap_api.actions.store.digests import digest_text
from bootstrap_api.actions.store.lookups import spares_of
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import Host, Machine, MachineFleet


def explain_wait(key: str, fleet: MachineFleet | None) -> Waiting:
    """Returns why a Host gets no Machine. With a count in it, scaling would rewrite every Host."""
    if fleet is None:
        return Waiting("WaitingForFleet", f"{key} does not exist. Apply it, or correct spec.from.")
    state = find_condition(fleet, MACHINES_CREATED)
    if state.get("status") == "False" and state["reason"] != "ScalingUp":
        cluster = f' of Cluster "{fleet.cluster_name}"' * bool(fleet.cluster_name)
        return Waiting("WaitingForFleet", f"{key}{cluster} makes no Machine: {state['message']}")
    where = "its Cluster's topology" if fleet.topology_owner else "its spec"
    return Waiting("FleetFull", f"Every Machine of {key} is claimed. Raise the replicas in {where}.")


def enqueue_waiting_hosts(tx: Transaction, fleet: MachineFleet) -> None:
    """Enqueues a Host for each free Machine, and those whose reason to wait has changed."""
    tx.flush(Host)
    if not (waiting := list_waiting_hosts(fleet)).exists():
        return
    tx.flush(Machine)
    if free := spares_of(fleet).count():
        tx.enqueue_all(Host.objects.filter(id__in=list(waiting.values_list("id", flat=True)[:free])))
    tx.enqueue_all(waiting.exclude(wait_digest=digest_text(str(explain_wait(fleet.key, fleet)))))


def list_waiting_hosts(fleet: MachineFleet) -> QuerySet[Host]:
    return Host.objects.filter(namespace=fleet.namespace, fleet=fleet.key, wait_digest__gt="").order_by("id")
