"""A HostProfile, a Host, and the ids by which a Host is found."""

import hashlib

from django.db import models

from bootstrap_api.models.base import ApiObject, Row
from bootstrap_api.models.notes import Note


class HostProfile(ApiObject):
    pass


class Host(ApiObject):
    fleet = models.CharField(max_length=280, default="")  # `spec.from`
    cluster_name = models.CharField(max_length=63, default="")  # that of its Machine, or else of its fleet
    machine_name = models.CharField(max_length=253, default="")  # the Machine that it holds
    # Set while it waits for its fleet: the digest of the message that says why.
    wait_digest = models.CharField(max_length=64, default="")
    due_at = models.DateTimeField(null=True, db_index=True)  # when it is next to be reconciled

    claim_count = Note[int]("claims")  # how many of its Machines were handed out

    class Meta(ApiObject.Meta):
        indexes = [
            models.Index(fields=["fleet", "namespace", "wait_digest"], name="host_fleet"),
            models.Index(fields=["machine_name", "namespace"], name="host_machine"),
        ]

    @property
    def next_instance_id(self) -> str:
        """cloud-init's instance id with the Machine that it claims next, and while it waits for that."""
        return "i-" + hashlib.sha256(f"{self.uid}/{self.claim_count or 0}".encode()).hexdigest()[:16]


class HostId(Row):
    """One of a Host's `spec.ids` in its canonical spelling, or its `spec.ssh` as `ssh/PLACE`."""

    host_name = models.CharField(max_length=253)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["namespace", "name"], name="one_host_an_id")]
