"""Writes a fleet's status: how many Machines it has, and what keeps it from having more."""

from django.db.models import Count, Q

from bootstrap_api.actions.clusters import kubeadm_config, versions
from bootstrap_api.actions.fleets.templates import identifying_labels
from bootstrap_api.actions.store.conditions import (
    KUBEADM_CONFIG,
    MACHINES_CREATED,
    SURGING,
    Waiting,
    clear_condition,
    mark_observed,
    report_wait,
    set_condition,
    set_initialization,
    set_status,
)
from bootstrap_api.actions.store.events import record_event
from bootstrap_api.actions.store.lookups import members_of
from bootstrap_api.actions.store.schedule import schedule_job
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import (
    Cluster,
    Json,
    KubeadmControlPlane,
    Machine,
    MachineDeployment,
    MachineFleet,
    MachineSet,
    NodeState,
)
from bootstrap_api.schema.fleets.selectors import selector_text
from bootstrap_api.schema.formats import parse_version


def report_fleet(tx: Transaction, fleet: MachineFleet, wait: Waiting | None, added: int) -> None:
    """Counts the fleet's Machines and sets its conditions. `wait` is why no more are made.

    The Machines that were just `added` are its only unwritten ones. They stay so until they are reconciled,
    which saves each a second write.
    """
    if not added:
        tx.flush(Machine)
    counts = members_of(fleet).aggregate(
        replicas=Count("id"),
        readyReplicas=Count("id", filter=Q(joined_at__isnull=False) & ~Q(node_state=NodeState.DELETED)),
        upToDateReplicas=Count("id", filter=Q(outdated=False, off_version=False, differs=False)),
    )
    counts["replicas"] += added
    counts["upToDateReplicas"] += added
    wanted, made, joined = fleet.spec["replicas"], counts["replicas"], counts["readyReplicas"]
    if not wait and made < wanted:
        wait = Waiting("ScalingUp", f"{made} of {wanted} Machines are made. The rest follow shortly.")
    if report_wait(tx, fleet, MACHINES_CREATED, wait, "MachinesCreated") and wait and wait.is_fault:
        record_event(tx, fleet, wait.reason, str(wait), warning=True)
    unjoined = Waiting(
        "WaitingForNodes",
        f"{joined} of {wanted} Machines have joined. Claim the others and boot their hosts.",
    )
    report_wait(tx, fleet, "Available", None if joined >= wanted else wait or unjoined, "Available")
    outdated = made - counts["upToDateReplicas"]
    message = (
        f"{outdated} Machines differ from the manifests, as their condition UpToDate says. Reset, retire or "
        "accept them."
    )
    set_condition(
        tx, fleet, "MachinesUpToDate", not outdated, *(["NotUpToDate", message] if outdated else ["UpToDate"])
    )

    selector = fleet.spec.get("selector") or {"matchLabels": identifying_labels(fleet)}
    set_status(tx, fleet, **counts, availableReplicas=joined, selector=selector_text(selector))
    _report_for_v1beta1(tx, fleet, counts)
    if isinstance(fleet, MachineDeployment):
        set_status(
            tx, fleet, phase="ScalingDown" if made > wanted else "ScalingUp" if joined < wanted else "Running"
        )
    if isinstance(fleet, KubeadmControlPlane):
        if fleet.surged_from is not None and made > wanted:
            set_condition(tx, fleet, SURGING, True, "Surge", "It has one Machine more than its replicas.")
        else:
            clear_condition(tx, fleet, SURGING)
        cluster = tx.get(Cluster, fleet.namespace, fleet.cluster_name)
        set_initialization(tx, fleet, controlPlaneInitialized=bool(cluster and cluster.initialized_at))
        if cluster and cluster.initialized_at:
            _report_versions(tx, cluster, fleet)
    mark_observed(tx, fleet)


def _report_versions(tx: Transaction, cluster: Cluster, plane: KubeadmControlPlane) -> None:
    """Shows the lowest version that a control plane runs, and whether kubeadm-config has the spec."""
    lowest = min(versions.list_running(tx, cluster), key=parse_version, default=None)
    is_wanted = lowest and parse_version(lowest) == parse_version(plane.spec["version"])
    set_status(tx, plane, version=plane.spec["version"] if is_wanted else lowest)
    if pending := kubeadm_config.explain_pending(tx, cluster, plane):
        if report_wait(tx, plane, KUBEADM_CONFIG, pending) and pending.is_fault:
            record_event(tx, plane, pending.reason, str(pending), warning=True)
        if pending.reason != versions.VERSION_SKEW:
            schedule_job(tx, cluster, "kubeadm-config")
    elif held := kubeadm_config.explain_missing_files(tx, cluster, plane):
        if report_wait(tx, plane, KUBEADM_CONFIG, held):
            record_event(tx, plane, held.reason, str(held), warning=True)
    else:
        clear_condition(tx, plane, KUBEADM_CONFIG)


def _report_for_v1beta1(tx: Transaction, fleet: MachineFleet, counts: Json) -> None:
    made, joined = counts["replicas"], counts["readyReplicas"]
    old = {"readyReplicas": joined}
    if not isinstance(fleet, KubeadmControlPlane):
        old["availableReplicas"] = joined
    if isinstance(fleet, MachineSet):
        old["fullyLabeledReplicas"] = made
    else:
        old |= {"updatedReplicas": counts["upToDateReplicas"], "unavailableReplicas": made - joined}
    set_status(
        tx, fleet, deprecated={"v1beta1": {**fleet.status.get("deprecated", {}).get("v1beta1", {}), **old}}
    )
