"""Which snapshots stay. Nothing here may run inside a transaction, except `orphan_snapshots`."""

import logging
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from bootstrap_api import names, pki
from bootstrap_api.actions.clusters.kept_keys import find_ca
from bootstrap_api.actions.snapshots import archive
from bootstrap_api.actions.store.operations import select_unfinished
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Unavailable
from bootstrap_api.models import Cluster, Snapshot
from bootstrap_api.schema.clusters.snapshots import read_kept

logger = logging.getLogger(__name__)


def prune_snapshots(cluster: Cluster, fresh: str) -> None:
    """Deletes all but the Cluster's latest. `fresh` names the one just stored, which stays whatever its time.

    A cluster that was started again is empty, so the last snapshot from before stays as long as kept keys do.
    """
    listing = archive.list_snapshots(cluster.namespace, cluster.name)
    archive.delete_abandoned(listing)
    own = [each for each in listing.snapshots if _claim(cluster, each)]
    if fresh not in (each.name for each in own):
        return
    started_at, spared = cluster.initialized_at, list[Snapshot]()
    if started_at and started_at > timezone.now() - timedelta(days=settings.KEEP_KEYS_DAYS):
        spared = [each for each in own if each.taken_at < started_at][-1:]
    in_use = [each.spec.get("snapshot") for each in Transaction().query(select_unfinished(cluster))]
    for snapshot in own[: -read_kept(cluster.annotations.get(names.SNAPSHOTS_KEPT))]:
        if snapshot not in spared and snapshot.name not in (fresh, *in_use):
            archive.delete_snapshot(snapshot)


def orphan_snapshots(tx: Transaction, cluster: Cluster) -> None:
    """Starts the time for which the snapshots of a Cluster that is being deleted stay."""
    own = archive.select_snapshots(cluster.namespace, cluster.name).filter(cluster_uid=cluster.uid)
    own.update(orphaned_at=tx.now)


def prune_orphans() -> None:
    """Deletes the snapshots of deleted Clusters whose time is over. A repeat is safe."""
    last_moment = timezone.now() - timedelta(days=settings.KEEP_KEYS_DAYS)
    try:
        for snapshot in Snapshot.objects.filter(orphaned_at__lte=last_moment):
            successor = Transaction().get(Cluster, snapshot.namespace, snapshot.cluster_name)
            if not (successor and _claim(successor, snapshot)):
                archive.delete_snapshot(snapshot)
    except Unavailable as error:
        logger.warning("The snapshots of deleted Clusters are not pruned. %s", error)


def _claim(cluster: Cluster, snapshot: Snapshot) -> bool:
    """Returns whether it is this Cluster's. One with its CA becomes so, as after the Cluster was adopted."""
    if snapshot.cluster_uid == cluster.uid:
        return True
    if not pki.share_a_ca(find_ca(Transaction(), cluster), archive.read_record(snapshot)["keys"]["ca"]):
        return False
    Snapshot.objects.filter(id=snapshot.id).update(cluster_uid=cluster.uid, orphaned_at=None)
    return True
