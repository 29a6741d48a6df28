"""What operators ask of a Cluster, other than writing it."""

from django.db.models import Q
from django.utils import timezone

from bootstrap_api import names
from bootstrap_api.actions.kinds import registry
from bootstrap_api.actions.kinds.objects import update_object
from bootstrap_api.actions.operations.lifecycle import start_restore
from bootstrap_api.actions.snapshots.archive import select_snapshots
from bootstrap_api.actions.store.schedule import select_jobs
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Conflict
from bootstrap_api.models import Cluster
from bootstrap_api.schema.formats import format_time

_WAITING_JOBS = ("agents", "control-plane", "joins", "operation")


def pause_cluster(tx: Transaction, cluster: Cluster) -> None:
    """Sets `spec.paused`. Needs the whole namespace; a repeat is safe."""
    paused = {**cluster.document(), "spec": {**cluster.spec, "paused": True}}
    update_object(tx, registry.CLUSTER, cluster, paused)


def resume_cluster(tx: Transaction, cluster: Cluster) -> None:
    """Removes `spec.paused` and the annotation that pauses. Needs the whole namespace; a repeat is safe."""
    stored = cluster.document()
    stored["spec"] = {key: value for key, value in cluster.spec.items() if key != "paused"}
    stored["metadata"].pop("annotations", None)
    if annotations := {key: value for key, value in cluster.annotations.items() if key != names.PAUSED}:
        stored["metadata"]["annotations"] = annotations
    update_object(tx, registry.CLUSTER, cluster, stored)


def list_pending_jobs(cluster: Cluster) -> list[str]:
    """Returns the jobs that are due or running, but for those that wait for hosts and operations."""
    jobs = select_jobs(cluster).filter(Q(due_at__lte=timezone.now()) | Q(leased_until__isnull=False))
    return sorted(job.subject for job in jobs if job.type not in _WAITING_JOBS)


def restore_latest(tx: Transaction, cluster: Cluster) -> None:
    """Its warning names the snapshot, so a confirmation does not hold for one that is taken later."""
    if not (latest := select_snapshots(cluster.namespace, cluster.name).last()):
        raise Conflict(f'Cluster "{cluster.name}" has no snapshot.')
    start_restore(tx, cluster, latest.name)
    tx.context.warnings.append(
        f"The cluster goes back to {format_time(latest.taken_at)}: snapshot {latest.name}."
    )
