"""A ClusterClass."""

from django.db import models

from bootstrap_api.models.base import ApiObject


class ClusterClass(ApiObject):
    # Set while Clusters in other namespaces have yet to be told of a change.
    due_at = models.DateTimeField(null=True, db_index=True)

    @property
    def key(self) -> str:
        """Its Clusters' `class_key`."""
        return f"{self.namespace}/{self.name}"
