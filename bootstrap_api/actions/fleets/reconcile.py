"""Keeps a fleet's Machines as its spec asks. No host is touched: a claimed Machine is only marked."""

from collections.abc import Sequence

from django.db.models import Min, Q

from bootstrap_api import names
from bootstrap_api.actions.clusters.status import check_unpaused, is_paused, mentioning_pause, require_cluster
from bootstrap_api.actions.clusters.versions import find_plane
from bootstrap_api.actions.fleets import replicas
from bootstrap_api.actions.fleets.in_place import needs_no_new_host
from bootstrap_api.actions.fleets.scaling_down import check_scaled_down, scale_down
from bootstrap_api.actions.fleets.status import report_fleet
from bootstrap_api.actions.fleets.templates import ResolvedTemplate, resolve_template, rollout_time
from bootstrap_api.actions.fleets.waiting_hosts import enqueue_waiting_hosts
from bootstrap_api.actions.machines import lifecycle
from bootstrap_api.actions.machines.findings import (
    list_findings,
    record_findings,
    serves_several_hosts,
    warn_of_findings,
)
from bootstrap_api.actions.machines.inputs import find_options, require_objects_read
from bootstrap_api.actions.store.conditions import MACHINES_CREATED, Waiting, find_condition
from bootstrap_api.actions.store.events import record_event
from bootstrap_api.actions.store.lookups import members_of
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.models import (
    Cluster,
    KubeadmControlPlane,
    Machine,
    MachineFleet,
)
from bootstrap_api.render.checks import Finding
from bootstrap_api.render.inputs import Path
from bootstrap_api.schema.fleets.control_plane_spec import rollout_with_defaults
from bootstrap_api.schema.fleets.preflight import find_skew, skipped_preflight_checks
from bootstrap_api.workload.nodes import find_release

# How many Machines one pass makes or changes: few for a client that waits, more for Celery. A pass is
# one transaction, and with 500 Machines that have stubs it can hold up SQLite's other writers for a second.
_REQUEST_BATCH, _CELERY_BATCH = 40, 250


def reconcile_fleet(tx: Transaction, fleet: MachineFleet) -> None:
    """Makes, updates or removes one batch of Machines, and leaves the fleet due while more remain.

    Needs the whole namespace; a repeat is safe.
    """
    fleet.due_at, wait, added = None, None, 0
    try:
        if not fleet.cluster_name:
            message = (
                "No Cluster names this in spec.controlPlaneRef, and it has no "
                f"{names.CLUSTER_NAME_LABEL} label."
            )
            raise Waiting("WaitingForCluster", message)
        cluster = require_cluster(tx, fleet)
        if is_paused(cluster, fleet):
            with mentioning_pause():
                _check_inputs(tx, cluster, fleet)
        check_unpaused(cluster, fleet)
        _note_rollout(tx, fleet)
        added = _keep_machines(tx, cluster, fleet)
    except Waiting as error:
        wait = error
    if record_findings(tx, fleet, _check_template(tx, fleet)):
        warn_of_findings(tx.context, fleet)
    earlier = find_condition(fleet, MACHINES_CREATED).get("reason")
    report_fleet(tx, fleet, wait, added)
    if not wait and earlier and earlier != find_condition(fleet, MACHINES_CREATED).get("reason"):
        # A pause or a fault may have held back their Update.
        tx.enqueue_machines(members_of(fleet).filter(differs=True, agent_digest__isnull=False))
    enqueue_waiting_hosts(tx, fleet)
    tx.queued[type(fleet)].pop(id(fleet), None)  # the Machines that it removed have enqueued it again


def _check_inputs(tx: Transaction, cluster: Cluster, fleet: MachineFleet) -> None:
    """Raises Waiting for a missing template, and for what the Machines that are yet to be made would lack."""
    resolved = resolve_template(tx, fleet)
    if resolved.config is not None and members_of(fleet).count() < fleet.spec["replicas"]:
        options = {**find_options(cluster), **resolved.annotations}
        require_objects_read(tx, fleet.namespace, resolved.config["spec"], options)


