"""A Cluster and its init lock."""

import uuid
from typing import Any, TypeVar

from django.db import models
from django.utils import timezone

from bootstrap_api import names
from bootstrap_api.models.base import ApiObject, Json, Row
from bootstrap_api.models.notes import AddonRecord, Flag, Note, PlaneSettings
from bootstrap_api.schema.endpoint import format_endpoint
from bootstrap_api.schema.formats import parse_version

M = TypeVar("M", bound=models.Model)


class Cluster(ApiObject):
    initialized_at = models.DateTimeField(null=True)  # only reinitializing unsets it
    control_plane_name = models.CharField(max_length=253, default="")  # the KubeadmControlPlane that it names
    # Its topology's ClusterClass as NAMESPACE/NAME, and since when the Cluster is to be reconciled.
    class_key = models.CharField(max_length=317, default="", db_index=True)
    topology_due_at = models.DateTimeField(null=True, db_index=True)
    # While set, requests leave the dialling to Celery, so that none waits for a timeout.
    failing_since = models.DateTimeField(null=True)
    version = models.CharField(max_length=256, default="")  # in its kubeadm-config, as last seen
    endpoint_expires_at = models.DateTimeField(null=True)  # when the certificate at its endpoint ends
    plane_expiries = models.JSONField(null=True)  # by Node, when a control plane's first certificate ends
    boot_digest = models.CharField(max_length=64, null=True, unique=True)  # of its boot URL's credential

    # A host other than that of the current init data may have run `kubeadm init`.
    has_stray_init_data = Flag("strayInitData")
    init_lists_tokens = Note[bool]("initListsTokens")  # whether the init data that last went out did
    boot_credential = Note[str]("bootCredential")
    pki_layout = Note[Json]("pkiLayout")  # where the first control plane keeps its keys
    state_for_machines = Note[Json]("machinesSaw")  # when this changes, its machines are reconciled
    is_full_of_tokens = Flag("tokensFull")
    given_endpoint = Note[Json]("givenEndpoint")  # from `?endpoint=`, which later applies keep
    addons = Note[dict[str, AddonRecord]]("addons")  # by the UID of a ClusterResourceSet
    plane_settings = Note[PlaneSettings]("planeSettings")  # what its kubeadm-config was last given
    unconfirmed_settings = Note[list[Json]]("unconfirmedSettings")  # what it may have been given since
    kubeadm_config_problem = Note[str]("kubeadmConfigProblem")  # why the last write to that failed
    server_versions = Note[dict[str, str]]("serverVersions")  # of its API servers by Node, as last seen
    endpoint_version = Note[str]("endpointVersion")  # of the API server that answers, if no pod tells
    servers_problem = Note[str]("serversProblem")  # why their pods could not be listed the last time
    kubelet_binding = Note[str]("kubeletBinding")  # `Bound` or `Failed`, once it has been tried
    kube_proxy_is_behind = Flag("kubeProxyBehind")
    coredns_is_behind = Flag("coreDNSBehind")
    snapshot_problem = Note[list[str]]("snapshotProblem")  # the reason and message of a last try that failed
    snapshot_sources = Note[list[str]]("snapshotSources")  # etcd's healthy members at the last snapshot
    rotation = Note[str]("rotation")  # the stage that the replacement of its keys has reached
    gate_closed_by = Note[str]("gateClosedBy")  # the Operation that has the cluster to itself
    restored_by = Note[str]("restoredBy")  # the Restore whose snapshot its first control plane is to get
    topology_outcome = Note[list[str]]("topologyOutcome")  # a reason and a message
    topology_objects = Note[dict[str, list[str]]]("topologyObjects")  # a kind and a name for each role

    def select(self, model: type[M], **filters: Any) -> models.QuerySet[M]:
        """Selects its Machines, its tokens, or whatever else has a `cluster_name`."""
        return model._default_manager.filter(namespace=self.namespace, cluster_name=self.name, **filters)

    @property
    def endpoint(self) -> str:
        return format_endpoint(self.spec.get("controlPlaneEndpoint") or {})

    @property
    def running_version(self) -> str:
        """The version of its oldest API server. Until one has been seen, kubeadm's own record counts."""
        seen = (self.server_versions or {}).values() or filter(None, [self.endpoint_version, self.version])
        return min(seen, key=parse_version, default="")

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


class KeptKeys(models.Model):
    """The generated keys of a deleted Cluster. It is no Row, since it outlasts its Namespace too."""

    id = models.BigAutoField(primary_key=True)
    uid = models.UUIDField(default=uuid.uuid4)
    namespace = models.CharField(max_length=63)
    cluster_name = models.CharField(max_length=63)
    kept_at = models.DateTimeField(default=timezone.now)
    sealed = models.BinaryField()

    class Meta:
        indexes = [models.Index(fields=["namespace", "cluster_name"], name="kept_keys_cluster")]
