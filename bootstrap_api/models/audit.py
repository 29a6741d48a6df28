"""Who read which secret."""

from django.db import models
from django.utils import timezone


class SecretRead(models.Model):
    id = models.BigAutoField(primary_key=True)
    read_at = models.DateTimeField(default=timezone.now, db_index=True)
    reader = models.TextField()  # an API token's name, or KIND/NAMESPACE/NAME for a boot credential
    address = models.TextField()
    request_id = models.CharField(max_length=16)
    what = models.CharField(max_length=63)
    namespace = models.CharField(max_length=63)
    name = models.CharField(max_length=253)

    def __str__(self) -> str:
        return f"{self.reader} read {self.what} {self.namespace}/{self.name}"
