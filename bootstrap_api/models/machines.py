"""A Machine, its configuration and its join token."""

import uuid

from django.db import models

from bootstrap_api import sealing
from bootstrap_api.models.base import ApiObject, Row


class Machine(ApiObject):
    cluster_name = models.CharField(max_length=63, default="")
    config_name = models.CharField(max_length=253, null=True)  # its KubeadmConfig, if it names one
    control_plane = models.BooleanField(default=False)
    secret_names = models.TextField(default=",")  # `,a,b,`: the Secrets that its config reads
    registered_by = models.UUIDField(null=True)  # an ApiToken's UID
    due_at = models.DateTimeField(null=True)  # when it is next to be reconciled

    data_ready = models.BooleanField(default=False)
    data_path = models.CharField(max_length=20, default="")  # a render Path, while generated data exists
    served_at = models.DateTimeField(null=True)  # when a reply first carried that data
    token_revoked = models.BooleanField(default=False)

    awaited_since = models.DateTimeField(null=True)  # set while its Node is looked for
    expected_node = models.CharField(max_length=253, default="")
    provider_id = models.TextField(default="")
    last_node_uid = models.CharField(max_length=64, default="")  # survives a reset, to tell the old Node
    node_name = models.CharField(max_length=253, default="")
    joined_at = models.DateTimeField(null=True)

    class Meta(ApiObject.Meta):
        constraints = [
            *ApiObject.Meta.constraints,
            models.UniqueConstraint(fields=["namespace", "config_name"], name="one_machine_a_config"),
        ]
        indexes = [
            models.Index(fields=["namespace", "cluster_name", "awaited_since"], name="machine_cluster"),
            models.Index(fields=["due_at"], name="machine_due", condition=models.Q(due_at__isnull=False)),
        ]

    @property
    def own_data_secret(self) -> str:
        """The Secret that a client named as this machine's data, which the service then does not generate."""
        return "" if self.notes.get("dataSecretIsOurs") else self.spec["bootstrap"].get("dataSecretName", "")


class KubeadmConfig(ApiObject):
    pass


class KubeadmConfigTemplate(ApiObject):
    pass


class JoinToken(Row):
    """A bootstrap token that is kept alive. Its name is its Machine's.

    A retired token has no Machine any more, and stays until its Secret is known to be gone.
    """

    uid = models.UUIDField(default=uuid.uuid4)
    machine_uid = models.UUIDField(null=True, unique=True)
    cluster_name = models.CharField(max_length=63)
    token_id = models.CharField(max_length=6)  # the public half
    sealed = models.BinaryField()
    supplied = models.BooleanField(default=False)

    born_at = models.DateTimeField(null=True)  # when its Secret was first made, by the cluster's clock
    refreshed_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)
    lapses_at = models.DateTimeField()
    due_at = models.DateTimeField(null=True)  # unset once it has lapsed

    class Meta:
        indexes = [models.Index(fields=["namespace", "cluster_name", "due_at"], name="token_due")]

    def reveal(self) -> str:
        return sealing.unseal(self.sealed, self.uid.bytes).decode()

    def conceal(self, value: str) -> None:
        self.token_id = value.partition(".")[0]
        self.sealed = sealing.seal(value.encode(), self.uid.bytes)
