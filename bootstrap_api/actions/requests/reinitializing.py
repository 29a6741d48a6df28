"""Starts a cluster again under its old CAs, after the loss of every control plane."""

from contextlib import suppress
from dataclasses import dataclass

from bootstrap_api import names
from bootstrap_api.actions.clusters.certificates import load_key_pair
from bootstrap_api.actions.clusters.reachability import find_access
from bootstrap_api.actions.clusters.status import mark_uninitialized
from bootstrap_api.actions.machines import lifecycle
from bootstrap_api.actions.operations.lifecycle import start_restore
from bootstrap_api.actions.operations.progress import abandon_operation
from bootstrap_api.actions.requests.perform import ProbingAction
from bootstrap_api.actions.snapshots import archive
from bootstrap_api.actions.store import database
from bootstrap_api.actions.store.conditions import Waiting
from bootstrap_api.actions.store.events import record_event
from bootstrap_api.actions.store.operations import select_unfinished
from bootstrap_api.actions.store.transaction import Transaction
from bootstrap_api.errors import Conflict
from bootstrap_api.models import Cluster, JoinToken, Machine
from bootstrap_api.names import Purpose
from bootstrap_api.workload.access import Access
from bootstrap_api.workload.transport import answers_under_ca


@dataclass
class ReinitializeCluster(ProbingAction[Cluster]):
    """Resets the Machines, and lets a control plane run `kubeadm init` again.

    With a snapshot, that host gets it, and the workers that have joined stay. A repeat is refused, unless
    the cluster still awaits a snapshot.
    """

    snapshot: str = ""

    def probe(self, cluster: Cluster) -> None:
        tx, places = Transaction(), set[Access]()
        with suppress(Waiting):
            places.add(find_access(tx, cluster))
        with suppress(Waiting):  # a supplied kubeconfig may name another address than the endpoint
            ca = load_key_pair(tx, cluster, Purpose.CA, with_key=False)
            if cluster.endpoint and f"https://{cluster.endpoint}" not in {each.server for each in places}:
                places.add(Access(f"https://{cluster.endpoint}", ca.certificate))
        database.release_connection()
        for access in places:
            if answers_under_ca(access):
                raise Conflict(
                    f'{access.server} still answers under the CA of Cluster "{cluster.name}", and a second '
                    "kubeadm init would split it in two. Stop every control plane first."
                )
        if self.snapshot:
            archive.verify_snapshot(archive.find_snapshot(cluster.namespace, cluster.name, self.snapshot))

    def __call__(self, tx: Transaction, cluster: Cluster) -> None:
        if not (cluster.initialized_at or cluster.restored_by):
            raise Conflict(
                f'Cluster "{cluster.name}" is not initialized. To run kubeadm init again, reset the Machine '
                "that holds the init lock. To start it from a snapshot, restore that."
            )
        if cluster.paused:
            raise Conflict(f'Cluster "{cluster.name}" is paused. Unpause it first.')
        if cluster.adopted:
            raise Conflict(
                f'Cluster "{cluster.name}" has the annotation {names.ADOPT}, which says that it runs. Remove '
                "that first, also from your manifests."
            )
        tx.delete_all(cluster.select(JoinToken))  # their Secrets went with the cluster
        mark_uninitialized(tx, cluster)
        cluster.has_stray_init_data = True  # the old hosts have its keys, which therefore stay guarded
        cluster.restored_by = None
        # The first of them takes the init lock.
        machines = tx.query(cluster.select(Machine).order_by("-control_plane", "outdated", "id"))
        lost = [each for each in machines if each.control_plane or not (self.snapshot and each.joined_at)]
        for machine in lost:
            lifecycle.reset(tx, machine)
        for operation in tx.query(select_unfinished(cluster)):
            abandon_operation(tx, operation, "The cluster was reinitialized.")
        if self.snapshot:
            start_restore(tx, cluster, self.snapshot)
            message = (
                f"The cluster starts again from snapshot {self.snapshot}. {len(lost)} Machines were reset, "
                "and the workers that have joined stay. Boot each control plane with its new data."
            )
        else:
            message = (
                f"The cluster starts again, empty, under its old CAs. All {len(machines)} Machines were "
                "reset: reinstall each host with its new data."
            )
            if latest := archive.select_snapshots(cluster.namespace, cluster.name).last():
                message += f" To get its objects back, restore snapshot {latest.name} before one boots."
        record_event(tx, cluster, "Reinitialized", message, warning=True)
        tx.context.warnings.append(f'Cluster "{cluster.name}": {message}')
