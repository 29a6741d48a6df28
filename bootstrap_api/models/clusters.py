"""A Cluster and its init lock."""

from django.db import models

from bootstrap_api import names
from bootstrap_api.models.base import ApiObject, Row
from bootstrap_api.schema.endpoint import format_endpoint


class Cluster(ApiObject):
    initialized_at = models.DateTimeField(null=True)  # never unset: there is no second `kubeadm init`
    control_plane_name = models.CharField(max_length=253, default="")  # the KubeadmControlPlane that it names
    # Its topology's ClusterClass as NAMESPACE/NAME, and since when that topology is to be reconciled.
    class_key = models.CharField(max_length=317, default="", db_index=True)
    topology_due_at = models.DateTimeField(null=True, db_index=True)
    # When the workload cluster is next to be visited, and until when a worker holds that visit.
    due_at = models.DateTimeField(null=True)
    leased_until = models.DateTimeField(null=True)
    nodes_due_at = models.DateTimeField(null=True)
    # While set, requests leave the dialling to Celery, so that none waits for a timeout.
    failing_since = models.DateTimeField(null=True)

    class Meta(ApiObject.Meta):
        indexes = [
            models.Index(fields=["due_at"], name="cluster_due", condition=models.Q(due_at__isnull=False))
        ]

    @property
    def endpoint(self) -> str:
        return format_endpoint(self.spec.get("controlPlaneEndpoint") or {})

    @property
    def paused(self) -> bool:
        return bool(self.spec.get("paused")) or names.PAUSED in self.annotations

    @property
    def adopted(self) -> bool:
        return self.annotations.get(names.ADOPT) == "true"

    @property
    def provisioned(self) -> bool:
        said = self.status.get("initialization", {}).get("infrastructureProvisioned")
        return bool(said) or not self.spec.get("infrastructureRef")


class InitLock(Row):
    """The right to run `kubeadm init`. Its name is its Cluster's."""

    holder_uid = models.UUIDField()
    holder_name = models.CharField(max_length=253)
    fetched_at = models.DateTimeField(null=True)  # from then on a host may be running kubeadm

    class Meta:
        constraints = [models.UniqueConstraint(fields=["namespace", "name"], name="one_init_lock_a_cluster")]