def _check_template(tx: Transaction, fleet: MachineFleet) -> Sequence[Finding]:
    """Returns what the checks find in the fleet's next Machines, whether or not it has any."""
    try:
        cluster, resolved = require_cluster(tx, fleet), resolve_template(tx, fleet)
    except Waiting:
        return ()
    if resolved.config is None:
        return ()
    paths = [Path.CONTROL_PLANE_JOIN if names.CONTROL_PLANE_LABEL in resolved.labels else Path.WORKER_JOIN]
    if isinstance(fleet, KubeadmControlPlane) and not cluster.initialized_at:
        paths.insert(0, Path.INIT)
    version = resolved.machine_spec.get("version") or cluster.spec.get("topology", {}).get("version", "")
    options = {**find_options(cluster), **resolved.annotations}
    spec = resolved.config["spec"]
    shared = spec if serves_several_hosts(fleet) else None
    return list_findings(tx, cluster, spec, version, options, paths, in_fleet=True, shared=shared)


def _note_rollout(tx: Transaction, fleet: MachineFleet) -> None:
    """Records a `rollout.after` whose time has come, which counts as a change of the template."""
    if (after := rollout_time(fleet)) and after > tx.now:
        fleet.due_at = after
    elif after:
        fleet.rolled_out_at = after.isoformat()


def _keep_machines(tx: Transaction, cluster: Cluster, fleet: MachineFleet) -> int:
    """Returns how many Machines it has added, which is the last thing that it does."""
    wanted = fleet.spec["replicas"]
    batch = _REQUEST_BATCH if tx.context.may_dial else _CELERY_BATCH
    try:
        resolved = resolve_template(tx, fleet)
    except Waiting:
        scale_down(tx, fleet, wanted, batch)  # that needs no template
        raise
    tx.flush(Machine)
    # Most passes have work for few of the steps below, and this tells for which.
    traits = "revision", "outdated", "metadata_digest", "claimed", "kubelet_version"
    sorts = list(members_of(fleet).values_list(*traits, named=True).distinct())
    others = [each for each in sorts if each.revision != resolved.revision]
    if fleet.template_revision != resolved.revision and any(each.outdated for each in sorts):
        tx.enqueue_machines(members_of(fleet).filter(outdated=True, claimed=True))  # they differ anew
    fleet.template_revision = resolved.revision
    if any(each.claimed for each in others):
        replicas.remove_unused(tx, fleet, resolved.revision)
    elif others:
        replicas.remove_machines(tx, fleet, members_of(fleet).exclude(revision=resolved.revision))
    if any(each.kubelet_version for each in others) and _accept_upgrades(tx, fleet, resolved, batch):
        fleet.due_at = tx.now
    if isinstance(fleet, KubeadmControlPlane):
        wanted += _allow_surge(tx, cluster, fleet, resolved, batch)
    surplus = scale_down(tx, fleet, wanted, batch)
    kept = [each for each in sorts if each.claimed or each.revision == resolved.revision]
    is_stale = any(
        each.outdated == (each.revision == resolved.revision)
        or each.metadata_digest != resolved.metadata_digest
        for each in kept
    )
    if is_stale and _update_machines(tx, fleet, resolved, batch):
        fleet.due_at = tx.now
    if surplus > 0:
        check_scaled_down(tx, fleet, wanted)
    elif missing := -surplus:
        _check_preflight(tx, cluster, fleet, resolved)
        tx.flush(Machine)
        if (added := replicas.add_machines(tx, fleet, resolved, min(missing, batch))) < missing:
            fleet.due_at = tx.now
        return added
    return 0


