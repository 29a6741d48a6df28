"""Rows about the service itself."""

import uuid

from django.db import models
from django.utils import timezone


class Role(models.TextChoices):
    ADMIN = "admin"
    VIEWER = "viewer"
    REGISTRAR = "registrar"


class ApiToken(models.Model):
    uid = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name = models.CharField(max_length=63, unique=True)
    digest = models.CharField(max_length=64, unique=True)
    role = models.CharField(max_length=16, choices=Role.choices)
    # The one Cluster that a registrar may register workers in.
    namespace = models.CharField(max_length=63, default="")
    cluster = models.CharField(max_length=63, default="")
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name


class Store(models.Model):
    """The one row that describes the whole database."""

    id = models.SmallIntegerField(primary_key=True, default=1)
    key_check = models.BinaryField(default=b"")  # opens only with this store's encryption key
    public_url = models.TextField(default="")  # where machines reach the service
    public_ca = models.TextField(default="")  # what a stub pins there; empty for a host's own trust store
    pruned_version = models.BigIntegerField(default=0)  # the revisions up to here are gone

    def __str__(self) -> str:
        return "store"
