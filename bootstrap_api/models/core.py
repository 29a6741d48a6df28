"""Kubernetes' core kinds."""

import base64
from collections.abc import Mapping

from django.db import models

from bootstrap_api import names
from bootstrap_api.models.base import ApiObject
from bootstrap_api.models.notes import DataRecord, Note, PoolTokenRecord, PreparationRecord, StubRecord
from bootstrap_api.schema.formats import encode_base64


class Namespace(ApiObject):
    """A Namespace. Its own `namespace` is empty."""


class Secret(ApiObject):
    # The Machine, or `MachinePool/NAME`, whose data this is. Clients cannot change such a Secret.
    data_of = models.CharField(max_length=280, default="")
    # The Cluster that these keys were generated for, and are deleted with.
    generated_for = models.CharField(max_length=63, default="")

    # These describe published bootstrap data.
    data_record = Note[DataRecord]("data")
    stub_record = Note[StubRecord]("stub")
    preparation = Note[PreparationRecord]("preparation")
    pool_token = Note[PoolTokenRecord]("token")

    # These describe the rotation of a Cluster's key pair.
    next_pair = Note[list[str]]("nextPair")  # the new certificate and key, while one is under way
    dropped_keys = Note[list[str]]("droppedKeys")  # the digests of those that an unfinished one has dropped
    replaced_keys = Note[list[str]]("replacedKeys")  # and of those that finished ones have

    def read(self, key: str) -> bytes | None:
        encoded = (self.body.get("data") or {}).get(key)
        return None if encoded is None else base64.b64decode(encoded)

    def write(self, texts: Mapping[str, str]) -> None:
        """Sets these entries, and keeps all else."""
        stored, data = self.document(), {key: encode_base64(text) for key, text in texts.items()}
        self.assign({**stored, "data": {**stored.get("data", {}), **data}})

    def fill(self, cluster: str, texts: Mapping[str, str]) -> None:
        """Gives the Secret content of the service's own, labelled and typed as Cluster API's Secrets are."""
        data = {key: encode_base64(text) for key, text in texts.items()}
        labels = {names.CLUSTER_NAME_LABEL: cluster}
        self.assign({"metadata": {"labels": labels}, "type": names.CLUSTER_SECRET_TYPE, "data": data})


class ConfigMap(ApiObject):
    """A ConfigMap. Only a ClusterResourceSet reads one."""


class Event(ApiObject):
    involved_apiversion = models.CharField(max_length=253, default="")
    involved_kind = models.CharField(max_length=253, default="")
    involved_namespace = models.CharField(max_length=253, default="")
    involved_name = models.CharField(max_length=253, default="")
    involved_uid = models.CharField(max_length=253, default="")
    involved_host = models.CharField(max_length=253, default="")  # a Machine's, if that goes by another name
    reason = models.CharField(max_length=253, default="")
    type = models.CharField(max_length=253, default="")

    class Meta(ApiObject.Meta):
        indexes = [models.Index(fields=["namespace", "involved_name"], name="event_subject")]