def _accept_upgrades(tx: Transaction, fleet: MachineFleet, resolved: ResolvedTemplate, batch: int) -> bool:
    """Gives the template's version to Machines whose hosts were upgraded to it by hand.

    It takes only those that differ from the template in nothing else. Returns whether more may be left.
    """
    version = resolved.machine_spec.get("version", "")
    if not (release := find_release(version)):
        return False
    tx.flush(Machine)
    upgraded = members_of(fleet).filter(kubelet_version=release, server_version__in=("", release))
    upgraded = upgraded.exclude(revision=resolved.revision)
    samples = upgraded.values("revision").annotate(first=Min("id")).values("first")
    revisions = [
        sample.revision
        for sample in tx.query(Machine.objects.filter(id__in=samples))
        if sample.revision == resolved.revision_at(sample.version)
    ]
    found = tx.query(upgraded.filter(revision__in=revisions)[:batch])
    for member in found:
        member.revision, member.outdated = resolved.revision, False
        lifecycle.record_differences(tx, member, is_off_version=False, differs=False)
        document = {**member.document(), "spec": {**member.spec, "version": version}}
        replicas.propagate_metadata(tx, member, resolved, document)
        record_event(tx, member, "UpgradedInPlace", f"Its host runs {version}, as its fleet asks.")
    return len(found) == batch


def _allow_surge(
    tx: Transaction, cluster: Cluster, plane: KubeadmControlPlane, resolved: ResolvedTemplate, batch: int
) -> int:
    """Returns how many Machines it may have beyond its replicas, which is one while any needs a new host.

    A host that has taken the extra Machine keeps it when the surge ends. Only scaling down removes one.
    """
    wanted, claimed = plane.spec["replicas"], members_of(plane).filter(claimed=True)
    tx.flush(Machine)
    extra = claimed.filter(retiring_since=None).count() - wanted
    is_taken = extra > 0 and plane.surged_from == wanted
    if extra > is_taken:
        scale_down(tx, plane, wanted + is_taken, batch)
    is_stale = ~Q(revision=resolved.revision) | Q(
        Q(off_version=True) | Q(differs=True), joined_at__isnull=False
    )
    most = int(rollout_with_defaults(plane.spec)["strategy"]["rollingUpdate"]["maxSurge"])
    stale = tx.query(claimed.filter(is_stale)) if most > 0 else ()
    surge = int(is_taken or not all(needs_no_new_host(tx, cluster, each) for each in stale))
    plane.surged_from = wanted if surge else None
    return surge


def _update_machines(tx: Transaction, fleet: MachineFleet, resolved: ResolvedTemplate, batch: int) -> bool:
    """Marks Machines of another revision and propagates metadata. Returns whether more may be left."""
    is_current = Q(revision=resolved.revision)
    stale = (
        (is_current & Q(outdated=True))
        | (~is_current & Q(outdated=False))
        | ~Q(metadata_digest=resolved.metadata_digest)
    )
    found = tx.query(members_of(fleet).filter(stale)[:batch])
    for member in found:
        member.outdated = member.revision != resolved.revision
        replicas.propagate_metadata(tx, member, resolved, member.document())
    return len(found) == batch


def _check_preflight(
    tx: Transaction, cluster: Cluster, fleet: MachineFleet, resolved: ResolvedTemplate
) -> None:
    if isinstance(fleet, KubeadmControlPlane):
        return
    plane = find_plane(tx, cluster)
    problems = find_skew(
        resolved.machine_spec.get("version"),
        plane.spec["version"] if plane else None,
        skipped_preflight_checks(fleet.annotations),
        uses_kubeadm=resolved.config is not None,
        has_topology="topology" in cluster.spec,
        real_version=cluster.running_version,
    )
    if problems:
        advice = f"Change the version, or name the check in the annotation {names.SKIP_PREFLIGHT_CHECKS}."
        raise Waiting(
            "PreflightCheckFailed", f"No Machine is made. {'. '.join(problems)}. {advice}", is_fault=True
        )
